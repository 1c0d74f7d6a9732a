#!/bin/bash
# The main workload as one big file: in turns with the baseline, and with RedisBloom growing from a
# tenth as many URLs as it has lines. And the room that small filters take.
# shellcheck source=tests/bench/common.bash
source "$(dirname "$0")/common.bash"

LOCAL=(--stats=json --local filter.bf)

# time_fresh NAME COMMAND...
time_fresh() {
    start_afresh
    time_once "$@"
    expect_new "$DISTINCT"
}

time_first_and_second_run() {
    time_fresh redis "${DEDUP[@]}" --capacity "$FIRST_CAPACITY" urls
    record dropped $((DISTINCT - $(counted new))) URLs
    record 'size in Redis' "$(calculate "$(stored_bytes) / $DISTINCT")" B/URL
    time_once 'second run' "${DEDUP[@]}" urls
    expect_new 0
}

# The baseline is at its best with the right capacity.
time_local() {
    time_fresh local "$BFDEDUP" "${LOCAL[@]}" --capacity "$CAPACITY" urls
    record 'size in a file' "$(calculate "$(file_bytes) / $DISTINCT")" B/URL
}

time_eight() {
    start_afresh
    time_once 'eight processes' xargs -P8 -n1 "${DEDUP[@]}" --capacity "$CAPACITY" \
        < <(printf '%s\n' part.*)
    expect_new "$DISTINCT" any
}

round() {
    each_version time_first_and_second_run
    time_fresh 'a capacity of 10G' "${DEDUP[@]}" --capacity 10G urls
    each_version time_local
    each_version time_eight
    if has_madd && ! is_warming_up; then
        time_fresh BF.MADD "$TOOLS/peer" madd "$PORT" bloom "$FIRST_CAPACITY" <urls
    fi
}

# report_room TEXT URLS DIVISOR MOST: a file may take a quarter more than Redis.
report_room() {
    start_afresh
    distinct "$2" | untimed "${DEDUP[@]}"
    expect_count "$2"
    distinct "$2" | untimed "$BFDEDUP" "${LOCAL[@]}"
    expect_count "$2"
    result "$1, in Redis" "$(calculate "$(stored_bytes) / $3")" '<=' "$4"
    result "$1, in a file" "$(calculate "$(file_bytes) / $3")" '<=' "$(calculate "1.25 * $4")"
}

start_main_server
has_madd || echo "BF.MADD is left out; set REDIS_MODULE or REDIS_SERVER"
mixed "$BENCH_LINES" >urls
split -n l/8 -d urls part.

in_warm_rounds round
outruns "$BENCH_LINES lines, half repeats, times RedisBloom's speed" redis BF.MADD 8
outruns "The same with --capacity 10G" 'a capacity of 10G' BF.MADD 8
keeps_up 'second run' local 'eight processes'
result "Dropped, of $DISTINCT URLs" "${MEDIAN_OF[dropped]}" '<=' 0
result "Bytes a URL at $DISTINCT, in Redis" "${MEDIAN_OF[size in Redis]}" '<=' 6
result "Bytes a URL at $DISTINCT, in a file" "${MEDIAN_OF[size in a file]}" '<=' 7.5
report_room "Bytes a URL at $FIRST_CAPACITY" "$FIRST_CAPACITY" "$FIRST_CAPACITY" 7
report_room "kB of a filter of one URL" 1 1000 100
fits_in_memory Bulk
blocks_server_briefly Bulk
