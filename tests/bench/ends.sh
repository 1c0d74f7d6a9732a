#!/bin/bash
# The other ends of the pipeline: a coprocess, a command for each line, and a scratch filter.
# shellcheck source=tests/bench/common.bash
source "$(dirname "$0")/common.bash"

COMMAND_LINES=$((BENCH_LINES / 10000))

# ask NAME MODE ARGUMENT...
ask() {
    local rate
    take_fresh_seeds
    rate=$("$TOOLS/pages" "$FRESH_SEED" "$BENCH_SECONDS" 1 1 "${@:2}")
    record "$1" "$rate" URLs/s
}

coprocess_round() {
    ask 'coprocess add' ask "${DEDUP[@]}" --quiet --coprocess
    ask SADD sadd "$PORT" set
}

# exec_round JOBS
exec_round() {
    start_afresh
    time_once "--exec true, -j $1" "${DEDUP[@]}" -j "$1" commands --exec true
    expect_count $COMMAND_LINES
    time_once "xargs true, -P $1" xargs -P "$1" -n1 true <commands
}

temp_round() {
    time_once '--temp, a thousand lines' "$BFDEDUP" --stats=json --temp thousand
    expect_new 1000
    # shellcheck disable=SC2016 # for awk
    time_once 'awk, a thousand lines' gawk '!s[$0]++' thousand
    expect_lines 1000
}

start_main_server
fill 20M
in_rounds coprocess_round
ratio "One add at a time by --coprocess, times SADD's time" SADD 'coprocess add' '<=' 4

distinct $COMMAND_LINES >commands
for jobs in 1 8; do
    in_rounds exec_round $jobs
    ratio "--exec true with -j $jobs, times xargs's time" \
        "--exec true, -j $jobs" "xargs true, -P $jobs" '<=' 1.5
done

distinct 1000 >thousand
RUNS=$((10 * RUNS + 1)) in_warm_rounds temp_round
ratio "--temp on a thousand lines, times awk's time" \
    '--temp, a thousand lines' 'awk, a thousand lines' '<=' 3
