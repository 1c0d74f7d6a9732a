#!/usr/bin/env bats
# shellcheck source=tests/cli/helpers.bash
source "$BATS_TEST_DIRNAME/helpers.bash"

# Windows and leases. The clocks are moved, rather than waited for.
setup() {
    enter_scratch
    use_movable_clock
    open_store
}

@test "a window remembers for its length, whatever repeats, and lets go within a quarter more" {
    local start minute
    bfdedup create --window 1h
    # The starts fall into different parts of the filter's own periods.
    for start in 0 84 173 261; do
        set_clock $((start * 60))
        expect 0 a bfdedup <<<a
        for minute in 30 59; do
            set_clock $(((start + minute) * 60))
            expect 0 '' bfdedup <<<a
        done
        set_clock $(((start + 75) * 60))
        expect 1 '' bfdedup contains a
    done
    equal "$(info items)" 0
    bfdedup -q </dev/null
    info_is memory_bytes '< 1000'
}

@test "a stalled consumer on another host keeps its claims past the lease, and holds up nobody" {
    needs_other_host
    urls 5000 >in
    start_stalled on_other_host bfdedup in
    bfdedup in >rest
    for second in {1..13}; do
        set_clock "$second"
        sleep 0.2 # its chance to renew; it needs one in ten
        expect 0 '' bfdedup in
    done
    drain
    ends_with 0
    each_once 5000 out rest
}

@test "a stopped worker on another host loses its claims, and prints none of them when it wakes" {
    needs_other_host
    urls 5000 >in
    start_stalled on_other_host bfdedup in
    pkill -STOP -P "$PID"
    set_clock 11
    bfdedup in >rest
    selects_none -v -i in
    pkill -CONT -P "$PID"
    drain
    ends_with 0
    none_lost 5000 100 out rest
}
