#!/usr/bin/env bats
# The stored filters of tests/data, and their upgrade.
# shellcheck source=tests/cli/storage.bash
source "$BATS_TEST_DIRNAME/storage.bash"

SCHEMES=(blocked simplehash)
HISTORY='lifetime, .created, .normalize, .normalize_revision, .window_seconds'

setup() {
    use_store
    set -o pipefail
    seq -f 'https://example.com/%g' 3000 >in
    tail -1000 in >unknown
}

# reads_whole HISTORY [OPTION...]
reads_whole() {
    bfdedup contains -v -i in "${@:2}" | cmp - unknown
    equal "$(info "$HISTORY" "${@:2}")" "$1"
}

prints_the_unknown_once() {
    bfdedup in | cmp - unknown
    expect 0 '' bfdedup in
    lacks "$errors" upgrading
    is_whole
}

@test "commands that only read leave a filter of any format as it is" {
    local format scheme version history
    for format in 1 2 3; do
        for scheme in "${SCHEMES[@]}"; do
            load_fixture $format "$scheme"
            version=$(store_version)
            history=$(info "$HISTORY")
            reads_whole "$history"
            equal "$(info format)" $format
            bfdedup --dry-run in | cmp - unknown
            bfdedup explain -i in | sed -n 's/^new\t//p' | wc -l | cmp - <(wc -l <unknown)
            bfdedup list
            is_whole
            bfdedup -v in | cmp - <(head -2000 in)
            bfdedup export "$format.$scheme.bf"
            reads_whole "$history" -l "$format.$scheme.bf"
            equal "$(store_version)" "$version"
        done
    done
}

@test "a file of any format is imported whole, and left as it is" {
    local fixture
    for fixture in "$ROOT"/tests/data/*.bf.gz; do
        gzip -d <"$fixture" >stored.bf
        bfdedup import stored.bf
        gzip -d <"$fixture" | cmp - stored.bf
        reads_whole "$(info "$HISTORY" -l stored.bf)"
        equal "$(info format)" 3
        prints_the_unknown_once
        bfdedup drop --yes
    done
}

@test "the filters of format 2 have their settings and counts, and take more" {
    load_fixture 2 blocked
    equal "$(info 'items, .forgotten, .in_flight, .window_seconds, .normalize, .ignored_params[]')" \
        "$(joined 3100 150 0 3153600000 default 'ref*' sid)"
    equal "$(info 'lifetime.new - .lifetime.forgotten')" 3100
    # These lie in one large record.
    selects_none -v < <(seq -f 'https://example.com/%g' 30001 31100)
    expect 0 '' bfdedup <<<'HTTPS://example.com/1?sid=2&referrer=3'
    fold_journal
    prints_the_unknown_once
    load_fixture 2 simplehash
    equal "$(info 'bits, .seeds[], .lifetime.new')" "$(joined 22 10 30 36 100 2000)"
    prints_the_unknown_once
}

@test "the filters of format 3 have their settings and counts, and take more" {
    local kind
    for kind in blocked upgraded; do
        load_fixture 3 $kind
        is_whole
        has "$errors" "is whole"
        equal "$(info 'in_flight, .window_seconds, .normalize, .ignored_params[]')" \
            "$(joined 0 3153600000 default 'ref*' sid)"
        selects_none -v < <(seq -f 'https://example.com/%g' 30001 31100)
        expect 0 '' bfdedup <<<'HTTPS://example.com/1?sid=2&referrer=3'
        fold_journal
        prints_the_unknown_once
    done
    load_fixture 3 blocked
    equal "$(info 'items, .forgotten, .lifetime.new')" "$(joined 11100 150 11250)"
    selects_none -v < <(seq -f 'https://example.com/%g' 100001 108000)
    load_fixture 3 simplehash
    equal "$(info 'bits, .seeds[], .lifetime.new')" "$(joined 22 10 30 36 100 2000)"
    prints_the_unknown_once
}

@test "the first write upgrades an older format, and says so" {
    local format scheme command history
    for format in 1 2; do
        for scheme in "${SCHEMES[@]}"; do
            for command in $(sized filter "filter insert") forget; do
                [[ "$scheme $command" != "simplehash forget" ]] || continue
                load_fixture $format "$scheme"
                history=$(info "$HISTORY")
                expect 0 '' bfdedup "$command" </dev/null
                has "$errors" upgrading "format 3"
                equal "$(info format)" 3
                reads_whole "$history"
            done
            prints_the_unknown_once
        done
        [[ $STORE == local ]] || equal "$(cli keys 'simplehash*' | grep -c ':log\|:forgotten')" 0
    done
}

@test "a run that is refused does not upgrade" {
    load_fixture 1 blocked
    refuses "asks for --window 1h" bfdedup --window 1h
    refuses "exists already" bfdedup create
    bfdedup -l other insert a
    refuses "cannot merge" bfdedup merge other
    equal "$(info format)" 1
}

@test "a coprocess upgrades at its first write, and not while it only asks" {
    local format version
    for format in 1 2; do
        load_fixture $format blocked
        version=$(store_version)
        start_live bfdedup --coprocess
        say 'has https://example.com/'{1,2001} 'release other' wrong
        until_true has_lines out 4
        equal "$(store_version)" "$version"
        say {add,has}' https://example.com/2001' 'has https://example.com/2002'
        hang_up
        ends_with 0
        has "$errors" upgrading
        equal "$(cut -d' ' -f1 out | xargs)" "seen new error error new seen new"
        equal "$(info format)" 3
        is_whole
    done
}

@test "a reader goes on while another process upgrades" {
    local format
    for format in 1 2; do
        load_fixture $format blocked
        start_live bfdedup --coprocess
        say 'has https://example.com/1'
        until_true has_lines out 1
        bfdedup insert https://example.com/2001
        fold_journal
        say 'has https://example.com/'{1,2000,2001,2002} 'add https://example.com/2003'
        hang_up
        ends_with 0
        equal "$(xargs <out)" "seen seen seen seen new new"
        is_whole
    done
}

@test "an upgraded filter forgets what its layers hold, through folds, an export and an import" {
    local format
    head -300 in | cat - unknown >new
    for format in 1 2; do
        load_fixture $format blocked
        head -400 in | bfdedup forget
        fold_journal
        sed -n 301,400p in | bfdedup insert
        for _ in 1 2 3; do fold_journal; done
        bfdedup export $format.bf
        bfdedup drop --yes
        bfdedup import $format.bf
        bfdedup in | cmp - new
        fold_journal
        expect 0 '' bfdedup in
        is_whole
    done
}

load_this_fixture() {
    load_fixture "${FIXTURE%,*}" "${FIXTURE#*,}"
    HISTORY_BEFORE=$(info "$HISTORY")
}

is_finished_by_the_next_writer() {
    reads_whole "$HISTORY_BEFORE"
    is_whole
    bfdedup -q </dev/null
    equal "$(info "format, .$HISTORY")" "$(joined 3 "$HISTORY_BEFORE")"
    bfdedup -q in | cmp - unknown
    is_whole
    [[ $FIXTURE == *simplehash ]] || has "$errors" "is whole"
}

@test "an upgrade that is killed at any step is whole, and the next writer finishes it" {
    local call calls
    calls=$(writing_call)
    [[ $STORE == redis ]] || calls+=$(sized '' ' fdatasync')
    for FIXTURE in {1,2},blocked $(sized '' 1,simplehash); do
        for call in $calls; do
            after_each_kill load_this_fixture is_finished_by_the_next_writer "$call" bfdedup -q </dev/null
        done
    done
}

@test "eight writers that upgrade at once print each new URL once, and keep the counts" {
    local format scheme before
    for _ in $(seq "$(sized 1 8)"); do
        for format in 1 2; do
            for scheme in "${SCHEMES[@]}"; do
                load_fixture $format "$scheme"
                before=$(info lifetime.new)
                in_eight bfdedup -q in
                sort out.* | cmp - <(sort unknown)
                equal "$(info 'format, .forgotten // 0, .lifetime.new')" "$(joined 3 0 $((before + 1000)))"
                expect 0 '' bfdedup in
                is_whole
            done
        done
    done
}

@test "a root of format 4 is refused by every command, and left as it is" {
    bfdedup insert a
    if [[ $STORE == redis ]]; then
        cli eval "local root = redis.call('HGET', KEYS[1], 'bfdedup')
            redis.call('HSET', KEYS[1], 'bfdedup', root:sub(1, 8) .. '\4' .. root:sub(10))" 1 bfdedup
    else
        printf '\4' | dd of=filter.bf bs=1 seek=8 conv=notrunc status=none
    fi
    local version command
    version=$(store_version)
    for command in filter "contains a" info "export backup" "drop --yes"; do
        # shellcheck disable=SC2086 # words
        refuses "format version is 4, newer" bfdedup $command
        has "$errors" "upgrade bfdedup"
    done
    equal "$(store_version)" "$version"
}

@test "ignored parameters are stored with the filter, and others are refused" {
    expect 0 'http://a.test/?sid=1&p=2' bfdedup --ignore-param sid --ignore-param 'ref*' <<<'http://a.test/?sid=1&p=2'
    expect 0 'http://a.test/?p=3' bfdedup < <(joined 'http://a.test/?p=2&referrer=x' 'http://a.test/?p=3')
    expect 0 '' bfdedup --ignore-param 'ref*' --ignore-param sid <<<'http://a.test/?p=3&sid=9'
    refuses "--ignore-param sid, but this run asks for --ignore-param p" bfdedup --ignore-param p
    refuses "asks for --ignore-param sid" bfdedup contains a --ignore-param sid
    bfdedup export backup
    bfdedup drop --yes
    bfdedup import backup
    expect 0 '' bfdedup <<<'http://a.test/?p=3&sid=8'
    bfdedup drop --yes
    bfdedup create
    refuses "has no --ignore-param" bfdedup --ignore-param sid
}
