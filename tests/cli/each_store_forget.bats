#!/usr/bin/env bats
# forget.
# shellcheck source=tests/cli/storage.bash
source "$BATS_TEST_DIRNAME/storage.bash"

setup() {
    use_store
    set -o pipefail
}

@test "a forgotten URL comes once more, and no other does" {
    refuses "does not exist" bfdedup forget a
    bfdedup insert a b
    expect 0 '' bfdedup forget a never
    has "$errors" "2 read, 1 new, 1 duplicate"
    expect 0 b bfdedup contains a b
    expect 0 a bfdedup <<<$'a\nb\na'
    expect 0 '' bfdedup <<<a
}

@test "many forgotten URLs come once, among eight workers" {
    local count
    count=$(sized 20000 100000)
    urls $((3 * count)) >in
    bfdedup insert -i in
    head -"$count" in | bfdedup forget
    equal "$(info 'lifetime.forgotten, .items')" "$(joined "$count" $((2 * count)))"
    in_eight bfdedup -q in
    each_once "$count" out.*
    equal "$(info 'forgotten, .items')" "$(joined 0 $((3 * count)))"
}

@test "a running process sees what another forgets" {
    start_live bfdedup
    say a
    until_true has_lines out 1
    bfdedup forget a
    say a
    until_true has_lines out 2
}
