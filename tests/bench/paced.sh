#!/bin/bash
# How long single new lines are held back when many workers share a filter; see tools/paced.c.
# shellcheck source=tests/bench/common.bash
source "$(dirname "$0")/common.bash"

BURST_LINES=$((BENCH_LINES / 10))

# pace NAME WORKERS
pace() {
    local delays median percentile_99 longest
    take_fresh_seeds
    delays=$("$TOOLS/paced" "$FRESH_SEED" "$(calculate "3 * $BENCH_SECONDS")" "$2" \
        "${DEDUP[@]}" --quiet)
    read -r median percentile_99 longest <<<"$delays"
    record "$1, median" "$median" ms
    record "$1, 99%" "$percentile_99" ms
    record "$1, longest" "$longest" ms
}

feed_until_stopped() {
    local seed=1000000 # beyond the fresh ones
    until [[ -e stop || ! -d $SCRATCH ]]; do mixed $BURST_LINES $((seed++)); done
}

round() {
    local writer started
    fill 20M
    pace '128 workers' 128

    rm -f stop
    started=$EPOCHREALTIME
    "${DEDUP[@]}" < <(feed_until_stopped) >/dev/null 2>counts &
    writer=$!
    track
    pace '32 beside a writer' 32
    touch stop
    wait $writer || wrong "the bulk writer ended with $?: $(<counts)"
    record 'the writer' "$(calculate "$(counted read) / ($EPOCHREALTIME - $started)" 0)" lines/s
    expect_count $(($(counted read) / 2))
}

start_main_server
in_rounds round
result "128 workers, 6,400 single lines a second, median delay in ms" \
    "${MEDIAN_OF[128 workers, median]}" '<=' 50
result "    99th percentile" "${MEDIAN_OF[128 workers, 99%]}" '<=' 250
result "32 such workers beside a bulk writer, 99th percentile in ms" \
    "${MEDIAN_OF[32 beside a writer, 99%]}" '<=' 250
