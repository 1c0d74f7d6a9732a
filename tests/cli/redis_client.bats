#!/usr/bin/env bats
# The client alone, whatever is stored through it.
# shellcheck source=tests/cli/topologies.bash
source "$BATS_TEST_DIRNAME/topologies.bash"

@test "scripts and subscriptions on one server" {
    use_redis
    "$TOOLS/client_checks" server "$BFDEDUP_REDIS"
}

@test "scripts and subscriptions in a Cluster" {
    start_cluster
    "$TOOLS/client_checks" cluster ":${MASTERS[0]}" ":${MASTERS[1]}"
}
