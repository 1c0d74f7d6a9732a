#!/usr/bin/env bats
# shellcheck source=tests/cli/helpers.bash
source "$BATS_TEST_DIRNAME/helpers.bash"

@test "with no server it fails at once, names the address, and mentions --local and --temp" {
    start_redis
    stop_server "$PORT"
    refuses "127.0.0.1:$PORT" timeout 20 bfdedup -r "redis://:secret@127.0.0.1:$PORT"
    has "$errors" --local --temp
    lacks "$errors" secret
    refuses "too long" bfdedup -r "unix:///$(printf '%0200d' 0)"
}

@test "a Unix socket, a password, a user and a database" {
    start_redis --unixsocket "$SCRATCH/socket" --requirepass 'p@ss' --user crawler on '>own' '~*' +@all
    bfdedup -r "unix://:p%40ss@$SCRATCH/socket?db=3" insert a
    expect 0 a bfdedup -r "redis://crawler:own@127.0.0.1:$PORT/3" contains a
    BFDEDUP_PASSWORD=own expect 0 a bfdedup -r "valkey://crawler@127.0.0.1:$PORT?db=3" contains a
    REDISCLI_AUTH=p@ss expect 1 '' bfdedup -r ":$PORT" contains a

    refuses "wants a password" bfdedup -r ":$PORT" insert b
    refuses "wrong user or password" bfdedup -r "redis://:secret@:$PORT" insert b
    lacks "$errors" secret
    refuses "database 99" bfdedup -r "redis://:p@ss@:$PORT/99" insert b
    equal "$(REDISCLI_AUTH=p@ss cli dbsize)" 0
}

@test "a key that holds something else is never written to" {
    use_redis
    cli set text hello
    cli lpush queue a
    cli hset record a b
    local before key
    before=$(server_state)
    for key in text queue record; do
        refuses "'$key'" bfdedup -k $key insert a
        refuses "'$key'" bfdedup -k $key drop --yes
        refuses "'$key'" bfdedup -k $key create --scheme simplehash
    done
    refuses "--scheme simplehash" bfdedup -k text
    refuses "--bits 5" bfdedup -k text --scheme simplehash --bits 5
    equal "$(server_state)" "$before"
}

@test "a bitmap of the script is read as it is, and shared both ways" {
    use_redis
    cli setbit bfdedup 97 1
    expect 0 a bfdedup --scheme simplehash contains a b
    bfdedup --scheme simplehash export backup
    expect 0 a bfdedup -l backup contains a b
    equal "$(cli dbsize) $(cli strlen bfdedup)" "1 13"

    bfdedup --scheme simplehash </dev/null
    cli config set slowlog-log-slower-than 0
    cli config set slowlog-max-len 100000
    cli slowlog reset
    start_live bfdedup --scheme simplehash
    say a b
    until_true says "$PORT" 1 getbit bfdedup 98
    cli setbit bfdedup 99 1
    say c d
    hang_up
    ends_with 0
    equal "$(<out)" "$(joined b d)"
    # Writing whole bytes would undo what the script sets meanwhile.
    cli slowlog get 100000 | grep -axB1 bfdedup | sort -u >commands
    has "$(<commands)" BITFIELD
    lacks "$(<commands)" SETRANGE
}

@test "a filter made on a bitmap keeps its last byte, whatever the bitmap's length" {
    use_redis
    local bit last=$(((1 << 25) - 1))
    for bit in 97 $((last - 8)) $last; do
        cli setbit bfdedup "$bit" 1
        bfdedup --scheme simplehash --bits 25 </dev/null
        equal "$(cli getbit bfdedup "$bit") $(cli strlen bfdedup)" "1 $((1 << 22))"
        cli flushall
    done
}

@test "names are text: drop takes a filter's keys and no others" {
    use_redis
    local names=('a' 'a*' 'a:b' 'a{' 'a{x}' '{}' $'a\r\nFLUSHALL' 'a"é') name
    cli set 'a:{1}:queue' mine
    for name in "${names[@]}"; do expect 0 x bfdedup -k "$name" <<<x; done
    equal "$(bfdedup list | wc -l)" ${#names[@]}
    for name in "${names[@]}"; do
        equal "$(info name -k "$name")" "$name"
        expect 0 x bfdedup -k "$name" contains x
        bfdedup -k "$name" drop --yes
    done
    equal "$(cli keys '*')" 'a:{1}:queue'
}

@test "create and info warn of eviction and of no persistence" {
    use_redis --maxmemory-policy allkeys-lru
    expect 0 '' bfdedup create
    has "$errors" allkeys-lru "no persistence"
    bfdedup info >out 2>&1
    has "$(<out)" allkeys-lru "no persistence"
    cli config set maxmemory-policy noeviction
    cli config set save '60 1'
    bfdedup info >out 2>&1
    lacks "$(<out)" warning
}

@test "the guide's ACL line is enough for every command" {
    use_redis
    guide_example 'A locked-down user' | sed 's/^redis-cli //' | tr -d "'" | cli
    export BFDEDUP_REDIS=redis://crawler:secret@127.0.0.1:$PORT BFDEDUP_KEY=crawl
    urls 5000 >in
    for scheme in simplehash blocked; do
        bfdedup --scheme $scheme in >out
        [[ $scheme == simplehash ]] || bfdedup forget "$(tail -1 in)"
        bfdedup check --repair
        bfdedup export "$scheme.bf"
        expect 0 crawl bfdedup list
        bfdedup drop --yes
        bfdedup import "$scheme.bf"
        expect 0 "$(head -1 in)" bfdedup contains "$(head -1 in)"
        bfdedup drop --yes
    done
    refuses "denies this user" bfdedup -k other insert a
}

@test "contains and info work for a read-only user, on a replica, and without memory" {
    use_redis --user reader on '>secret' '~*' +@read -@dangerous
    local master=$PORT url
    bfdedup insert a b --window 1h
    bfdedup forget b
    start_replica "$master"
    cli_at "$master" config set maxmemory 1
    for url in "reader:secret@:$master" ":$PORT" ":$master"; do
        expect 0 a bfdedup -r "redis://$url" contains a b
        equal "$(info items -r "redis://$url")" 1
    done
    refuses "read-only replica" bfdedup -r ":$PORT" insert c
    lacks "$errors" retrying
    refuses "out of memory" bfdedup insert c
    bfdedup drop --yes
}

@test "the store's contract holds" {
    start_redis
    STORE_URL=127.0.0.1:$PORT "$BUILD/tests/unit/test_store"
}

@test "a replica follows a bulk run without a resync, at under 50 bytes a URL" {
    use_redis
    cli config set client-output-buffer-limit "replica 16mb 0 0"
    bfdedup create
    use_replica
    urls 300000 >in
    bfdedup insert -i in
    within "$(replicated_size)" 1 $((300000 * 50))
    until_true selects_none -r ":$REPLICA" -v -i in
    has "$(cli info stats)" $'sync_full:1\r'
}
