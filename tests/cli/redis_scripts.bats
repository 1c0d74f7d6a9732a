#!/usr/bin/env bats
# Scripts never roll back. A command that the user may not run stops one after any of its writes.
# shellcheck source=tests/cli/helpers.bash
source "$BATS_TEST_DIRNAME/helpers.bash"

WRITES=(append bitfield del hdel hset persist rename setex setrange)

setup() {
    enter_scratch
    use_redis --user limited on '>secret' '~*' +@all
    set -o pipefail
}

# denied COMMAND ARGUMENT...: a run that may end well, or stop at the refusal.
denied() {
    local status=0
    cli acl setuser limited +@all "-$1" >/dev/null
    bfdedup -r "redis://limited:secret@:$PORT" --timeout 2s "${@:2}" 2>errors || status=$?
    echo "without $1: status $status, $(<errors)" >&2
    [[ $status == [02] ]]
    lacks "$(<errors)" damaged
    STATUSES+=$status
}

@test "the list of writes is complete" {
    urls 70000 >in
    bfdedup insert -i in
    bfdedup forget -i in
    bfdedup insert a -k other --scheme simplehash
    cli info commandstats | sed -n 's/^cmdstat_\([a-z]*\):.*/\1/p' | sort >used
    equal "$(cli acl cat write | sort | comm -12 - used)" "$(joined "${WRITES[@]}")"
}

@test "a fold that is stopped at any write leaves the filter whole" {
    urls 70000 >in
    head -30000 in >forgotten
    local command
    for command in "${WRITES[@]}"; do
        bfdedup -q insert -i forgotten
        head -10000 forgotten | bfdedup -q forget
        denied "$command" in >first
        bfdedup check
        # Nothing can be settled without HDEL, so then all lines come again.
        [[ $command != hdel ]] || : >first
        selects_none -v -i first
        bfdedup -q in >second
        each_once 70000 first second <(tail -20000 forgotten)
        equal "$(info items)" 70000
        bfdedup drop --yes
        equal "$(cli dbsize)" 0
    done
    has "$STATUSES" 0 2
}

@test "a user without PERSIST can fill a filter" {
    urls 70000 >in
    denied persist in >out
    equal "$STATUSES" 0
    cmp in out
}

@test "a creation that is stopped at any write is no damage" {
    local scheme command
    for scheme in blocked simplehash; do
        for command in "${WRITES[@]}"; do
            denied "$command" create --scheme $scheme
            if [[ $command == del ]]; then # it could not clear up after itself
                refuses "is incomplete" bfdedup --scheme $scheme
                bfdedup drop --yes
            fi
            expect 0 a bfdedup --scheme $scheme <<<$'a\na'
            cli flushall
        done
    done
    has "$STATUSES" 0 2
}

@test "an upgrade that is stopped at any write leaves the filter whole" {
    seq -f 'https://example.com/%g' 3000 >in
    local command format key
    for command in "${WRITES[@]}"; do
        for format in 1 2; do
            cli flushall
            gzip -d <"$ROOT/tests/data/format-$format.resp.gz" | cli --pipe
            for key in blocked simplehash; do
                bfdedup -k $key contains -v -i in >unseen
                denied "$command" -k $key </dev/null
                expect 0 "$(<unseen)" bfdedup -k $key contains -v -i in
                expect 0 "$(<unseen)" bfdedup -k $key in
                bfdedup -k $key check
            done
        done
    done
    has "$STATUSES" 0 2
}
