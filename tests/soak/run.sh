#!/bin/bash
# Eight workers read one list while they are killed and stopped, their connections are cut, and the
# server is restarted. Each round takes a new list, and ends with a pass that delivers what is
# missing. The workers print it, or with --exec fetch it from a site, failing at random.
# Exports race the printers' folds, and each filter is checked at the end.
# Other rounds have a Scrapy crawl killed, stopped and cut off, with and without JOBDIR.
#
#   SOAK_SECONDS=180   SOAK_SEED=1
set -euo pipefail

ROOT=$(cd "$(dirname "$0")/../.." && pwd)
SCRATCH=$(mktemp -d)
# shellcheck source=tests/servers.sh
source "$(dirname "$0")/../servers.sh"
# shellcheck source=tests/site.sh
source "$(dirname "$0")/../site.sh"
trap 'stop_all; rm -rf "$SCRATCH"' EXIT
cd "$SCRATCH"

URLS_PER_ROUND=300000
EARLIER_URLS=50000
PAGES_PER_ROUND=250
JOBS=2
ROUNDS_OF_ALL_KINDS=8
RANDOM=${SOAK_SEED:-1}
declare -A FAULTS=([kill]=0 [term]=0 [stop]=0 [restart]=0)
WORKERS=() OUTPUTS=()
runs=0 crawls=0 exports=0 lost=0 repeated=0

give_up() {
    tail -5 log
    echo "round $round: $1"
    exit 1
}

start_worker() {
    runs=$((runs + 1))
    "$BFDEDUP" -q "${STORE[@]}" in "${COMMAND[@]}" >"out.$runs" 2>>log &
    track
    WORKERS[$1]=$! OUTPUTS[$1]=out.$runs
}

# finish_worker INDEX SIGNAL_STATUS: sets `status`. Only a fetch may fail.
finish_worker() {
    status=0
    wait "${WORKERS[$1]}" 2>/dev/null || status=$?
    ((status == 0 || status == $2 || (status == 3 && ${#COMMAND[@]} > 0))) ||
        give_up "a worker ended with $status"
}

# cause_fault KIND INDEX: counts it only if it hit.
cause_fault() {
    local pid=${WORKERS[$2]}
    case $1 in
    kill | term)
        local number
        number=$(kill -l "${1^^}")
        kill "-$number" "$pid" 2>/dev/null || true
        finish_worker "$2" $((128 + number))
        ((status != 137)) || echo "${OUTPUTS[$2]}" >>killed
        start_worker "$2"
        ((status > 128)) || return 0
        ;;
    stop)
        is_running "$pid" && kill -STOP "$pid" 2>/dev/null || return 0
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

# run_with_faults KIND...: sets `kills` and `terms` to those that hit.
run_with_faults() {
    local index kinds=("$@") earlier_kills=${FAULTS[kill]} earlier_terms=${FAULTS[term]}
    for index in {0..7}; do start_worker "$index"; done
    # Each kind comes first in turn, while the workers are sure to be busy.
    for index in {0..14}; do
        sleep "0.0$((RANDOM % 6))"
        cause_fault "${kinds[(index < $# ? index : RANDOM) % $#]}" $((RANDOM % 8))
    done
    for index in {0..7}; do finish_worker "$index" 0; done
    status=3
    while ((status == 3)); do
        start_worker 0
        finish_worker 0 0
    done
    kills=$((FAULTS[kill] - earlier_kills)) terms=$((FAULTS[term] - earlier_terms))
}

# The earlier URLs lie in runs that the workers' folds merge and delete, and a copy must have them all.
export_until_stopped() {
    until [[ -e stopped ]]; do
        "$BFDEDUP" "${STORE[@]}" export copy.bf
        "$BFDEDUP" -l copy.bf check
        "$BFDEDUP" -l copy.bf contains -i earlier >found
        cmp earlier found
        rm copy.bf
        echo >>exports
    done >export.log 2>&1
}

# Only kill -9 may repeat anything, or leave half a line. A killed worker's output, in a file of its
# own, is all that can come again.
print_round() {
    local round_lost round_repeated alien exporter
    COMMAND=()
    "$TOOLS/workload" mixed "$round" $((2 * URLS_PER_ROUND)) >in
    "$TOOLS/workload" distinct $((round + 1000000)) $EARLIER_URLS >earlier
    "$BFDEDUP" -q "${STORE[@]}" insert -i earlier 2>>log
    : >killed
    : >exports
    export_until_stopped &
    track
    exporter=$!
    run_with_faults "$@"
    touch stopped
    wait "$exporter" || give_up "an export failed, or its copy is not whole: $(tail -3 export.log)"
    rm stopped
    exports=$((exports + $(wc -l <exports)))
    read -r round_lost round_repeated alien _ < <(awk 1 out.* |
        "$TOOLS/workload" check "$round" $URLS_PER_ROUND)
    ((alien <= kills)) || give_up "$alien lines that were not in the input, after $kills kills"
    ((round_repeated <= $(xargs -r cat <killed | wc -l) + kills)) ||
        give_up "$round_repeated URLs repeated, after $kills kills"
    lost=$((lost + round_lost)) repeated=$((repeated + round_repeated))
}

# A signal may repeat the jobs that it cuts short, and kill -9 also those that had just finished.
fetch_round() {
    local before requests pages
    # shellcheck disable=SC2016 # the job's own shell expands it
    COMMAND=(-j "$JOBS" --exec bash -c '((RANDOM % 8)) && exec curl -fsS -o /dev/null "$1"' _)
    site_pages $PAGES_PER_ROUND >in
    before=$(site_requests | wc -l)
    run_with_faults "$@"
    site_requests | tail -n +$((before + 1)) >requests
    requests=$(wc -l <requests) pages=$(sort -u requests | wc -l)
    ((requests - pages <= JOBS * (2 * kills + terms))) ||
        give_up "$((requests - pages)) pages fetched again, after $kills kills and $terms SIGTERM"
    lost=$((lost + PAGES_PER_ROUND - pages)) repeated=$((repeated + requests - pages))
}

# The script causes the faults, and compares the pages with those of stock Scrapy.
crawl_round() {
    local store=BFDEDUP_LOCAL=filter.bf
    [[ ${STORE[0]} == -l ]] || store=BFDEDUP_REDIS=127.0.0.1:$PORT
    env "$store" PATH="${BFDEDUP%/*}:$PATH" PYTHONPATH="$ROOT/src/python" \
        TMPDIR="$SCRATCH" PYTHONDONTWRITEBYTECODE=1 "${TEST_PYTHON:-/usr/bin/python3}" \
        "$ROOT/tests/python/oracle.py" "$RANDOM" 2 2>crawl.log || give_up "$(<crawl.log)"
    cli flushall >/dev/null
    crawls=$((crawls + 2))
}

start_site $PAGES_PER_ROUND
start_redis --appendonly yes --appendfsync always
start_proxy cut "${SOAK_SEED:-1}" 400
for ((round = 0; round < ROUNDS_OF_ALL_KINDS || SECONDS < ${SOAK_SECONDS:-180}; round++)); do
    if ((round % 2)); then STORE=(-l filter.bf); else STORE=(-r ":$PROXY_PORT"); fi
    case $((round % ROUNDS_OF_ALL_KINDS / 2)) in
    0) print_round term stop restart term term ;;
    1) print_round kill term stop restart kill kill term term ;;
    2) fetch_round kill term stop restart kill kill ;;
    3) crawl_round && continue ;;
    esac
    "$BFDEDUP" "${STORE[@]}" check 2>>log || give_up "the filter is not whole"
    rm out.*
    "$BFDEDUP" "${STORE[@]}" drop --yes 2>>log
done

FAULTS[cut]=$(grep -c cut "$PROXY_LOG" || true)
echo "faults survived in $round rounds: ${FAULTS[kill]} kill -9, ${FAULTS[term]} SIGTERM," \
    "${FAULTS[stop]} stops, ${FAULTS[cut]} cuts, ${FAULTS[restart]} restarts"
echo "Scrapy crawls that were killed, stopped and cut off, and missed no page: $crawls"
echo "Exports that raced the workers, and were whole: $exports"
echo "URLs lost: $lost"
echo "URLs repeated: $repeated (all by kill -9, or in jobs that a signal cut short)"
for kind in "${!FAULTS[@]}"; do
    ((FAULTS[$kind] > 0)) || give_up "no fault of the kind '$kind' hit, so that was not tested"
done
((lost == 0 && exports > 0))
