#!/usr/bin/env bats
# What info makes of the runs, and what forgetting costs.
# shellcheck source=tests/cli/storage.bash
source "$BATS_TEST_DIRNAME/storage.bash"

setup() {
    use_store
    set -o pipefail
}

@test "info counts URLs that are forgotten and remembered again and again only once" {
    urls 1500 >in
    bfdedup insert -i in
    for _ in {1..4}; do
        bfdedup -q forget -i in
        bfdedup -q insert -i in
    done
    equal "$(info 'items, .forgotten')" "$(joined 1500 0)"
}

# bytes_written COMMAND...: to the file, or from the server to its replica.
bytes_written() {
    if [[ $STORE == local ]]; then
        traced -e trace=pwrite64 "$@" >out
        awk '/ = / { sum += $NF } END { print sum }' trace
    else
        local before
        before=$(replicated_size)
        "$@" >out
        echo $(($(replicated_size) - before))
    fi
}

@test "one of many forgotten URLs comes again for a few bytes" {
    urls 100000 >in
    bfdedup insert -i in
    bfdedup forget -i in
    [[ $STORE == local ]] || use_replica
    head -1 in >one
    within "$(bytes_written bfdedup -q one)" 1 2000
    cmp one out
    equal "$(info items)" 1
}

@test "forgotten URLs stay exact fold after fold" {
    urls 90000 | split -n r/3 - part.
    cat part.* >in
    bfdedup insert -i in
    bfdedup forget -i part.aa
    bfdedup forget -i part.ab
    bfdedup part.aa | cmp - part.aa
    bfdedup forget -i part.ac
    bfdedup contains -i in | cmp - part.aa
    bfdedup in | cmp - <(cat part.ab part.ac)
    equal "$(info 'forgotten, .items')" "$(joined 0 90000)"
}

@test "info's fill and rate take in the URLs that are not folded yet" {
    urls 5000 | bfdedup insert
    bfdedup export folded
    local rates='[.fill, .present_error_rate]'
    jq -e '.[0][0] > 0 and .[0][1] > 0 and (.[0][0] / .[1][0] - 1 | fabs) < 0.01' -s \
        <(bfdedup info --stats=json | jq "$rates") \
        <(bfdedup -l folded info --stats=json | jq "$rates")
}

# The journal's records are only searched for such a URL, and replayed if it is in them.
@test "contains of one URL knows it wherever it lies: runs, journal or checkpoint" {
    bfdedup -q insert folded dropped
    start_live bfdedup -q --coprocess
    say 'claim carried' 'claim open'
    until_true has_lines out 2
    fold_journal
    say 'done carried'
    until_true has_lines out 3
    bfdedup -q insert recent
    bfdedup -q forget dropped
    local url
    for url in folded carried recent; do expect 0 $url bfdedup contains $url; done
    for url in dropped open never; do expect 1 '' bfdedup contains $url; done
    hang_up
    ends_with 0
}

@test "info keeps the JSON keys of earlier releases, and adds the expected drops" {
    urls 100000 | bfdedup insert
    equal "$(info '|keys|join(" ")')" "capacity created error_rate expected_drops fill forgotten \
format grows_at ignored_params in_flight items layers lifetime memory_bytes name normalize \
normalize_revision present_error_rate scheme shards window_seconds"
    info_is items '== 100000 and .grows_at >= pow(2; 36) and .memory_bytes > 400000'
    equal "$(info 'present_error_rate, .expected_drops')" "$(joined 1.39e-12 6.94e-08)" # n / 2^56, n^2 / 2^57
    has "$(bfdedup info)" "expected drops:"
    is_whole
}

# bytes_read COMMAND...: from the file, or from the server.
bytes_read() {
    traced -e trace=pread64,recvfrom,read,readv,preadv "$@" >out
    awk '/ = [0-9]+$/ { sum += $NF } END { print sum }' trace
}

@test "info does not read the runs, and check does" {
    urls 500000 | bfdedup insert
    within "$(bytes_read bfdedup info)" 1 500000
    within "$(bytes_read bfdedup check)" 2000000 5000000
}

stored_bytes() {
    if [[ $STORE == redis ]]; then used_memory; else cat ./*.bf | wc -c; fi
}

@test "forty filters of one URL take under 4 MB, whatever their capacity" {
    local before=0 name capacities=(1 1M 1G 60G)
    [[ $STORE == local ]] || before=$(used_memory)
    for name in {1..40}; do
        BFDEDUP_KEY=$name BFDEDUP_LOCAL=${BFDEDUP_LOCAL:+$name.bf} \
            bfdedup -q insert --capacity "${capacities[name % 4]}" a
    done
    within $(($(stored_bytes) - before)) 40000 4000000
}

@test "the capacity matters only above 2^36" {
    local capacity
    for capacity in 1 1M 68719476736 100G; do
        urls 1000 | bfdedup insert --capacity $capacity
        info '|[.grows_at, .present_error_rate, .memory_bytes]|@text' >>facts
        info_is grows_at '>= .capacity'
        is_whole
        bfdedup drop --yes
    done
    equal "$(uniq -c facts | awk '{ print $1 }' | xargs)" "3 1"
}
