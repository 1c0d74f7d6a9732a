#!/bin/bash
# Runs one test file for run.sh: suite.sh FILE [STORE]. Reports on it in one piece, and appends the
# numbers of its passed, failed and skipped tests to $COUNTS.
set -uo pipefail

log=$(mktemp)
trap 'rm -f "$log"' EXIT

# Both cmocka and bats speak TAP.
run_file() {
    if [[ $1 == *.c ]]; then
        CMOCKA_MESSAGE_OUTPUT=tap timeout --foreground 600 "$BUILD/tests/${1%.c}"
    else
        STORE=${2:-} BATS_TEST_TIMEOUT=${BATS_TEST_TIMEOUT:-300} bats --tap --timing "$1"
    fi
}

TIMEFORMAT='%1R s, of which %1U user and %1S system'
duration=$({ time run_file "$@" >"$log" 2>&1 </dev/null; } 2>&1)
status=$?

skipped=$(grep -aci '^ok [0-9].* # skip' "$log")
passed=$(($(grep -ac '^ok [0-9]' "$log") - skipped))
failed=$(grep -ac '^not ok [0-9]' "$log")
# A crash, or a file that ran nothing, fails too.
((failed > 0 || (status == 0 && passed + skipped > 0))) || failed=1
echo "$passed $failed $skipped" >>"$COUNTS"

exec 9<"$COUNTS" && flock 9
printf '%-42s %3d ok%s in %s\n' "$1${2:+ ($2)}" $passed "$( ((failed == 0)) || echo ", $failed FAILED")" "$duration"
if [[ -n ${VERBOSE:-} ]]; then
    cat "$log"
elif ((failed > 0)); then
    grep -av '^ok [0-9]' "$log"
else
    grep -ai '# skip' "$log"
fi
exit 0
