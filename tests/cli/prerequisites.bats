#!/usr/bin/env bats
# shellcheck source=tests/cli/helpers.bash
source "$BATS_TEST_DIRNAME/helpers.bash"

# with_versions REDIS BATS COMMAND...: on a system whose programs give those versions.
with_versions() {
    printf '#!/bin/sh\necho "Redis server v=%s sha=00000000:0 malloc=jemalloc-5.2.1"\n' "$1" >redis-server
    printf '#!/bin/sh\necho "Bats %s"\n' "$2" >bats
    chmod +x redis-server bats
    REDIS_SERVER='' PATH=$SCRATCH:$PATH "${@:3}"
}

@test "with the Redis and the bats of Ubuntu 22.04, the tests say which versions they need" {
    expect 1 '' with_versions 6.0.16 1.2.1 "$ROOT/tests/run.sh" usage
    has "$errors" "redis-server 6.2 or later, and found 6.0.16" "bats 1.7 or later, and found 1.2.1"
}

@test "versions are compared as numbers" {
    expect 0 '' with_versions 6.2.0 1.10.0 "$ROOT/tests/check-versions.sh"
    expect 0 '' with_versions 10.0.1 1.7.0 "$ROOT/tests/check-versions.sh"
}
