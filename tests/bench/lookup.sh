#!/bin/bash
# One cold `contains` on a full filter, start-up included.
# shellcheck source=tests/bench/common.bash
source "$(dirname "$0")/common.bash"

URL=$(distinct 1)
WRITES_NOTHING=1

# Status 0 says that the URL was found.
time_contains() {
    time_once 'a cold contains' "${DEDUP[@]}" contains "$URL"
}

round() {
    each_version time_contains
    time_once 'redis-cli GETBIT' redis-cli -e -p "$PORT" getbit peer 1
}

start_main_server
each_version fill "$CAPACITY"
RUNS=$((50 * RUNS + 1)) in_rounds round
keeps_up 'a cold contains'
ratio "A cold contains, times redis-cli GETBIT's time" 'a cold contains' 'redis-cli GETBIT' '<=' 1.25
