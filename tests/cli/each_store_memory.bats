#!/usr/bin/env bats
# shellcheck source=tests/cli/helpers.bash
source "$BATS_TEST_DIRNAME/helpers.bash"

setup() {
    use_store
    set -o pipefail
}

@test "a forgotten URL comes once more, and no other does" {
    refuses "does not exist" bfdedup forget a
    bfdedup insert a b
    expect 0 '' bfdedup forget a never
    has "$errors" "2 read, 1 new, 1 duplicate"
    expect 0 b bfdedup contains a b
    expect 0 a bfdedup <<<$'a\nb\na'
    expect 0 '' bfdedup <<<a
}

@test "many forgotten URLs come once, among eight workers" {
    local count
    count=$(sized 20000 100000)
    urls $((3 * count)) >in
    bfdedup insert -i in
    head -"$count" in | bfdedup forget
    equal "$(info 'lifetime.forgotten, .items')" "$(joined "$count" $((2 * count)))"
    in_eight bfdedup -q in
    each_once "$count" out.*
    equal "$(info 'forgotten, .items')" "$(joined 0 $((3 * count)))"
}

@test "a running process sees what another forgets" {
    start_live bfdedup
    say a
    until_true has_lines out 1
    bfdedup forget a
    say a
    until_true has_lines out 2
}

@test "an export opens as a local filter, and imports with all that it had" {
    urls 50000 >in
    bfdedup insert -i in --normalize --window 7d --error-rate 1e-9
    head -10 in | bfdedup forget
    local before # The copy has the journal folded in, and needs no note of what is forgotten.
    before=$(info '|del(.name, .forgotten, .memory_bytes)')
    bfdedup export backup
    expect 0 "$(head -10 in)" bfdedup -l backup -n in
    refuses "never overwritten" bfdedup import backup
    bfdedup drop --yes
    bfdedup import backup
    equal "$(info '|del(.name, .forgotten, .memory_bytes)')" "$before"
    expect 0 "$(head -10 in)" bfdedup in
}

@test "a bitmap larger than a request is copied whole" {
    urls 20000 >in
    bfdedup insert -i in --scheme simplehash --bits 28
    bfdedup export backup
    bfdedup drop --yes
    bfdedup import backup
    expect 0 '' bfdedup in
    expect 0 other bfdedup <<<other
}

@test "an export replaces only an untouched export of the same filter" {
    bfdedup insert a
    bfdedup export backup
    bfdedup insert b
    chmod 600 backup
    ln -s backup link
    bfdedup export link
    equal "$(stat -c %a backup)" 600
    expect 0 "$(joined a b)" bfdedup -l backup contains a b
    bfdedup -l backup insert c
    refuses "never overwritten" bfdedup export backup
    echo notes >notes
    refuses "not a bfdedup filter" bfdedup export notes
    equal "$(<notes)" notes
}

@test "an export during a run has what was printed, and no claim" {
    urls 20000 >in
    start_stalled bfdedup in
    bfdedup export backup
    kill "$PID"
    ends_with 143
    drain
    bfdedup -l backup in >rest
    none_lost 20000 100 out rest
}

has_stopped_again_or_ended() {
    (($(grep -c -e '--- SIGSTOP' trace) > STOPS)) || has_ended "$1"
}

is_traced_and_stopped() {
    tail -1 trace | grep -q 'stopped by SIGSTOP'
}

# at_each_stop ACTION CALL WHICH COMMAND...: stops the command at those of its system calls, runs the
# action meanwhile, and counts in STOPS.
at_each_stop() {
    : >trace
    traced -e "trace=$2" -e "inject=$2:signal=STOP:when=$3" setpriv --pdeathsig KILL "${@:4}" 3>&- &
    local tracer=$!
    track
    for ((STOPS = 0; ; STOPS++)); do
        until_true has_stopped_again_or_ended $tracer
        is_running $tracer || break
        until_true is_traced_and_stopped
        "$1"
        kill -CONT "$(awk 'END { print $1 }' trace)"
    done
    wait $tracer
}

# Leaves URLs in the runs, in the journal, and forgotten in each of the two.
fill_runs_and_journal() {
    urls $FOLDED_COUNT 2 | tee folded | bfdedup insert
    urls 1000 3 | tee journaled | bfdedup insert
    head -qn 200 folded journaled | tee forgotten | bfdedup forget
    cat folded journaled >all
}

check_backup() {
    bfdedup -l backup contains -v -i all | cmp - forgotten
}

export_and_check() {
    bfdedup export backup
    check_backup
}

@test "an export is whole at every step of another's fold" {
    fill_runs_and_journal
    urls $FOLDED_COUNT 4 >later
    local calls=(fdatasync 1+)
    [[ $STORE == local ]] || calls=(sendto "$(sized 1+2 1+)")
    at_each_stop export_and_check "${calls[@]}" bfdedup insert -i later
    within "$STOPS" 6 100
}

@test "an export is whole when folds begin and end while it copies" {
    fill_runs_and_journal
    at_each_stop fold_journal fallocate 2+100 bfdedup export backup
    within "$STOPS" 3 20
    check_backup
}

feed_until_told() {
    local seed=100
    until [[ -e enough ]]; do urls 300 $((seed++)) && sleep 0.1; done | tee feed.{1..8} >/dev/null
}

@test "exports hold all that came before them while eight workers write" {
    urls 5000 2 | bfdedup >early
    local feed workers=() worker
    mkfifo feed.{1..8}
    for feed in feed.*; do
        bfdedup -q "$feed" >/dev/null 3>&- &
        track
        workers+=($!)
    done
    feed_until_told 3>&- &
    track
    for _ in $(seq "$(sized 3 12)"); do
        until_true info_is items "> $(info items)"
        bfdedup export backup
        expect 1 '' bfdedup -l backup contains -v -i early
    done
    touch enough
    for worker in "${workers[@]}"; do wait "$worker"; done
}

@test "a worker whose filter is dropped or restored says to restart, and leaves the new one alone" {
    local scheme next
    for scheme in blocked "simplehash --bits 25"; do
        for next in "import backup" "insert old --scheme $scheme" "--version"; do
            # shellcheck disable=SC2086 # words
            bfdedup insert old --scheme $scheme
            rm -f backup
            bfdedup export backup
            start_live bfdedup
            say a
            until_true bfdedup contains -q a
            kill -STOP "$PID" # so that it does not look in between
            bfdedup drop --yes
            # shellcheck disable=SC2086 # words
            bfdedup $next
            say b
            kill -CONT "$PID"
            ends_with 2
            has "$errors" "was dropped or replaced" restart
            lacks "$errors" damaged
            lacks "$errors" "drop --yes"
            equal "$(<out)" a
            [[ $next != --version ]] || continue
            expect 0 "$(joined a b)" bfdedup <<<$'old\na\nb'
            bfdedup drop --yes
        done
    done
}

@test "an import of a damaged file leaves nothing behind" {
    urls 50000 | bfdedup -l backup insert
    truncate -s -1 backup
    refuses "backup is damaged" bfdedup import backup
    refuses "does not exist" bfdedup info
}
