#!/usr/bin/env bats
# shellcheck source=tests/cli/topologies.bash
source "$BATS_TEST_DIRNAME/topologies.bash"

# The old master comes back as the replica that --wait 1 needs.
replace_master() {
    stop_server "${MASTERS[0]}" KILL
    until_true says "${REPLICAS[0]}" role:master info replication
    restart_server "${MASTERS[0]}"
}

@test "with --wait 1, a master's failover neither loses nor repeats a line" {
    MASTER_COUNT=3
    NODE_TIMEOUT=1000
    start_cluster
    local master
    for master in "${MASTERS[@]}"; do
        start_node
        REPLICAS+=("$PORT")
        cli cluster meet 127.0.0.1 "$master"
        until_true says "$PORT" OK cluster replicate "$(cli_at "$master" cluster myid)"
        until_true says "$master" state=online info replication
    done
    for master in "${MASTERS[@]}"; do
        until_true says "$master" '(slave.*){3}' cluster nodes
    done
    start_live bfdedup --wait 1
    say_in_pieces 300000 in_the_middle replace_master
    hang_up
    ends_with 0
    has "$errors" "is back"
    each_once 300000 out
    bfdedup check
    expect 0 '' bfdedup -r ":${MASTERS[1]}" out
}

@test "connections that the nodes closed for being idle are replaced without a message" {
    start_cluster --timeout 1
    start_live bfdedup
    urls 500 >&7
    until_true has_lines out 500
    for port in "${MASTERS[@]}"; do until_true has_no_worker "$port"; done
    urls 1000 >&7
    hang_up
    ends_with 0
    each_once 1000 out
    equal "$(wc -l <err)" 1 # the counts
}
