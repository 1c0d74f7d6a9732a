#!/bin/bash
# A live crawl: workers that each wait for the answer to one page of links; see tools/pages.c.
# The filter has capacity 20M. It and the peers start with the URLs of the main workload.
# shellcheck source=tests/bench/common.bash
source "$(dirname "$0")/common.bash"

# Links a page, workers, and the target in times SADD's speed.
SHAPES=('1 1 0.25' '50 1 0.75' '1000 1 2' '50 8 1' '50 32 0.6')

# crawl NAME LINKS WORKERS MODE ARGUMENT...
crawl() {
    local rate
    take_fresh_seeds
    rate=$("$TOOLS/pages" "$FRESH_SEED" "$BENCH_SECONDS" "${@:2}")
    record "$2 x $3, $1" "$rate" links/s
}

round() {
    crawl bfdedup "$@" pipe "${DEDUP[@]}" --quiet
    crawl SADD "$@" sadd "$PORT" set
    if has_madd; then crawl BF.MADD "$@" madd "$PORT" bloom; fi
}

# fill_peer MODE KEY [CAPACITY]
fill_peer() {
    distinct "$DISTINCT" | untimed "$TOOLS/peer" "$1" "$PORT" "${@:2}"
    expect_count "$DISTINCT"
}

start_main_server
fill 20M
fill_peer sadd set
if has_madd; then fill_peer madd bloom 20000000; fi

for shape in "${SHAPES[@]}"; do
    read -r links workers target <<<"$shape"
    in_rounds round "$links" "$workers"
    name="$links x $workers"
    ratio "Pages, links x workers $name, times SADD's speed" "$name, bfdedup" "$name, SADD" '>=' "$target"
    ratio "    times BF.MADD's speed" "$name, bfdedup" "$name, BF.MADD"
done
