#!/usr/bin/env bats
# shellcheck source=tests/cli/helpers.bash
source "$BATS_TEST_DIRNAME/helpers.bash"

setup() {
    use_store
}

@test "a crawler pipeline" {
    # shellcheck disable=SC2317 # the recipe calls it
    katana() { printf '{"request":{"endpoint":"%s"}}\n' http://a.example http://A.example/ ''; }
    export -f katana
    expect 3 '' bash -c "$(guide_example 'A crawler pipeline')"
    equal "$(cat new.jsonl rejects.jsonl)" "$(katana | sed 2d)"
}

@test "a cron job" {
    mkdir incoming
    joined a b a | gzip >incoming/1.txt.gz
    refuses "does not exist" sh -c "$(guide_example 'A cron job')"
    bfdedup create
    sh -c "$(guide_example 'A cron job')"
    joined b c | gzip >incoming/2.txt.gz
    sh -c "$(guide_example 'A cron job')"
    equal "$(<queue.txt)" "$(joined a b c)"
    expect 0 c bfdedup -l backup.bf contains c
}

@test "retrying failed fetches" {
    joined good bad >urls.txt
    # shellcheck disable=SC2317 # the recipe calls it
    fetch() { cat >/dev/null && echo "$1" && [[ $1 == good ]]; }
    export -f fetch
    for _ in 1 2 3; do bash -c "$(guide_example 'Retrying failed fetches')" >>fetched; done
    equal "$(<fetched)" "$(joined good bad bad bad)"
    equal "$(<failed.txt)" bad
}

@test "moving from the Python script" {
    joined a b >urls.txt
    if [[ $STORE == redis ]]; then cli setbit bfdedup 97 1; else bfdedup insert --scheme simplehash a; fi
    expect 0 b sh -c "$(guide_example 'Moving from the Python script')"
}

@test "moving from anew" {
    joined a b >seen.txt
    joined b c c >found.txt
    expect 0 c sh -c "$(guide_example 'Moving from anew')"
    equal "$(<seen.txt)" "$(joined a b c)"
}

@test "moving a filter, to another kind of server if OTHER_SERVER names one" {
    bfdedup insert a
    REDIS_SERVER=${OTHER_SERVER:-${REDIS_SERVER:-}} start_redis
    new_server=:$PORT sh -ec "$(guide_example 'Moving a filter')"
    expect 0 b bfdedup -r ":$PORT" <<<$'a\nb'
}

@test "the sizing table is the one that the code computes" {
    equal "$(guide_example SIZING)" "$("$TOOLS/sizing_table")"
}
