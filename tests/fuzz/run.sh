#!/bin/bash
# Runs each fuzzer for FUZZ_SECONDS. Its corpus, and any input that fails, stay beside its binary.
set -uo pipefail

passed=0 failed=0
for fuzzer in "$@"; do
    dictionary=$(dirname "$0")/$(basename "$fuzzer").dict
    options=(-seed=1 "-max_total_time=${FUZZ_SECONDS:-10}" -timeout=30 "-artifact_prefix=$fuzzer.")
    [[ ! -f $dictionary ]] || options+=("-dict=$dictionary")
    mkdir -p "$fuzzer.corpus"
    if "$fuzzer" "${options[@]}" "$fuzzer.corpus" >"$fuzzer.log" 2>&1; then
        echo "$(basename "$fuzzer"): $(tail -1 "$fuzzer.log")"
        passed=$((passed + 1))
    else
        tail -40 "$fuzzer.log"
        failed=$((failed + 1))
    fi
done
echo "$passed passed, $failed failed"
((failed == 0 && passed > 0))
