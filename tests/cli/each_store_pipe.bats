#!/usr/bin/env bats
# shellcheck disable=SC2016 # the commands' own shells expand them
# shellcheck source=tests/cli/helpers.bash
source "$BATS_TEST_DIRNAME/helpers.bash"
# shellcheck source=tests/site.sh
source "$BATS_TEST_DIRNAME/../site.sh"

# --pipe and --max-count.
setup() {
    use_store
    set -o pipefail
}

@test "--pipe remembers what its command took, and does not start it for nothing" {
    local scheme
    { urls 9000 && urls 9000; } >in
    for scheme in blocked simplehash; do
        expect 0 '' bfdedup --scheme $scheme in --pipe sh -c 'cat >got'
        has "$errors" "18000 read, 9000 new, 9000 duplicate"
        urls 9000 | cmp - got
        expect 0 '' bfdedup in --pipe sh -c 'echo started; exit 1'
        bfdedup drop --yes
    done
}

@test "a command that fails or stops reading remembers nothing" {
    urls 9000 >many
    joined a b >few
    for file in few many; do
        refuses "'sh' exited with status 5" bfdedup $file --pipe sh -c 'cat >/dev/null; exit 5'
        has "$errors" " 0 new"
        refuses "'true' did not read all of its input" bfdedup $file --pipe true
        refuses "did not read all" bfdedup $file --pipe sh -c 'read -r first'
    done
    refuses "did not read all" bfdedup many --pipe sh -c 'head -1 >/dev/null'
    bfdedup few many | cmp - <(cat few many)
}

@test "a live pipe's lines are held until the command ends, and a signal gives them up" {
    start_live bfdedup --pipe cat
    say a
    until_true has_lines out 1
    selects_none a
    expect 0 '' bfdedup <<<a
    kill -TERM "$PID"
    ends_with 143
    expect 0 a bfdedup <<<a
}

@test "a command that fails ends the run while the input is quiet" {
    start_live bfdedup --pipe sh -c 'read -r line; exit 1'
    say a
    ends_with 2
}

@test "-m 100 on successive nights gives each page once" {
    local night
    start_site 250
    { site_pages 150 && site_pages 250; } >in
    for night in 100 200 250 250; do
        bfdedup -m 100 in --pipe xargs curl -fsS >/dev/null
        equal "$(site_requests)" "$(seq -f /%.0f 0 $((night - 1)))"
    done
}

@test "-m remembers no line past the last, whatever takes them" {
    "$TOOLS/workload" mixed 1 40000 >in
    bfdedup -m 0 in | cmp - /dev/null
    bfdedup -m 100 in | cmp - <(urls 100)
    bfdedup -m 3 -j 2 in --exec echo | sort | cmp - <(urls 103 | tail -3 | sort)
    bfdedup -m 12000 in | cmp - <(urls 12103 | tail -12000)
    equal "$(info 'items, .in_flight')" "$(joined 12103 0)"
    bfdedup -m 20000 in | cmp - <(urls 20000 | tail -n +12104)
}

@test "-m counts the selected lines of contains, a dry run and --invert" {
    bfdedup insert a b
    joined c a d b a >in
    expect 0 "$(joined a b)" bfdedup contains -m 2 -i in
    expect 0 c bfdedup contains -v -m 1 -i in
    expect 0 c bfdedup -n -m 1 in
    expect 0 a bfdedup -v -m 1 in
    has "$errors" "2 read, 1 new, 1 duplicate"
}

@test "-m ends a live pipe, and errors past the last line do not count" {
    start_live bfdedup -m 2
    say a a b
    ends_with 0
    joined '1 c' bad '2 d' worse >in
    expect 0 '1 c' bfdedup --field 2 -m 1 in
    equal "$errors" "bfdedup: 1 read, 1 new, 0 duplicate, 0 errors"
    expect 3 '2 d' bfdedup --field 2 -m 1 in
    has "$errors" in:2: "3 read, 1 new, 1 duplicate, 1 error"
    expect 3 '' bfdedup --field 2 -m 1 in
    has "$errors" in:4: "2 errors"
}
