#!/usr/bin/env bats
# A filter that is too large for --memory. Its batches are long, and their text waits in TMPDIR.
# The tests share the filter, so each takes its new URLs from a seed of its own.
# shellcheck source=tests/cli/storage.bash
source "$BATS_TEST_DIRNAME/storage.bash"

STORED_COUNT=44000000
COUNT=1200000

# bounded ARGUMENT...: bfdedup, within its default memory.
bounded() {
    local usage peak ending
    usage=$(mktemp "$SCRATCH/usage.XXXX")
    { "$TOOLS/measure" /dev/fd/5 bfdedup "$@" >"$usage"; } 5>&1
    read -r _ peak ending <"$usage"
    echo "# $((peak / 1024)) MiB: bfdedup $*" >>"$SCRATCH/peaks"
    [[ -n ${IS_SANITIZED:-} ]] || within "$peak" 1 $((256 * 1024)) || return 100
    [[ $ending != signal:* ]] || return 128
    return "$ending"
}

setup_file() {
    use_store
    # Each test begins without the variables that name a store.
    export STORE_VARIABLE=BFDEDUP_${STORE^^}
    export STORE_PLACE=${!STORE_VARIABLE} SCRATCH TMPDIR=$SCRATCH/tmp
    mkdir tmp
    set -o pipefail
    urls $STORED_COUNT | bounded -q | cmp - <(urls $STORED_COUNT)
}

teardown_file() {
    stop_all
    cd / && rm -rf "$SCRATCH"
}

setup() {
    export "${STORE_VARIABLE:?}=${STORE_PLACE:?}"
    cd "$SCRATCH" || return
    set -o pipefail
    SEED=$((10 + BATS_TEST_NUMBER))
}

teardown() {
    cat peaks >&3 2>/dev/null || true
    rm -f peaks
}

new_urls() {
    urls $COUNT "$SEED"
}

# Stored and new URLs in turns, and at last some of the new ones again.
mixed_urls() {
    paste -d '\n' <(urls $COUNT) <(new_urls)
    urls 1000 "$SEED"
}

leaves_the_rest_after() {
    bounded -q < <(mixed_urls) | cmp - <(new_urls | tail -n +$(($1 + 1)))
}

@test "a run spools its batches, prints exactly the new lines in order, and gives one hint" {
    mixed_urls | traced --seccomp-bpf -y -e trace=pwrite64 bfdedup 2>err | cmp - <(new_urls)
    within "$(grep -c "<$TMPDIR/" trace)" 2 1000
    equal "$(ls -A tmp)" ''
    equal "$(grep -c hint err)" 1
    [[ $(<err) =~ --memory\ ([0-9]+[MG]) ]]
    expect 0 '' bfdedup --memory "${BASH_REMATCH[1]}" < <(mixed_urls)
    lacks "$errors" hint
    expect 0 '' bfdedup < <(urls 10000)
    lacks "$errors" hint
}

@test "so it does when TMPDIR is missing" {
    mixed_urls | TMPDIR=missing bounded -q | cmp - <(new_urls)
}

@test "so it does when the spool can grow no more" {
    [[ $STORE == redis ]] || skip "the limit would also stop the filter's file"
    mixed_urls | (ulimit -f 10000 && bounded -q) | cmp - <(new_urls)
}

@test "so it does when TMPDIR is small and in memory" {
    needs_other_host
    mixed_urls | unshare -rm sh -ec 'mount -t tmpfs -o size=10M none tmp; exec bfdedup -q' | cmp - <(new_urls)
}

@test "long records, and a table's header, keep their places" {
    rows() {
        sed 's/$/,cell/' | awk 'NR % 300000 == 0 { printf "%s", $0; for (i = 0; i < 6000; i++) printf "%1000d", i; $0 = "" } 1'
    }
    { echo url,more && urls $COUNT | rows && new_urls | rows; } | bounded -q --column url |
        cmp - <(echo url,more && new_urls | rows)
}

@test "after a closed pipe, exactly the rest comes" {
    local status=0
    bounded --stats=json 2>err < <(mixed_urls) | head -n 500000 | cmp - <(urls 500000 "$SEED") || status=$?
    equal $status 128
    local count
    count=$(tail -1 err | jq .new)
    within "$count" 500000 600000
    leaves_the_rest_after "$count"
}

@test "after -m, exactly the rest comes" {
    bounded -q -m 700000 < <(mixed_urls) | cmp - <(urls 700000 "$SEED")
    leaves_the_rest_after 700000
}

@test "--pipe remembers nothing if its command fails, and otherwise all" {
    expect 2 '' bounded -q --pipe sh -c 'cat >/dev/null; false' < <(mixed_urls)
    mixed_urls | bounded -q --pipe cat | cmp - <(new_urls)
    leaves_the_rest_after $COUNT
}

@test "contains, a dry run and -v are exact, and remember nothing" {
    mixed_urls | bounded contains | cmp - <(urls $COUNT)
    mixed_urls | bounded contains -v | cmp - <(new_urls && urls 1000 "$SEED")
    mixed_urls | bounded -q --dry-run | cmp - <(new_urls)
    mixed_urls | bounded -q -v | cmp - <(urls $COUNT && urls 1000 "$SEED")
    leaves_the_rest_after 0
}

@test "insert and forget are exact" {
    expect 0 '' bounded insert --stats=json < <(mixed_urls)
    equal "$(tail -1 <<<"$errors" | jq .new)" $COUNT
    leaves_the_rest_after $COUNT
    new_urls | tail -n +400001 | bounded -q forget
    leaves_the_rest_after 400000
}

@test "two writers print each line once, each in order" {
    mixed_urls | bounded -q | zstd -q >out.1 3>&- &
    mixed_urls | bounded -q | zstd -q >out.2
    wait $!
    equal "$(zstdcat out.{1,2} | "$TOOLS/workload" check "$SEED" $COUNT | cut -d' ' -f1-3)" "0 0 0"
    local out
    for out in out.{1,2}; do equal "$(zstdcat "$out" | "$TOOLS/workload" check "$SEED" $COUNT | cut -d' ' -f4)" 0; done
}

@test "the largest window and the largest records fit beside it" {
    with_records() {
        urls 500000 "$SEED"
        for number in 1 2; do printf %s "$1$number" && bytes_of $((32 * 1024 * 1024 - 32)) z && echo; done
        new_urls | tail -n +500001
    }
    mixed_urls | zstd -q -1 --long=27 | bounded -q | cmp - <(new_urls)
    SEED=$((SEED + 100))
    with_records a | bounded -q | cmp - <(with_records a)
}

@test "check, export and merge stay within the memory too" {
    bounded check
    new_urls | bfdedup -q -l source insert
    bounded merge source
    leaves_the_rest_after $COUNT
    bounded export copy
    expect 0 '' bounded merge copy
    has "$errors" " 0 URLs"
    mixed_urls | selects_none -v -l copy
    bounded -l copy check
    bounded check
}
