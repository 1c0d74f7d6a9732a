#!/usr/bin/env bats
# shellcheck source=tests/cli/helpers.bash
source "$BATS_TEST_DIRNAME/helpers.bash"

setup() {
    enter_scratch
    set -o pipefail
}

# A run that has printed and settled "a", and waits for more.
start_settled() {
    start_live bfdedup "$@"
    say a
    until_true bfdedup contains -q a 2>/dev/null
}

ends_with_a_and_b() {
    say a b
    hang_up
    ends_with 0
    equal "$(<out)" "$(joined a b)"
}

@test "cuts at seeded points change neither the output nor the counts" {
    use_redis
    "$TOOLS/workload" mixed 1 40000 >in
    local seed scheme cuts=0
    for seed in $(seq "$(sized 2 6)"); do
        for scheme in blocked simplehash; do
            start_proxy cut "$seed" 25
            expect 0 "$(urls 20000)" bfdedup -r ":$PROXY_PORT" --scheme $scheme in
            has "$errors" "40000 read, 20000 new, 20000 duplicate"
            equal "$(info 'lifetime.new, .in_flight')" "$(joined 20000 0)"
            expect 0 '' bfdedup in
            bfdedup check
            bfdedup drop --yes
            cuts=$((cuts + $(grep -c cut "$PROXY_LOG" || true)))
        done
    done
    within $cuts "$(sized 4 12)" 100000
}

@test "eight workers behind a cutting proxy print each URL once" {
    use_redis
    urls 60000 >in
    start_proxy cut 7 60
    in_eight bfdedup -q -r ":$PROXY_PORT" in
    each_once 60000 out.*
    bfdedup check
    grep -q cut "$PROXY_LOG"
}

@test "a commit whose reply is lost is found again" {
    use_redis
    bfdedup create
    start_proxy lose APPEND
    expect 0 a bfdedup -r ":$PROXY_PORT" <<<a
    has "$errors" retrying "is back" "1 new"
    equal "$(info items)" 1
}

@test "export, import and drop get through cuts" {
    use_redis
    urls 20000 | bfdedup insert
    start_proxy cut 3 40
    bfdedup -r ":$PROXY_PORT" export backup
    bfdedup -r ":$PROXY_PORT" drop --yes
    bfdedup -r ":$PROXY_PORT" import backup
    expect 0 '' bfdedup < <(urls 20000)
    bfdedup check
}

@test "a restart with persistence, and its LOADING, are waited out" {
    use_redis --key-load-delay 10000 --rdbcompression no
    start_settled
    # A loading server answers once for every 2 MiB that it reads.
    for n in {1..30}; do cli setrange "ballast$n" $((2 << 20)) x; done
    cli save
    stop_server "$PORT"
    say c
    until_true grep -q retrying err
    launch "$PORT"
    until_true says "$PORT" LOADING get x
    until_true has_lines out 2
    hang_up
    ends_with 0
    has "$errors" "is back"
    equal "$(<out)" "$(joined a c)"
}

@test "BUSY is waited out" {
    use_redis --lua-time-limit 10
    start_settled
    cli eval 'while true do end' 0 3>&- 7>&- &
    until_true says "$PORT" BUSY ping
    say b
    until_true grep -q BUSY err
    cli script kill
    ends_with_a_and_b
}

@test "a flushed script cache and an idle timeout change nothing" {
    use_redis --timeout 1
    start_settled
    cli script flush
    until_true says "$PORT" connected_clients:1[^0-9] info clients
    ends_with_a_and_b
    lacks "$errors" retrying
}

@test "a server that stays away ends the run after --timeout" {
    use_redis
    for signal in STOP KILL; do
        start_settled --timeout 1s
        kill -$signal "$(<"$PORT/pid")"
        say b
        ends_with 2
        has "$errors" "gave up after 1s" "1 new"
        [[ $signal == KILL ]] || { kill -CONT "$(<"$PORT/pid")" && bfdedup drop --yes; }
    done
}

@test "a signal ends a wait for Redis at once, if nothing printed is unsettled" {
    use_redis
    start_settled --timeout 1h
    kill -STOP "$(<"$PORT/pid")"
    say b
    until_true grep -q retrying err
    kill "$PID"
    ends_with 143
    kill -CONT "$(<"$PORT/pid")"
    expect 0 b bfdedup <<<$'a\nb'
}

@test "after a signal, printed lines are still settled when Redis comes back" {
    use_redis
    urls 20000 >in
    start_stalled bfdedup in
    kill -STOP "$(<"$PORT/pid")"
    until_true grep -q retrying err
    kill "$PID"
    kill -CONT "$(<"$PORT/pid")"
    ends_with 143
    drain
    bfdedup in | cat out - | cmp - in
}

@test "any one lost or cut-short key is loud, and a repair or a drop clears it up" {
    use_redis
    urls 20000 >in
    local pattern harm key before
    # Of the two segments, the last is empty.
    for pattern in '^bfdedup$' '\{7\}:'{head,layer:0} :journal :segment:{1,2} :records:; do
        for harm in del "set short"; do
            bfdedup insert -i in
            seq 2000 | bfdedup insert
            key=$(cli --scan | grep -E "$pattern")
            read -ra words <<<"$harm"
            cli "${words[0]}" "$key" "${words[@]:1}"
            before=$(cli dbsize)
            refuses "is damaged" bfdedup in
            refuses "is damaged" bfdedup check
            equal "$(cli dbsize)" "$before"
            if [[ $key != bfdedup ]]; then
                bfdedup check --repair
                bfdedup check
                within "$(bfdedup -q in | wc -l)" 0 400
            fi
            bfdedup drop --yes
            cli del bfdedup
            equal "$(cli dbsize)" 0
        done
    done
}

@test "a lost simplehash bitmap is loud" {
    use_redis
    bfdedup insert --scheme simplehash a
    cli del bfdedup
    refuses "is damaged" bfdedup --scheme simplehash
    bfdedup drop --yes
    equal "$(cli dbsize)" 0
}

@test "an eviction, a flush or an empty restart in mid-run stops the run" {
    use_redis
    local harm
    for harm in "del bfdedup:{7}:head" "del bfdedup" flushdb restart; do
        start_settled
        urls 5000 >&7
        until_true info_is items '== 5001'
        # shellcheck disable=SC2086 # words
        if [[ $harm == restart ]]; then stop_server "$PORT" && restart_server "$PORT"; else cli $harm; fi
        urls 500 2 >&7 || true # it may have noticed already
        ends_with 2
        if [[ $harm == *head ]]; then
            has "$errors" "is damaged" "check --repair"
        else
            has "$errors" "was dropped or replaced" "the server has lost keys"
        fi
        [[ $harm == del* ]] || equal "$(cli dbsize)" 0
        cli flushdb
    done
}

@test "after a restart from an older snapshot, no stale run is written back" {
    use_redis
    bfdedup create
    cli save
    start_live bfdedup
    urls 50000 >&7
    until_true info_is items '== 50000'
    stop_server "$PORT" KILL
    restart_server "$PORT"
    urls 50000 2 | bfdedup insert
    urls 20000 3 >&7
    hang_up
    ends_with 0
    expect 1 '' bfdedup contains -v < <(urls 50000 2 && urls 20000 3)
    expect 1 '' bfdedup contains < <(urls 50000)
    bfdedup check
}

@test "a bitmap larger than maxmemory is refused, and leaves nothing" {
    use_redis --maxmemory 20mb
    refuses "maxmemory leaves" bfdedup create --scheme simplehash --bits 28
    equal "$(cli dbsize)" 0
    bfdedup create --capacity 10G
}

@test "out of memory is a clear stop once the journal has drained, and the rest comes later" {
    use_redis
    local count
    count=$(sized 500000 1500000)
    urls "$count" >in
    bfdedup create
    cli config set maxmemory $(($(used_memory) + count * 4))
    run -2 sh -c 'bfdedup in >first'
    has "$output" "out of memory" "nothing is lost"
    equal "$(info items)" "$(wc -l <first)"
    bfdedup check
    # In the journal a URL takes 16 bytes.
    within "$(wc -l <first)" $((count * 4 / 10)) "$count"
    cli config set maxmemory 0
    bfdedup in >second
    each_once "$count" first second
}

@test "a server that is over its maxmemory still takes the runs of a fold" {
    use_redis
    urls 10000 >in
    bfdedup insert -i in
    equal "$(cli keys '*:layer:*')" ''
    cli config set maxmemory 1
    refuses "out of memory" bfdedup insert a
    equal "$(cli keys '*:layer:*' | wc -l) $(cli keys '*:records:*')" '64 '
    bfdedup check
    selects_none -v -i in
}

@test "a filter that barely fits maxmemory can be filled" {
    use_redis
    local count
    count=$(sized 500000 2000000)
    bfdedup create
    cli config set maxmemory $(($(used_memory) + 2000000 + count * 6))
    urls "$count" | bfdedup | wc -l >printed
    equal "$(<printed)" "$count"
    bfdedup check
}

@test "an interrupted import never looks whole" {
    use_redis
    urls 20000 | bfdedup -l backup insert
    start_proxy delay 100
    for signal in 15 9; do
        start_live bfdedup -r ":$PROXY_PORT" import backup
        until_true says "$PORT" 1 exists bfdedup
        kill -$signal "$PID"
        ends_with $((128 + signal))
        [[ $signal == 9 ]] || equal "$(cli dbsize)" 0
    done
    refuses "is incomplete" bfdedup contains a
    refuses "is incomplete" bfdedup
    expect 0 '' bfdedup list
    refuses "drop --yes" bfdedup import backup
    bfdedup drop --yes
    bfdedup import backup
}

has_keys() {
    (($(cli_at "$1" dbsize) > 0))
}

@test "import --wait gives up after the timeout when the replica dies" {
    urls 2000 | bfdedup -q -l source.bf >/dev/null
    bfdedup -l source.bf export backup
    start_redis
    local master=$PORT
    start_replica "$master"
    local replica=$PORT
    # The delay keeps the import going until the replica is gone. Reads still succeed after that.
    PORT=$master start_proxy delay 50
    start_live bfdedup -r ":$PROXY_PORT" --wait 1 --timeout 3s import backup
    until_true has_keys "$replica"
    stop_server "$replica" KILL
    ends_with 2
    has "$errors" "--wait asks for 1; gave up after 3s"
}

@test "a creation that was killed is finished by the next run" {
    use_redis
    start_proxy delay 100
    start_live bfdedup -r ":$PROXY_PORT" create
    until_true says "$PORT" 1 exists bfdedup
    kill -9 "$PID"
    ends_with 137
    expect 1 '' bfdedup contains a
    expect 0 a bfdedup <<<a
}

@test "a malformed head or reply is refused" {
    use_redis
    bfdedup insert a
    local reply
    # shellcheck disable=SC2016 # the protocol's dollar sign
    for reply in '*2000000000\r\n' '$999999999\r\nx' ':1\r\n' 'HTTP/1.1 400 Bad Request\r\n\r\n'; do
        printf %b "$reply" >reply
        start_proxy forge HGET reply
        refuses malformed bfdedup -r ":$PROXY_PORT" contains a
    done
    cli hset 'bfdedup:{3}:head' head "$(printf '%0200d' 9)"
    refuses "head of shard 3 is malformed" bfdedup insert b
}
