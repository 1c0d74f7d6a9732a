#!/usr/bin/env bats
# shellcheck source=tests/cli/helpers.bash
source "$BATS_TEST_DIRNAME/helpers.bash"

setup() {
    use_store
    set -o pipefail
}

SCHEMES=(blocked simplehash)

is_stopped() {
    [[ $(cut -d' ' -f3 "/proc/$1"/task/*/stat | sort -u) == T ]]
}

@test "a closed pipe ends the run by SIGPIPE, and the rest comes next time" {
    urls 20000 >in
    for scheme in "${SCHEMES[@]}"; do
        start_stalled env --default-signal=INT bfdedup --scheme "$scheme" in
        # It is stopped, so that it cannot fill the pipe again before that is closed.
        kill -STOP "$PID"
        until_true is_stopped "$PID"
        dd bs=1M count=1 status=none <&8 >taken
        exec 8<&-
        kill -CONT "$PID"
        ends_with 141
        has "$errors" " $(wc -l <taken) new"
        bfdedup in | cat taken - | cmp - in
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
        truncate -s $((100 * 1024 * 1024 - 500002)) out
        echo >>out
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
            start_stalled env --default-signal=INT bfdedup --scheme "$scheme" in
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
    start_live env --default-signal=INT bfdedup
    say a
    printf half >&7
    until_true has_lines out 1
    kill -INT "$PID"
    ends_with 130
    equal "$errors" "bfdedup: 1 read, 1 new, 0 duplicate, 0 errors"
    expect 0 half bfdedup <<<$'a\nhalf'
}

# interrupt_often SIGNAL PIECE_SIZE ARGUMENT...: each run reads two pieces more than the one before,
# and gets the signal at some moment of its work on the last. Those pieces are also in at_risk.
# Its input stays open, so that no run can end first.
interrupt_often() {
    local round rounds
    rounds=$(sized 6 24)
    TOTAL=$((2 * rounds * $2))
    urls $TOTAL >in
    : >at_risk
    for ((round = 1; round <= rounds; round++)); do
        head -n $(((2 * round - 1) * $2)) in >earlier
        sed -n "$(((2 * round - 1) * $2 + 1)),$((2 * round * $2))p" in | tee -a at_risk >last
        start_live bfdedup -q "${@:3}"
        cat earlier >&7
        until_true test -s out
        until_true selects_none -v -i earlier
        cat last >&7
        ((round % 3 == 0)) || sleep "$((round * round % 17))e-3"
        kill "-$1" "$PID"
        ends_with $((128 + $1))
        hang_up
        mv out "out.$round"
    done
    bfdedup -q in >out.last
    expect 0 '' bfdedup in
}

@test "SIGTERM at any moment loses and repeats nothing" {
    interrupt_often 15 8000
    each_once $TOTAL out.*
    bfdedup drop --yes
    interrupt_often 15 600 --scheme simplehash
    each_once $TOTAL out.*
}

repeats_only_lines_at_risk() {
    none_lost $TOTAL "$(wc -l <at_risk)" out.*
    sort out.* | uniq -d | comm -23 - <(sort at_risk) | cmp - /dev/null
}

@test "kill -9 at any moment loses nothing, and repeats nothing that was remembered" {
    interrupt_often 9 8000
    repeats_only_lines_at_risk
    bfdedup drop --yes
    interrupt_often 9 600 --scheme simplehash
    repeats_only_lines_at_risk
}

@test "after kill -9, a slow consumer's lines come at once, with few repeats" {
    urls 20000 >in
    for scheme in "${SCHEMES[@]}"; do
        start_stalled env --default-signal=INT bfdedup --scheme "$scheme" in
        kill -9 "$PID"
        ends_with 137
        drain
        bfdedup in >rest
        none_lost 20000 100 out rest
        bfdedup drop --yes
    done
}

@test "a process that is stopped at any moment does not hold up others, and does no harm" {
    bfdedup create
    local round rounds pids=()
    rounds=$(sized 2 4)
    mkfifo idle
    for ((round = 1; round <= rounds; round++)); do
        urls $((round * 40000)) >"in.$round"
        # Its second input keeps it from ending before it is stopped.
        bfdedup -q "in.$round" - <idle >"out.$round" 3>&- 7>&- &
        track
        pids+=($!)
        exec 7<>idle
        until [[ -s out.$round ]] || has_ended $!; do :; done
        kill -STOP $!
    done
    timeout 30 bfdedup -q "in.$rounds" >out.free
    kill -CONT "${pids[@]}"
    hang_up
    for pid in "${pids[@]}"; do wait "$pid"; done
    each_once $((rounds * 40000)) out.*
    expect 0 '' bfdedup "in.$rounds"
}

@test "a drop and a new filter in mid-run stop the run" {
    start_live bfdedup
    say a
    until_true bfdedup contains -q a 2>/dev/null
    bfdedup drop --yes
    bfdedup create
    say b
    ends_with 2
    has "$errors" "during this run" restart
    equal "$(<out) $(info items)" "a 0"
}
