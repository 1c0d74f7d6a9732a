#!/bin/bash
# A filter of fifteen times the main workload's lines. This group runs only when it is named, since
# RedisBloom and the baseline each take minutes to fill one.
#
#   fill      all new, at the default memory and with 2G
#   more      then the main workload into that filter, the same two ways
#   cron      then ten jobs, each a hundredth of that and all new
#   contains  then one cold question, start-up included
#   local     the size of such a filter in a file
# shellcheck source=tests/bench/common.bash
source "$(dirname "$0")/common.bash"
# shellcheck source=tests/bench/growing.bash
source "$HERE/growing.bash"

cases fill more cron contains local
GROWN=$((15 * BENCH_LINES))
JOB_LINES=$((BENCH_LINES / 100))
JOB_COUNT=10

# time_more NAME COMMAND...
time_more() {
    take_fresh_seeds
    time_once "$@" < <(mixed "$BENCH_LINES" "$FRESH_SEED")
    expect_count "$DISTINCT"
}

time_more_own() {
    time_more 'more, default' "${DEDUP[@]}"
    time_more 'more, 2G' "${DEDUP[@]}" --memory 2G
}

# time_jobs NAME COMMAND...
time_jobs() {
    local job mean
    for ((job = 0; job < JOB_COUNT; job++)); do
        take_fresh_seeds
        distinct $JOB_LINES "$FRESH_SEED" >lines
        measure "$@" <lines
        expect_count $JOB_LINES
        echo "$TOOK" >&3
    done 3>seconds
    mean=$(jq --slurp 'add / length' seconds)
    record "$1" "$mean" s
    record "$1, the longest" "$(jq --slurp "max / $mean" seconds)" means
}

# Status 0 says that the URL was found.
time_contains() {
    local WRITES_NOTHING=1
    time_once contains "${DEDUP[@]}" contains "$(distinct 1)"
    time_once 'redis-cli GETBIT' redis-cli -e -p "$PORT" getbit peer 1
}

measure_own() {
    if wants fill; then fill_own $GROWN; fi
    fill_own $GROWN 2G
    if wants more; then in_rounds time_more_own; fi
    if wants cron; then in_rounds time_jobs 'cron, default' "${DEDUP[@]}"; fi
    if wants contains; then RUNS=$((50 * RUNS + 1)) in_rounds time_contains; fi
    start_afresh
}

measure_redisbloom() {
    local peer=("$TOOLS/peer" madd "$PORT" bloom)
    fill_redisbloom $GROWN
    if wants more; then in_rounds time_more 'more, BF.MADD' "${peer[@]}"; fi
    if wants cron; then in_rounds time_jobs 'cron, BF.MADD' "${peer[@]}"; fi
    start_afresh
}

start_main_server
if wants fill more cron contains; then
    measure_own
    if has_madd && wants fill more cron; then measure_redisbloom; fi
    BASELINE=$OPTIONAL_BASELINE as_baseline measure_own
fi
report_fill $GROWN default 3.5 256 4.8
report_fill $GROWN 2G 7 2048 4.8
report_speed "Then $BENCH_LINES lines" more default 2.5 256
report_speed "Then $BENCH_LINES lines" more 2G 7 2048
report_speed "Then jobs of $JOB_LINES new lines" cron default 0.8 256
if wants cron; then
    result "    the longest, times the mean" "$(calculate "${MEDIAN_OF[cron, default, the longest]}")" '<=' 3
fi
ratio "One contains, times redis-cli GETBIT's time" contains 'redis-cli GETBIT' '<=' 2
ratio '    the baseline' "contains$OF_BASELINE" "redis-cli GETBIT$OF_BASELINE"

if wants local; then
    time_once 'fill, local' "$BFDEDUP" --stats=json --local filter.bf --memory 2G < <(distinct $GROWN)
    expect_count $GROWN
    take_medians
    result "Bytes a URL at $GROWN, in a file" "$(calculate "$(file_bytes) / $GROWN")" '<=' 6
fi
