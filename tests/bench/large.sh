#!/bin/bash
# Filters of 100M URLs and more, with all input piped from the generator. This group runs only when
# it is named: RedisBloom and the baseline each take minutes to fill such a filter.
#
#   fill           fifteen times the main workload's lines, all new, from the default capacity
#   more           then the main workload into that filter, with memory to hold it
#   more-default   the same at the default memory; these three share one fill
#   repeats        known URLs on a full filter of ten times the workload's lines, in Redis
#   repeats-local  the same in a file; these two, and both versions, share one fill
#   size           the bytes a URL at each size, while a filter grows to that
#
# Memory is given by BFDEDUP_MEMORY, which a baseline that has no such setting ignores.
# shellcheck source=tests/bench/common.bash
source "$(dirname "$0")/common.bash"

cases fill more more-default repeats repeats-local size
FIRST_CAPACITY=$((BENCH_LINES / 10)) # the default, unless the workload is scaled
GROWN=$((15 * BENCH_LINES))
FULL=$((10 * BENCH_LINES))

# time_fill NAME COMMAND...
time_fill() {
    start_afresh
    time_once "$@" < <(distinct $GROWN)
    expect_count $GROWN
    take_medians
}

# time_more NAME COMMAND...
time_more() {
    take_fresh_seeds
    time_once "$@" < <(mixed "$BENCH_LINES" "$FRESH_SEED")
    expect_count "$DISTINCT"
}

more_round() {
    if wants more; then BFDEDUP_MEMORY=2G time_more more "${DEDUP[@]}"; fi
    if wants more-default; then time_more more-default "${DEDUP[@]}"; fi
}

grow_own() {
    BFDEDUP_MEMORY=2G time_fill fill "${DEDUP[@]}" --capacity $FIRST_CAPACITY
    in_rounds more_round
    start_afresh
}

grow_peer() {
    time_fill 'fill, BF.MADD' "$TOOLS/peer" madd "$PORT" bloom $FIRST_CAPACITY
    if wants more more-default; then
        RUNS=1 in_rounds time_more 'more, BF.MADD' "$TOOLS/peer" madd "$PORT" bloom
    fi
}

# report_growing CASE TEXT PEER_CASE TARGET MIB
report_growing() {
    wants "$1" || return 0
    outruns "$2, times RedisBloom's speed" "$1" "$3, BF.MADD" "$4"
    result "$2, peak MiB" "${PEAK_OF[$1]}" '<=' "$5"
}

measure_growing() {
    grow_own
    if has_madd; then grow_peer; fi
    BASELINE=$OPTIONAL_BASELINE as_baseline grow_own
    report_growing fill "$GROWN new URLs, growing, --memory 2G" fill 6 2048
    report_growing more "Then $BENCH_LINES lines, --memory 2G" more 7 2048
    report_growing more-default "Then $BENCH_LINES lines, default memory" more 2 256
}

# time_repeats CASE OPTION...
time_repeats() {
    BFDEDUP_MEMORY=1G time_once "$1" "$BFDEDUP" --stats=json "${@:2}" < <(distinct "$BENCH_LINES")
    expect_count 0
}

# report_repeats CASE OPTION...
report_repeats() {
    local text="$BENCH_LINES repeats on $FULL, $2, --memory 1G"
    in_rounds each_version time_repeats "$@"
    ratio "$text, times the baseline's speed" "$1$OF_BASELINE" "$1" '>=' 5
    result "$text, peak MiB" "${PEAK_OF[$1]}" '<=' 1024
}

# Repeats add nothing, so both versions can read the same filter.
measure_repeats() {
    start_afresh
    distinct $FULL | BFDEDUP_MEMORY=2G untimed "${DEDUP[@]}" --capacity $FULL
    expect_count $FULL
    if wants repeats; then report_repeats repeats --redis "127.0.0.1:$PORT"; fi
    if wants repeats-local; then
        untimed "${DEDUP[@]}" export filter.bf
        report_repeats repeats-local --local filter.bf
    fi
}

# Each run adds a twentieth, so the worst size is found to within that. The last run asks about
# URLs that were never added.
record_sizes() {
    local count=0 step=$FIRST_CAPACITY
    start_afresh
    take_fresh_seeds
    while ((step > 0)); do
        distinct $step "$FRESH_SEED" |
            BFDEDUP_MEMORY=2G untimed "${DEDUP[@]}" --capacity $FIRST_CAPACITY
        expect_count $step
        count=$((count + step))
        FRESH_SEED=$((FRESH_SEED + 1))
        echo "$(calculate "$(stored_bytes) / $count") bytes a URL at $count"
        step=$((count / 20 < FULL - count ? count / 20 : FULL - count))
    done >sizes
    sort -g sizes | tail -1 | tee worst
    record 'the worst size' "$(cut -d ' ' -f 1 worst)" B/URL
    distinct "$BENCH_LINES" "$FRESH_SEED" | BFDEDUP_MEMORY=2G untimed "${DEDUP[@]}" contains -v
    record 'false positives' "$(calculate "1e6 * $(counted duplicate) / $BENCH_LINES")" /million
    start_afresh
}

measure_size() {
    BASELINE=$OPTIONAL_BASELINE RUNS=1 in_rounds each_version record_sizes
    result "Bytes a URL, at the worst size from $FIRST_CAPACITY to $FULL" \
        "${MEDIAN_OF[the worst size]}" '<=' 10
    result "False positives in a million, at that last size" "${MEDIAN_OF[false positives]}"
}

start_main_server
if wants fill more more-default; then measure_growing; fi
if wants repeats repeats-local; then measure_repeats; fi
if wants size; then measure_size; fi
