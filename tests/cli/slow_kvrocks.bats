#!/usr/bin/env bats
# Kvrocks speaks Redis's protocol and keeps its data on disk. KVROCKS names its program.
# shellcheck source=tests/cli/helpers.bash
source "$BATS_TEST_DIRNAME/helpers.bash"

setup() {
    enter_scratch
    [[ -n ${KVROCKS:-} ]] || skip "KVROCKS is not set"
    printf '#!/bin/sh\nexec "%s" --config "$@"\n' "$KVROCKS" >kvrocks
    chmod +x kvrocks
    REDIS_SERVER=$SCRATCH/kvrocks
    start_server --log-dir stdout
    export BFDEDUP_REDIS=127.0.0.1:$PORT
    set -o pipefail
}

@test "it keeps the contract of a store" {
    STORE_URL=$BFDEDUP_REDIS "$BUILD/tests/unit/test_store"
}

@test "eight workers print each URL once while the filter grows, and a restart loses none" {
    urls 100000 >in
    in_eight bfdedup -q in
    each_once 100000 out.*
    stop_server "$PORT"
    restart_server "$PORT"
    expect 0 '' bfdedup in
}

@test "a filter is forgotten from, exported, listed, dropped and imported" {
    urls 50000 >in
    bfdedup insert -i in
    head -100 in | bfdedup forget
    fold_journal
    bfdedup export backup
    expect 0 bfdedup bfdedup list
    bfdedup drop --yes
    equal "$(cli keys '*')" ''
    bfdedup import backup
    expect 0 "$(head -100 in)" bfdedup in
}

@test "a simplehash bitmap keeps every bit when it is opened, the last ones too" {
    head -c $((2 ** 20 / 8)) /dev/zero | tr '\0' '\1' >before
    cli -x set bfdedup <before
    bfdedup --scheme simplehash --bits 20 </dev/null
    cli get bfdedup | head -c -1 | cmp - before
    expect 0 "$(joined a b)" bfdedup <<<$'a\nb\na'
    expect 0 "$(joined a b)" bfdedup contains a b c
}

@test "a key of another type is named, and left alone" {
    cli setbit bfdedup 7 1
    refuses "holds a bitmap" bfdedup --scheme simplehash
    equal "$(cli keys '*')" bfdedup
}
