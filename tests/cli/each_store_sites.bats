#!/usr/bin/env bats
# shellcheck disable=SC2016 # the commands' own shells expand them
# shellcheck source=tests/cli/helpers.bash
source "$BATS_TEST_DIRNAME/helpers.bash"

setup() {
    use_store
    set -o pipefail
}

@test "the records of other sites are counted as skipped, and stay new" {
    joined http://a.test/ http://www.a.test/ http://ads.a.test/ http://nota.test/ b.test/x word >in
    joined '# ads' '0.0.0.0 ads.a.test' | gzip >list.gz
    expect 0 "$(joined http://a.test/ http://www.a.test/ b.test/x)" \
        bfdedup --sites a.test,c.test --sites b.test --skip-sites @list.gz in
    equal "$errors" "bfdedup: 6 read, 3 new, 0 duplicate, 0 errors, 3 skipped"
    expect 0 "$(joined http://nota.test/ word)" bfdedup --skip-sites a.test --stats=json in
    equal "$(jq -c '[.read, .new, .duplicate, .skipped]' <<<"$errors")" '[6,2,1,3]'
    expect 0 '{"u":"http://ads.a.test/"}' bfdedup --json u --sites a.test <<<'{"u":"http://ads.a.test/"}'
    expect 0 b.test/x bfdedup contains --sites b.test -i in
}

@test "the parts of a list hold each line once, and share no site" {
    local part
    { echo word && seq -f 'http://%.0f.test/a' 60 && seq -f 'https://%.0f.TEST/b' 60; } >in
    for part in 1 2 3; do
        bfdedup -n --part $part/3 in >"part.$part"
        within "$(wc -l <"part.$part")" 10 100
        grep -o '[0-9]\+' "part.$part" | sort -u >"sites.$part"
    done
    equal "$(sort part.*)" "$(sort in)"
    equal "$(sort -n sites.*)" "$(seq 60)"
    equal "$(head -1 part.1)" word
}

@test "a bad list is refused with its place, before anything runs" {
    joined a.test 'b c/d' >list
    refuses "--skip-sites: list:2: " bfdedup --skip-sites @list --rejects rejects --stats-file stats
    equal "$(jq .status stats)" 2
    refuses "--sites: missing: " bfdedup --sites @missing
    refuses "does not exist" bfdedup info
    [[ ! -e rejects ]]
}

# A command for --exec on SITE/NAME: it notes its start, and ends when a file says so.
HELD=(sh -c 'echo "$1" >>started; until [ -e "end.${1#*/}" ]; do sleep 0.02; done' sh)

@test "other sites go on while one has its jobs, and a line that waits is not claimed" {
    start_live bfdedup -j 9 --site-jobs 2 --exec "${HELD[@]}"
    say a.test/1 A.TEST:81/2 a.test/3 a.test/4 a.test/5 b.test/6
    until_true has_lines started 3
    equal "$(sort started)" "$(joined A.TEST:81/2 a.test/1 b.test/6)"
    expect 0 a.test/3 bfdedup <<<$'a.test/1\na.test/3'
    touch end.1
    until_true has_lines started 4
    equal "$(tail -1 started)" a.test/4
    touch end.{2..6}
    hang_up
    ends_with 0
    has "$errors" "6 read, 5 new, 1 duplicate"
}

@test "starts on one site are the delay apart, each with its own record" {
    local scheme start
    printf '{"u":"http://%s"}\n' a.test/{1..3} b.test/{1..3} >in
    for scheme in blocked simplehash; do
        start=${EPOCHREALTIME/./}
        bfdedup --scheme $scheme --json u --site-delay 200ms in --exec sh -c 'echo "$1 $(cat)"' sh >out
        within $((${EPOCHREALTIME/./} - start)) 400000 60000000
        equal "$(sort out)" "$(jq -r .u in | paste -d' ' - in)"
        expect 0 '' bfdedup --json u in
        bfdedup drop --yes
    done
}

@test "the input's order is kept until a place would stay free, and --delay holds too" {
    local start=${EPOCHREALTIME/./}
    joined a.test/{1,2} b.test/{1..5} c.test/1 >in
    bfdedup --site-jobs 1 in --exec echo | cmp - in
    bfdedup --temp -j 4 --site-delay 60ms --delay 40ms in --exec echo | sort | cmp - in
    within $((${EPOCHREALTIME/./} - start)) 280000 60000000
}

@test "no duplicate, error or end of input waits for a site's delay, nor spends it" {
    bfdedup insert a.test/old
    { joined a.test/old a.test/new b.test/bad && seq 2000 | sed 'c a.test/new' && joined b.test/bad a.test/old; } >in
    expect 3 "$(joined a.test/new b.test/bad)" bfdedup --site-delay 1h in \
        --exec sh -c 'echo "$1"; [ "$1" != b.test/bad ]' sh
    has "$errors" "in:3: 'sh' exited" "2005 read, 1 new, 2003 duplicate, 1 error"
    equal "$(info lifetime | jq -c '[.new, .duplicate, .error]')" '[2,2003,1]'
}

@test "--max-count counts starts, and what lies beyond the last is no error" {
    printf '%s\n' '1 a.test/1' '2 a.test/2' '3 b.test/1' bad '5 c.test/1' >in
    expect 0 "$(joined a.test/1 b.test/1)" bfdedup --field 2 -m 2 --site-delay 1h in --exec echo
    has "$errors" "2 read, 2 new"
}

@test "after a kill or a signal, the lines that waited for their sites come again" {
    local signal
    for signal in 9 15; do
        start_live bfdedup --site-delay 1h --exec echo
        say a.test/{1..3} b.test/1
        until_true bfdedup contains -q b.test/1
        kill -$signal "$PID"
        ends_with $((128 + signal))
        expect 0 "$(joined a.test/{2,3})" bfdedup < <(joined a.test/{1..3} b.test/1)
        bfdedup drop --yes
    done
}

has_run_or_ended() {
    has_lines ran "$2" || has_ended "$1"
}

@test "killed again and again, it runs every line, and few twice" {
    local count pid kills=0 status=1
    count=$(sized 60 600)
    seq "$count" | awk '{ print int($1 / 12) ".test/" $1 }' >in
    touch ran
    until ((status == 0)); do
        bfdedup -q -j 4 --site-jobs 1 --site-delay 20ms in --exec sh -c 'echo "$1" >>ran' sh 3>&- &
        pid=$!
        track
        until_true has_run_or_ended "$pid" $(($(wc -l <ran) + count / 10))
        kill -9 "$pid" 2>/dev/null || true
        wait "$pid" 2>/dev/null && status=0 || status=$?
        has "0 137" "$status"
        kills=$((kills + (status == 137)))
    done
    equal "$(sort -u ran)" "$(sort in)"
    # Four in flight at each kill, and four that had just finished.
    within "$(wc -l <ran)" "$count" $((count + 8 * kills))
    within "$kills" 1 "$count"
}

@test "a site is found far ahead, within the memory" {
    [[ -z ${IS_SANITIZED:-} ]] || skip "the sanitizer takes memory of its own"
    { seq -f 'http://a.test/%.0f' "$(sized 200000 1000000)" && echo http://b.test/; } >in
    local peak
    read -r _ peak _ < <("$TOOLS/measure" out bfdedup -m 2 --site-delay 1h in --exec echo)
    equal "$(<out)" "$(joined http://a.test/1 http://b.test/)"
    within "$peak" 1 $((256 * 1024))
}

is_idle() {
    local before
    before=$(cut -d' ' -f14,15 "/proc/$1/stat")
    sleep 0.5
    [[ $(cut -d' ' -f14,15 "/proc/$1/stat") == "$before" ]]
}

@test "an endless input for one site is read no further than the memory allows" {
    [[ -z ${IS_SANITIZED:-} ]] || skip "the sanitizer takes memory of its own"
    local width
    for width in $(sized 2000 '10 100 2000 100000'); do
        start_live bash -c 'exec bfdedup --field 1 --site-delay 1h <(seq -f "a.test/%.0f $0" 1e9) --exec echo' \
            "$(printf '%0*d' "$width" 0)"
        until_true has_lines out 1
        until_true is_idle "$PID"
        within "$(awk '/VmHWM/ { print $2 }' "/proc/$PID/status")" 50000 $((256 * 1024))
        kill "$PID"
        ends_with 143
    done
}
