#!/usr/bin/env bats
# shellcheck source=tests/cli/helpers.bash
source "$BATS_TEST_DIRNAME/helpers.bash"

# The limits of --pipe and --coprocess, at their real size.
setup() {
    use_store
    set -o pipefail
}

@test "the command is started afresh after a million lines, with the header" {
    { echo url && seq 1000002; } >in
    expect 2 "$(joined url 1000000 url 1000002)" bfdedup --column url --capacity 2M \
        --error-rate 1e-10 in --pipe sh -c "sed -n '1p;\$p'; mkdir once"
    expect 0 "$(joined 1000001 1000002)" bfdedup <<<$'1\n1000000\n1000001\n1000002'
}

@test "a million claims can be open, and no more" {
    { seq -f 'claim %.0f' 1000001 && joined 'done 5' 'claim 1000001'; } >in
    read -r _ peak ending < <("$TOOLS/measure" out sh -c 'exec bfdedup -q --coprocess <in')
    equal "$ending" 0
    equal "$(cut -c1-15 out | uniq -c | xargs)" "1000000 new 1 error a million 1 ok 1 new"
    [[ -n ${IS_SANITIZED:-} ]] || within "$peak" 1 $((256 * 1024))
    equal "$(info 'items, .in_flight')" "$(joined 1 0)"
}

@test "--pipe runs that would hold too many claims together start their commands afresh" {
    local worker pids=()
    bfdedup create --capacity 3M --error-rate 1e-10
    # No input ends before all are read, so no command does unless claims run short.
    for worker in 1 2 3; do
        { seq -f "$worker/%.0f" 800000 && touch "sent.$worker" &&
            until_true test -e sent.1 -a -e sent.2 -a -e sent.3; } |
            bfdedup -q --pipe wc -l >"counts.$worker" 3>&- &
        track
        pids+=($!)
    done
    for worker in "${pids[@]}"; do wait "$worker"; done
    equal "$(awk '{ sum += $1 } END { print sum }' counts.*)" 2400000
    within "$(cat counts.* | wc -l)" 4 1000
}
