#!/bin/bash
# Runs the fuzzers side by side, each for FUZZ_SECONDS. A fuzzer's corpus, its log and any input
# that fails stay beside its binary.
set -uo pipefail

fuzz() {
    local dictionary options
    dictionary=$(dirname "$0")/$(basename "$1").dict
    options=(-seed=1 "-max_total_time=${FUZZ_SECONDS:-10}" -timeout=30 "-artifact_prefix=$1.")
    [[ ! -f $dictionary ]] || options+=("-dict=$dictionary")
    mkdir -p "$1.corpus"
    rm -f "$1.passed"
    "$1" "${options[@]}" "$1.corpus" >"$1.log" 2>&1 && touch "$1.passed"
}

for fuzzer in "$@"; do
    (($(jobs -pr | wc -l) < $(nproc))) || wait -n
    fuzz "$fuzzer" &
done
wait

passed=0 failed=0
for fuzzer in "$@"; do
    if [[ -e $fuzzer.passed ]]; then
        echo "$(basename "$fuzzer"): $(tail -1 "$fuzzer.log")"
        passed=$((passed + 1))
    else
        tail -40 "$fuzzer.log"
        failed=$((failed + 1))
    fi
done
echo "$passed passed, $failed failed"
((failed == 0 && passed > 0))
