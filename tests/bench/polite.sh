#!/bin/bash
# --site-delay against what the delay demands, and runs that use nothing of sites beside the baseline.
# shellcheck source=tests/bench/common.bash
source "$(dirname "$0")/common.bash"

SITE_COUNT=100
SITE_LINES=20
DELAY=0.2
COMMAND_LINES=$((BENCH_LINES / 5000))

delay_round() {
    start_afresh
    time_once --site-delay "${DEDUP[@]}" -j 32 --site-delay $DELAY by_site --exec true
    expect_count $((SITE_COUNT * SITE_LINES))
}

plain_round() {
    start_afresh
    time_once 'plain lines' "${DEDUP[@]}" urls
    expect_new "$DISTINCT"
    start_afresh
    time_once 'plain commands' "${DEDUP[@]}" -j 8 commands --exec true
    expect_count $COMMAND_LINES
    start_afresh
    OUTPUT=echoed time_once 'commands with output' "${DEDUP[@]}" -j 8 commands --exec echo
    expect_new $COMMAND_LINES any
}

start_main_server
for site in $(seq $SITE_COUNT); do seq -f "https://site$site.example/%.0f" $SITE_LINES; done >by_site
in_rounds delay_round
result "$SITE_COUNT sites of $SITE_LINES URLs, times what --site-delay demands" \
    "$(calculate "${MEDIAN_OF[--site-delay]} / (($SITE_LINES - 1) * $DELAY)" 3)" '<=' 1.3

mixed "$BENCH_LINES" >urls
distinct $COMMAND_LINES >commands
in_warm_rounds each_version plain_round
keeps_up 'plain lines' 'plain commands' 'commands with output'
