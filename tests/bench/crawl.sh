#!/bin/bash
# A Scrapy crawl of 20,000 pages on loopback, ten links on each, beside Scrapy's own filter.
# shellcheck source=tests/bench/common.bash
source "$(dirname "$0")/common.bash"
# shellcheck source=tests/site.sh
source "$HERE/../site.sh"

cases local redis jobdir
PAGES=$((BENCH_LINES / 500))
PYTHON=${BENCH_PYTHON:-/usr/bin/python3}
export PYTHONPATH=$HERE/../../src/python PYTHONDONTWRITEBYTECODE=1 PATH=${BFDEDUP%/*}:$PATH

# time_crawl NAME OPTIONS [SETTING]: without options, it has Scrapy's own filter.
time_crawl() {
    local before
    before=$(site_requests | wc -l)
    start_afresh
    rm -rf job
    time_once "$1" "$PYTHON" -m scrapy runspider "$HERE/crawl.py" -a "start_url=$SITE/0" \
        -L WARNING -s TELNETCONSOLE_ENABLED=0 -s REMOTE_CONTROL_ENABLED=0 ${3:+-s "$3"} \
        ${2:+-s DUPEFILTER_CLASS=bfdedup.DupeFilter -s "BFDEDUP_OPTIONS=$2"}
    local fetched=$(($(site_requests | wc -l) - before))
    ((fetched == PAGES)) || { echo "$1 fetched $fetched pages of $PAGES" >&2 && exit 1; }
}

round() {
    if wants local redis; then time_crawl "Scrapy's filter" ''; fi
    if wants local; then time_crawl 'DupeFilter, local' '--local filter.bf'; fi
    if wants redis; then time_crawl 'DupeFilter, Redis' "--redis 127.0.0.1:$PORT"; fi
    if wants jobdir; then
        time_crawl "Scrapy's filter, JOBDIR" '' JOBDIR=job
        time_crawl 'DupeFilter, local, JOBDIR' '--local filter.bf' JOBDIR=job
    fi
}

start_main_server
start_site $PAGES
in_rounds round
ratio "A crawl, local, times Scrapy's own time" 'DupeFilter, local' "Scrapy's filter" '<=' 1.15
ratio '    in Redis' 'DupeFilter, Redis' "Scrapy's filter" '<=' 1.15
ratio '    local, with JOBDIR' 'DupeFilter, local, JOBDIR' "Scrapy's filter, JOBDIR" '<=' 1.15
