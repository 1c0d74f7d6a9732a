#!/usr/bin/env bats
# Failovers, which take the sentinels seconds.
# shellcheck source=tests/cli/topologies.bash
source "$BATS_TEST_DIRNAME/topologies.bash"

sentinel_says() {
    REDISCLI_AUTH=watch says "$@"
}

# start_guarded_master REPLICA_COUNT
start_guarded_master() {
    start_redis
    MASTER=$PORT
    for _ in $(seq "$1"); do start_replica "$MASTER"; done
    for _ in 1 2 3; do start_sentinel "$MASTER" "requirepass watch"; done
    local sentinel
    for sentinel in ${SENTINELS//,/ }; do
        until_true sentinel_says "${sentinel#*:}" "slaves=$1,sentinels=3" info sentinel
        until_true sentinel_says "${sentinel#*:}" "(master-link-status.ok.*){$1}" sentinel replicas main
    done
    export BFDEDUP_REDIS=redis+sentinel://$SENTINELS/main/2 BFDEDUP_SENTINEL_PASSWORD=watch
}

# stream_across ARGUMENT COMMAND...
stream_across() {
    start_live bfdedup "$1"
    say_in_pieces 100000 in_the_middle "${@:2}"
    hang_up
    ends_with 0
}

@test "with --wait 1, a master's death neither loses nor repeats a line" {
    start_guarded_master 2
    stream_across --wait=1 stop_server "$MASTER" KILL
    has "$errors" "is back"
    each_once 100000 out
    bfdedup check
    expect 0 '' bfdedup out
}

fail_over() {
    until_true sentinel_says "$PORT" OK sentinel failover main
    until_true sentinel_says "$PORT" 'status=ok' info sentinel
    until_true grep -q switch-master "$PORT/log"
}

# The old master lives on, so a second replica would acknowledge writes that the new one never gets.
@test "with --wait for every replica, a manual failover neither loses nor repeats a line" {
    start_guarded_master 1
    stream_across --wait=1 fail_over
    each_once 100000 out
    bfdedup check
    bfdedup -r "redis+sentinel://:$PORT/main/2" out >again
    equal "$(wc -l <again)" 0
}

@test "without --wait, a run carries on across a failover and loses nothing" {
    start_guarded_master 2
    bfdedup create --wait 2
    stream_across --no-create stop_server "$MASTER" KILL
    each_once 100000 out
    bfdedup check
}
