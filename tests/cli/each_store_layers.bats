#!/usr/bin/env bats
# What info makes of the layers, and what forgetting costs.
# shellcheck source=tests/cli/helpers.bash
source "$BATS_TEST_DIRNAME/helpers.bash"

setup() {
    use_store
    set -o pipefail
}

# number_at OFFSET SIZE: in the local file.
number_at() {
    od -An -j "$1" -N "$2" -t "u$2" filter.bf | tr -d ' '
}

# fill_layer BYTE: the first layer of shard 0.
fill_layer() {
    local directory size
    if [[ $STORE == redis ]]; then
        size=$(cli strlen 'bfdedup:{0}:layer:0')
        head -c "$size" /dev/zero | tr '\0' "$1" | cli -x setrange 'bfdedup:{0}:layer:0' 0
    else
        directory=$((($(number_at 256 8) >> 24) * 64))
        head -c "$(number_at $((directory + 52)) 8)" /dev/zero | tr '\0' "$1" |
            dd of=filter.bf oflag=seek_bytes seek="$(number_at $((directory + 36)) 8)" conv=notrunc status=none
    fi
}

is_alarmed() {
    bfdedup info >report 2>&1
    grep -q "something else has written" report
}

@test "info warns of a layer that was overwritten, and shows the error rate that it has" {
    urls 40000 | bfdedup insert --capacity 50k
    run -1 is_alarmed
    info_is present_error_rate '< 1e-6'
    fill_layer '\377'
    is_alarmed
    info_is present_error_rate '> 0.015 and .present_error_rate < 0.016' # one shard in 64
    fill_layer '\0'
    is_alarmed
}

@test "info is not alarmed by URLs that are forgotten and remembered again and again" {
    urls 1500 >in
    local window
    for window in forever 7d; do
        bfdedup insert -i in --capacity 100 --window $window
        for _ in {1..6}; do bfdedup -q forget -i in && bfdedup -q insert -i in; done
        run -1 is_alarmed
        bfdedup drop --yes
    done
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
    equal "$(info forgotten)" 99999
}

@test "forgotten URLs stay exact while their tables grow and empty, fold after fold" {
    urls 90000 | split -n r/3 - part.
    cat part.* >in
    bfdedup insert -i in --capacity 1000 --error-rate 1e-9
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
@test "contains of one URL knows it wherever it lies: layers, journal or checkpoint" {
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
