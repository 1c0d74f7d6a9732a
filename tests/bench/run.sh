#!/bin/bash
# Times bfdedup against its peers on one generated workload, checks every output, and prints the
# medians and the ratios. It fails only on a wrong output, never on a time.
#
#   RUNS=5            timed runs of each case, after one that warms up
#   BENCH_LINES       the size of the workload (ten million); ten times that needs 11 GB in TMPDIR
#   RUNIQ=runiq       the runiq binary; without one, its ratios are left out
#   REDIS_SERVER      the server binary; BF.MADD runs if it has that command
#   REDIS_MODULE      a module for it to load, such as RedisBloom
set -euo pipefail
export LC_ALL=C

SCRATCH=$(mktemp -d)
# shellcheck source=tests/servers.sh
source "$(dirname "$0")/../servers.sh"
trap 'stop_all; rm -rf "$SCRATCH"' EXIT
cd "$SCRATCH"

RUNS=${RUNS:-5}
BENCH_LINES=${BENCH_LINES:-10000000}
RUNIQ=${RUNIQ:-runiq}
SEED=1
DISTINCT=$((BENCH_LINES / 2))
CAPACITY=$((DISTINCT * 102 / 100))
SPARSE_LINES=100000
declare -A TIMES_OF SECONDS_OF PEAK_OF
OUT=out

calculate() {
    awk "BEGIN { printf \"%.${2:-2}f\", $1 }"
}

# expect_output SEED DISTINCT MOST_LOST ORDER FILE...
expect_output() {
    local lost repeated alien unordered
    read -r lost repeated alien unordered < <(cat "${@:5}" | "$TOOLS/workload" check "$1" "$2")
    [[ $4 == ordered ]] || unordered=0
    if ((lost > $3 || repeated + alien + unordered > 0)); then
        echo "wrong output: $lost lost, $repeated repeated, $alien alien, $unordered unordered" >&2
        exit 1
    fi
}

# At a rate of 1e-6, with room for chance.
most_lost() {
    echo $(($1 / 1000000 + 5))
}

is_exact() { expect_output $SEED $DISTINCT 0 ordered out; }
is_exact_set() { expect_output $SEED $DISTINCT 0 any out; }
is_within_rate() { expect_output $SEED $DISTINCT "$(most_lost $DISTINCT)" ordered out; }
is_shared_within_rate() { expect_output $SEED $DISTINCT "$(most_lost $DISTINCT)" any out.*; }
is_tenfold_within_rate() {
    expect_output $SEED $((10 * DISTINCT)) "$(most_lost $((10 * DISTINCT)))" ordered out
}
is_sparse_exact() { expect_output "$SPARSE_SEED" $SPARSE_LINES 1 ordered out; }
is_empty() { [[ ! -s $OUT ]]; }
is_one_line() { (($(wc -l <out) == 1)); }

start_afresh() {
    cli flushall >/dev/null
    rm -f filter.bf
}

new_sparse_lines() {
    SPARSE_SEED=$((${SPARSE_SEED:-100} + 1))
    "$TOOLS/workload" distinct "$SPARSE_SEED" $SPARSE_LINES >sparse
}

# time_once NAME PREPARE CHECK COMMAND...: one run of a case, in a round.
time_once() {
    local seconds peak status
    $2
    sync --file-system . # or this run would share the cores with the last one's write-back
    read -r seconds peak status < <("$TOOLS/measure" "$OUT" "${@:4}")
    [[ $status == 0 ]] || { echo "$1 ended with $status" >&2 && exit 1; }
    $3
    if ((ROUND == 0)); then CASES+=("$1"); else TIMES_OF[$1]+=$seconds$'\n'; fi
    PEAK_OF[$1]=$((peak > ${PEAK_OF[$1]:-0} ? peak : ${PEAK_OF[$1]:-0}))
}

# in_rounds COMMAND...: repeats it, and notes the median of each case that it times. Cases that
# take turns share the machine's slow spells.
in_rounds() {
    local name times
    CASES=()
    for ((ROUND = 0; ROUND <= RUNS; ROUND++)); do "$@"; done
    for name in "${CASES[@]}"; do
        mapfile -t times < <(printf %s "${TIMES_OF[$name]}" | sort -g)
        SECONDS_OF[$name]=${times[(RUNS - 1) / 2]}
        printf '%-34s %9.4f s %6d MiB   %.4f to %.4f s\n' "$name" "${SECONDS_OF[$name]}" \
            $((${PEAK_OF[$name]} / 1024)) "${times[0]}" "${times[-1]}"
    done
}

time_case() {
    in_rounds time_once "$@"
}

RESULTS=()

# result TEXT VALUE COMPARISON TARGET
result() {
    local verdict=MISSED
    [[ $(calculate "($2 $3 $4)" 0) == 0 ]] || verdict=met
    RESULTS+=("$(printf '%-52s %7s  %-8s %s' "$1" "$2" "$3 $4" $verdict)")
}

# ratio TEXT CASE OTHER_CASE COMPARISON TARGET: of the first case's time to the other's.
ratio() {
    [[ -n ${SECONDS_OF[$2]:-} ]] || return 0
    result "$1" "$(calculate "${SECONDS_OF[$2]} / ${SECONDS_OF[$3]}")" "$4" "$5"
}

bytes_per_url() {
    local key total=0
    while read -r key; do
        total=$((total + $(cli memory usage "$key" samples 0)))
    done < <(cli --scan)
    calculate "$total / $DISTINCT"
}

# Prints the milliseconds, and the command's name.
longest_command() {
    cli --no-raw slowlog get 100000 |
        awk '$1 == "3)" && $2 == "(integer)" { time = $3 }
             $1 == "4)" && $2 == "1)" && $3 !~ /flushall/ && time > most { most = time; name = $3 }
             END { printf "%.1f %s\n", most / 1000, name }'
}

time_peers() {
    [[ ! $HAS_RUNIQ ]] || time_once runiq : is_exact "$RUNIQ" urls
    # shellcheck disable=SC2016 # for awk
    time_once awk : is_exact gawk '!s[$0]++' urls
    time_once 'sort -u' : is_exact_set sort -u urls
    [[ ! $HAS_MADD ]] || time_once BF.MADD start_afresh is_within_rate \
        sh -c "exec '$TOOLS/peer' madd $PORT peer $CAPACITY <urls"
}

# time_sized NAME [OPTION...]: the main case, on the server at $PORT.
time_sized() {
    time_once "$1" start_afresh is_within_rate \
        "$BFDEDUP" -q -r "127.0.0.1:$PORT" --capacity $CAPACITY "${@:2}" urls
}

dense_round() {
    time_peers
    time_sized redis
    SIZED_BYTES=$(bytes_per_url)
    OUT=nothing time_once 'redis, second run' : is_empty "${DEDUP[@]}" urls
    "${DEDUP[@]}" insert -i failed
    "${DEDUP[@]}" forget -i failed
    OUT=nothing time_once 'redis, the same, 100,000 forgotten' : is_empty "${DEDUP[@]}" urls
    time_once 'redis, growing' start_afresh is_within_rate "${DEDUP[@]}" urls
    GROWN_BYTES=$(bytes_per_url)
    time_once 'redis, from a pipe' start_afresh is_within_rate \
        sh -c 'cat urls | "$@"' - "${DEDUP[@]}" --capacity $CAPACITY
    time_sized 'redis, --normalize' --normalize
    time_once local start_afresh is_within_rate "$BFDEDUP" -q -l filter.bf --capacity $CAPACITY urls
    PORT=$REPLICATED_PORT time_sized 'redis, a replica'
    PORT=$REPLICATED_PORT time_sized 'redis, a replica, --wait 1' --wait 1
    PORT=$APPENDING_PORT time_sized 'redis, append-only file'
    # shellcheck disable=SC2016 # for sh
    OUT=nothing time_once 'redis, eight processes' start_afresh is_shared_within_rate \
        sh -c 'for part in part.*; do "$0" "out.$part" "$@" "$part" >/dev/null & done; wait' \
        "$TOOLS/measure" "${DEDUP[@]}" --capacity $CAPACITY
}

run_dense_cases() {
    "$TOOLS/workload" distinct 99 100000 >failed
    split -n l/8 -d urls part.
    in_rounds dense_round
    rm part.* out.*
}

# On the filter that the dense cases leave.
lookup_round() {
    time_once contains : is_one_line "$BFDEDUP" -r "127.0.0.1:$PORT" contains "$(head -1 urls)"
    time_once 'redis-cli GETBIT' : is_one_line redis-cli -p "$PORT" getbit peer 1
}

run_tenfold_case() {
    "$TOOLS/workload" mixed $SEED $((10 * BENCH_LINES)) >tenfold
    time_case 'redis, ten times' start_afresh is_tenfold_within_rate \
        "${DEDUP[@]}" --capacity $((10 * CAPACITY)) tenfold
    rm tenfold out
}

run_sparse_case() {
    time_case 'redis, --capacity 200M' start_afresh is_within_rate "${DEDUP[@]}" --capacity 200M urls
    time_case 'redis, sparse' new_sparse_lines is_sparse_exact "${DEDUP[@]}" sparse
    read -r LONGEST_TIME LONGEST_COMMAND < <(longest_command)
    cli setbit peer $((2 ** 32 - 1)) 0 >/dev/null
    time_case 'SETBIT, sparse' new_sparse_lines is_sparse_exact \
        sh -c "exec '$TOOLS/peer' setbit $PORT peer 200000000 <sparse"
    start_afresh
}

run_small_case() {
    "$TOOLS/workload" distinct $SEED 1000 >thousand
    is_thousand_exact() { expect_output $SEED 1000 0 ordered out; }
    # shellcheck disable=SC2016 # for awk
    time_case 'a thousand lines, awk' : is_thousand_exact gawk '!s[$0]++' thousand
    time_case 'a thousand lines, redis' start_afresh is_thousand_exact "${DEDUP[@]}" thousand
}

run_distant_case() {
    head -1000000 urls >million
    local distinct
    distinct=$(sort -u million | wc -l)
    is_million_exact() { expect_output $SEED "$distinct" 1 ordered out; }
    time_case 'a million lines' start_afresh is_million_exact "${DEDUP[@]}" million
    start_proxy delay 5
    time_case 'a million lines, 5 ms each way' start_afresh is_million_exact \
        "$BFDEDUP" -q -r "127.0.0.1:$PROXY_PORT" million
}

print_results() {
    ratio "File into Redis, times runiq's speed" runiq redis '>=' 3
    ratio "The same, growing" runiq 'redis, growing' '>=' 2
    ratio "From a pipe" runiq 'redis, from a pipe' '>=' 2
    ratio "File into --local" runiq local '>=' 4
    ratio "File into Redis, times awk's speed" awk redis '>' 1
    ratio "File into Redis, times sort -u's speed" 'sort -u' redis '>' 1
    ratio "File into Redis, times BF.MADD's speed" BF.MADD redis '>' 1
    ratio "Sparse, times pipelined SETBIT's speed" 'SETBIT, sparse' 'redis, sparse' '>=' 3
    ratio "Second run, times the first's time" 'redis, second run' redis '<=' 1
    ratio "--normalize, times the plain time" 'redis, --normalize' redis '<=' 2
    ratio "Eight processes, times one's time" 'redis, eight processes' redis '<=' 3
    ratio "Ten times the input, times the time" 'redis, ten times' redis '<=' 15
    ratio "One contains, times redis-cli GETBIT's time" contains 'redis-cli GETBIT' '<=' 1.25
    result "5 ms each way, seconds" "$(calculate "${SECONDS_OF['a million lines, 5 ms each way']}")" \
        '<=' "$(calculate "3 * ${SECONDS_OF['a million lines']} + 1")"
    result "Longest command on the server, $LONGEST_COMMAND, ms" "$LONGEST_TIME" '<=' 50
    result "Peak memory, MiB" $((PEAK_OF[redis] / 1024)) '<=' 256
    result "Peak memory at ten times the input, MiB" $((${PEAK_OF['redis, ten times']} / 1024)) '<=' 256
    result "Redis bytes a URL, with --capacity" "$SIZED_BYTES" '<=' 5.5
    result "Redis bytes a URL, growing" "$GROWN_BYTES" '<=' 12
    printf '%s\n' '' "${RESULTS[@]}"
}

start_redis --appendonly yes
APPENDING_PORT=$PORT
start_redis
REPLICATED_PORT=$PORT
start_replica "$REPLICATED_PORT"
start_redis --slowlog-log-slower-than 1000 --slowlog-max-len 100000 \
    ${REDIS_MODULE:+--loadmodule "$REDIS_MODULE"}
DEDUP=("$BFDEDUP" -q -r "127.0.0.1:$PORT")
"$TOOLS/workload" mixed $SEED "$BENCH_LINES" >urls
echo "$BENCH_LINES lines, $(wc -c <urls) bytes; $(nproc) cores; $("${REDIS_SERVER:-redis-server}" --version)"

HAS_RUNIQ=$(command -v "$RUNIQ") || echo "runiq is not installed, so its ratios are left out; set RUNIQ"
HAS_MADD=$(cli command info bf.madd)
[[ $HAS_MADD ]] || echo "the server has no BF.MADD, so that peer is left out"

run_dense_cases
RUNS=201 in_rounds lookup_round
run_tenfold_case
run_sparse_case
run_small_case
run_distant_case
print_results
