#!/usr/bin/env bats
# shellcheck source=tests/cli/storage.bash
source "$BATS_TEST_DIRNAME/storage.bash"

# What shows only at millions of URLs: drops, size, and the limits of --pipe and --coprocess.
setup() {
    use_store
    set -o pipefail
}

@test "a default filter drops none of 5M distinct URLs, and knows them all" {
    urls 5000000 | bfdedup | cmp - <(urls 5000000)
    urls 5000000 | selects_none -v
    equal "$(info items)" 5000000
    is_whole
}

# At this error rate a key has 37 bits, so 5M URLs lose n^2 / 2^38 = 91. A few escape, since those
# that meet in the journal are compared by more bits.
@test "with narrow keys, as many URLs are dropped as info expects" {
    within $((5000000 - $(urls 5000000 | bfdedup --error-rate 0.5 | wc -l))) 55 120
    info_is expected_drops '> 90 and .expected_drops < 92'
    is_whole
}

# takes_at_most TENTHS COUNT: of a byte for each URL in Redis. A file may take a quarter more.
takes_at_most() {
    local size limit=$(($1 * $2 / 10))
    if [[ $STORE == redis ]]; then
        size=$(($(used_memory) - EMPTY_SIZE))
    else
        size=$(stat -c %s filter.bf) limit=$((limit * 5 / 4))
    fi
    echo "# $size bytes for $2 URLs" >&3
    within "$size" "$2" $limit
    is_whole
}

# Fails while the server still has a client that has hung up, which takes more than one URL does.
note_empty_size() {
    EMPTY_SIZE=$(cli info | awk -F '[:\r]' '$1 == "connected_clients" && $2 > 1 { exit 1 }
                                            $1 == "used_memory" { print $2 }')
}

@test "one URL takes under 100 kB, 1M 7 bytes each and 5M 6, whatever the capacity" {
    local capacity
    # A server takes memory for each script and command when it first meets them.
    bfdedup insert a
    bfdedup drop --yes
    for capacity in 1k 60G; do
        [[ $STORE == local ]] || until_true note_empty_size
        urls 1 | bfdedup insert --capacity $capacity
        if [[ $STORE == redis ]]; then takes_at_most 999990 1; else takes_at_most 799990 1; fi
        urls 1000000 | bfdedup insert
        takes_at_most 70 1000000
        urls 5000000 | bfdedup insert
        takes_at_most 60 5000000
        bfdedup drop --yes
    done
}

@test "so too when they come in many small jobs" {
    local job
    [[ $STORE == local ]] || until_true note_empty_size
    for job in {1..100}; do urls 10000 "$job" | bfdedup -q insert; done
    takes_at_most 70 1000000
    for job in {101..140}; do urls 100000 "$job" | bfdedup -q insert; done
    takes_at_most 60 5000000
}

@test "the command is started afresh after a million lines, with the header" {
    { echo url && seq 1000002; } >in
    expect 2 "$(joined url 1000000 url 1000002)" bfdedup --column url in --pipe sh -c "sed -n '1p;\$p'; mkdir once"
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
