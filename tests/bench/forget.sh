#!/bin/bash
# What a large set of forgotten URLs costs.
# shellcheck source=tests/bench/common.bash
source "$(dirname "$0")/common.bash"

MANY=$((BENCH_LINES / 5))
VERY_MANY=$((BENCH_LINES * 8 / 5))

# remember_and_forget NAME COUNT COMMAND...
remember_and_forget() {
    start_afresh
    distinct "$2" | untimed "${@:3}" --capacity "$2"
    expect_count "$2"
    time_once "$1" "${@:3}" forget < <(distinct "$2")
    (($(counted duplicate) == $2)) || wrong "not all were forgotten: $(<counts)"
}

# A replica is sent each write to the server, and nothing else.
print_bytes_replicated() {
    local before
    before=$(server_info master_repl_offset)
    untimed "$@"
    echo $(($(server_info master_repl_offset) - before))
}

# In a subshell: the kernel adds a child's writes to those of the process that waits for it.
print_bytes_written() {
    local io=/proc/$BASHPID/io written
    untimed "$@"
    written=$(sed -n 's/^wchar: //p' "$io")
    echo $((written - $(cat url counts | wc -c)))
}

# reprint NAME METER COMMAND...
reprint() {
    local bytes
    distinct "$ROUND" | tail -1 >url
    bytes=$("${@:2}" url)
    (($(counted new) == 1 && bytes > 0)) || wrong "$bytes bytes written, and $(<counts)"
    record "$1" "$bytes" bytes
}

# measure_reprint STORE METER COMMAND...
measure_reprint() {
    remember_and_forget "forgetting $MANY, $1" $MANY "${@:3}"
    in_rounds reprint "reprinting one, $1" "${@:2}"
    result "Bytes written to reprint one of $MANY forgotten, $1" \
        "${MEDIAN_OF[reprinting one, $1]}" '<=' 2000
}

start_redis
master=$PORT
start_replica "$master"
use_server "$master"
measure_reprint Redis print_bytes_replicated "${DEDUP[@]}"
measure_reprint local print_bytes_written "$BFDEDUP" --stats=json -l filter.bf

start_main_server
remember_and_forget "forgetting $VERY_MANY" $VERY_MANY "${DEDUP[@]}"
time_once "reprinting $MANY of them" "${DEDUP[@]}" < <(distinct $MANY)
expect_count $MANY
take_medians
fits_in_memory "$VERY_MANY forgotten"
