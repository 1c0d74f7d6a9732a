#!/usr/bin/env bats
# Failovers, which take the sentinels seconds.
# shellcheck source=tests/cli/topologies.bash
source "$BATS_TEST_DIRNAME/topologies.bash"

sentinel_says() {
    REDISCLI_AUTH=watch says "$@"
}

# A master with two replicas, so that --wait 1 can be met after a failover.
start_guarded_master() {
    start_redis
    MASTER=$PORT
    start_replica "$MASTER"
    start_replica "$MASTER"
    for _ in 1 2 3; do start_sentinel "$MASTER" "requirepass watch"; done
    local sentinel
    for sentinel in ${SENTINELS//,/ }; do
        until_true sentinel_says "${sentinel#*:}" slaves=2,sentinels=3 info sentinel
        until_true sentinel_says "${sentinel#*:}" '(master-link-status.ok.*){2}' sentinel replicas main
    done
    export BFDEDUP_REDIS=redis+sentinel://$SENTINELS/main/2 BFDEDUP_SENTINEL_PASSWORD=watch
}

# stream_across ARGUMENT COMMAND...
stream_across() {
    start_live bfdedup "$1" --capacity 1000 --error-rate 1e-9
    say_in_pieces 300000 in_the_middle "${@:2}"
    hang_up
    ends_with 0
}

@test "with --wait 1, a master's death neither loses nor repeats a line" {
    start_guarded_master
    stream_across --wait=1 stop_server "$MASTER" KILL
    has "$errors" "is back"
    each_once 300000 out
    expect 0 '' bfdedup out
}

fail_over() {
    until_true sentinel_says "$PORT" OK sentinel failover main
    until_true sentinel_says "$PORT" 'status=ok' info sentinel
    until_true grep -q switch-master "$PORT/log"
}

@test "with --wait 1, a manual failover neither loses nor repeats a line" {
    start_guarded_master
    stream_across --wait=1 fail_over
    each_once 300000 out
    expect 0 '' bfdedup -r "redis+sentinel://:$PORT/main/2" out
}

@test "without --wait, a run carries on across a failover and loses nothing" {
    start_guarded_master
    bfdedup create --wait 2 --capacity 1000 --error-rate 1e-9
    stream_across --no-create stop_server "$MASTER" KILL
    each_once 300000 out
}
