#!/usr/bin/env bats
# Damage: who notices it, and what check --repair keeps.
# shellcheck source=tests/cli/storage.bash
source "$BATS_TEST_DIRNAME/storage.bash"

setup() {
    use_store
    set -o pipefail
}

# Each shard gets a large run, and a small one with removals. The journal has both kinds too. The
# files seen and new tell what the filter should say.
fill_filter() {
    urls 200000 >in
    bfdedup -q insert -i in
    head -3000 in | tee new | bfdedup -q forget
    urls 15000 2 | tee -a in | bfdedup -q insert
    urls 1000 3 | tee -a in | bfdedup -q insert
    sed -n 3001,3500p in | tee -a new | bfdedup -q forget
    tail -n +3501 in >seen
    urls 20000 4 >>new
    equal "$(parts_of 5 | wc -l)" 2
}

# repairs LEAST MOST: so many seen URLs come again, as it says within a fifth, and no new one is lost.
repairs() {
    expect 0 '' bfdedup check --repair
    lacks "$errors" "journal was lost"
    [[ $errors =~ about\ ([0-9]+)\ URLs\ will\ come\ again ]]
    local told=${BASH_REMATCH[1]}
    is_whole
    bfdedup -q new | cmp - new
    bfdedup -q seen >again
    within "$(wc -l <again)" "$1" "$2"
    within "$(wc -l <again)" $((told * 4 / 5)) $((told * 6 / 5))
    fold_journal
    selects_none -v -i seen -i new
    is_whole
}

@test "check and check --repair call a whole filter whole, and leave it as it is" {
    refuses "does not exist" bfdedup check
    refuses "does not exist" bfdedup check --repair
    fill_filter
    local version
    version=$(store_version)
    is_whole
    has "$errors" "is whole"
    is_whole --repair
    has "$errors" "is whole"
    is_whole -q
    equal "$errors" ''
    equal "$(store_version)" "$version"
}

@test "check says that a bitmap and an older format have no checksums" {
    local fixture
    for fixture in {1,2}' blocked' '2 simplehash'; do
        # shellcheck disable=SC2086 # words
        load_fixture $fixture
        is_whole
        has "$errors" "no checksums"
    done
    bfdedup insert a
    is_whole
    has "$errors" "no checksums"
}

@test "check names each bad part, and a repair costs only those" {
    fill_filter
    overwrite_part 5 1
    overwrite_part 17 1 '\0'
    lose_part 40 1
    lose_head 63
    local version
    version=$(store_version)
    refuses "4 parts are bad" bfdedup check
    has "$errors" "shard "{5,17,40,63}" " "check --repair"
    equal "$(store_version)" "$version"
    repairs 11000 14000 # four shards of 64
}

@test "whatever meets damage stops, and advises a repair and not a drop" {
    fill_filter
    lose_part 5 1
    local command
    for command in info 'contains -i seen' 'insert -i seen' 'filter seen' 'export backup' check; do
        # shellcheck disable=SC2086 # words
        refuses "is damaged" bfdedup $command
        has "$errors" "check --repair"
        lacks "$errors" drop
    done
    repairs 2700 3500
}

@test "a run does not believe bytes that were changed, whether it reads much or little" {
    fill_filter
    local shard
    for shard in {0..7}; do overwrite_part "$shard" 1; done
    refuses "is damaged" bfdedup new
    urls 200 5 >few
    refuses "is damaged" bfdedup few
    bfdedup check --repair
    bfdedup few | cmp - few
}

@test "a damaged run is not merged into a good one" {
    urls $FOLDED_COUNT | bfdedup -l source insert
    urls $FOLDED_COUNT 2 | bfdedup insert
    overwrite_part 5 1
    refuses "is damaged" bfdedup merge source
    refuses "1 part is bad" bfdedup check
    bfdedup check --repair
    bfdedup merge source
    selects_none -v < <(urls $FOLDED_COUNT)
    is_whole
}

@test "when a run of removals is lost, no forgotten URL is seen" {
    fill_filter
    lose_part 5 2
    repairs 2900 3700
}

@test "a repair counts every head that is lost" {
    fill_filter
    for shard in {0..31}; do lose_head "$shard"; done
    repairs 95000 115000
    for shard in {0..63}; do lose_head "$shard"; done
    expect 0 '' bfdedup check --repair
    has "$errors" "nearly all URLs will come again"
}

@test "an exported bitmap that has changed is not repaired, since it could drop new URLs" {
    urls 100 | bfdedup -q --scheme simplehash --bits 23 insert
    bfdedup export copy.bf
    bytes_of 4096 '\377' | write_at copy.bf 500000
    refuses "use another export" bfdedup -l copy.bf check --repair
    refuses "is damaged" bfdedup -l copy.bf check
}

@test "when the journal is lost, a repair says so and keeps the runs" {
    fill_filter
    lose_head $JOURNAL
    refuses "check --repair" bfdedup seen
    refuses "1 part is bad" bfdedup check
    expect 0 '' bfdedup check --repair
    has "$errors" "journal was lost" forgotten
    is_whole
    bfdedup seen | cmp - <(urls 1000 3)
    sed 3001,3500d new >still-new
    bfdedup still-new | cmp - still-new
    is_whole
}

@test "changed bytes in the journal are damage too" {
    local url
    for url in a b c d; do bfdedup insert $url; done
    if [[ $STORE == redis ]]; then
        cli setrange "$(cli keys '*:segment:0')" 200 XXXX
    else
        printf XXXX | write_at filter.bf $(($(parts_of $JOURNAL | sed -n '1s/ .*//p') + 200))
    fi
    refuses journal bfdedup check
    refuses journal bfdedup export backup
    expect 0 '' bfdedup check --repair
    has "$errors" "journal was lost"
    expect 0 d bfdedup <<<d
    is_whole
}

@test "the layers of an upgraded filter have checksums, and a repair keeps its forgotten URLs new" {
    seq -f 'https://example.com/%g' 2000 >seen
    seq -f 'https://example.com/%g' 2001 3000 >new
    local which shard
    for which in 1 '$'; do
        load_fixture 2 blocked
        bfdedup insert a
        for shard in {0..7}; do overwrite_part "$shard" "$which"; done
        refuses "8 parts are bad" bfdedup check
        expect 0 '' bfdedup check --repair
        is_whole
        bfdedup new | cmp - new
        within "$(bfdedup seen | wc -l)" 1 350
    done
}

@test "a filter of an older format that has lost a part is repaired too" {
    seq -f 'https://example.com/%g' 2000 >seen
    seq -f 'https://example.com/%g' 2001 3000 >new
    local format
    for format in 1 2; do
        load_fixture $format blocked
        lose_part 5 '$'
        lose_head 6
        refuses "check --repair" bfdedup new
        equal "$(bfdedup check 2>&1 | grep -c 'shard [56] ')" 2
        expect 0 '' bfdedup check --repair
        is_whole
        has "$errors" "is whole"
        bfdedup new | cmp - new
        within "$(bfdedup seen | wc -l)" 10 100
    done
}

@test "a bitmap that has lost its head keeps its bits through a repair" {
    urls 1000 >in
    bfdedup insert -i in --scheme simplehash
    if [[ $STORE == redis ]]; then cli del "$(cli keys '*:head')"; else lose_head 0; fi
    refuses "check --repair" bfdedup in
    bfdedup check --repair
    expect 0 '' bfdedup in
    is_whole
}

make_damaged_filter() {
    bfdedup drop --yes
    bfdedup import start
    lose_part 5 1
    lose_head 6
    lose_head $JOURNAL
}

is_finished_by_another_repair() {
    bfdedup check --repair
    is_whole
    selects_none -i new
    within "$(bfdedup -q seen | wc -l)" 500 750
}

@test "a repair that is killed at any step can be run again" {
    urls $FOLDED_COUNT | tee seen | bfdedup insert
    urls 1000 2 >new
    bfdedup export start
    after_each_kill make_damaged_filter is_finished_by_another_repair "$(writing_call)" \
        bfdedup check --repair
}

@test "a worker that has not met the damage goes on after a repair, with its claims" {
    urls $FOLDED_COUNT | tee seen | bfdedup insert
    start_live bfdedup --coprocess
    say 'claim held'
    until_true has_lines out 1
    overwrite_part 5 1
    bfdedup check --repair
    expect 0 '' bfdedup <<<held
    say 'done held'
    sed 's/^/add /' seen >&7
    hang_up
    ends_with 0
    selects_none -v -i seen
    bfdedup contains -q held
    is_whole
}

@test "check finds the filter whole when folds begin and end while it reads" {
    fold_journal
    local calls=(pread64 "$(sized 150+150 20+40)")
    [[ $STORE == local ]] || calls=(sendto "$(sized 5+25 1+5)")
    at_each_stop fold_journal "${calls[@]}" bfdedup check
    within "$STOPS" 2 200
}
