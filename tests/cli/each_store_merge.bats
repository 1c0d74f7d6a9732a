#!/usr/bin/env bats
# merge.
# shellcheck source=tests/cli/storage.bash
source "$BATS_TEST_DIRNAME/storage.bash"

setup() {
    enter_scratch
    [[ $BATS_TEST_DESCRIPTION != *window* ]] || use_movable_clock
    open_store
    set -o pipefail
}

# adds COUNT FILE...
adds() {
    expect 0 '' bfdedup merge "${@:2}"
    has "$errors" "bfdedup: $1 URL"
    is_whole
}

@test "merge remembers all that its files have seen, counts what it adds, and adds it once" {
    urls 50000 >in
    sed -n 1,20000p in | bfdedup insert
    sed -n 20001,21000p in | bfdedup insert
    sed -n 15001,40000p in | bfdedup -l source insert
    bfdedup -l source export exported
    sed -n 39001,41000p in | bfdedup -l unfolded insert
    cksum exported unfolded >sums
    adds 20000 exported unfolded
    cksum exported unfolded | cmp - sums
    equal "$(info 'items, .lifetime.new')" "$(joined 41000 41000)"
    local before
    before=$(info '')
    adds 0 unfolded exported source
    equal "$(info '|del(.memory_bytes)')" "$(jq 'del(.memory_bytes)' <<<"$before")"
    bfdedup in | cmp - <(tail -9000 in)
}

@test "merge makes a missing filter with the settings of its first file" {
    local settings='[.error_rate, .window_seconds, .normalize, .ignored_params, .grows_at]'
    bfdedup -l first insert --error-rate 1e-4 --window 7d --normalize --ignore-param sid http://a.test/
    bfdedup -l wider insert --error-rate 1e-9 --window 7d --normalize --ignore-param sid http://b.test/
    refuses "does not exist" bfdedup merge --no-create first
    refuses "asks for --window 1h" bfdedup merge --window 1h first
    adds 2 first wider
    equal "$(info "|$settings")" "$(info "|$settings" -l first)"
    expect 0 http://c.test/ bfdedup < <(joined HTTP://{a,b}.test?sid=1 http://c.test/)
}

@test "merge takes pipes and compressed files, and can report in JSON or not at all" {
    local name
    for name in a b c; do bfdedup -l $name insert $name.test; done
    zstd -q b
    bfdedup -l a export - | gzip | adds 2 - b.zst
    expect 0 '' bfdedup merge --stats=json c
    equal "$(jq .added <<<"$errors")" 1
    expect 0 '' bfdedup merge -q c
    equal "$errors" ''
    selects_none -v {a,b,c}.test
}

# with_states FOLDS PATTERN [OPTION...]: remembers the URLs whose names have the word seen or
# forgotten at the pattern's @, and forgets the latter. FOLDS tells what goes into runs.
with_states() {
    grep -E "${2/@/(seen|forgotten)}" states | bfdedup -q insert "${@:3}"
    [[ $1 == none ]] || urls 200000 8 | bfdedup -q insert "${@:3}"
    grep "${2/@/forgotten}" states | bfdedup -q forget "${@:3}"
    [[ $1 != removals ]] || urls $FOLDED_COUNT 9 | bfdedup -q insert "${@:3}"
}

@test "what a file has forgotten is not taken, and what only the target has forgotten is seen again" {
    joined source={seen,forgotten,never},target={seen,forgotten,never} >states
    grep -v =seen states >new
    local source target
    for source in none urls removals; do
        with_states $source source=@ -l $source
    done
    for target in none urls removals; do
        for source in $(sized $target "none urls removals"); do
            with_states $target target=@
            bfdedup merge "$source"
            bfdedup contains -v -i states | cmp - new
            fold_journal
            bfdedup states | cmp - new
            is_whole
            bfdedup drop --yes
        done
    done
}

@test "merged URLs keep the age of their windows" {
    bfdedup -l source insert --window 1h expired
    set_clock $((50 * 60))
    bfdedup -l source insert older both-older
    bfdedup insert --window 1h both-newer
    set_clock $((90 * 60))
    bfdedup -l source insert newer both-newer
    bfdedup insert both-older
    adds 2 source
    adds 0 source
    joined expired older newer both-{older,newer} >in
    set_clock $((109 * 60))
    expect 0 expired bfdedup contains -v -i in
    set_clock $((149 * 60))
    expect 0 "$(joined expired older)" bfdedup contains -v -i in
    set_clock $((166 * 60))
    selects_none -i in
    is_whole
}

@test "under a window, a URL that the target forgot after the file saw it is seen again" {
    bfdedup -l source insert --window 1h a
    urls 200000 | cat - <(echo a) | bfdedup insert --window 1h
    set_clock $((30 * 60))
    bfdedup forget a
    fold_journal
    adds 1 source
    expect 0 a bfdedup contains a
    set_clock $((59 * 60))
    fold_journal
    expect 0 a bfdedup contains a
    set_clock $((106 * 60))
    expect 0 a bfdedup <<<a
    is_whole
}

@test "merge refuses a file that does not fit, says why, and writes nothing" {
    bfdedup -l good insert a
    bfdedup -l normal insert --normalize b
    bfdedup -l ignoring insert --ignore-param sid b
    bfdedup -l weekly insert --window 7d b
    bfdedup -l narrow insert --error-rate 1e-3 b
    bfdedup -l sharded insert --capacity 100G --error-rate 1e-12 b
    bfdedup -l bitmap insert --scheme simplehash --bits 10 b
    local -A reasons=([normal]='normal form' [ignoring]='normal form' [weekly]=--window
        [narrow]='too narrow' [sharded]=shards [bitmap]=bitmap [missing]='No such file')
    local file version
    for file in "${!reasons[@]}"; do refuses "${reasons[$file]}" bfdedup merge good "$file"; done
    refuses "does not exist" bfdedup info
    bfdedup insert c
    version=$(store_version)
    for file in "${!reasons[@]}"; do
        refuses "${reasons[$file]}" bfdedup merge good "$file"
        has "$errors" "$file"
    done
    equal "$(store_version)" "$version"
}

@test "a filter with Bloom layers can be the target of a merge, and not its source" {
    gzip -d <"$ROOT/tests/data/format-2-blocked.bf.gz" >old
    refuses "Bloom layers" bfdedup merge old
    bfdedup -l old insert a
    refuses "Bloom layers" bfdedup merge old
    refuses "does not exist" bfdedup info

    # Seen, forgotten in a table, forgotten in the journal, and unknown.
    joined https://example.com/{1,2001,2101,2500} >in
    bfdedup -l source insert -i in --window 36500d --normalize --ignore-param sid --ignore-param 'ref*' \
        --error-rate 1e-9
    load_fixture 2 blocked
    bfdedup merge source
    adds 0 source
    selects_none -v -i in
    selects_none https://example.com/{2002,2102}
}

@test "a damaged file is not believed" {
    local target=(-l target)
    [[ $STORE == local ]] || target=(-r "$BFDEDUP_REDIS")
    urls $FOLDED_COUNT | bfdedup -l filter.bf insert
    STORE=local overwrite_part 63 1
    bfdedup "${target[@]}" insert a
    refuses "filter.bf is damaged" bfdedup "${target[@]}" merge filter.bf
    is_whole "${target[@]}"
}

@test "a file that is merged into itself stays as it was" {
    urls $FOLDED_COUNT | bfdedup -l own insert
    bfdedup -l own insert a b
    bfdedup -l own forget b
    expect 0 '' bfdedup -l own merge own
    has "$errors" " 0 URLs"
    expect 0 a bfdedup -l own contains a b
    is_whole -l own
}

# The target has the first half of the file in, and the source the second. Each has forgotten one.
make_source() {
    urls $((2 * FOLDED_COUNT)) | tee in | tail -$FOLDED_COUNT | bfdedup -l source insert
    bfdedup -l source insert of-source
    bfdedup -l source forget of-source
    head -$FOLDED_COUNT in | tee own | bfdedup -l start insert
    bfdedup -l start insert of-target
    bfdedup -l start forget of-target
}

drop_target() {
    bfdedup drop --yes 2>/dev/null || true
}

make_target() {
    drop_target
    bfdedup import start
    bfdedup -q insert recent
}

keeps_its_own() {
    is_whole
    selects_none -v -i own
    bfdedup contains -q recent
    selects_none of-source of-target
}

is_finished_by_another_merge() {
    keeps_its_own
    bfdedup merge source
    keeps_its_own
    selects_none -v -i in
}

@test "a merge that is killed at any step does no harm, and can be run again" {
    make_source
    after_each_kill make_target is_finished_by_another_merge "$(writing_call)" bfdedup -q merge source
}

is_made_by_another_merge() {
    bfdedup merge source
    expect 0 a bfdedup contains --window 7d a b
    is_whole
}

@test "a merge that is killed while it makes the filter can be run again" {
    bfdedup -l source insert --window 7d a
    after_each_kill drop_target is_made_by_another_merge "$(writing_call)" bfdedup -q merge source
}

work_meanwhile() {
    urls $FOLDED_COUNT $((100 + STOPS)) | tee -a meanwhile | bfdedup -q >>printed
}

# Not at all steps of one merge, which needs a moment without a fold for each of its commits.
@test "workers go on, and fold, at any step of a merge" {
    make_source
    local call=fdatasync stride=5 first all_stops=0
    [[ $STORE == local ]] || call=sendto stride=14
    for first in $(sized $((stride * 3 / 4)) "$(seq $stride)"); do
        make_target
        rm -f meanwhile printed
        at_each_stop work_meanwhile $call "$first+$stride" bfdedup merge source
        within "$STOPS" 1 200
        all_stops=$((all_stops + STOPS))
        cmp meanwhile printed
        keeps_its_own
        selects_none -v -i in -i meanwhile
    done
    within $all_stops 2 200
}

@test "eight merges at once, which also make the filter, lose nothing" {
    urls 80000 | tee in | split -n r/8 - part.
    local part pid pids=()
    for part in part.*; do bfdedup -q -l "$part.bf" insert -i "$part"; done
    for part in part.*.bf; do
        bfdedup -q merge "$part" 3>&- &
        pids+=($!)
    done
    for pid in "${pids[@]}"; do wait "$pid"; done
    selects_none -v -i in
    equal "$(info items)" 80000
    is_whole
}

@test "a running worker learns of a merge, and a merged URL stays though its claim is given up" {
    bfdedup -l source insert asked held
    start_live bfdedup --coprocess
    say 'claim held' 'has asked'
    until_true has_lines out 2
    adds 2 source
    say 'release held' 'has held' 'add asked'
    hang_up
    ends_with 0
    equal "$(xargs <out)" "new new ok seen seen"
    is_whole
}
