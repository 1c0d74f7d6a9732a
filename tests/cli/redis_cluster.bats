#!/usr/bin/env bats
# shellcheck source=tests/cli/topologies.bash
source "$BATS_TEST_DIRNAME/topologies.bash"

# begin_move SLOT FROM TO
begin_move() {
    cli_at "$3" cluster setslot "$1" importing "$(cli_at "$2" cluster myid)"
    cli_at "$2" cluster setslot "$1" migrating "$(cli_at "$3" cluster myid)"
}

# move_keys SLOT FROM TO COUNT
move_keys() {
    local keys
    mapfile -t keys < <(cli_at "$2" cluster getkeysinslot "$1" "$4")
    [[ -z ${keys[0]} ]] || cli_at "$2" migrate 127.0.0.1 "$3" '' 0 5000 keys "${keys[@]}"
}

finish_move() {
    local port
    until [[ $(cli_at "$2" cluster countkeysinslot "$1") == 0 ]]; do move_keys "$@" 100; done
    for port in "$3" "${MASTERS[@]}"; do
        cli_at "$port" cluster setslot "$1" node "$(cli_at "$3" cluster myid)"
    done
}

# A slot of the first master that holds a shard.
occupied_slot() {
    cli cluster keyslot "$(cli_at "${MASTERS[0]}" --scan --pattern '*:head' | sort | sed -n 1p)"
}

journal_slot() {
    local port
    for port in "${MASTERS[@]}"; do cli_at "$port" --scan --pattern '*:journal'; done |
        xargs redis-cli -p "$PORT" cluster keyslot
}

# Sets MOVE to the journal's slot, the master that has it, and the other.
plan_journal_move() {
    MOVE=("$(journal_slot)" "${MASTERS[0]}" "${MASTERS[1]}")
    [[ $(cli_at "${MASTERS[0]}" cluster countkeysinslot "${MOVE[0]}") != 0 ]] ||
        MOVE=("${MOVE[0]}" "${MASTERS[1]}" "${MASTERS[0]}")
}

move_slot() {
    begin_move "$@"
    move_keys "$@" 1
    finish_move "$@"
}

move_a_shard_and_the_journal() {
    move_slot "$(occupied_slot)" "${MASTERS[0]}" "${MASTERS[1]}"
    plan_journal_move
    move_slot "${MOVE[@]}"
}

@test "every command works from any node, and the shards spread over the masters" {
    start_cluster
    urls 5000 >in
    in_eight bfdedup -q in
    each_once 5000 out.*
    for port in "${MASTERS[@]}"; do
        within "$(cli_at "$port" --scan --pattern '*:head' | wc -l)" 24 40
        expect 0 '' bfdedup -r ":$port" in
    done
    for name in plain 'with{tag}' 'odd{}'; do
        expect 0 a bfdedup -k "$name" --scheme simplehash <<<$'a\na'
    done
    bfdedup forget "$(head -1 in)"
    bfdedup export backup
    bfdedup -k copy import backup
    expect 0 "$(head -1 in)" bfdedup -k copy in
    expect 0 "$(joined bfdedup copy 'odd{}' plain 'with{tag}')" bfdedup list
    bfdedup list | xargs -d'\n' -n1 bfdedup drop --yes -k
    for port in "${MASTERS[@]}"; do equal "$(cli_at "$port" dbsize)" 0; done
    STORE_URL=$BFDEDUP_REDIS "$BUILD/tests/unit/test_store"
}

@test "a user who may not ask for the slots learns them from MOVED" {
    start_cluster --user crawler on '>secret' '~*' +@all -cluster
    export BFDEDUP_REDIS=redis://crawler:secret@$BFDEDUP_REDIS
    urls 500 | bfdedup >out
    each_once 500 out
    bfdedup drop --yes
    for port in "${MASTERS[@]}"; do equal "$(cli_at "$port" dbsize)" 0; done
}

@test "the output is right while slots are being moved" {
    start_cluster
    bfdedup create
    start_live bfdedup
    say_in_pieces 20000 move_a_shard_and_the_journal
    hang_up
    ends_with 0
    each_once 20000 out
    bfdedup check
    expect 0 '' bfdedup out
}

@test "TRYAGAIN is waited out, and ASK is followed" {
    start_cluster
    bfdedup create
    plan_journal_move
    begin_move "${MOVE[@]}"
    cli_at "${MOVE[1]}" migrate 127.0.0.1 "${MOVE[2]}" "$(cli_at "${MOVE[1]}" keys '*:journal')" 0 5000
    # A large record has a key of its own, which is made on the node that the segment has not reached.
    urls 5000 >in
    start_live bfdedup in
    until_true grep -q TRYAGAIN err
    move_keys "${MOVE[@]}" 100
    ends_with 0
    each_once 5000 out
    has "$(cli_at "${MOVE[1]}" info errorstats)" errorstat_ASK
    finish_move "${MOVE[@]}"
    expect 0 '' bfdedup out
}

@test "the guide's reader follows a slot that moves, and one without ASKING is told what it lacks" {
    start_cluster --user bare on '>secret' '~*' +@read
    local port
    for port in "${MASTERS[@]}"; do
        guide_example 'A locked-down user' 2 | sed 's/^redis-cli //' | tr -d "'" | cli_at "$port"
    done
    export BFDEDUP_KEY=crawl
    bfdedup insert a
    plan_journal_move
    begin_move "${MOVE[@]}"
    move_keys "${MOVE[@]}" 100
    expect 0 a bfdedup -r "redis://reader:secret@:${MASTERS[0]}" contains a b
    refuses "needs the command ASKING" bfdedup -r "redis://bare:secret@:${MASTERS[0]}" --timeout 100ms contains a
    lacks "$errors" disagree
}
