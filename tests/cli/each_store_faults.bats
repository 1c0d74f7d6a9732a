#!/usr/bin/env bats
# shellcheck source=tests/cli/helpers.bash
source "$BATS_TEST_DIRNAME/helpers.bash"

setup() {
    use_store
}

SCHEMES=(blocked simplehash)

@test "a closed pipe ends the run by SIGPIPE, and the rest comes next time" {
    urls 20000 >in
    for scheme in "${SCHEMES[@]}"; do
        start_stalled bfdedup --scheme "$scheme" in
        exec 8<&-
        ends_with 141
        [[ $errors =~ ([0-9]+)\ new ]]
        within "${BASH_REMATCH[1]}" 900 1100 # what the pipe took
        bfdedup in | cmp - <(tail -n +$((BASH_REMATCH[1] + 1)) in)
        bfdedup drop --yes
    done
}

@test "a full disk remembers nothing" {
    urls 20000 >in
    for scheme in "${SCHEMES[@]}"; do
        refuses "No space left" sh -c "bfdedup --scheme $scheme in >/dev/full"
        refuses "standard output" sh -c "bfdedup in >&-"
        bfdedup in | cmp - in
        bfdedup drop --yes
    done
}

@test "the file size limit in mid-line leaves whole lines, and the rest comes next time" {
    urls 20000 >in
    for scheme in "${SCHEMES[@]}"; do
        # The limit is far above the filter's file, and the output starts just under it.
        truncate -s $((100 * 1024 * 1024 - 500001)) out
        refuses "File too large" bash -c "ulimit -f 102400; bfdedup --scheme $scheme in >>out"
        bfdedup in >>out
        tail -c +$((100 * 1024 * 1024 - 500000)) out | cmp - in
        bfdedup drop --yes
        rm out
    done
}

@test "a signal during blocked output loses and repeats nothing" {
    urls 20000 >in
    for scheme in "${SCHEMES[@]}"; do
        for signal in 2 15; do
            start_stalled bfdedup --scheme "$scheme" in
            kill -$signal "$PID"
            ends_with $((128 + signal))
            drain
            has "$errors" "$(wc -l <out) new"
            bfdedup in | cat out - | cmp - in
            bfdedup drop --yes
        done
    done
}

@test "a signal while reading ends the run with its counts" {
    start_live bfdedup
    say a
    printf half >&7
    until_true has_lines out 1
    kill -INT "$PID"
    ends_with 130
    equal "$errors" "bfdedup: 1 read, 1 new, 0 duplicate, 0 errors"
    expect 0 half bfdedup <<<$'a\nhalf'
}

# interrupt_often SIGNAL LINES ARGUMENT...: each run is stopped a little further on.
interrupt_often() {
    local round
    urls "$2" >in
    for round in {1..12}; do
        bfdedup -q "${@:3}" in >"out.$round" 3>&- &
        RANDOM=$round
        for ((spin = RANDOM % 2000 * round; spin > 0; spin--)); do :; done
        kill "-$1" $! 2>/dev/null || true
        wait $! 2>/dev/null || true
    done
    bfdedup -q "${@:3}" in >out.last
}

@test "SIGTERM at any moment loses and repeats nothing" {
    interrupt_often TERM 400000 --capacity 1000 --error-rate 1e-9
    each_once 400000 out.*
    bfdedup drop --yes
    interrupt_often TERM 30000 --scheme simplehash
    each_once 30000 out.*
}

@test "kill -9 at any moment loses nothing" {
    interrupt_often KILL 400000 --capacity 1000 --error-rate 1e-9
    none_lost 400000 400000 out.*
    expect 0 '' bfdedup in
    bfdedup drop --yes
    interrupt_often KILL 30000 --scheme simplehash
    none_lost 30000 30000 out.*
}

@test "after kill -9, a slow consumer's lines come at once, with few repeats" {
    urls 20000 >in
    for scheme in "${SCHEMES[@]}"; do
        start_stalled bfdedup --scheme "$scheme" in
        kill -9 "$PID"
        ends_with 137
        drain
        bfdedup in >rest
        none_lost 20000 100 out rest
        bfdedup drop --yes
    done
}

@test "a stalled consumer on another host keeps its claims past the lease, and holds up nobody" {
    needs_other_host
    urls 20000 >in
    start_stalled on_other_host bfdedup in
    bfdedup in >rest
    for ((end = SECONDS + 13; SECONDS < end; )); do expect 0 '' bfdedup in; done
    drain
    ends_with 0
    each_once 20000 out rest
}

prints_the_rest() {
    bfdedup -q in >>rest
    ! bfdedup contains -qv -i in
}

@test "a stopped worker on another host loses its claims, and prints none of them when it wakes" {
    needs_other_host
    urls 20000 >in
    start_stalled on_other_host bfdedup in
    pkill -STOP -P "$PID"
    until_true prints_the_rest
    pkill -CONT -P "$PID"
    drain
    ends_with 0
    none_lost 20000 100 out rest
}

@test "a process that is stopped at any moment delays others little, and does no harm" {
    urls 300000 >in
    bfdedup create --capacity 1000 --error-rate 1e-9
    local round pids=()
    for round in {1..4}; do
        urls $((round * 75000)) >"in.$round"
        bfdedup -q "in.$round" >"out.$round" 3>&- &
        track
        pids+=($!)
        until [[ -s out.$round ]] || has_ended $!; do :; done
        kill -STOP $! 2>/dev/null || true
    done
    timeout 60 bfdedup -q in >out.free
    kill -CONT "${pids[@]}" 2>/dev/null || true
    for pid in "${pids[@]}"; do wait "$pid"; done
    each_once 300000 out.*
    expect 0 '' bfdedup in
}

@test "a drop and a new filter in mid-run stop the run" {
    start_live bfdedup
    say a
    until_true bfdedup contains -q a 2>/dev/null
    bfdedup drop --yes
    bfdedup create
    say b
    ends_with 2
    has "$errors" "during this run" "drop --yes"
    equal "$(<out) $(info items)" "a 0"
}
