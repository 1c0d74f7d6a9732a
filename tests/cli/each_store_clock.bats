#!/usr/bin/env bats
# shellcheck source=tests/cli/storage.bash
source "$BATS_TEST_DIRNAME/storage.bash"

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

stored_state() {
    if [[ $STORE == redis ]]; then cli info commandstats | grep cmdstat_append; else cksum <filter.bf; fi
}

has_changed_from() {
    [[ $(stored_state) != "$1" ]]
}

@test "a stalled consumer on another host keeps its claims past the lease, and holds up nobody" {
    needs_other_host
    urls 5000 >in
    start_stalled on_other_host bfdedup in
    bfdedup in >rest
    for second in 4 8 12 16; do
        set_clock "$second"
        until_true has_changed_from "$(stored_state)" # by its renewal, since nobody else is running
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

YEAR=$((365 * 86400))

@test "after a run with a clock that was a year ahead, the window works again" {
    local count
    # What that run stores: nothing, a line in the journal, or lines in the runs.
    for count in 0 1 $FOLDED_COUNT; do
        set_clock 0
        bfdedup insert --window 1h old
        set_clock $YEAR
        urls "$count" | bfdedup -q >future
        set_clock 60
        expect 0 a bfdedup <<<a
        ((count == 0)) || has "$errors" warning "dated in the future"
        set_clock $((59 * 60))
        expect 0 '' bfdedup < <(echo a && cat future)
        lacks "$errors" warning
        set_clock $((77 * 60))
        expect 0 "$(echo a && cat future)" bfdedup < <(echo a && cat future)
        bfdedup drop --yes
    done
}

@test "the window also works for a filter that was made a year ahead, or used a year behind" {
    local offset
    for offset in $YEAR -$YEAR; do
        set_clock "$offset"
        bfdedup insert --window 1h early
        set_clock 0
        expect 0 a bfdedup <<<a
        fold_journal
        set_clock $((59 * 60))
        expect 0 '' bfdedup <<<a
        set_clock $((76 * 60))
        expect 0 "$(joined a early)" bfdedup <<<$'a\nearly'
        bfdedup drop --yes
    done
}

@test "an insert starts a whole window, also for a false positive or a known URL" {
    # At this error rate, the two have the same key.
    bfdedup insert --window 1h --error-rate 0.5 known https://example.com/363885
    fold_journal
    set_clock $((50 * 60))
    joined known https://example.com/773051 >inserted
    selects_none -v -i inserted
    bfdedup insert -i inserted
    set_clock $((109 * 60))
    selects_none -v -i inserted
    fold_journal
    selects_none -v -i inserted
    set_clock $((190 * 60))
    selects_none -i inserted
}

@test "an export and an import keep the age of each URL" {
    bfdedup insert --window 1h folded
    fold_journal
    bfdedup insert journaled
    set_clock $((40 * 60))
    bfdedup insert later
    bfdedup export backup
    bfdedup drop --yes
    set_clock $((59 * 60))
    bfdedup import backup
    selects_none -v folded journaled later
    set_clock $((76 * 60))
    expect 0 later bfdedup contains folded journaled later
    is_whole
}

# The stored filters were made in 2026, with a window of a hundred years.
@test "the URLs of an older format keep their window, through an upgrade and an export" {
    seq -f 'https://example.com/%g' 2000 >in
    local format now
    now=$(date +%Y)
    for format in 1 2; do
        set_clock $(((2076 - now) * YEAR))
        load_fixture $format blocked
        bfdedup export $format.bf
        bfdedup insert later https://example.com/1
        set_clock $(((2125 - now) * YEAR))
        selects_none -v -i in
        selects_none -v -i in -l $format.bf
        set_clock $(((2152 - now) * YEAR))
        selects_none -i in -l $format.bf
        bfdedup in | cmp - <(tail -n +2 in)
        fold_journal
        expect 0 '' bfdedup < <(cat in - <<<later)
        is_whole
    done
}
