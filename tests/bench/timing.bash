# shellcheck shell=bash
# Runs cases in rounds, and keeps their figures. Cases that take turns share the machine's slow
# spells. Timed output goes to /dev/null, so that no figure measures the disk.

NAME_SUFFIX=''
ROUND=1 # 0 is the one that warms up
NAMES=()
declare -A VALUES_OF UNIT_OF MEDIAN_OF PEAK_OF

is_warming_up() {
    ((ROUND == 0))
}

# record NAME VALUE UNIT
record() {
    local name=$1$NAME_SUFFIX
    if is_warming_up; then return; fi
    [[ ${VALUES_OF[$name]:-} ]] || NAMES+=("$name")
    VALUES_OF[$name]+=$2$'\n'
    UNIT_OF[$name]=$3
}

# untimed COMMAND...: like time_once, it leaves standard error in the file `counts`.
untimed() {
    "$@" >/dev/null 2>counts || { echo "$* ended with $?: $(<counts)" >&2 && exit 1; }
}

# measure NAME COMMAND...: sets TOOK to its seconds. The output goes to the file `out` while warming
# up, and otherwise to $OUTPUT, if that is set.
measure() {
    local name=$1$NAME_SUFFIX output=${OUTPUT:-/dev/null} measured peak status
    if is_warming_up; then output=out; fi
    # Or this run would share the cores with the last one's write-back.
    [[ ${WRITES_NOTHING:-} ]] || sync --file-system .
    measured=$("$TOOLS/measure" "$output" "${@:2}" 2>counts) || true
    read -r TOOK peak status <<<"$measured"
    [[ $status == 0 ]] || { echo "$name ended with $status: $(<counts)" >&2 && exit 1; }
    PEAK_OF[$name]=$((peak / 1024 > ${PEAK_OF[$name]:-0} ? peak / 1024 : ${PEAK_OF[$name]:-0}))
}

# time_once NAME COMMAND...
time_once() {
    measure "$@"
    record "$1" "$TOOK" s
}

# Of the numbers on standard input, one a line.
median() {
    sort -g | awk '{ values[NR] = $1 } END { print values[int((NR + 1) / 2)] }'
}

# Sets MEDIAN_OF for what has been recorded since the last call, and prints it with its range.
take_medians() {
    local name values
    ((${#NAMES[@]})) || return 0
    while read -r name; do
        mapfile -t values < <(printf %s "${VALUES_OF[$name]}" | sort -g)
        MEDIAN_OF[$name]=$(printf %s "${VALUES_OF[$name]}" | median)
        printf '%-52s %10.7g %-8s %8s   %.7g to %.7g\n' "$name" "${MEDIAN_OF[$name]}" \
            "${UNIT_OF[$name]}" "${PEAK_OF[$name]:+${PEAK_OF[$name]} MiB}" "${values[0]}" "${values[-1]}"
    done < <(printf '%s\n' "${NAMES[@]}" | sort)
    NAMES=()
}

# in_rounds COMMAND...: RUNS times.
in_rounds() {
    local ROUND
    for ((ROUND = 1; ROUND <= RUNS; ROUND++)); do "$@"; done
    take_medians
}

# warm_up COMMAND...: a round that records no time, and in which outputs are checked line by line.
warm_up() {
    local ROUND=0
    "$@"
    rm -f out
}

in_warm_rounds() {
    warm_up "$@"
    in_rounds "$@"
}
