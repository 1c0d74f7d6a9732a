#!/bin/bash
# Small inputs into a new filter, near and far.
# shellcheck source=tests/bench/common.bash
source "$(dirname "$0")/common.bash"

TENTH=$((BENCH_LINES / 10))

# time_file NAME FILE NEW [PORT]
time_file() {
    local PORT=${4:-$PORT} DEDUP
    use_server "$PORT"
    start_afresh
    time_once "$1" "${DEDUP[@]}" "$2"
    expect_new "$3"
}

round() {
    each_version time_file 'a tenth of the input' tenth $((TENTH / 2))
    each_version time_file '5 ms each way' tenth $((TENTH / 2)) "$PROXY_PORT"
}

start_main_server
start_proxy delay 5
distinct 1000 >thousand
mixed $TENTH >tenth

RUNS=$((5 * RUNS)) in_warm_rounds each_version time_file 'a thousand lines' thousand 1000
in_warm_rounds round
keeps_up 'a thousand lines' 'a tenth of the input' '5 ms each way'
result "5 ms each way, seconds" "$(calculate "${MEDIAN_OF[5 ms each way]}")" \
    '<=' "$(calculate "3 * ${MEDIAN_OF[a tenth of the input]} + 1")"
