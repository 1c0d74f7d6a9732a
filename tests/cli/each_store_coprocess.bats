#!/usr/bin/env bats
# shellcheck disable=SC2016 # a URL that looks like shell
# shellcheck source=tests/cli/helpers.bash
source "$BATS_TEST_DIRNAME/helpers.bash"

setup() {
    use_store
    set -o pipefail
}

# dialogue [OPTION...]: standard input has lines of "REQUEST -> REPLY", all sent at once. Of an
# error's reply, only that word is compared.
dialogue() {
    cat >dialogue
    sed 's/ *-> .*//' dialogue | bfdedup --coprocess "$@" 2>err | sed 's/^error .*/error/' >replies
    diff <(sed 's/.*-> //' dialogue) replies
}

# ask REQUEST REPLY: of the process from start_live.
ask() {
    local count
    touch out
    count=$(wc -l <out)
    say "$1"
    until_true has_lines out $((count + 1))
    equal "$(tail -1 out)" "$2"
}

@test "pipelined requests mean what they would one by one" {
    local scheme
    for scheme in simplehash blocked; do
        dialogue --scheme $scheme <<'END'
has a -> new
add a -> new
add a -> seen
has a -> seen
claim a -> seen
claim b -> new
claim b -> busy
claim c -> new
claim d -> new
add b -> seen
has b -> new
done c -> ok
done c -> error
done never -> error
done b -> ok
release d -> ok
release d -> error
has b -> seen
claim d -> new
END
        equal "$(<err)" "bfdedup: 14 read, 5 new, 6 duplicate, 3 errors"
        expect 0 d bfdedup <<<$'a\nb\nc\nd'
        [[ $scheme == blocked ]] || dialogue <<<'forget a -> error'
        [[ $scheme == blocked ]] || bfdedup drop --yes
    done
    dialogue <<'END'
forget a -> ok
forget never -> ok
add a -> new
forget a -> ok
has a -> new
END
}

@test "bad and awkward requests never put the replies out of step" {
    dialogue <<END
 -> error
add -> error
ADD a -> error
a -> error
add a b -> new
add '"\$(touch made)" -> new
add -n -> new
add a$(printf '\r')add b -> new
has b -> new
add   a b$(printf '\r') -> seen
END
    expect 0 "$(joined 'a b' -n)" bfdedup contains -- 'a b' -n
    { printf '\357\273\277add c\nadd \0\nadd ' && head -c 34000000 /dev/zero && printf '\nhas c'; } >in
    expect 0 "$(joined new new 'error the request is too long' seen)" bfdedup --coprocess <in
}

@test "a URL is normalised as a line is, and exact with -z or --raw" {
    bfdedup insert --normalize http://a.example/
    dialogue <<<'has HTTP://A.example:80/#top -> seen'
    printf 'add x\ny\0add x\ny\0add  x\ny\0\n\0' | bfdedup -z --coprocess | tr '\0' '|' >out
    equal "$(<out)" "new|seen|new|error the request is empty|"
    expect 0 "$(joined new new)" bfdedup --raw --coprocess <<<$'add r\nadd r\r'
}

@test "each reply comes at once, and others see the effect when it is ok" {
    start_live bfdedup --coprocess
    ask 'claim a' new
    ask 'claim b' new
    dialogue <<<$'claim a -> busy\nadd b -> seen'
    ask 'done b' ok
    dialogue <<<'claim b -> seen'
    ask 'release a' ok
    dialogue <<<'claim a -> new'
    ask 'forget b' ok
    selects_none b
    ask 'add c' new
    bfdedup contains -q c
    ask 'claim d' new
    kill -9 "$PID"
    ends_with 137
    expect 0 "$(joined a b d)" bfdedup <<<$'a\nb\nc\nd'
}

@test "an add whose reply cannot be written is not remembered" {
    expect 2 '' sh -c 'echo add a | bfdedup --coprocess >/dev/full'
    expect 0 a bfdedup <<<a
}

@test "once an add is answered, every process finds it seen, even if this one is killed" {
    local turn reply
    mkfifo requests replies
    for turn in {1..10}; do
        bfdedup --coprocess <requests >replies 3>&- &
        PID=$!
        track
        exec 7>requests 8<replies
        echo "add $turn" >&7
        read -r reply <&8
        kill -9 "$PID"
        wait "$PID" 2>/dev/null || true
        exec 7>&- 8<&-
        equal "$reply" new
    done
    expect 0 '' bfdedup < <(seq 10)
}

@test "after a signal, exactly the adds that were answered are remembered" {
    urls 60000 >in
    sed 's/^/add /' in >requests
    mkfifo replies
    exec 8<>replies
    python3 -c 'import fcntl; F_SETPIPE_SZ = 1031; fcntl.fcntl(8, F_SETPIPE_SZ, 65536)'
    bfdedup --coprocess <requests >replies 2>err 3>&- 8>&- &
    PID=$!
    track
    exec 8<replies
    until_true info_is lifetime.new "> 16384" # more replies than a pipe holds
    kill "$PID"
    ends_with 143
    drain
    bfdedup in | cmp - <(tail -n +$(($(wc -l <out) + 1)) in)
}

@test "eight coprocesses say new once for each URL" {
    urls 10000 >in
    sed 's/^/add /' in >requests
    in_eight sh -c 'bfdedup -q --coprocess <requests | paste - in | sed -n "s/^new\t//p"'
    each_once 10000 out.*
}

@test "at the limit of all workers' claims a request gets an error, and the next is served" {
    [[ -n ${SLOW:-} ]] || skip "it takes two million claims"
    local holder
    bfdedup insert old
    for holder in 1 2; do
        mkfifo "hold.$holder"
        urls 1000000 $holder | sed 's/^/claim /' | cat - "hold.$holder" |
            bfdedup --coprocess >"held.$holder" 2>/dev/null 3>&- &
        track
        until_true has_lines "held.$holder" 1000000
    done
    start_live bfdedup --coprocess
    seq -f 'claim %.0f' 97153 >&7
    say 'add a' 'add old' 'claim 1' 'done 1' 'add a'
    until_true has_lines out 97158
    equal "$(cut -d' ' -f1 out | uniq -c | xargs)" "97152 new 2 error 1 seen 1 busy 1 ok 1 new"
    hang_up
    ends_with 0
    equal "$errors" "bfdedup: 6 read, 2 new, 2 duplicate, 2 errors"
    tee hold.1 hold.2 </dev/null
}

@test "a filter that is lost ends it with status 2, and no reply" {
    start_live bfdedup --coprocess
    ask 'has a' new
    bfdedup drop --yes
    say 'add a'
    ends_with 2
    equal "$(<out)" new
}
