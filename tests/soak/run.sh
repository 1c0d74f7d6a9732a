#!/bin/bash
# Eight workers read one list while they are killed and stopped, their connections are cut, and the
# server is restarted. Each round takes a new list, and ends with a pass that prints what is missing.
#
#   SOAK_SECONDS=180   SOAK_SEED=1
set -euo pipefail

SCRATCH=$(mktemp -d)
# shellcheck source=tests/servers.sh
source "$(dirname "$0")/../servers.sh"
trap 'stop_all; rm -rf "$SCRATCH"' EXIT
cd "$SCRATCH"

URLS_PER_ROUND=300000
RANDOM=${SOAK_SEED:-1}
declare -A FAULTS=([kill]=0 [term]=0 [stop]=0 [restart]=0)
WORKERS=()
runs=0 lost=0 repeated=0

start_worker() {
    runs=$((runs + 1))
    "$BFDEDUP" -q "${STORE[@]}" --capacity 1000 --error-rate 1e-10 in >"out.$runs" 2>>log &
    track
    WORKERS[$1]=$!
}

# finish_worker INDEX SIGNAL_STATUS: any other status is a failure.
finish_worker() {
    local status=0
    wait "${WORKERS[$1]}" 2>/dev/null || status=$?
    ((status == 0 || status == $2)) || { tail -5 log && echo "a worker ended with $status" && exit 1; }
    ((status != 0))
}

# cause_fault KIND INDEX: counts it only if it hit.
cause_fault() {
    local pid=${WORKERS[$2]}
    case $1 in
    kill | term)
        local number
        number=$(kill -l "${1^^}")
        kill "-$number" "$pid" 2>/dev/null || true
        finish_worker "$2" $((128 + number)) || { start_worker "$2" && return; }
        start_worker "$2"
        ;;
    stop)
        kill -STOP "$pid" 2>/dev/null || return 0
        sleep "0.$((RANDOM % 4))"
        kill -CONT "$pid" 2>/dev/null || true
        ;;
    restart)
        [[ ${STORE[0]} == -r ]] || return 0
        stop_server "$PORT" KILL
        restart_server "$PORT"
        ;;
    esac
    FAULTS[$1]=$((FAULTS[$1] + 1))
}

# In a round without kill -9, not one URL may be repeated.
play_round() {
    local round=$1 index kinds=(term term term stop restart) round_lost round_repeated
    ((round % 4 < 2)) || kinds+=(kill kill kill)
    "$TOOLS/workload" mixed "$round" $((2 * URLS_PER_ROUND)) >in
    for index in {0..7}; do start_worker "$index"; done
    for _ in {1..15}; do
        sleep "0.0$((RANDOM % 6))"
        cause_fault "${kinds[RANDOM % ${#kinds[@]}]}" $((RANDOM % 8))
    done
    for index in {0..7}; do finish_worker "$index" 0 || true; done
    start_worker 0
    finish_worker 0 0 || true

    read -r round_lost round_repeated _ < <(awk 1 out.* | "$TOOLS/workload" check "$round" $URLS_PER_ROUND)
    if ((round % 4 < 2 && round_repeated > 0)); then
        echo "round $round repeated $round_repeated URLs without a kill" && exit 1
    fi
    lost=$((lost + round_lost)) repeated=$((repeated + round_repeated))
    rm out.*
    "$BFDEDUP" "${STORE[@]}" drop --yes 2>>log
}

start_redis --appendonly yes --appendfsync always
start_proxy cut "${SOAK_SEED:-1}" 400
for ((round = 0; SECONDS < ${SOAK_SECONDS:-180}; round++)); do
    if ((round % 2)); then STORE=(-l filter.bf); else STORE=(-r ":$PROXY_PORT"); fi
    play_round $round
done

cuts=$(grep -c cut "$PROXY_LOG" || true)
echo "faults survived: $((FAULTS[kill] + FAULTS[term] + FAULTS[stop] + FAULTS[restart] + cuts))" \
    "(${FAULTS[kill]} kill -9, ${FAULTS[term]} SIGTERM, ${FAULTS[stop]} stops, $cuts cuts," \
    "${FAULTS[restart]} restarts) in $round rounds of $URLS_PER_ROUND URLs"
echo "URLs lost: $lost"
echo "URLs repeated: $repeated (all in rounds with kill -9)"
((lost == 0))
