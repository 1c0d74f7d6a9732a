#!/bin/bash
# Runs the benchmark's groups, each a script in this folder, and ends with every target, met or
# MISSED. It fails on a wrong output or a failed command, never on a time.
#
#   ONLY='pages cron'   the groups to run; ALL_GROUPS below has their names
#   RUNS=3              timed runs of each case; a figure is their median
#   BENCH_LINES         the size of the main workload (ten million); most others scale with it
#   BENCH_SECONDS=1     how long a run of `pages` lasts; one of `paced` three times that
#   BASELINE            the binary of release 1, or `none`; by default it is built from its commit
#   RUNIQ, ANEW         those peers' binaries; one that is missing is left out
#   REDIS_SERVER        the server binary; BF.MADD runs if it has that command
#   REDIS_MODULE        a module for it to load, such as RedisBloom
set -euo pipefail

ALL_GROUPS=(pages paced bulk lookup cron tenfold sparse small replica forget ends input peers)
BASELINE_COMMIT=931909b
HERE=$(cd "$(dirname "$0")" && pwd)

# Prints the binary's path, or `none`.
build_baseline() {
    local folder=$BUILD/release-1
    if [[ ! -x $folder/bfdedup ]]; then
        if ! git -C "$HERE" cat-file -e $BASELINE_COMMIT 2>/dev/null; then
            echo "release 1 is left out: no commit $BASELINE_COMMIT here; set BASELINE" >&2
            echo none && return
        fi
        mkdir -p "$folder"
        git -C "$HERE/../.." archive $BASELINE_COMMIT | tar -xC "$folder" || return
        MAKEFLAGS='' make -sC "$folder" -j "$(nproc)" BUILD=.build PROGRAM=bfdedup >/dev/null || return
    fi
    echo "$folder/bfdedup"
}

read -ra groups <<<"${ONLY:-${ALL_GROUPS[*]}}"
for group in "${groups[@]}"; do
    if [[ " ${ALL_GROUPS[*]} " != *" $group "* ]]; then
        echo "no group is named '$group'; there are: ${ALL_GROUPS[*]}" >&2
        exit 2
    fi
done

BASELINE=${BASELINE:-$(build_baseline)}
[[ $BASELINE == none ]] || BASELINE=$(realpath -e "$BASELINE")
RESULTS=$(mktemp)
trap 'rm -f "$RESULTS"' EXIT
export BASELINE RESULTS RUNS=${RUNS:-3} BENCH_LINES=${BENCH_LINES:-10000000}
export BENCH_SECONDS=${BENCH_SECONDS:-1}

echo "$BENCH_LINES lines; medians of $RUNS; $(nproc) cores; $("${REDIS_SERVER:-redis-server}" --version)"
status=0
for group in "${groups[@]}"; do
    printf '\n== %s\n' "$group"
    started=$SECONDS
    "$HERE/$group.sh" </dev/null || { echo "$group FAILED" | tee -a "$RESULTS" && status=1; }
    echo "($((SECONDS - started)) s)"
done
printf '\n== targets\n'
cat "$RESULTS"
exit $status
