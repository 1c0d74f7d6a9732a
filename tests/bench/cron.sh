#!/bin/bash
# Six jobs, one after another, each half new, on a filter of twenty times what it holds. After each
# job comes a one-off `contains`, whose cost depends on what the jobs have left in the journal.
# shellcheck source=tests/bench/common.bash
source "$(dirname "$0")/common.bash"

cases jobs contains
BASELINE=$OPTIONAL_BASELINE
JOB_LINES=$((BENCH_LINES / 100))
URL=$(distinct 1)

write_jobs() {
    local known
    take_fresh_seeds
    for known in known.*; do
        paste -d '\n' "$known" <(distinct $((JOB_LINES / 2)) "$FRESH_SEED") >"job.${known#*.}"
        FRESH_SEED=$((FRESH_SEED + 1))
    done
}

# usual_seconds COMMAND...: for one that is too quick for a single run to tell.
usual_seconds() {
    local WRITES_NOTHING=1
    for _ in {1..15}; do
        measure "$*" "$@"
        echo "$TOOK"
    done | median
}

# time_jobs NAME AFTER_EACH COMMAND...
time_jobs() {
    local job total=0
    for job in job.*; do
        measure "$1" "${@:3}" <"$job"
        total=$(calculate "$total + $TOOK" 6)
        expect_count $((JOB_LINES / 2))
        "$2"
    done
    record "$1" "$total" s
}

# Status 0 says that the URL was found.
time_contains() {
    wants contains || return 0
    usual_seconds "${DEDUP[@]}" contains "$URL" >>contains-seconds
    usual_seconds redis-cli -e -p "$PORT" getbit peer 1 >>getbit-seconds
}

time_own_jobs() {
    rm -f contains-seconds getbit-seconds
    time_jobs 'six jobs' time_contains "${DEDUP[@]}"
    wants contains || return 0
    record 'contains at its worst' "$(sort -g contains-seconds | tail -1)" s
    record 'redis-cli GETBIT' "$(median <getbit-seconds)" s
}

has_peer() {
    wants jobs && has_madd
}

round() {
    write_jobs
    each_version time_own_jobs
    if has_peer; then time_jobs 'six jobs, BF.MADD' true "$TOOLS/peer" madd "$PORT" bloom; fi
}

start_main_server
each_version fill $((20 * DISTINCT))
if has_peer; then fill_peer madd bloom $((20 * DISTINCT)); fi
distinct $((6 * (JOB_LINES / 2))) | split -n r/6 -d - known.

in_rounds round
outruns "Six cron jobs, times RedisBloom's speed" 'six jobs' 'six jobs, BF.MADD' 1
keeps_up 'six jobs'
ratio "One contains, at its worst after those jobs, times redis-cli GETBIT's time" \
    'contains at its worst' 'redis-cli GETBIT' '<=' 3
ratio '    the baseline' "contains at its worst$OF_BASELINE" "redis-cli GETBIT$OF_BASELINE"
fits_in_memory 'Six cron jobs'
