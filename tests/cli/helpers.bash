# What the command-line tests share. Files named each_store_* run twice, with STORE set to redis
# and to local; `use_store` then points the environment at a fresh one.
bats_require_minimum_version 1.5.0

# shellcheck source=tests/servers.sh
source "$BATS_TEST_DIRNAME/../servers.sh"

ROOT=$(cd "$BATS_TEST_DIRNAME/../.." && pwd)
PATH=$(dirname "$BFDEDUP"):$PATH
export LC_ALL=C

enter_scratch() {
    SCRATCH=$(mktemp -d /tmp/bfdedup.XXXXXX) # short enough for a socket's path
    cd "$SCRATCH" || return
}

setup() {
    enter_scratch
}

teardown() {
    stop_all
    cd / && rm -rf "$SCRATCH"
}

# shellcheck disable=SC2120 # the server's arguments are optional
use_redis() {
    start_redis "$@"
    export BFDEDUP_REDIS=127.0.0.1:$PORT
}

use_store() {
    enter_scratch
    open_store
}

open_store() {
    if [[ $STORE == redis ]]; then use_redis; else export BFDEDUP_LOCAL=$SCRATCH/filter.bf; fi
}

equal() {
    [[ $1 == "$2" ]] || { printf 'got:      %s\nexpected: %s\n' "$1" "$2" >&2 && return 1; }
}

# has TEXT PART...
has() {
    local part
    for part in "${@:2}"; do
        [[ $1 == *"$part"* ]] || { printf 'no "%s" in: %s\n' "$part" "$1" >&2 && return 1; }
    done
}

lacks() {
    [[ $1 != *"$2"* ]] || { printf '"%s" is in: %s\n' "$2" "$1" >&2 && return 1; }
}

within() {
    if [[ $1 != ?(-)+([0-9]) ]] || (($1 < $2 || $1 > $3)); then
        echo "'$1' is not from $2 to $3" >&2 && return 1
    fi
}

# sized QUICK FULL: the size of a workload, which is full under `make test-all`.
sized() {
    if [[ -n ${SLOW:-} ]]; then echo "$2"; else echo "$1"; fi
}

# expect STATUS OUTPUT COMMAND...: leaves standard error in $errors.
expect() {
    local status=0 printed
    printed=$("${@:3}" 2>"$SCRATCH/errors") || status=$?
    errors=$(<"$SCRATCH/errors")
    equal "$status" "$1" || { echo "$errors" >&2 && return 1; }
    equal "$printed" "$2"
}

# refuses PART COMMAND...: status 2, no output, and a message with that part.
refuses() {
    expect 2 '' "${@:2}" </dev/null
    has "$errors" "$1"
}

# joined WORD...: one a line.
joined() {
    printf '%s\n' "$@"
}

# urls COUNT [SEED]
urls() {
    "$TOOLS/workload" distinct "${2:-1}" "$1"
}

# each_once COUNT FILE...: together the files hold each of `urls COUNT` exactly once.
each_once() {
    local lost repeated alien
    read -r lost repeated alien _ < <(cat "${@:2}" | "$TOOLS/workload" check 1 "$1")
    equal "$lost lost, $repeated repeated, $alien alien" "0 lost, 0 repeated, 0 alien"
}

# none_lost COUNT MOST_REPEATS FILE...: a killed process may leave half a line at a file's end.
none_lost() {
    local lost repeated file
    read -r lost repeated _ < <(for file in "${@:3}"; do cat "$file" && echo; done |
        "$TOOLS/workload" check 1 "$1")
    equal "$lost lost" "0 lost"
    within "$repeated" 0 "$2"
}

info() {
    bfdedup info --stats=json "${@:2}" 2>/dev/null | jq -r ".$1"
}

# info_is FIELD COMPARISON: to jq, a missing field would be less than any number.
info_is() {
    [[ $(info "$1 != null and .$1 $2") == true ]]
}

# selects_none ARGUMENT...: unlike `! bfdedup contains`, it does not pass on a failure.
selects_none() {
    local status=0
    bfdedup contains -q "$@" || status=$?
    ((status == 1))
}

has_lines() {
    [[ -f $1 ]] && (($(wc -l <"$1") >= $2))
}

# start_live COMMAND...: it reads what `say` writes, until `hang_up`; into the files out and err.
start_live() {
    rm -f live
    mkfifo live
    "$@" <live >out 2>err 3>&- &
    PID=$!
    track
    exec 7>live
}

say() {
    joined "$@" >&7
}

hang_up() {
    exec 7>&-
}

# start_stalled COMMAND...: returns once its output pipe is full. `drain` reads that into out.
# The pipe is set to 64 KiB, or about 1,000 URLs, since its default size differs between machines.
start_stalled() {
    rm -f stalled
    mkfifo stalled
    exec 8<>stalled
    python3 -c 'import fcntl; F_SETPIPE_SZ = 1031; fcntl.fcntl(8, F_SETPIPE_SZ, 65536)'
    "$@" >stalled 2>err 3>&- 7>&- 8>&- &
    PID=$!
    track
    exec 8<stalled
    until_true info_is 'lifetime.new' '> 900 and .in_flight > 0'
}

drain() {
    cat <&8 >out
    exec 8<&-
}

# ends_with STATUS: waits for the process that was started last by start_live or start_stalled.
ends_with() {
    local status=0
    until_true has_ended "$PID"
    wait "$PID" 2>/dev/null || status=$?
    errors=$(<err)
    equal "$status" "$1" || { echo "$errors" >&2 && return 1; }
}

# in_eight COMMAND...: at once, into the files out.1 to out.8.
in_eight() {
    local worker pid pids=()
    for worker in {1..8}; do
        "$@" >"out.$worker" 3>&- &
        pids+=($!)
    done
    for pid in "${pids[@]}"; do wait "$pid"; done
}

# A process in a namespace of its own looks as if it were on another host.
needs_other_host() {
    unshare -rpf --mount-proc true 2>/dev/null || skip "no namespaces here"
}

on_other_host() {
    exec unshare -rpf --mount-proc --kill-child "$@"
}

# Before any server starts: it and bfdedup get clocks that `set_clock` moves, all at once.
use_movable_clock() {
    local program
    mkdir "$SCRATCH/clocked"
    set_clock 0
    for program in "$BFDEDUP" "$(command -v "${REDIS_SERVER:-redis-server}")"; do
        # libfaketime hangs on jemalloc's malloc, so libc's goes first. ASan must keep its own.
        local preload="/usr/\$LIB/faketime/libfaketimeMT.so.1"
        [[ $program == "$BFDEDUP" ]] || preload+=" libc.so.6"
        cat >"$SCRATCH/clocked/${program##*/}" <<END
#!/bin/sh
export LD_PRELOAD='$preload' ASAN_OPTIONS=verify_asan_link_order=0
export FAKETIME_TIMESTAMP_FILE='$SCRATCH/clock' FAKETIME_NO_CACHE=1 NO_FAKE_STAT=1
exec '$program' "\$@"
END
    done
    chmod +x "$SCRATCH"/clocked/*
    PATH=$SCRATCH/clocked:$PATH
    REDIS_SERVER=$SCRATCH/clocked/${program##*/}
}

# set_clock SECONDS: ahead of the real time.
set_clock() {
    printf '%+d\n' "$1" >"$SCRATCH/clock.new"
    mv "$SCRATCH/clock.new" "$SCRATCH/clock"
}

used_memory() {
    cli info memory | sed -n 's/^used_memory:\([0-9]*\).*/\1/p'
}

# Every key with a digest of its value.
server_state() {
    local key
    cli --scan | sort | while read -r key; do echo "$key $(cli dump "$key" | cksum)"; done
}

# guide_example HEADING [N]: the first or Nth fenced text under a heading of the guide, as a script.
guide_example() {
    sed -n "/^\.S[hs] $1\$/,\$p" "$ROOT/man/bfdedup-guide.7" |
        awk -v n="${2:-1}" '/^\.Ed/ { shows = 0 } shows; /^\.Bd/ { shows = --n == 0 }' |
        sed -e 's/\\e/\\/g' -e "s/\\\\(aq/'/g"
}

# traced OPTION... COMMAND...: under strace, which writes the file trace.
traced() {
    ASAN_OPTIONS=detect_leaks=0 strace -qq -f -o trace "$@"
}

# Enough URLs that a run which stores them folds the journal before it ends.
FOLDED_COUNT=20000

# fold_journal: remembers URLs that no test uses otherwise.
fold_journal() {
    FOLDS=$((FOLDS + 1))
    urls $FOLDED_COUNT $((1000 + FOLDS)) | bfdedup -q insert
}

# Gives the server at $PORT a replica, at $REPLICA.
use_replica() {
    local master=$PORT
    start_replica "$master"
    # shellcheck disable=SC2034 # for the caller
    REPLICA=$PORT PORT=$master
}

replicated_size() {
    cli info replication | sed -n 's/^master_repl_offset:\([0-9]*\).*/\1/p'
}
