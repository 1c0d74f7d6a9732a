# shellcheck shell=bash
# Real servers for the tests, the soak and the benchmark. Each runs on a free loopback port, in a
# folder of its own under $SCRATCH, and is stopped by process id. REDIS_SERVER chooses the binary.

TOOLS=$BUILD/tests/tools
unset BFDEDUP_{REDIS,LOCAL,KEY,MEMORY,PASSWORD,SENTINEL_PASSWORD} REDISCLI_AUTH

# until_true COMMAND...: polls for a condition, and fails after a minute.
until_true() {
    local deadline=$((SECONDS + 60)) milliseconds=10
    until "$@"; do
        if ((SECONDS > deadline)); then
            echo "timed out waiting for: $*" >&2
            return 1
        fi
        # Ever less often, so that a long wait leaves the processor to other tests.
        sleep "${milliseconds}e-3"
        milliseconds=$((milliseconds < 150 ? milliseconds * 3 / 2 : milliseconds))
    done
}

# Prints nothing, and forks nothing: sets the caller's `state` and `parent`.
read_process() {
    local line
    read -r line 2>/dev/null <"/proc/$1/stat" && read -r state parent _ <<<"${line##*) }"
}

is_running() {
    local state parent
    read_process "$1" && [[ $state != Z ]]
}

has_ended() {
    ! is_running "$1"
}

# Has stop_all kill the process that was last put in the background.
track() {
    echo $! >>"$SCRATCH/pids"
}

stop_all() {
    local pid state parent children
    [[ -f $SCRATCH/pids ]] || return 0
    while read -r pid; do
        # A number that has passed to another process no longer has this shell for its parent.
        if read_process "$pid" && ((parent == BASHPID)); then
            children=()
            read -ra children <"/proc/$pid/task/$pid/children" || true
            kill -9 "${children[@]}" "$pid" || true
            wait "$pid" || true
        fi
    done <"$SCRATCH/pids" 2>/dev/null
    : >"$SCRATCH/pids"
}

# Only its own log shows that a server holds the port: a ping might reach a stranger.
has_started_or_ended() {
    [[ $(<"$SCRATCH/$1/log") =~ Ready\ to\ accept|Sentinel\ ID\ is|monitor\ master ]] ||
        has_ended "$(<"$SCRATCH/$1/pid")"
}

# launch PORT: starts the server, without waiting, as start_server first set it up.
launch() {
    local arguments
    mapfile -t arguments <"$SCRATCH/$1/arguments"
    : >"$SCRATCH/$1/log"
    "${REDIS_SERVER:-redis-server}" "${arguments[@]}" >>"$SCRATCH/$1/log" 2>&1 </dev/null 3>&- 7>&- 8>&- &
    track
    echo $! >"$SCRATCH/$1/pid"
}

# start_server [ARGUMENT...]: sets PORT. In the arguments, @PORT@ stands for it.
# A file named in $SERVER_CONFIG is copied, and goes first.
start_server() {
    local attempt folder
    for attempt in {1..10}; do
        # Below the ports that clients get, with room for a Cluster's bus 10000 higher.
        PORT=$((11000 + SRANDOM % 10000))
        folder=$SCRATCH/$PORT
        mkdir "$folder" 2>/dev/null || continue
        cat "${SERVER_CONFIG:-/dev/null}" >"$folder/config"
        printf '%s\n' "$folder/config" --port "$PORT" --bind 127.0.0.1 --dir "$folder" \
            "${@//@PORT@/$PORT}" >"$folder/arguments"
        launch "$PORT"
        until_true has_started_or_ended "$PORT"
        is_running "$(<"$folder/pid")" && return
    done
    echo "no server after $attempt attempts: $(cat "$folder/log")" >&2
    return 1
}

start_redis() {
    start_server --save '' --repl-diskless-sync-delay 0 "$@"
}

# stop_server PORT [SIGNAL]
stop_server() {
    local pid
    pid=$(<"$SCRATCH/$1/pid")
    kill "-${2:-TERM}" "$pid"
    wait "$pid" 2>/dev/null || true
}

restart_server() {
    launch "$1"
    until_true has_started_or_ended "$1"
}

# cli_at PORT COMMAND...
cli_at() {
    redis-cli -h 127.0.0.1 -p "$@"
}

cli() {
    cli_at "$PORT" "$@"
}

# says PORT PATTERN COMMAND...
says() {
    [[ $(cli_at "$1" "${@:3}" 2>&1) =~ $2 ]]
}

# start_replica MASTER_PORT [ARGUMENT...]: sets PORT, once the replica acknowledges writes.
start_replica() {
    start_redis --replicaof 127.0.0.1 "$@"
    until_true says "$PORT" master_link_status:up info replication
    until_true says "$1" "port=$PORT,state=online" info replication
}

# start_proxy MODE [ARGUMENT...]: in front of $PORT; sets PROXY_PORT and PROXY_LOG.
start_proxy() {
    PROXY_LOG=$(mktemp "$SCRATCH/proxy.XXXX")
    "$TOOLS/proxy" "$PORT" "$@" >"$PROXY_LOG" </dev/null 3>&- 7>&- 8>&- &
    track
    until_true test -s "$PROXY_LOG"
    # shellcheck disable=SC2034 # for the caller
    read -r PROXY_PORT <"$PROXY_LOG"
}
