#!/usr/bin/env bats
# shellcheck disable=SC2016 # the commands' own shells expand them
# shellcheck source=tests/cli/helpers.bash
source "$BATS_TEST_DIRNAME/helpers.bash"
# shellcheck source=tests/site.sh
source "$BATS_TEST_DIRNAME/../site.sh"

setup() {
    use_store
    set -o pipefail
}

@test "a line is remembered only if its command succeeds, and a failure is an error, once" {
    local scheme
    joined good bad good '' bad killed last >in
    for scheme in blocked simplehash; do
        expect 3 "$(joined good bad killed last)" bfdedup --scheme $scheme in --rejects rejects \
            --exec sh -c 'echo "$1"; case $1 in bad) exit 7 ;; killed) kill -9 $$ ;; esac' sh
        has "$errors" "in:2: 'sh' exited with status 7: bad" "in:6: 'sh' was killed by signal 9" \
            "7 read, 2 new, 2 duplicate, 2 errors, 1 blank"
        equal "$(<rejects)" "$(joined bad killed)"
        equal "$(info lifetime | jq -c '[.new, .duplicate, .error]')" '[2,2,2]'
        expect 0 "$(joined bad killed)" bfdedup in --exec echo
        expect 0 '' bfdedup in --exec false
        bfdedup drop --yes
        rm rejects
    done
}

@test "a command that cannot be started is status 2, and remembers nothing" {
    joined a b >in
    refuses "cannot run 'no-such-fetcher': No such file" bfdedup in --exec no-such-fetcher
    refuses "cannot run './in': Permission denied" bfdedup in --pipe ./in
    expect 0 "$(joined a b)" bfdedup in
}

@test "the URL replaces {} or comes last, as it came, and the record is the input" {
    local record='{"url": "HTTP://A.example/\u00e9#x", "n": 1}'
    expect 0 "$(joined '<HTTP://A.example/é#x>' '<x>' '<HTTP://A.example/é#x>' "$record")" \
        bfdedup --json url --normalize --exec sh -c 'printf "<%s>\n" "$@"; cat' sh {} x {} <<<"$record"
    printf 'a\nb\0' | bfdedup -z --exec sh -c 'printf "%s|" "$1"; cat' sh | cmp - <(printf 'a\nb|a\nb\0')
}

@test "awkward URLs reach the command as text, or are refused" {
    joined 'a b' "it's" '"q"' '$(touch made)' '`touch made`;*' '{}' $'a\rb' >in
    bfdedup --raw in --exec printf '%s\n' | cmp - in
    [[ ! -e made ]]
    { printf -- '-n\na\0b\n' && printf '%0131072d\n' 1; } >bad
    expect 3 '' bfdedup --raw bad --rejects rejects --exec echo
    has "$errors" "bad:1: the URL begins with '-'" "bad:2: the URL holds a NUL" \
        "bad:3: the URL is too long"
    cmp bad rejects
    expect 3 '' bfdedup --exec echo {} -- <<<-n
    expect 0 '-- -n' bfdedup --exec echo -- <<<-n
}

@test "a long record holds nothing up, whether it is read or not" {
    { printf 'a %01000000d\n' 1 && printf 'b %01000000d\n' 2 && printf 'c %01000000d\n' 3; } >in
    expect 3 '' bfdedup --field 1 -j 2 in --rejects rejects \
        --exec sh -c 'case $1 in a) cat >got ;; b) exit 1 ;; esac' sh
    cat got rejects | cmp - <(head -2 in)
    expect 0 "$(joined a c)" bfdedup contains a b c
}

@test "a failed job's record is not put into the middle of another in the rejects" {
    start_live bfdedup --rejects rejects --exec sh -c 'until [ -e end ]; do sleep 0.02; done; exit 1'
    say a
    head -c 40000000 /dev/zero | tr '\0' x >&7
    touch end
    until_true grep -q "status 1: a" err
    say y
    hang_up
    ends_with 3
    equal "$(tr -s x <rejects | sort)" "$(joined a xy)"
}

@test "a command gets plain signals and no descriptor of bfdedup's" {
    local script='grep -E "^Sig(Blk|Ign)" /proc/self/status | cut -c1-7,18-; ls /proc/self/fd'
    expect 0 "$(env --default-signal sh -c "$script" </dev/null)" \
        env --default-signal bfdedup --rejects rejects --exec sh -c "$script" <<<a
    expect 0 "$(env --ignore-signal=INT,QUIT,HUP sh -c "$script" </dev/null)" \
        env --ignore-signal=INT,QUIT,HUP bfdedup --pipe sh -c "read -r line; $script" <<<b
}

@test "a script with no #! is run, also from PATH, and its URL stays text" {
    mkdir bin
    echo 'echo "$# $1"; cat' >bin/fetch
    chmod +x bin/fetch
    expect 0 "$(joined '1 $(touch made); a' '$(touch made); a')" bfdedup --exec bin/fetch <<<'$(touch made); a'
    PATH=$PWD/bin:$PATH expect 0 "$(joined '1 x' b)" bfdedup --pipe fetch x <<<b
    [[ ! -e made ]]
}

@test "a failed job is shown with its URL, short of a password, and cut if it is very long" {
    printf '{"url":"%s"}\n' https://a.example/@x https://me:s3cret@a.example/ '\u001b[2J' "$(printf %02000d 1)" >in
    expect 3 '' bfdedup --json url in --exec false
    has "$errors" "in:1: 'false' exited with status 1: https://a.example/@x" \
        ": https://***@a.example/" ': \033[2J' "$(printf ': %01020d...' 0)"
}

# A command for --exec: it notes its start, and ends when a file says so.
HELD=(sh -c 'echo "$1" >>started; until [ -e "end.$1" ]; do sleep 0.02; done' sh)

# has_counted PID COUNT: the run that writes to err has dealt with so many lines.
has_counted() {
    kill -USR1 "$1"
    grep -q "$2 read" err
}

@test "only what runs is claimed, and jobs end in any order" {
    start_live bfdedup -j 2 --exec "${HELD[@]}"
    say a b c d
    until_true has_lines started 2
    expect 0 d bfdedup --stats=json <<<$'a\nb\nd'
    has "$errors" '"duplicate":2' '"busy":2'
    touch end.b
    until_true has_lines started 3
    until_true bfdedup contains -q b
    selects_none a c
    touch end.a end.c
    hang_up
    ends_with 0
    equal "$(sort started)" "$(joined a b c)"
}

@test "--delay spaces the starts, and a line is not claimed until its turn" {
    local start=${EPOCHREALTIME/./}
    bfdedup -j 4 --delay 200ms --exec echo < <(seq 4) >out
    equal "$(sort out)" "$(seq 4)"
    within $((${EPOCHREALTIME/./} - start)) 600000 60000000
    # Neither duplicates nor the end of the input wait for a turn.
    expect 0 5 bfdedup --delay 1h --exec echo < <(seq 5 && seq 4)
    start_live bfdedup -j 2 --delay 1h --exec echo
    say a b
    until_true bfdedup contains -q a
    expect 0 $'new\tb' bfdedup explain b
    kill -TERM "$PID"
    ends_with 143
    equal "$(<out)" a
}

@test "a job ends only its own claim, when its URL is forgotten and comes again" {
    local first
    for first in 0 1; do
        # Job N waits for the file end.N, which holds its status.
        start_live bfdedup -j 2 --exec sh -c 'echo >>started; n=$(wc -l <started); touch "runs.$n"
            until [ -s "end.$n" ]; do sleep 0.02; done; exit "$(cat "end.$n")"' sh
        say x
        until_true test -e runs.1
        bfdedup forget x
        say x
        until_true test -e runs.2
        echo $first >end.1
        until_true has_counted "$PID" 1
        expect 0 $'busy\tx' bfdedup explain x
        echo $((1 - first)) >end.2
        hang_up
        ends_with 3
        expect 0 "$( ((first == 0)) && echo new || echo seen)"$'\tx' bfdedup explain x
        bfdedup drop --yes
        rm started runs.* end.*
    done
}

@test "a signal is passed on, starts no more, and remembers the jobs that still succeed" {
    start_live bfdedup -j 2 --rejects rejects --exec sh -c '
        [ "$1" = tidy ] && trap "exit 0" TERM
        echo "$1" >>started; while sleep 0.02; do :; done; exit 1' sh
    say tidy blunt later
    until_true has_lines started 2
    kill -TERM "$PID"
    ends_with 143
    equal "$errors" "bfdedup: 1 read, 1 new, 0 duplicate, 0 errors"
    expect 0 "$(joined blunt later)" bfdedup <<<$'tidy\nblunt\nlater'
    equal "$(wc -l <started) $(<rejects)" "2 "
}

@test "once the output is closed, the run ends rather than fail every line" {
    seq 3000 >in
    expect 141 1 bash -c 'set -o pipefail; bfdedup in --rejects rejects --exec echo | head -1'
    has "$errors" "0 errors"
    expect 0 3000 bfdedup <<<3000
}

@test "the output of jobs is not cut into each other, also that of one that fails" {
    local job='for part in 1 2 3 4; do printf "%050000d" 0 | tr 0 "$1"; done; echo; [ "$1" != c ]'
    joined {a..p} >in
    expect 3 "$(joined {a..p})" bash -c 'set -o pipefail
        bfdedup -j 8 in --exec sh -c "$0" sh | tee out | tr -s a-p | sort' "$job"
    equal "$(wc -c <out)" $((16 * 200001))
    expect 0 c bfdedup in
    # Nothing is added, and the end of the last line is not needed.
    expect 0 '' sh -c 'seq 3 | bfdedup -j 2 --exec sh -c "printf x" >>appended'
    equal "$(<appended)" xxx
}

@test "a job is remembered only once its output is written" {
    joined a b >in
    refuses "No space left" sh -c 'bfdedup -j 2 in --exec echo >/dev/full'
    TMPDIR=missing refuses 'output in $TMPDIR' bfdedup -j 2 in --exec echo
    selects_none a b
    mkfifo stalled
    exec 8<>stalled
    for signal in 9 15; do
        start_live sh -c 'exec "$@" >stalled 8>&-' sh bfdedup -j 2 --exec sh -c \
            'head -c 3000000 /dev/zero; touch ended'
        say a
        until_true test -e ended
        read -rd '' -u 8
        expect 0 $'busy\ta' bfdedup explain a
        kill -$signal "$PID"
        ends_with $((128 + signal))
        expect 0 $'new\ta' bfdedup explain a
        rm ended
    done
}

@test "the output of a job that succeeds after a signal is written" {
    start_live bfdedup -j 2 --exec sh -c 'trap "echo tidied; exit 0" TERM; touch started
        while sleep 0.02; do :; done'
    say a
    until_true test -e started
    kill "$PID"
    ends_with 143
    equal "$(<out)" tidied
    bfdedup contains -q a
}

@test "four workers share out one list, and each page is fetched once" {
    local worker pids=()
    start_site 40
    site_pages 40 >in
    # No job ends before each worker has one.
    for worker in {1..4}; do
        bfdedup -q in --exec sh -c 'touch "has.$0"
            until [ -e has.1 -a -e has.2 -a -e has.3 -a -e has.4 ]; do sleep 0.02; done
            curl -fsS -o /dev/null "$1"' "$worker" 3>&- &
        track
        pids+=($!)
    done
    until_true has_lines site.log 41
    for worker in "${pids[@]}"; do wait "$worker"; done
    equal "$(site_requests | sort)" "$(seq -f /%.0f 0 39 | sort)"
}

@test "a fetcher that fails at random, killed at random, fetches every page and few twice" {
    local pages pid kills=0 status=1
    pages=$(sized 60 600)
    start_site "$pages"
    site_pages "$pages" >in
    until ((status == 0)); do
        bfdedup -q -j 2 in --exec bash -c '((RANDOM % 4)) && exec curl -fsS -o /dev/null "$1"' _ \
            2>>err 3>&- &
        pid=$!
        track
        until_true has_fetched_or_ended "$pid" $(($(site_requests | wc -l) + pages / 10 + RANDOM % 5))
        kill -9 "$pid" 2>/dev/null || true
        wait "$pid" 2>/dev/null && status=0 || status=$?
        has "0 3 137" "$status"
        kills=$((kills + (status == 137)))
    done
    within "$kills" 1 "$pages"
    equal "$(site_requests | sort -u)" "$(seq -f /%.0f 0 $((pages - 1)) | sort)"
    # Two in flight at each kill, and two that had just finished.
    within "$(site_requests | wc -l)" "$pages" $((pages + 4 * kills))
}

@test "a job that outlasts the lease keeps its claim" {
    needs_other_host
    stop_all
    use_movable_clock
    open_store
    start_live on_other_host bfdedup --exec "${HELD[@]}"
    say a
    until_true test -s started
    for second in {2..14..2}; do
        set_clock "$second"
        pkill -USR1 -P "$PID" # its sleep does not see the clock move
        until_true has_lines err $((second / 2))
        expect 0 '' bfdedup <<<a
    done
    touch end.a
    hang_up
    ends_with 0
    expect 0 a bfdedup contains a
}

@test "a filter that is lost starts no more jobs, and the running one is waited for" {
    start_live bfdedup -j 2 --exec sh -c "${HELD[2]}"'; touch "ended.$1"' sh
    say a
    until_true test -s started
    bfdedup drop --yes
    say b
    touch end.a
    ends_with 2
    equal "$(<started) $(echo ended.*)" "a ended.a"
}
