#!/usr/bin/env bats
# shellcheck source=tests/cli/topologies.bash
source "$BATS_TEST_DIRNAME/topologies.bash"

@test "the sentinels' password and the master's name are checked, and a dead sentinel is passed over" {
    start_redis
    MASTER=$PORT
    for _ in 1 2; do start_sentinel "$MASTER" "requirepass watch"; done
    export BFDEDUP_REDIS=redis+sentinel://$SENTINELS/main/2
    refuses "sentinel_password" bfdedup
    refuses "wrong user or password" bfdedup -r "$BFDEDUP_REDIS?sentinel_password=secret"
    lacks "$errors" secret
    refuses "no master named 'other'" bfdedup -r "redis+sentinel://$SENTINELS/other?sentinel_password=watch"
    local first=${SENTINELS%%,*}
    stop_server "${first#*:}"
    expect 0 a bfdedup -r "$BFDEDUP_REDIS?sentinel_password=watch" <<<a
    BFDEDUP_SENTINEL_PASSWORD=watch expect 0 a bfdedup contains a
    expect 0 a bfdedup -r "redis://:$MASTER/2" contains a
}

# stale_replica_is_passed_over USERINFO [ARGUMENT...]: the replica cannot log in, so it stays empty.
stale_replica_is_passed_over() {
    start_redis "${@:2}"
    local master=$PORT
    bfdedup -r ":$master" insert a
    start_redis --replicaof 127.0.0.1 "$master" --masteruser nobody --masterauth wrong "${@:2}"
    local replica=$PORT
    start_sentinel "$replica" ''
    refuses "127.0.0.1:$replica as the master, but it is a replica" \
        bfdedup -r "redis+sentinel://$1$SENTINELS/main" --timeout 50ms contains a
    start_sentinel "$master" ''
    local url=redis+sentinel://$1$SENTINELS/main
    expect 0 a bfdedup -r "$url" contains a
    lacks "$errors" retrying
    bfdedup -r "$url" export backup
    expect 0 a bfdedup -l backup contains a
}

@test "a replica that the first sentinel names is passed over, where ROLE and INFO are denied" {
    stale_replica_is_passed_over crawler:own@ --user crawler on '>own' '~*' +@all -@dangerous
}

@test "and also on a server without HELLO" {
    stale_replica_is_passed_over '' --rename-command HELLO ''
}

@test "a server that tells no role is taken for the master" {
    start_redis --rename-command HELLO '' --rename-command ROLE ''
    start_sentinel "$PORT" ''
    expect 0 a bfdedup -r "redis+sentinel://$SENTINELS/main" <<<a
}

@test "nothing is printed that too few replicas have acknowledged" {
    use_redis
    bfdedup create
    expect 2 '' bfdedup --wait 1 --timeout 100ms <<<a
    has "$errors" replicas --wait
    expect 0 a bfdedup <<<a
}

@test "--wait gives the server's own error at once, where WAIT is denied or unknown" {
    start_redis --user crawler on '>own' '~*' +@all -wait
    refuses NOPERM bfdedup -r "redis://crawler:own@:$PORT" --wait 1 insert a
    has "$errors" "--wait needs"
    lacks "$errors" retrying
    start_redis --rename-command WAIT ''
    refuses "unknown command" bfdedup -r ":$PORT" --wait 1 insert a
    has "$errors" "--wait needs"
    lacks "$errors" retrying
}
