#!/usr/bin/env bats
# The client, whatever is stored through it.
# shellcheck source=tests/cli/topologies.bash
source "$BATS_TEST_DIRNAME/topologies.bash"

@test "an address from redis-py works" {
    start_redis
    bfdedup -r "redis://127.0.0.1:$PORT/3/?socket_timeout=5&protocol=3" insert a
    expect 0 a bfdedup -r ":$PORT/3" contains a
}

@test "a connection that the server closed for being idle is replaced without a message" {
    use_redis
    start_live bfdedup --stats=json
    say a
    until_true has_lines out 1
    cli config set timeout 1
    until_true has_no_worker "$PORT"
    say a b
    hang_up
    ends_with 0
    equal "$(<out)" "$(joined a b)"
    equal "$(jq -c '[.new, .duplicate]' err)" '[2,1]' # and nothing else is there
}

@test "a proxy that hangs up on CLUSTER SLOTS is named, and TLS is not blamed" {
    start_redis
    start_proxy refuse CLUSTER
    refuses "hangs up on CLUSTER SLOTS" bfdedup -r ":$PROXY_PORT"
    lacks "$errors" TLS
    start_proxy refuse SELECT
    refuses "hangs up on SELECT" bfdedup -r ":$PROXY_PORT/1"
}

@test "a server in protected mode is quoted at once, whatever the first command is" {
    start_redis
    printf -- '-DENIED Redis is running in protected mode\r\n' >denial
    start_proxy forge CLUSTER denial
    refuses "in protected mode" timeout 20 bfdedup -r ":$PROXY_PORT"
    start_proxy forge AUTH denial
    refuses "in protected mode" timeout 20 bfdedup -r "redis://:secret@127.0.0.1:$PROXY_PORT"
    start_proxy forge SELECT denial
    refuses "in protected mode" timeout 20 bfdedup -r ":$PROXY_PORT/1"
}
