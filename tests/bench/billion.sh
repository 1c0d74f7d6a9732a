#!/bin/bash
# A hundred times the main workload's lines, all new: at the default memory, and with 5G. This group
# runs only when it is named, and without the baseline. RedisBloom takes most of an hour, so
# REDISBLOOM_SECONDS can give its time from an earlier run on the same machine.
# shellcheck source=tests/bench/common.bash
source "$(dirname "$0")/common.bash"
# shellcheck source=tests/bench/growing.bash
source "$HERE/growing.bash"

cases default 5G
COUNT=$((100 * BENCH_LINES))

start_main_server
if wants default; then fill_own $COUNT; fi
if wants 5G; then fill_own $COUNT 5G; fi
if [[ ${REDISBLOOM_SECONDS:-} ]]; then
    record 'fill, BF.MADD' "$REDISBLOOM_SECONDS" 's, given'
    take_medians
elif has_madd; then
    fill_redisbloom $COUNT
fi
report_fill $COUNT default 2.5 256 4.4
report_fill $COUNT 5G 6 5120 4.4
