#!/bin/bash
# The main workload through tools that keep their set in memory. They are slow, so each is timed
# once, whatever RUNS says, and its lines are checked on a hundredth of the workload.
# shellcheck source=tests/bench/common.bash
source "$(dirname "$0")/common.bash"

cases awk sort runiq anew
RUNIQ=${RUNIQ:-runiq}
ANEW=${ANEW:-anew}

is_installed() {
    command -v "$1" >/dev/null
}

# time_peer NAME ORDER COMMAND...
time_peer() {
    time_once "$1" "${@:3}" <urls
    expect_lines $((LINES_IN / 2)) "$2"
}

time_peers() {
    # shellcheck disable=SC2016 # for awk
    if wants awk; then time_peer awk ordered gawk '!s[$0]++'; fi
    if wants sort; then time_peer 'sort -u' any sort -u; fi
    if wants runiq && is_installed "$RUNIQ"; then time_peer runiq ordered "$RUNIQ" urls; fi
    if wants anew && is_installed "$ANEW"; then time_peer anew ordered "$ANEW"; fi
}

time_own() {
    start_afresh
    time_once redis "${DEDUP[@]}" urls
    expect_count "$DISTINCT"
}

start_main_server
is_installed "$RUNIQ" || echo "runiq is left out; set RUNIQ"
is_installed "$ANEW" || echo "anew is left out; set ANEW"

LINES_IN=$((BENCH_LINES / 100))
mixed $LINES_IN >urls
warm_up time_peers
LINES_IN=$BENCH_LINES
mixed "$LINES_IN" >urls
time_peers
take_medians
in_rounds time_own

for peer in awk 'sort -u' anew runiq; do
    ratio "File into Redis, times $peer's speed" "$peer" redis '>' 1
done
