#!/usr/bin/env bats
# Promise 6, under the heaviest mixes of work. Each test prints its peaks, which VERBOSE=1 shows.
# shellcheck source=tests/cli/helpers.bash
source "$BATS_TEST_DIRNAME/helpers.bash"

# Each --memory in MiB, with a capacity at which the layers just fit in it.
LIMITS=('256,45M' '1024,250M')

teardown() {
    cat peaks >&3 2>/dev/null || true
    stop_all
    cd / && rm -rf "$SCRATCH"
}

setup() {
    use_store
    set -o pipefail
    [[ -z ${IS_SANITIZED:-} ]] || skip "the sanitizer has memory of its own"
}

# at_each_limit COMMAND...: each time on a new filter.
at_each_limit() {
    local limit
    for limit in "${LIMITS[@]}"; do
        export BFDEDUP_MEMORY=${limit%,*}M
        bfdedup create --capacity "${limit#*,}" 2>/dev/null
        "$@"
        bfdedup drop --yes
    done
}

# bounded OUTPUT ARGUMENT...: the run succeeds within its memory.
bounded() {
    local peak ending
    "$TOOLS/measure" "$1" bfdedup -q "${@:2}" >"$1.usage"
    read -r _ peak ending <"$1.usage"
    echo "# $((peak / 1024)) MiB of $BFDEDUP_MEMORY: bfdedup ${*:2}" >>peaks
    equal "$ending" 0
    within "$peak" 1 $((${BFDEDUP_MEMORY%M} * 1024))
}

# has_about FILE COUNT: its numbers add up to that, but for false positives.
has_about() {
    within "$(awk '{ sum += $1 } END { print sum }' "$1")" $(($2 - 10)) "$2"
}

# counted COUNT ARGUMENT...: the same, for a run that prints so many lines.
counted() {
    local fifo=fifo.$BASHPID
    mkfifo "$fifo"
    wc -l <"$fifo" >"$fifo.count" &
    bounded "$fifo" "${@:2}"
    wait $!
    has_about "$fifo.count" "$1"
    rm "$fifo"
}

# piped COUNT ARGUMENT...: the same, with --pipe.
piped() {
    bounded counts "${@:2}" --pipe wc -l
    has_about counts "$1"
}

# beside_writer COUNT COMMAND...: while another worker prints that many other URLs.
beside_writer() {
    counted "$1" < <(urls "$1" 9) 3>&- &
    track
    local writer=$!
    "${@:2}"
    wait "$writer"
}

# largest_records PREFIX
largest_records() {
    local number
    for number in 1 2 3; do
        printf '%s%d' "$1" $number && head -c $((32 * 1024 * 1024 - 32)) /dev/zero | tr '\0' z && echo
    done
}

# The most that a file may take to unpack: a window of 128 MiB.
pack() {
    zstd -q -1 --long=27
}

@test "a filter that grows past the memory in the middle of a fold" {
    export BFDEDUP_MEMORY=256M
    for capacity in 17M 22M; do
        bounded /dev/null --capacity $capacity < <(urls 34000000)
        bfdedup drop --yes
    done
}

@test "the largest window, with --pipe or a second writer" {
    urls 7000000 | pack >in.zst
    at_each_limit piped 7000000 in.zst
    at_each_limit beside_writer 7000000 counted 7000000 in.zst
}

@test "the largest records, once the journal is long" {
    { urls 2400000 && largest_records a && urls 500000 2; } >in
    at_each_limit counted 2900003 in
    at_each_limit beside_writer 3000000 piped 2900003 in
}

@test "archives that begin once the layers are in memory" {
    urls 2400000 >first
    urls 2000000 2 | pack >second.zst
    urls 2000000 3 | xz --lzma2=preset=0,dict=96MiB >third.xz
    tar -cf - second.zst third.xz | gzip -1 >in.tgz
    at_each_limit counted 6400000 first in.tgz
}

@test "a million open claims in the coprocess, beside a writer" {
    { urls 1000000 | sed 's/^/claim /' && urls 2400000 2 | sed 's/^/add /' &&
        largest_records 'has a' && urls 1000000 | sed 's/^/done /'; } >in
    claim_all() {
        bounded replies --coprocess <in
        within "$(grep -c '^ok$' replies)" 999990 1000000
    }
    at_each_limit beside_writer 3000000 claim_all
}

# beside_claims COMMAND...: while a coprocess holds a million claims.
beside_claims() {
    start_live bfdedup -q --coprocess
    urls 1000000 4 | sed 's/^/claim /' >&7
    until_true has_lines out 1000000
    "$@"
    hang_up
    ends_with 0
}

@test "the largest records and --pipe, beside a writer and a million open claims" {
    { urls 2400000 && largest_records a && urls 1000000 2; } >in
    at_each_limit beside_claims beside_writer 4000000 piped 3400003 in
}

@test "all of that in the largest window, with the memory that the manual asks for" {
    LIMITS[0]=384,45M
    urls 2400000 >first
    { urls 2400000 2 && largest_records a && urls 2400000 3; } | pack >in.zst
    at_each_limit beside_claims beside_writer 4000000 piped 7200003 first in.zst
}

@test "a long run on a filter that does not fit gives one hint, and none once that is followed" {
    urls 2500000 | bfdedup -q --capacity 80M insert
    expect 0 '' bfdedup insert < <(urls 2500000 2)
    equal "$(grep -c hint <<<"$errors")" 1
    [[ $errors =~ --memory\ ([0-9]+[MG]) ]]
    expect 0 '' bfdedup insert --memory "${BASH_REMATCH[1]}" < <(urls 2500000 3)
    lacks "$errors" hint
    expect 0 '' bfdedup insert < <(urls 10000 4)
    lacks "$errors" hint
}
