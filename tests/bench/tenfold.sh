#!/bin/bash
# Ten times the main workload. It comes through a pipe from the generator, which takes a share
# of the cores; so the baseline, and the workload that it is compared with, are fed the same way.
# shellcheck source=tests/bench/common.bash
source "$(dirname "$0")/common.bash"

# time_piped NAME FACTOR
time_piped() {
    start_afresh
    time_once "$1" "${DEDUP[@]}" --capacity $(($2 * CAPACITY)) < <(mixed $(($2 * BENCH_LINES)))
    expect_count $(($2 * DISTINCT))
}

round() {
    time_piped 'the input once' 1
    each_version time_piped 'ten times the input' 10
    time_once 'the input once, only into cat' cat < <(mixed "$BENCH_LINES")
}

start_main_server
RUNS=$(((RUNS + 1) / 2)) in_rounds round # these are long
keeps_up 'ten times the input'
ratio "Ten times the input, times the time" 'ten times the input' 'the input once' '<=' 15
fits_in_memory 'Ten times the input'
blocks_server_briefly 'Ten times the input'
