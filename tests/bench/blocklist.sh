#!/bin/bash
# A blocklist with half as many names as the main workload has lines, which covers a hundredth of
# its sites. Beside it grep, with a fiftieth of the list.
# shellcheck source=tests/bench/common.bash
source "$(dirname "$0")/common.bash"

NAMES_IN_LIST=$((BENCH_LINES / 2))

# names COUNT: of two to four labels, in no order. The first 500 are sites of the workload.
names() {
    seq -f 'site%.0f.example' 0 499
    awk -v count="$1" 'BEGIN {
        split(",,,,ads.,cdn.,t.eu.", hosts, ",")
        for (i = 500; i < count; i++) printf "%sname%x-%d.test\n", hosts[i % 7 + 1], i * 7919 % 1000003, i
    }'
}

loading_round() {
    time_once 'loading the list' "$BFDEDUP" --temp --skip-sites @list /dev/null
    time_once 'sort on the list' sort list
}

filtering_round() {
    start_afresh
    time_once 'no list' "${DEDUP[@]}" urls
    expect_new "$DISTINCT"
    start_afresh
    time_once 'with the list' "${DEDUP[@]}" --skip-sites @list urls
    expect_count "$PASSED"
    start_afresh
    time_once 'with the short list' "${DEDUP[@]}" --skip-sites @short urls
    expect_count "$PASSED"
}

# grep stops at its first line if it sees that the output is /dev/null.
grep_round() {
    time_once 'grep -vFf with the short list' grep -cvFf short urls
}

start_main_server
mixed "$BENCH_LINES" >urls
names $NAMES_IN_LIST >list
names $((NAMES_IN_LIST / 50)) >short
PASSED=$(distinct "$DISTINCT" | grep -cvE 'site[1-4]?[0-9]?[0-9]\.')

in_rounds loading_round
in_warm_rounds filtering_round
OUTPUT=count in_rounds grep_round
ratio "Loading $NAMES_IN_LIST names, times the time of sort" 'loading the list' 'sort on the list' '<=' 1
MEDIAN_OF['once loaded']=$(calculate "${MEDIAN_OF['with the list']} - ${MEDIAN_OF['loading the list']}" 3)
ratio 'With that blocklist once loaded, times the time without' 'once loaded' 'no list' '<=' 1.5
ratio '    with its loading' 'with the list' 'no list'
result '    peak MiB' "${PEAK_OF['with the list']}" '<=' 256
ratio 'A short blocklist and dedup, times the time of grep -vFf' 'with the short list' \
    'grep -vFf with the short list'
