#!/bin/bash
# Ten jobs, one after another, each half new, on a filter of twenty times what it holds.
# shellcheck source=tests/bench/common.bash
source "$(dirname "$0")/common.bash"

JOB_LINES=$((BENCH_LINES / 100))

write_jobs() {
    local known
    take_fresh_seeds
    for known in known.*; do
        paste -d '\n' "$known" <(distinct $((JOB_LINES / 2)) "$FRESH_SEED") >"job.${known#*.}"
        FRESH_SEED=$((FRESH_SEED + 1))
    done
}

time_jobs() {
    time_once 'ten jobs' xargs -n1 "${DEDUP[@]}" < <(printf '%s\n' job.*)
    expect_count $((10 * (JOB_LINES / 2)))
}

round() {
    write_jobs
    each_version time_jobs
}

start_main_server
each_version fill $((20 * DISTINCT))
distinct "$DISTINCT" | sed -n '1~10p' | split -n r/10 -d - known.
in_rounds round
ratio "Ten cron jobs, times release 1's speed" "ten jobs$RELEASE_1" 'ten jobs' '>=' 1.5
fits_in_memory 'Ten cron jobs'
