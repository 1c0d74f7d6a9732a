#!/bin/bash
# A live crawl: workers that each wait for the answer to one page of links (see tools/pages.c), and
# a Python program that adds one link at a time. The filter has capacity 20M. It and the peers
# start with the URLs of the main workload.
#
# The relay reads pages from the same pipes as bfdedup, and sends a pipelined SADD for each link.
# That is the least that a filter in a process of its own can cost.
# shellcheck source=tests/bench/common.bash
source "$(dirname "$0")/common.bash"

# A case is named for its links a page and its workers.
cases 1x1 50x1 50x8 50x32 1000x1 python python-far

# crawl NAME LINKSxWORKERS MODE ARGUMENT...
crawl() {
    local rate
    take_fresh_seeds
    rate=$("$TOOLS/pages" "$FRESH_SEED" "$BENCH_SECONDS" "${2%x*}" "${2#*x}" "${@:3}" 2>counts) ||
        wrong "$(<counts)"
    record "$2, $1" "$rate" links/s
}

crawl_through_bfdedup() {
    crawl bfdedup "$1" pipe "${DEDUP[@]}" --quiet
}

pages_round() {
    each_version crawl_through_bfdedup "$1"
    crawl relay "$1" pipe "$TOOLS/peer" sadd "$PORT" set
    if has_madd; then crawl BF.MADD "$1" madd "$PORT" bloom; fi
}

# measure_pages LINKSxWORKERS
measure_pages() {
    wants "$1" || return 0
    in_rounds pages_round "$1"
    keeps_up "$1, bfdedup"
    ratio "    times the speed of a relay to SADD" "$1, bfdedup" "$1, relay"
    ratio "    times the speed of BF.MADD with no relay" "$1, bfdedup" "$1, BF.MADD"
}

# add_from_python NAME MILLISECONDS bfdedup|sadd: each version runs its own module.
add_from_python() {
    local rate tree=${BFDEDUP%/*} PROXY_PORT=$PORT
    if (($2 > 0)); then start_proxy delay "$2"; fi
    take_fresh_seeds
    rate=$(PATH=$tree:$PATH PYTHONPATH=$tree/src/python "${BENCH_PYTHON:-/usr/bin/python3}" -B \
        "$HERE/one_at_a_time.py" "$FRESH_SEED" "$BENCH_SECONDS" "$3" "$PROXY_PORT")
    record "$1, $3" "$rate" links/s
}

python_round() {
    each_version add_from_python "$1" "$2" bfdedup
    add_from_python "$1" "$2" sadd
}

# measure_python CASE MILLISECONDS
measure_python() {
    wants "$1" || return 0
    in_rounds python_round "$1" "$2"
    keeps_up "$1, bfdedup"
    ratio "    times the speed of redis-py's SADD, $2 ms each way" "$1, bfdedup" "$1, sadd"
}

start_main_server
each_version fill 20M
fill_peer sadd set
if has_madd; then fill_peer madd bloom 20000000; fi

for shape in 1x1 50x1 50x8 50x32 1000x1; do measure_pages $shape; done
measure_python python 0
measure_python python-far 1
