#!/bin/bash
# Runs the unit tests and the command-line tests, or those whose file names contain an argument.
set -uo pipefail
cd "$(dirname "$0")" || exit

passed=0 failed=0 skipped=0
log=$(mktemp)
trap 'rm -f "$log"' EXIT
export BATS_TEST_TIMEOUT=${BATS_TEST_TIMEOUT:-300}

is_wanted() {
    local part
    for part in "${@:2}"; do [[ $1 == *"$part"* ]] && return; done
    (($# == 1))
}

# run_suite NAME COMMAND...: both cmocka and bats speak TAP.
run_suite() {
    local status=0 good bad left_out
    "${@:2}" >"$log" 2>&1 </dev/null || status=$?
    left_out=$(grep -aci '^ok [0-9].* # skip' "$log")
    good=$(($(grep -ac '^ok [0-9]' "$log") - left_out))
    bad=$(grep -ac '^not ok [0-9]' "$log")
    # A crash, or a suite that ran nothing, fails too.
    ((bad > 0 || (status == 0 && good + left_out > 0))) || bad=1
    printf '%-44s %3d ok%s\n' "$1" $good "$( ((bad == 0)) || echo ", $bad FAILED")"
    if ((bad > 0)); then grep -av '^ok [0-9]' "$log"; else grep -ai '# skip' "$log"; fi
    passed=$((passed + good)) failed=$((failed + bad)) skipped=$((skipped + left_out))
}

for source in unit/*.c; do
    is_wanted "$source" "$@" || continue
    CMOCKA_MESSAGE_OUTPUT=tap run_suite "$source" "$BUILD/tests/${source%.c}"
done
for file in cli/*.bats; do
    is_wanted "$file" "$@" || continue
    if [[ $file == cli/each_store_* ]]; then
        STORE=redis run_suite "$file (redis)" bats --tap "$file"
        STORE=local run_suite "$file (local)" bats --tap "$file"
    else
        run_suite "$file" bats --tap "$file"
    fi
done

((skipped == 0)) || echo "$skipped skipped"
echo "$passed passed, $failed failed"
((failed == 0 && passed > 0))
