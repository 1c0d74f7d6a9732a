#!/usr/bin/env bats
# What info makes of the runs, and what forgetting costs.
# shellcheck source=tests/cli/helpers.bash
source "$BATS_TEST_DIRNAME/helpers.bash"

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
