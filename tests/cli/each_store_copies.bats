#!/usr/bin/env bats
# export and import.
# shellcheck source=tests/cli/storage.bash
source "$BATS_TEST_DIRNAME/storage.bash"

setup() {
    use_store
    set -o pipefail
}

@test "an export opens as a local filter, and imports with all that it had" {
    urls 50000 >in
    bfdedup insert -i in --normalize --window 7d --error-rate 1e-9
    head -10 in | bfdedup forget
    local before # The copy has the journal folded in, and needs no note of what is forgotten.
    before=$(info '|del(.name, .forgotten, .memory_bytes)')
    bfdedup export backup
    expect 0 "$(head -10 in)" bfdedup -l backup -n in
    refuses "never overwritten" bfdedup import backup
    bfdedup drop --yes
    bfdedup import backup
    equal "$(info '|del(.name, .forgotten, .memory_bytes)')" "$before"
    expect 0 "$(head -10 in)" bfdedup in
    is_whole
}

@test "a bitmap larger than a request is copied whole" {
    urls 20000 >in
    bfdedup insert -i in --scheme simplehash --bits 28
    bfdedup export backup
    bfdedup drop --yes
    bfdedup import backup
    expect 0 '' bfdedup in
    expect 0 other bfdedup <<<other
    is_whole
}

@test "an export replaces only an untouched export of the same filter" {
    bfdedup insert a
    bfdedup export backup
    bfdedup insert b
    chmod 600 backup
    ln -s backup link
    bfdedup export link
    equal "$(stat -c %a backup)" 600
    expect 0 "$(joined a b)" bfdedup -l backup contains a b
    bfdedup -l backup insert c
    refuses "never overwritten" bfdedup export backup
    echo notes >notes
    refuses "not a bfdedup filter" bfdedup export notes
    equal "$(<notes)" notes
}

@test "an export during a run has what was printed, and no claim" {
    urls 20000 >in
    start_stalled bfdedup in
    bfdedup export backup
    kill "$PID"
    ends_with 143
    drain
    bfdedup -l backup in >rest
    none_lost 20000 100 out rest
}

# Leaves URLs in the runs, in the journal, and forgotten in each of the two.
fill_runs_and_journal() {
    urls $FOLDED_COUNT 2 | tee folded | bfdedup insert
    urls 1000 3 | tee journaled | bfdedup insert
    head -qn 200 folded journaled | tee forgotten | bfdedup forget
    cat folded journaled >all
}

check_backup() {
    bfdedup -l backup contains -v -i all | cmp - forgotten
    is_whole -l backup
}

export_and_check() {
    is_whole
    bfdedup export backup
    check_backup
}

@test "an export and a check find the filter whole at every step of another's fold" {
    fill_runs_and_journal
    urls $FOLDED_COUNT 4 >later
    local calls=(fdatasync 1+)
    [[ $STORE == local ]] || calls=(sendto "$(sized 1+12 1+)")
    at_each_stop export_and_check "${calls[@]}" bfdedup insert -i later
    within "$STOPS" 4 200
}

@test "an export is whole when folds begin and end while it copies" {
    fill_runs_and_journal
    at_each_stop fold_journal pwrite64 "$(sized 2+100 2+20)" bfdedup export backup
    within "$STOPS" 2 100
    check_backup
}

feed_until_told() {
    local seed=100
    until [[ -e enough ]]; do urls 300 $((seed++)) && sleep 0.1; done | tee feed.{1..8} >/dev/null
}

@test "exports hold all that came before them while eight workers write" {
    urls 5000 2 | bfdedup >early
    local feed workers=() worker
    mkfifo feed.{1..8}
    for feed in feed.*; do
        bfdedup -q "$feed" >/dev/null 3>&- &
        track
        workers+=($!)
    done
    feed_until_told 3>&- &
    track
    for _ in $(seq "$(sized 3 12)"); do
        until_true info_is items "> $(info items)"
        bfdedup export backup
        expect 1 '' bfdedup -l backup contains -v -i early
    done
    touch enough
    for worker in "${workers[@]}"; do wait "$worker"; done
    is_whole
}

@test "a worker whose filter is dropped or restored says to restart, and leaves the new one alone" {
    local scheme next
    for scheme in blocked "simplehash --bits 25"; do
        for next in "import backup" "insert old --scheme $scheme" "--version"; do
            # shellcheck disable=SC2086 # words
            bfdedup insert old --scheme $scheme
            rm -f backup
            bfdedup export backup
            start_live bfdedup
            say a
            until_true bfdedup contains -q a
            kill -STOP "$PID" # so that it does not look in between
            bfdedup drop --yes
            # shellcheck disable=SC2086 # words
            bfdedup $next
            say b
            kill -CONT "$PID"
            ends_with 2
            has "$errors" "was dropped or replaced" restart
            lacks "$errors" damaged
            lacks "$errors" "drop --yes"
            equal "$(<out)" a
            [[ $next != --version ]] || continue
            expect 0 "$(joined a b)" bfdedup <<<$'old\na\nb'
            bfdedup drop --yes
        done
    done
}

@test "export and import take pipes and compressed files, and leave nothing in TMPDIR" {
    fill_runs_and_journal
    mkdir tmp
    export TMPDIR=$SCRATCH/tmp
    local packer
    for packer in cat gzip zstd xz; do
        bfdedup export - | $packer | tee packed | bfdedup -l backup import -
        check_backup
        rm backup
        bfdedup drop --yes
        bfdedup import packed
        bfdedup contains -v -i all | cmp - forgotten
        is_whole
    done
    bfdedup export - >backup
    check_backup
    equal "$(ls -A tmp)" ''
}

@test "a pipe or a compressed file that is no whole export is refused, and leaves nothing" {
    urls $FOLDED_COUNT | bfdedup -l source insert
    bfdedup -l source export - | tee whole | gzip >whole.gz
    head -c -1 whole >short
    head -c -20 whole.gz >short.gz
    gzip <short >packed-short.gz
    urls 100 >text
    : >empty
    local file command
    for file in short short.gz packed-short.gz text empty; do
        for command in import merge; do
            refuses "$file" bfdedup $command $file
            refuses "standard input" sh -c "cat $file | bfdedup $command -"
            lacks "$errors" "drop --yes"
        done
    done
    refuses "does not exist" bfdedup info
}

@test "an export that cannot be spooled or written says why" {
    fold_journal
    bfdedup export - | gzip >packed
    refuses TMPDIR env TMPDIR=missing bfdedup export -
    refuses TMPDIR env TMPDIR=missing bfdedup -l copy import packed
    refuses "No space left" sh -c 'bfdedup export - >/dev/full'
    run -141 bash -o pipefail -c 'bfdedup export - | head -c 1'
    run -2 script -qec 'bfdedup export -' /dev/null
    has "$output" "not text"
}

@test "a copy is open to nobody whom its source, or the export that it replaces, keeps out" {
    umask 022
    bfdedup -l source insert a
    gzip -k source
    chmod 600 source source.gz
    bfdedup -l source export exported
    bfdedup -l imported import source
    bfdedup -l unpacked import source.gz
    bfdedup -l merged merge source
    equal "$(stat -c %a exported imported unpacked merged | uniq)" 600
    chmod 644 source
    bfdedup -l source export exported
    bfdedup -l source export open
    equal "$(stat -c %a exported open)" "$(joined 600 644)"
}

# is_refused FILE: by all that verify, and none of them leaves a filter.
is_refused() {
    refuses "$1" bfdedup import "$1"
    refuses "$1" bfdedup merge "$1"
    refuses "$1" bfdedup -l "$1" check
    refuses "does not exist" bfdedup info
}

@test "an export with 4 KiB zeroed or set, at any of 20 places, is refused" {
    urls 50000 | bfdedup -l source insert
    bfdedup -l source export whole
    local place byte size
    size=$(stat -c %s whole)
    for place in $(sized '0 1 7 19' "$(seq 0 19)"); do
        for byte in '\0' '\377'; do
            cp whole spoilt
            bytes_of 4096 $byte | write_at spoilt $(((size - 4096) * place / 19))
            cmp -s whole spoilt || is_refused spoilt
        done
    done
}

@test "an export has no byte that is not checked" {
    local scheme size offset
    RANDOM=1
    for scheme in blocked 'simplehash --bits 16'; do
        rm -f source whole
        # shellcheck disable=SC2086 # words
        urls 200 | bfdedup -l source insert --scheme $scheme
        bfdedup -l source export whole
        size=$(stat -c %s whole)
        # Beside the random ones: the source's id, what follows it, padding, and past the end.
        for offset in 200 208 250 4000 $((size - 1)) "$size" \
            $(for _ in $(seq "$(sized 4 200)"); do echo $((RANDOM * size / 32768)); done); do
            echo "$scheme, at $offset of $size"
            cp whole spoilt
            echo | cat whole - | tail -c +$((offset + 1)) >rest
            head -c 1 rest | tr '\0-\377' '\1-\377\0' | write_at spoilt "$offset"
            refuses spoilt bfdedup import spoilt
            refuses spoilt bfdedup -l spoilt check
        done
    done
    refuses "does not exist" bfdedup info
}

@test "a damaged filter is not exported, and its last export stays" {
    fold_journal
    bfdedup export backup
    cp backup before
    overwrite_part 63 1
    refuses "is damaged" bfdedup export backup
    refuses "is damaged" bfdedup export -
    refuses "is damaged" bfdedup export other
    cmp before backup
    [[ ! -e other ]]
}

@test "a damaged local filter is not imported, and leaves nothing behind" {
    local target=(-l target)
    [[ $STORE == local ]] || target=(-r "$BFDEDUP_REDIS")
    urls $FOLDED_COUNT | bfdedup -l filter.bf insert
    STORE=local overwrite_part 63 1
    refuses "filter.bf is damaged" bfdedup "${target[@]}" import filter.bf
    refuses "does not exist" bfdedup "${target[@]}" info
}
