#!/usr/bin/env bats
# Who counts as alive, and what a late word from one that did not can do.
# shellcheck source=tests/cli/helpers.bash
source "$BATS_TEST_DIRNAME/helpers.bash"

setup() {
    enter_scratch
    use_movable_clock
    open_store
    set -o pipefail
}

# start_holder COUNT [WRAPPER]: a coprocess that has claimed `urls COUNT`.
start_holder() {
    start_live "${@:2}" bfdedup --coprocess
    urls "$1" | sed 's/^/claim /' >&7
    until_true has_lines out "$1"
    equal "$(sort -u out)" new
}

# signal_holder SIGNAL: also in a namespace, where it is the child of what was started.
signal_holder() {
    pkill "-$1" -P "$PID" || kill "-$1" "$PID"
}

# withholds COUNT: info, a dry run and a run agree that so many lines of the file in are claimed.
withholds() {
    equal "$(info in_flight)" "$1"
    local mode
    for mode in --dry-run --no-create; do
        bfdedup $mode --stats=json in 2>counts | cmp - <(tail -n +$(($1 + 1)) in)
        equal "$(jq -c '[.busy, .duplicate]' counts)" "[$1,$1]"
    done
}

@test "a stopped worker of this machine keeps its lines past the lease, and they show as busy" {
    urls 500 >in
    start_holder 300
    signal_holder STOP
    set_clock 12
    withholds 300
    fold_journal
    equal "$(info in_flight)" 300
    signal_holder KILL
    ends_with 137
    equal "$(info in_flight)" 0
    expect 0 "$(head -300 in)" bfdedup --stats=json in
    equal "$(jq -c '[.busy, .duplicate]' <<<"$errors")" "[0,200]"
}

@test "the lines of one on another host are busy during the lease, and then neither shown nor withheld" {
    needs_other_host
    urls 500 >in
    start_holder 300 on_other_host
    signal_holder STOP
    set_clock -3 # so that a slow test stays within the lease
    withholds 300
    set_clock 12
    urls 300 >in
    withholds 0
}

@test "a repeat of a process's own claim is a duplicate, and not busy" {
    expect 0 a bfdedup --stats=json <<<$'a\na'
    equal "$(jq -c '[.busy, .duplicate]' <<<"$errors")" "[0,1]"
}

@test "a forget holds against a claim that is settled after it, lapsed or not" {
    needs_other_host
    local url events event
    url=$(urls 1)
    for events in forget "lapse forget" "lapse reprint forget" "fold forget" "lapse fold forget" \
        "lapse reprint fold forget fold"; do
        echo "$events"
        set_clock 0
        start_holder 1 on_other_host
        signal_holder STOP
        for event in $events; do
            case $event in
            lapse) set_clock 12 ;;
            reprint) expect 0 "$url" bfdedup <<<"$url" ;;
            fold) fold_journal ;;
            forget) bfdedup forget "$url" ;;
            esac
        done
        signal_holder CONT
        say "done $url"
        hang_up
        ends_with 0
        expect 0 "$url" bfdedup <<<"$url"
        expect 0 '' bfdedup <<<"$url"
        bfdedup drop --yes
    done
}

@test "without a forget, a lapsed claim that is settled late is remembered" {
    needs_other_host
    start_holder 1 on_other_host
    signal_holder STOP
    set_clock 12
    fold_journal
    signal_holder CONT
    say "done $(urls 1)"
    hang_up
    ends_with 0
    expect 0 '' bfdedup < <(urls 1)
}

# As a clone of this machine: the same boot id and process numbers, and its own copy of the file
# `snapshot`, which is the table of workers.
on_clone() {
    # shellcheck disable=SC2016 # for the inner shell
    exec unshare -rm sh -ec 'mount -t tmpfs none /dev/shm; cp snapshot /dev/shm/bfdedup-workers; exec "$@"' \
        sh "$@"
}

@test "clones of a machine do not take each other's workers for dead" {
    needs_other_host
    bfdedup insert a
    cp /dev/shm/bfdedup-workers snapshot
    urls 20000 >in
    start_holder 300 on_clone
    equal "$(on_clone bfdedup info --stats=json | jq .in_flight)" 300
    in_eight on_clone bfdedup -q in
    urls 300 >held
    each_once 20000 held out.*
}
