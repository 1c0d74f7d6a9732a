#!/usr/bin/env bats
# shellcheck source=tests/cli/helpers.bash
source "$BATS_TEST_DIRNAME/helpers.bash"

COUNT=50000

setup() {
    use_store
    urls $COUNT >in
    bfdedup create
}

# The room that the store takes now, in KiB.
room_taken() {
    if [[ $STORE == redis ]]; then
        echo $(($(used_memory) / 1024))
    else
        echo $(($(stat -c %s filter.bf) / 1024))
    fi
}

# with_room KIB COMMAND...: the store may grow by that much. The output must go to a pipe.
with_room() (
    limit=$(($(room_taken) + $1))
    if [[ $STORE == redis ]]; then
        cli config set maxmemory "${limit}kb" >/dev/null
        trap 'cli config set maxmemory 0 >/dev/null' EXIT
    else
        ulimit -f $limit
    fi
    "${@:2}"
)

# sweep CHECK COMMAND...: from no room to enough, runs the command into the file first, and then
# the check with its status.
sweep() {
    local room status statuses=
    for room in 0 $(sized '100 200 400 800 1300 2000' "$(seq 50 50 3000)") 30000; do
        with_room "$room" "${@:2}" 2>errors | cat >first
        status=${PIPESTATUS[0]}
        echo "with $room KiB: status $status, $(<errors)"
        [[ $status == 0 ]] || has "$status $(<errors)" "2 bfdedup: " "nothing is lost"
        bfdedup check
        "$1" "$status"
        bfdedup check
        statuses+=$status
        bfdedup drop --yes
        bfdedup create 2>/dev/null
    done
    equal "${statuses:0:1} ${statuses: -1}" "2 0"
}

a_rerun_prints_the_rest() {
    [[ $1 != 0 ]] || cmp first in
    bfdedup -q in | cat first - | cmp - in
}

what_was_counted_is_stored() {
    local counted=0
    [[ ! $(<errors) =~ ([0-9]+)\ new ]] || counted=${BASH_REMATCH[1]}
    [[ $1 != 0 ]] || equal "$counted" $COUNT
    bfdedup -q in | cmp - <(tail -n +$((counted + 1)) in)
}

@test "with any amount of room, filter prints each URL once, or stops and leaves exactly the rest" {
    sweep a_rerun_prints_the_rest bfdedup in in
}

@test "with any amount of room, insert stores every URL, or stops and says how many" {
    sweep what_was_counted_is_stored bfdedup insert -i in
}
