#!/bin/bash
# Runs test files side by side: tests/run.sh [PART...], for those whose paths contain a part.
# The files with "scrapy" in their names run only when a part has that word too.
#
#   SLOW=1      adds the files named slow_*, and gives the others their full workloads
#   VERBOSE=1   shows every test with its time
#   STORES=     'redis' or 'local' runs the files named each_store_* on that one alone
set -uo pipefail
cd "$(dirname "$0")" || exit

# Many tests wait for a server, so there are more jobs than cores.
jobs=${TEST_JOBS:-$((2 * $(nproc)))}
COUNTS=$(mktemp)
trap 'rm -f "$COUNTS"' EXIT
export COUNTS

is_wanted() {
    local part
    [[ $1 != cli/slow_* || -n ${SLOW:-} ]] || return
    [[ $1 != *scrapy* || ${*:2} == *scrapy* ]] || return
    for part in "${@:2}"; do [[ $1 == *"$part"* ]] && return; done
    (($# == 1))
}

# The kinds that take longest come first, so that no core is idle at the end.
test_files() {
    shopt -s nullglob
    printf '%s\n' cli/{slow_,redis_}*.bats cli/*_faults.bats unit/test_model.c cli/*.bats unit/*.c |
        awk '!seen[$0]++'
}

suites() {
    local file store
    for file in $(test_files); do
        is_wanted "$file" "$@" || continue
        if [[ $file == *each_store_* ]]; then
            for store in ${STORES:-redis local}; do echo "$file $store"; done
        else
            echo "$file"
        fi
    done
}

./check-versions.sh || exit
suites "$@" | xargs --no-run-if-empty --max-procs "$jobs" -L 1 ./suite.sh
status=$?

read -r passed failed skipped < <(awk '{ p += $1; f += $2; s += $3 } END { print +p, +f, +s }' "$COUNTS")
((skipped == 0)) || echo "$skipped skipped"
echo "$passed passed, $failed failed"
((status == 0 && failed == 0 && passed > 0))
