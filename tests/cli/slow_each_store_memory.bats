#!/usr/bin/env bats
# Promise 6, under the heaviest mixes of work. Each test prints its peaks, which VERBOSE=1 shows.
# shellcheck source=tests/cli/storage.bash
source "$BATS_TEST_DIRNAME/storage.bash"

LIMITS=(256M 1024M)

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
        export BFDEDUP_MEMORY=$limit
        bfdedup create 2>/dev/null
        "$@"
        is_whole
        bfdedup drop --yes
    done
}

# measured OUTPUT ARGUMENT...: the run stays within its memory, however it ends; sets `ending`.
measured() {
    local peak
    "$TOOLS/measure" "$1" bfdedup -q "${@:2}" >"$1.usage"
    read -r _ peak ending <"$1.usage"
    echo "# $((peak / 1024)) MiB of $BFDEDUP_MEMORY, status $ending: bfdedup ${*:2}" >>peaks
    within $((peak * 1024)) 1 "$(numfmt --from=iec "$BFDEDUP_MEMORY")"
}

# bounded OUTPUT ARGUMENT...: and it succeeds.
bounded() {
    measured "$@"
    equal "$ending" 0
}

sum_of() {
    awk '{ sum += $1 } END { print sum + 0 }' "$@"
}

# counted COUNT ARGUMENT...: the same, for a run that prints so many lines.
counted() {
    local fifo=fifo.$BASHPID
    mkfifo "$fifo"
    wc -l <"$fifo" >"$fifo.count" &
    bounded "$fifo" "${@:2}"
    wait $!
    equal "$(sum_of "$fifo.count")" "$1"
    rm "$fifo"
}

# piped COUNT ARGUMENT...: the same, with --pipe.
piped() {
    bounded counts "${@:2}" --pipe wc -l
    equal "$(sum_of counts)" "$1"
}

# bounded_or_advised ARGUMENT...: or else the run names a --memory, and succeeds with that. What
# they print is in the files printed.1 and printed.2.
bounded_or_advised() {
    rm -f printed.*
    measured printed.1 "$@" 2>refusal
    [[ $ending != 0 ]] || return 0
    equal "$ending" 2
    [[ $(<refusal) =~ needs\ --memory\ ([0-9]+[MG]) ]]
    BFDEDUP_MEMORY=${BASH_REMATCH[1]} bounded printed.2 "$@"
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

@test "archives that begin once the filter is in memory" {
    urls 2400000 >first
    urls 2000000 2 | pack >second.zst
    urls 2000000 3 | xz --lzma2=preset=0,dict=96MiB >third.xz
    tar -cf - second.zst third.xz | gzip -1 >in.tgz
    at_each_limit counted 6400000 first in.tgz
}

@test "a million open claims in the coprocess, beside a writer" {
    requests() {
        urls 1000000 | sed 's/^/claim /'
        urls 2400000 2 | sed 's/^/add /'
        largest_records 'has a'
        urls 1000000 | sed 's/^/done /'
    }
    claim_all() {
        bounded replies --coprocess < <(requests)
        equal "$(uniq -c replies | xargs)" "3400003 new 1000000 ok"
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

@test "all of that in the largest window fits, or is refused with the memory to give" {
    urls 2400000 | gzip -1 >first.gz
    { urls 2400000 2 && largest_records a && urls 2400000 3; } | pack >in.zst
    pipe_all() {
        "$@" first.gz in.zst --pipe wc -l
        equal "$(sum_of printed.?)" 7200003
        rm printed.*
    }
    LIMITS=(256M)
    at_each_limit beside_claims beside_writer 4000000 pipe_all bounded_or_advised
    LIMITS=(384M)
    at_each_limit beside_claims beside_writer 4000000 pipe_all bounded printed.1
}

# beside_more_claims COMMAND...: while another one holds a second million.
beside_more_claims() {
    mkdir -p second
    cd second || return
    exec 6>&7
    local first=$PID
    start_live bfdedup -q --coprocess 6>&-
    urls 1000000 5 | sed 's/^/claim /' >&7
    until_true has_lines out 1000000
    (cd .. && "$@")
    hang_up
    ends_with 0
    exec 7>&6 6>&-
    cd ..
    PID=$first
}

@test "the largest window beside two million claims fits, or is refused with the memory to give" {
    urls 1600000 | pack >in.zst
    LIMITS=(256M)
    at_each_limit beside_claims beside_more_claims bounded_or_advised in.zst
    each_once 1600000 printed.?
}

@test "the largest records in the window of xz -9" {
    { urls 1000000 && largest_records a && urls 500000 2; } | xz --lzma2=preset=0,dict=64MiB >in.xz
    at_each_limit counted 1500003 in.xz
    at_each_limit beside_writer 2000000 piped 1500003 in.xz
}
