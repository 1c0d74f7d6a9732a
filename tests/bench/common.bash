# shellcheck shell=bash disable=SC2034 # the groups use what this sets
# What each group begins with: a scratch folder of its own, the workload's sizes, and servers.
set -euo pipefail
shopt -s inherit_errexit
export LC_ALL=C

HERE=$(dirname "${BASH_SOURCE[0]}")
GROUP=$(basename "$0" .sh)
unset BFDEDUP_MEMORY
# shellcheck source=tests/servers.sh
source "$HERE/../servers.sh"
# shellcheck source=tests/bench/timing.bash
source "$HERE/timing.bash"
# shellcheck source=tests/bench/checks.bash
source "$HERE/checks.bash"
# shellcheck source=tests/bench/results.bash
source "$HERE/results.bash"

SCRATCH=$(mktemp -d)
trap 'stop_all; rm -rf "$SCRATCH"' EXIT
cd "$SCRATCH"

# The main workload: URLs of about 66 bytes, half of them repeats from the whole past.
SEED=1
DISTINCT=$((BENCH_LINES / 2))
CAPACITY=$((DISTINCT * 102 / 100))
FIRST_CAPACITY=$((BENCH_LINES / 10)) # of filters that grow: the default, unless this is scaled

mixed() {
    "$TOOLS/workload" mixed "${2:-$SEED}" "$1"
}

distinct() {
    "$TOOLS/workload" distinct "${2:-$SEED}" "$1"
}

# Sets FRESH_SEED to the first of a thousand that no case has used.
take_fresh_seeds() {
    FRESH_SEED=$((${FRESH_SEED:-0} + 1000))
}

# use_server PORT: for `cli`, and for DEDUP, which is the current version's command.
use_server() {
    PORT=$1
    DEDUP=("$BFDEDUP" --stats=json -r "127.0.0.1:$PORT")
}

start_main_server() {
    start_redis --slowlog-log-slower-than 1000 --slowlog-max-len 100000 \
        ${REDIS_MODULE:+--loadmodule "$REDIS_MODULE"}
    use_server "$PORT"
}

start_afresh() {
    cli flushall >/dev/null
    rm -f filter.bf
}

has_madd() {
    [[ $(cli command info bf.madd) ]]
}

# fill CAPACITY: a new filter that holds the main workload's URLs.
fill() {
    start_afresh
    distinct "$DISTINCT" | untimed "${DEDUP[@]}" --capacity "$1"
    expect_count "$DISTINCT"
}

# fill_peer MODE KEY [CAPACITY]: the same for a peer; see tools/peer.c.
fill_peer() {
    distinct "$DISTINCT" | untimed "$TOOLS/peer" "$1" "$PORT" "${@:2}"
    expect_count "$DISTINCT"
}

# All that the server's keys take.
stored_bytes() {
    cli --scan | sed 's/.*/memory usage & samples 0/' | cli | jq --slurp add
}

# By its length or by its blocks, whichever is more.
file_bytes() {
    stat -c '[%s, %b * %B] | max' filter.bf | jq --null-input --from-file /dev/stdin
}

# cases NAME...: says which of the group's cases can be asked for alone.
cases() {
    local word
    for word in $ONLY; do
        if [[ $word == "$GROUP/"* && " $* " != *" ${word#*/} "* ]]; then
            echo "no case is named '$word'; there are: $*" >&2
            exit 2
        fi
    done
}

# wants CASE...: whether any of them is to run.
wants() {
    local name
    for name; do
        if [[ " $ONLY " == *" $GROUP "* || " $ONLY " == *" $GROUP/$name "* ]]; then return 0; fi
    done
    return 1
}

OF_BASELINE=', baseline'

# For the cases whose target is not set by the baseline.
OPTIONAL_BASELINE=$BASELINE
if [[ ${BRIEF:-} ]]; then OPTIONAL_BASELINE=none; fi

# each_version COMMAND...: runs it for this build and for the baseline, which has a server of its
# own, and whose cases' names end in OF_BASELINE. They take turns at going first.
each_version() {
    if ((ROUND % 2)); then as_baseline "$@"; fi
    "$@"
    if ((ROUND % 2 == 0 && ROUND > 0)); then as_baseline "$@"; fi
}

as_baseline() {
    [[ $BASELINE != none ]] || return 0
    local BFDEDUP=$BASELINE NAME_SUFFIX=$OF_BASELINE PORT DEDUP
    if [[ -z ${BASELINE_PORT:-} ]]; then
        start_main_server
        BASELINE_PORT=$PORT
    fi
    use_server "$BASELINE_PORT"
    "$@"
}
