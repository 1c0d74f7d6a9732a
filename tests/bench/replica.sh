#!/bin/bash
# What a large filter sends to a replica behind a link of 125 MB/s. These are counts, so one run.
# shellcheck source=tests/bench/common.bash
source "$(dirname "$0")/common.bash"

# Until then, a resync may yet come.
has_caught_up() {
    says "$PORT" "state=online,offset=$(server_info master_repl_offset)," info replication
}

start_main_server
master=$PORT
start_proxy rate 125
start_redis --replicaof 127.0.0.1 "$PROXY_PORT"
use_server "$master"
until_true has_caught_up

offset=$(server_info master_repl_offset)
syncs=$(server_info sync_full)
time_once 'all new, with a distant replica' "${DEDUP[@]}" --capacity $((10 * BENCH_LINES)) \
    < <(distinct "$BENCH_LINES")
expect_count "$BENCH_LINES"
take_medians
until_true has_caught_up

result "Replicated bytes a URL, into ten times the capacity" \
    $((($(server_info master_repl_offset) - offset) / BENCH_LINES)) '<=' 250
result "Full resyncs of a replica at 125 MB/s" $(($(server_info sync_full) - syncs)) '<=' 0
