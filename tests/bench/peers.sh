#!/bin/bash
# The main workload through other tools. They are slow, so each is timed once, whatever RUNS
# says, and its lines are checked on a hundredth of the workload.
# shellcheck source=tests/bench/common.bash
source "$(dirname "$0")/common.bash"

cases awk sort runiq anew redisbloom
BASELINE=$OPTIONAL_BASELINE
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
    if wants redisbloom && has_madd; then
        start_afresh
        time_peer BF.MADD ordered "$TOOLS/peer" madd "$PORT" peer "$CAPACITY"
        expect_count $((LINES_IN / 2))
    fi
}

# time_own NAME COMMAND...
time_own() {
    start_afresh
    time_once "$@"
    expect_count "$DISTINCT"
}

time_sized() {
    time_own redis "${DEDUP[@]}" --capacity "$CAPACITY" urls
}

own_round() {
    each_version time_sized
    [[ ${MEDIAN_OF[runiq]:-} ]] || return 0
    time_own growing "${DEDUP[@]}" urls
    time_own 'from a pipe' "${DEDUP[@]}" --capacity "$CAPACITY" < <(cat urls)
    time_own local "$BFDEDUP" --stats=json -l filter.bf --capacity "$CAPACITY" urls
}

start_main_server
is_installed "$RUNIQ" || echo "runiq is left out; set RUNIQ"
is_installed "$ANEW" || echo "anew is left out; set ANEW"
has_madd || echo "BF.MADD is left out; set REDIS_MODULE or REDIS_SERVER"

LINES_IN=$((BENCH_LINES / 100))
mixed $LINES_IN >urls
warm_up time_peers
LINES_IN=$BENCH_LINES
mixed "$LINES_IN" >urls
time_peers
take_medians
in_rounds own_round

for peer in awk 'sort -u' anew; do
    ratio "File into Redis, times $peer's speed" "$peer" redis '>' 1
done
outruns "File into Redis, times RedisBloom's speed" redis BF.MADD 12
ratio "File into Redis, times runiq's speed" runiq redis '>=' 3
ratio "The same, growing" runiq growing '>=' 2
ratio "From a pipe" runiq 'from a pipe' '>=' 2
ratio "File into --local" runiq local '>=' 4
