#!/usr/bin/env bats
# Filters of millions of URLs.
# shellcheck source=tests/cli/helpers.bash
source "$BATS_TEST_DIRNAME/helpers.bash"

@test "requests stay under 3,999 arguments and 10 MB" {
    use_redis --client-query-buffer-limit 10000000 --proto-max-bulk-len 10000000 \
        --slowlog-log-slower-than 0 --slowlog-max-len 1000000
    urls 100000 >in
    urls 5000000 | bfdedup insert
    bfdedup export backup
    bfdedup drop --yes
    bfdedup import backup
    bfdedup drop --yes
    bfdedup --scheme simplehash in >out
    # The log shows 31 arguments, and counts the others.
    within "$(cli slowlog get 1000000 | grep -aoE '\([0-9]+ more arguments' | tr -dc '0-9\n' | sort -n | tail -1)" \
        1 $((3999 - 31))
}

@test "round trips do not grow with the number of shards" {
    use_redis
    urls 200 >in
    local capacity trips=()
    for capacity in 1M 100G; do
        bfdedup create --capacity $capacity --error-rate 1e-10
        start_proxy delay 20
        bfdedup -r ":$PROXY_PORT" in >out
        cmp in out
        trips+=("$(grep -c trip "$PROXY_LOG")" "$(info shards)")
        bfdedup drop --yes
    done
    equal "${trips[1]} ${trips[3]}" "64 128"
    within "${trips[2]}" 1 $((trips[0] + 2))
}

@test "memory stays under its bound when a fold sends copies of its runs" {
    [[ -z ${IS_SANITIZED:-} ]] || skip "the sanitizer has memory of its own"
    use_redis
    # Without PERSIST, as after a dropped connection, whole runs go inside the scripts.
    cli acl setuser default -persist
    seq 8000000 >in
    local peak ending
    read -r _ peak ending < <("$TOOLS/measure" out bfdedup -q in)
    equal "$ending" 0
    cmp in out
    within "$peak" 1 $((256 * 1024))
}
