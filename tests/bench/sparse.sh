#!/bin/bash
# A filter of forty times the main workload, too large for a process to keep a copy.
# shellcheck source=tests/bench/common.bash
source "$(dirname "$0")/common.bash"

HUGE=$((40 * DISTINCT))
FEW=$((BENCH_LINES / 100))

time_many() {
    start_afresh
    time_once 'a huge filter' "${DEDUP[@]}" --capacity $HUGE urls
    expect_count "$DISTINCT"
}

# time_few NAME COMMAND...
time_few() {
    take_fresh_seeds
    distinct $FEW "$FRESH_SEED" >few
    time_once "$@" <few
    expect_count $FEW
}

time_many_then_few() {
    time_many
    time_few 'a huge filter, few lines' "${DEDUP[@]}"
}

start_main_server
mixed "$BENCH_LINES" >urls
in_rounds each_version time_many_then_few
keeps_up 'a huge filter' 'a huge filter, few lines'
fits_in_memory 'A huge filter'
blocks_server_briefly 'A huge filter'

cli setbit peer $((29 * HUGE < 2 ** 32 ? 29 * HUGE : 2 ** 32 - 1)) 0 >/dev/null
in_rounds time_few 'SETBIT, few lines' "$TOOLS/peer" setbit "$PORT" peer $HUGE
ratio "Few lines, times pipelined SETBIT's speed" 'SETBIT, few lines' 'a huge filter, few lines' '>=' 3
