#!/usr/bin/env bats
# shellcheck source=tests/cli/helpers.bash
source "$BATS_TEST_DIRNAME/helpers.bash"

# Windows and leases on the real clocks.
setup() {
    use_store
}

@test "a window of 2 s remembers for 2 s, and for no more than 2.5" {
    local before=${EPOCHREALTIME/./} after asked
    expect 0 a bfdedup --window 2s <<<a
    after=${EPOCHREALTIME/./}
    # The times are taken so that a slow machine cannot cross either bound.
    while asked=${EPOCHREALTIME/./} && bfdedup -q <<<a >out && [[ ! -s out ]]; do
        within $((asked - after)) 0 2500000
    done
    equal "$(<out)" a
    ((${EPOCHREALTIME/./} - before >= 2000000))
}

@test "a stalled consumer on another host keeps its claims for 13 s" {
    needs_other_host
    urls 20000 >in
    start_stalled on_other_host bfdedup in
    bfdedup in >rest
    for _ in {1..26}; do
        sleep 0.5
        expect 0 '' bfdedup in
    done
    drain
    ends_with 0
    each_once 20000 out rest
}

@test "the lines of a stopped worker on another host are offered again within 15 s" {
    needs_other_host
    urls 20000 >in
    start_stalled on_other_host bfdedup in
    pkill -STOP -P "$PID"
    sleep 15
    bfdedup in >rest
    selects_none -v -i in
    pkill -CONT -P "$PID"
    drain
    ends_with 0
    none_lost 20000 100 out rest
}
