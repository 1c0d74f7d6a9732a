#!/usr/bin/env bats
# shellcheck source=tests/cli/helpers.bash
source "$BATS_TEST_DIRNAME/helpers.bash"

# What a run leaves in its files, and what it says.
setup() {
    use_store
    set -o pipefail
}

@test "contains -v fails while there is no filter, and so passes nothing" {
    refuses "does not exist" bfdedup contains -v x
    refuses "does not exist" bfdedup contains -qv x
    refuses "does not exist" bfdedup info
}

@test "a line is never joined to the half that a killed run has left" {
    printf 'a\nhal' | tee out rejects >queue
    expect 3 '' sh -c 'bfdedup --field 2 --rejects rejects >>out' <<<$'1 b\nbad'
    equal "$(cat out rejects)" "$(joined a hal '1 b' a hal bad)"
    printf half >out
    bfdedup -z <(printf 'c\0') >>out
    cmp out <(printf 'half\0c\0')
    { printf 'seen: ' && bfdedup contains c; } >out
    equal "$(<out)" 'seen: c'

    start_live sh -c 'exec bfdedup >>queue'
    say d
    until_true has_lines queue 3
    printf other >>queue
    say e f
    hang_up
    ends_with 0
    equal "$(<queue)" "$(joined a hal d other e f)"
}

@test "workers that append to one file add no line of their own" {
    urls 40000 | split -n r/8 - part.
    joined part.* | xargs -P8 -n1 bfdedup -q >>out
    each_once 40000 out
}

@test "workers that share a pipe do not cut into each other's long records" {
    local worker
    for worker in a b c d; do
        seq -f "$worker%.0f $(printf %020000d 0 | tr 0 $worker)" 100 >"part.$worker"
    done
    { bfdedup -q part.a & bfdedup -q part.b & bfdedup -q --field 1 -j 2 part.c --exec sh -c cat & bfdedup -q part.d && wait; } |
        dd bs=512 status=none | sort | cmp - <(sort part.*)
}

@test "a worker that is stopped at a full pipe does not keep others from it" {
    urls 20000 >in
    start_stalled bfdedup in
    kill -STOP "$PID"
    cat <&8 >out 3>&- &
    bfdedup <<<other >stalled
    kill -CONT "$PID"
    ends_with 0
    wait $!
    equal "$(grep -cx other out)" 1
    grep -vx other out | cmp - in
}

# with_failing_sync COMMAND...: no sync of the file `out`, its standard output, succeeds.
with_failing_sync() {
    ASAN_OPTIONS=detect_leaks=0 strace -qq -o /dev/null -P "$PWD/out" -e trace=fdatasync \
        -e inject=fdatasync:error=EIO "$@" >out
}

@test "a line is not remembered before its output file is synced" {
    strace -o /dev/null true || skip "no tracing here"
    echo a | tee in >out
    refuses "Input/output error" with_failing_sync bfdedup in
    refuses "Input/output error" with_failing_sync bfdedup in --exec echo
    refuses "Input/output error" with_failing_sync bfdedup in --pipe cat
    selects_none a
    with_failing_sync bfdedup --temp in
    with_failing_sync bfdedup -n in
}

@test "a client that runs out of memory loses and repeats nothing" {
    [[ -z ${IS_SANITIZED:-} ]] || skip "the sanitizer needs all the address space"
    local limit status failures=0
    urls 200000 >in
    for limit in $(seq 24000 "$(sized 9000 1000)" 78000); do
        status=0
        (ulimit -v "$limit" && exec bfdedup in) >out 2>err || status=$?
        ((status == 0)) || has "$status $(<err)" '2 bfdedup: out of memory'
        [[ $status == 0 || ! -s out ]] || failures=$((failures + 1))
        bfdedup in >rest
        each_once 200000 out rest
        bfdedup drop --yes
    done
    within "$failures" 1 100
}

@test "forget says how many URLs were not known" {
    bfdedup insert a b
    expect 0 '' bfdedup forget a x y
    equal "$errors" "bfdedup: 2 URLs were not known
bfdedup: 3 read, 2 new, 1 duplicate, 0 errors"
    expect 0 '' bfdedup forget b
    lacks "$errors" known
    expect 0 '' bfdedup forget -q x
    equal "$errors" ''
}

@test "an argument with a line break is two URLs, and one with -z" {
    bfdedup insert $'a\nb'
    bfdedup insert -z $'c\nd'
    expect 0 "$(joined a b)" bfdedup contains a b c d
    bfdedup contains -q -z $'c\nd'
}

@test "an option without effect gets a warning, but for -q" {
    expect 0 a bfdedup --timeout 5s --timeout 6s <<<a
    has "$errors" "bfdedup: warning: --timeout is given more than once"
    expect 0 b bfdedup -q --timeout 5s --timeout 6s <<<b
    equal "$errors" ''
}

@test "a hint changes neither the lines nor the status, and -q silences it" {
    expect 0 '<urlset>' bfdedup <<<'<urlset>'
    has "$errors" "bfdedup: hint: " --sitemap "0 errors"
    expect 0 '' bfdedup -q <<<'<urlset>'
    equal "$errors" ''
    expect 0 a.example bfdedup --temp --normalize <<<a.example
    has "$errors" "bfdedup: hint: " bare
    expect 0 $'u,d\na,1' bfdedup --temp --column u,d <<<$'u,d\na,1'
    has "$errors" "bfdedup: hint: " "repeat it"
}

@test "the stats file is written whole, also with -q, after a failure and after a signal" {
    expect 0 a bfdedup -q --stats-file stats <<<$'a\na\n'
    equal "$(jq -c 'del(.time)' stats)" '{"read":3,"new":1,"duplicate":1,"error":0,"blank":1,"skipped":0,"busy":0,"status":0}'
    within "$(jq .time stats)" $((EPOCHSECONDS - 60)) "$EPOCHSECONDS"
    ln stats old
    ln -s stats link
    refuses "--window" bfdedup --stats-file link --window 1h
    equal "$(jq -c '[.read, .status]' old stats)" "$(joined '[3,0]' '[0,2]')"
    start_live bfdedup --stats-file stats
    say b
    until_true has_lines out 1
    kill "$PID"
    ends_with 143
    equal "$(jq -c '[.new, .status]' stats) $(echo stats*)" "[1,143] stats"
}

@test "a stats file that is replaced keeps its mode" {
    umask 022
    bfdedup --stats-file stats /dev/null
    equal "$(stat -c %a stats)" 644
    for mode in 600 664; do
        chmod $mode stats
        bfdedup --stats-file stats /dev/null
        equal "$(stat -c %a stats)" $mode
    done
}

@test "the stats file takes the place of nothing that the run needs" {
    echo a >in
    refuses "the stats file is also an input" bfdedup in --stats-file ./in
    refuses "also the filter's file" bfdedup -l new.bf in --stats-file new.bf
    refuses "cannot write the stats file" bfdedup in --stats-file missing/stats
    ln -s /proc/self/fd/1 stdout
    ln -s later dangling
    bfdedup in --stats-file stdout >out
    bfdedup in --stats-file dangling
    [[ -L stdout && -L dangling && -s later ]]
    equal "$(cut -c1-9 in out)" "$(joined a a '{"read":1')"
}

@test "--temp needs no store, and leaves nothing behind" {
    mkdir tmp
    export TMPDIR=$PWD/tmp
    for _ in 1 2; do expect 0 "$(joined a b)" bfdedup --temp <<<$'a\nb\na'; done
    expect 0 "$(joined new seen)" bfdedup --temp --coprocess <<<$'add a\nhas a'
    start_live bfdedup --temp --exec echo
    say a a b
    until_true has_lines out 2
    kill -9 "$PID"
    ends_with 137
    expect 0 '' ls -A tmp
    if [[ $STORE == redis ]]; then expect 0 '' bfdedup list; else [[ ! -e $BFDEDUP_LOCAL ]]; fi
}

switches_of() {
    cat "/proc/$1"/task/*/status | awk '/ctxt_switches/ { sum += $2 } END { print sum }'
}

stays_asleep() {
    local before
    before=$(switches_of "$1")
    sleep 0.5
    ((before == $(switches_of "$1")))
}

@test "a worker with a trickle of input sleeps between" {
    start_live bash -c 'exec bfdedup > >(cat)'
    say a b
    until_true has_lines out 2
    until_true stays_asleep "$PID"
}

@test "a dry run on a crowded simplehash bitmap heeds old and new bits together" {
    urls 300 2 | bfdedup insert --scheme simplehash --bits 12
    urls 2000 >in
    bfdedup -n in >previewed
    within "$(wc -l <previewed)" 500 1900
    bfdedup in | cmp - previewed
}

@test "a stats file named - is not written over an input of that name" {
    echo a >./-
    refuses "also an input" bfdedup --stats-file - ./-
    equal "$(<./-)" a
}

@test "-o prints the URL as it came in place of its record, and no header" {
    joined title,url 'one,"HTTP://a.example/?q=""x"",y"' 'two, http://A.example/b ' three,http://a.example/b >in.csv
    local urls
    urls=$(joined 'HTTP://a.example/?q="x",y' http://A.example/b)
    expect 0 "$urls" bfdedup -o --normalize --column url in.csv --pipe cat
    expect 0 "$urls"$'\nhttp://a.example/b' bfdedup contains --only-url --column url -i in.csv
    expect 0 http://é.example/ bfdedup -o --json u --json n <<<'{"n":1,"u":"http:\/\/\u00e9.example\/"}'
    expect 0 b bfdedup -o --field 2 <<<'a b c'
    expect 0 plain bfdedup -o <<<' plain '
    printf '{"u":"%01000000d\\/"}\n' 7 | bfdedup -o --json u | cmp - <(printf '%01000000d/\n' 7)
}

@test "under -o a URL that holds the terminator is an error, and stays new" {
    joined '{"u":"a\nb"}' '{"u":"c\u0000d"}' >in
    expect 3 c.d bash -c 'set -o pipefail; bfdedup -o --json u in --rejects rejects | tr "\0" .'
    has "$errors" "in:1: the URL holds a line feed"
    head -1 in | cmp - rejects
    expect 3 $'a\nb.' bash -c 'set -o pipefail; tr "\n" "\0" <in | bfdedup -oz --json u | tr "\0" .'
    has "$errors" "the URL holds a NUL"
}
