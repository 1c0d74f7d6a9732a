#!/usr/bin/env bats
# shellcheck source=tests/cli/helpers.bash
source "$BATS_TEST_DIRNAME/helpers.bash"

setup() {
    enter_scratch
    export BFDEDUP_LOCAL=$SCRATCH/filter.bf
    set -o pipefail
}

@test "a foreign file is refused and left as it is" {
    urls 100 >filter.bf
    for command in filter info create "drop --yes" "contains a"; do
        # shellcheck disable=SC2086 # words
        refuses "not a bfdedup filter" bfdedup $command
    done
    urls 100 | cmp - filter.bf
    refuses "not a regular file" bfdedup -l /dev/null
    refuses "No such file" bfdedup -l no/such/folder.bf
}

@test "a file cut short at any point is refused and left as it is, until it is repaired or dropped" {
    urls 50000 >in
    bfdedup -l whole.bf insert -i in
    local size
    size=$(stat -c %s whole.bf)
    for cut in 0 100 300 4096 100000 $((size / 2)) $((size - 1)); do
        head -c $cut whole.bf >filter.bf
        refuses damaged bfdedup insert a
        refuses damaged bfdedup check
        head -c $cut whole.bf | cmp - filter.bf
        if ((cut >= 300)); then
            bfdedup check --repair
            bfdedup check
            bfdedup -q in >again
            within "$(wc -l <again)" 0 $((cut == size - 1 ? 1000 : 50000))
            selects_none -v -i in
        fi
        bfdedup drop --yes
    done
}

@test "a file cut short in mid-run stops the run" {
    for size in 0 300 50000; do
        start_live bfdedup
        say a
        until_true bfdedup contains -q a 2>/dev/null
        truncate -s $size filter.bf
        urls 1000 >&7 || true # it may have noticed already
        ends_with 2
        has "$errors" damaged
        rm filter.bf
    done
}

@test "a file that is written over in mid-run is called replaced" {
    bfdedup -l other.bf insert old
    start_live bfdedup
    say a
    until_true bfdedup contains -q a 2>/dev/null
    kill -STOP "$PID"
    cp other.bf filter.bf
    say b
    kill -CONT "$PID"
    ends_with 2
    has "$errors" "was dropped or replaced" restart
    cmp other.bf filter.bf
}

# In a namespace of its own: the folder merged shows a copy of the folder lower.
mount_overlay() {
    mount -t tmpfs none layers
    mkdir layers/{upper,work}
    cp -r lower layers
    mount -t overlay -o lowerdir=layers/lower,upperdir=layers/upper,workdir=layers/work none merged
}

# A reader opens the lower layer's file, and then a writer copies it up.
read_while_copied_up() {
    mount_overlay
    export BFDEDUP_LOCAL=merged/filter.bf
    mkfifo questions answers
    bfdedup contains <questions >answers &
    exec 7>questions 8<answers
    head -1 old >&7
    read -r _ <&8
    bfdedup insert -i new 7>&-
    cat old new >&7 &
    exec 7>&-
    cat <&8 >out
}

@test "on overlayfs, a reader follows the file when a writer copies it to the upper layer" {
    mkdir lower layers merged
    export -f mount_overlay read_while_copied_up
    unshare -rm bash -ec mount_overlay 2>/dev/null || skip "overlayfs cannot be mounted here"
    urls $FOLDED_COUNT 2 >old
    urls 200000 >new
    bfdedup -l lower/filter.bf insert -i old
    unshare -rm bash -ec read_while_copied_up
    cat old new | cmp - out
}

@test "a new file follows the umask, and a copy is no wider than its source" {
    (umask 027 && bfdedup create && bfdedup export backup)
    equal "$(stat -c %a filter.bf backup)" "$(joined 640 640)"
    chmod 600 filter.bf
    bfdedup export private
    bfdedup -l copy import private
    equal "$(stat -c %a private copy)" "$(joined 600 600)"
}

@test "after a drop through symbolic links, the next run makes a filter where they lead" {
    mkdir links data
    ln -s ../data/real.bf links/second
    ln -s links/second filter.bf
    bfdedup insert a
    bfdedup drop --yes
    equal "$(ls -A data)" ""
    expect 0 a bfdedup <<<a
    expect 0 a bfdedup -l data/real.bf contains a
}

@test "contains, info, export and a dry run work on a read-only file" {
    bfdedup insert a
    chmod 444 filter.bf
    local as_user=()
    ((EUID != 0)) || as_user=(setpriv --bounding-set -dac_override --inh-caps -dac_override)
    refuses "Permission denied" "${as_user[@]}" bfdedup insert b
    expect 0 a "${as_user[@]}" bfdedup contains a
    expect 0 b "${as_user[@]}" bfdedup -n <<<$'a\nb'
    "${as_user[@]}" bfdedup info
    "${as_user[@]}" bfdedup export backup
}

@test "a full disk at creation leaves nothing, and later a whole filter whose journal has drained" {
    unshare -rm true 2>/dev/null || skip "no namespaces here"
    urls 600000 >in
    mkdir disk
    # shellcheck disable=SC2016 # for the inner shell
    unshare -rm bash -ec '
        mount -t tmpfs -o size=48k none disk
        export BFDEDUP_LOCAL=disk/filter.bf
        bfdedup in >first 2>creation || echo $? >statuses
        ls -A disk >left
        mount -o remount,size=2m disk
        bfdedup in >first 2>growth || echo $? >>statuses
        bfdedup check
        mount -o remount,size=100m disk
        bfdedup in >second'
    equal "$(cat statuses left)" "$(joined 2 2)"
    has "$(<creation)" "No space left" "was not made"
    has "$(<growth)" "No space left" "nothing is lost"
    # In the journal a URL takes 16 bytes.
    within "$(wc -l <first)" $((2 ** 21 / 9)) 600000
    each_once 600000 first second
}

# In a namespace of its own: fills a disk of each size, and runs again once everything has expired.
fill_and_expire() {
    local size
    for size; do
        mount -t tmpfs -o "size=${size}k" none disk
        echo +0 >clock
        bfdedup -l disk/filter.bf --window 1h in 2>>errors >first || true
        echo +7200 >clock
        bfdedup -q -l disk/filter.bf few | cmp - few
        bfdedup -l disk/filter.bf check
        umount disk
    done
}

@test "a filter with a window that has filled its disk goes on once its runs have expired" {
    unshare -rm true 2>/dev/null || skip "no namespaces here"
    use_movable_clock
    urls 600000 >in
    head -20000 in >few
    mkdir disk
    local sizes
    # Only at some sizes does the disk fill up in the middle of a fold, which is the hard case.
    sizes=$(sized "600 1050 1600 2500" "$(seq 500 125 3000)")
    export -f fill_and_expire
    # shellcheck disable=SC2086 # words
    unshare -rm bash -o pipefail -ec 'fill_and_expire "$@"' - $sizes
    equal "$(grep -c 'No space left' errors)" "$(wc -w <<<"$sizes")"
}

@test "under a limit on file size that the filter has passed, no printed line comes again" {
    urls 6000 | bfdedup insert
    urls 200 2 >in
    cp filter.bf before
    # The limit falls just behind the first large write, which is the claim.
    traced -s0 -e trace=pwrite64 bfdedup in >/dev/null
    cp before filter.bf
    prlimit --fsize="$(awk -F '[,)]' '$3 > 3000 { print $3 + $4; exit }' trace)" \
        bfdedup in 2>errors | cat >first || true
    has "$(<errors)" "File too large" "nothing is lost"
    bfdedup in | cat first - | cmp - in
}

takes_at_most() {
    within "$(stat -c %s filter.bf)" 1 "$1"
    within "$(du -B1 filter.bf | cut -f1)" 1 $(($1 + 4096))
}

@test "at rest the file is small: with one URL, after a long run, after short ones, after a forget" {
    bfdedup insert a
    takes_at_most 100000
    urls 1000000 | bfdedup insert
    takes_at_most $((1000000 * 35 / 4))
    local seed
    for seed in {2..9}; do
        urls 30000 "$seed" | bfdedup insert
        takes_at_most $(($(info items) * 35 / 4))
    done
    urls 1000000 | bfdedup forget
    takes_at_most $((2 * $(info memory_bytes)))
    bfdedup check
}

@test "creation, export and import sync the file, name it, and then sync its folder" {
    mkdir folder
    local command
    for command in "-l folder/made create" "-l folder/made export folder/copy" "-l folder/new import folder/copy"; do
        # shellcheck disable=SC2086 # words
        traced -y -e trace=fdatasync,fsync,renameat2 bfdedup $command
        [[ $(<trace) =~ fdatasync\([^$'\n']*\.tmp\>.*renameat2.*\ fsync\([0-9]+\<"$PWD/folder>) = 0" ]]
    done
    refuses "Input/output error" traced -e inject=fsync:error=EIO bfdedup -l folder/made export folder/other
}

has_begun_write() {
    [[ -f trace ]] && (($(grep -c pwrite64 trace) == $1))
}

@test "a process that stops in mid-append holds others up briefly, and does no harm when it wakes" {
    local write
    # Its first write is its claim, and the second settles that. It stands until its tracer dies.
    for write in 1 2; do
        bfdedup create
        rm -f trace
        ASAN_OPTIONS=detect_leaks=0 start_live strace -Dqqf -o trace -e trace=pwrite64 -P "$BFDEDUP_LOCAL" \
            -e "inject=pwrite64:delay_enter=100s:when=$write" bfdedup
        say a b
        until_true has_begun_write $write
        timeout 10 bfdedup <<<$'b\nc' >other
        fold_journal
        kill -9 "$(awk '/^TracerPid/ && $2 { print $2 }' "/proc/$PID/status")"
        hang_up
        ends_with 0
        equal "$(sort out other)" "$(joined a b c)"
        expect 0 '' bfdedup < <(joined a b c && urls $FOLDED_COUNT $((1000 + FOLDS)))
        bfdedup drop --yes
    done
}
