#!/bin/bash
# JSON records, a table and a sitemap, each with a quarter as many URLs as the main workload has.
# shellcheck source=tests/bench/common.bash
source "$(dirname "$0")/common.bash"

RECORDS=$((BENCH_LINES / 4))
NEW=$((RECORDS / 2))

# About 160 bytes each.
as_json() {
    awk '{ printf "{\"id\":%d,\"status\":200,\"url\":\"%s\",", NR, $0
           print "\"title\":\"Notes on crawling\",\"tags\":[\"web\",\"new\"],\"depth\":3}" }'
}

as_table() {
    echo 'id,url,title,status,type,depth'
    awk '{ printf "%d,\"%s\",Notes on crawling,200,text/html,3\n", NR, $0 }'
}

as_sitemap() {
    echo '<?xml version="1.0" encoding="UTF-8"?>'
    echo '<urlset xmlns="http://www.sitemaps.org/schemas/sitemap/0.9">'
    awk '{ print "<url><loc>" $0 "</loc><lastmod>2024-05-17</lastmod></url>" }'
    echo '</urlset>'
}

# time_reading NAME ARGUMENT...
time_reading() {
    start_afresh
    time_once "$1" "${DEDUP[@]}" --capacity $((NEW * 102 / 100)) "${@:2}"
}

json_round() {
    time_reading 'bare URLs' urls
    expect_new $NEW
    time_reading --json --json url records
    if is_warming_up; then cut -d '"' -f 8 out >printed && mv printed out; fi
    expect_new $NEW
}

table_round() {
    time_reading --column --column url --only-url table
    expect_new $NEW
}

sitemap_round() {
    time_reading --sitemap --sitemap sitemap
    expect_new $NEW
}

start_main_server
mixed $RECORDS >urls

as_json <urls >records
in_warm_rounds json_round
ratio "--json on $(($(wc -c <records) / RECORDS))-byte records, times their bare URLs' time" \
    --json 'bare URLs' '<=' 2
rm records

as_table <urls >table
in_warm_rounds each_version table_round
ratio "--column, times its bare URLs' time" --column 'bare URLs'
ratio "--column, times the baseline's time" --column "--column$OF_BASELINE" '<=' 1.1
rm table

as_sitemap <urls >sitemap
in_warm_rounds each_version sitemap_round
ratio "--sitemap, times its bare URLs' time" --sitemap 'bare URLs'
ratio "--sitemap, times the baseline's time" --sitemap "--sitemap$OF_BASELINE" '<=' 1
