#!/usr/bin/env bats
# Filters of a hundred million URLs.
# shellcheck source=tests/cli/helpers.bash
source "$BATS_TEST_DIRNAME/helpers.bash"

@test "requests stay under 3,999 arguments and 10 MB" {
    use_redis --client-query-buffer-limit 10000000 --proto-max-bulk-len 10000000 \
        --slowlog-log-slower-than 0 --slowlog-max-len 1000000
    urls 100000 >in
    bfdedup --capacity 110M in >out
    cmp in out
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
    for capacity in 20M 130M; do
        bfdedup create --capacity $capacity
        start_proxy delay 20
        bfdedup -r ":$PROXY_PORT" in >out
        cmp in out
        trips+=("$(grep -c trip "$PROXY_LOG")" "$(info shards)")
        bfdedup drop --yes
    done
    equal "${trips[1]} ${trips[3]}" "64 128"
    within "${trips[2]}" 1 $((trips[0] + 2))
}

@test "memory stays under its bound when a fold sends copies of the layers" {
    [[ -z ${IS_SANITIZED:-} ]] || skip "the sanitizer has memory of its own"
    use_redis
    # Without PERSIST, as after a dropped connection, whole layers go inside the scripts.
    cli acl setuser default -persist
    seq 2690000 >in
    local settings peak ending
    for settings in 35M,1e-6 50M,1e-6 23M,1e-12; do
        read -r _ peak ending < <("$TOOLS/measure" out \
            bfdedup -q --capacity "${settings%,*}" --error-rate "${settings#*,}" in)
        equal "$ending" 0
        cmp in out
        within "$peak" 1 $((256 * 1024))
        bfdedup drop --yes
    done
}
