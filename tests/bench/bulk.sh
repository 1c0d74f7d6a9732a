#!/bin/bash
# The main workload as one big file, in turns with the baseline.
# shellcheck source=tests/bench/common.bash
source "$(dirname "$0")/common.bash"

# time_fresh NAME COMMAND...
time_fresh() {
    start_afresh
    time_once "$@"
    expect_new "$DISTINCT"
}

# time_sized NAME [OPTION...]
time_sized() {
    time_fresh "$1" "${DEDUP[@]}" --capacity "$CAPACITY" "${@:2}" urls
}

# time_on PORT NAME [OPTION...]
time_on() {
    local PORT DEDUP
    use_server "$1"
    time_sized "${@:2}"
}

record_size() {
    record "$1" "$(calculate "$(stored_bytes) / $DISTINCT")" B/URL
}

time_first_and_later_runs() {
    time_sized redis
    record_size 'size, with --capacity'
    time_once 'second run' "${DEDUP[@]}" urls
    expect_new 0
    untimed "${DEDUP[@]}" insert -i failed
    untimed "${DEDUP[@]}" forget -i failed
    time_once 'second run, 100,000 forgotten' "${DEDUP[@]}" urls
    expect_new 0
}

time_growing() {
    time_fresh growing "${DEDUP[@]}" urls
    record_size 'size, growing'
}

time_pipe() {
    time_fresh 'from a pipe' "${DEDUP[@]}" --capacity "$CAPACITY" < <(cat urls)
}

time_local() {
    time_fresh "$1" "$BFDEDUP" --stats=json -l filter.bf --capacity "$CAPACITY" urls
}

time_eight() {
    start_afresh
    time_once 'eight processes' xargs -P8 -n1 "${DEDUP[@]}" --capacity "$CAPACITY" \
        < <(printf '%s\n' part.*)
    expect_new "$DISTINCT" any
}

round() {
    each_version time_first_and_later_runs
    each_version time_growing
    each_version time_pipe
    each_version time_sized --normalize --normalize
    each_version time_local local
    # A local filter syncs an output file before itself.
    OUTPUT=out time_local 'local, output to a file'
    each_version time_on "$REPLICATED_PORT" 'a replica'
    each_version time_on "$REPLICATED_PORT" 'a replica, --wait 1' --wait 1
    each_version time_on "$APPENDING_PORT" 'append-only file'
    each_version time_eight
}

start_redis --appendonly yes
APPENDING_PORT=$PORT
start_redis
REPLICATED_PORT=$PORT
start_replica "$REPLICATED_PORT"
start_main_server
mixed "$BENCH_LINES" >urls
split -n l/8 -d urls part.
distinct 100000 99 >failed

in_warm_rounds round
keeps_up redis 'second run' 'second run, 100,000 forgotten' growing 'from a pipe' --normalize \
    local 'a replica' 'a replica, --wait 1' 'append-only file' 'eight processes'
ratio "Second run, times the first's time" 'second run' redis '<=' 1
ratio "--normalize, times the plain time" --normalize redis '<=' 2
ratio "Eight processes, times one's time" 'eight processes' redis '<=' 2
ratio "Local, with output synced to a file, times the time without" 'local, output to a file' local
result "Redis bytes a URL, with --capacity" "${MEDIAN_OF[size, with --capacity]}" '<=' 5.5
result "Redis bytes a URL, growing" "${MEDIAN_OF[size, growing]}" '<=' 12
fits_in_memory Bulk
blocks_server_briefly Bulk
