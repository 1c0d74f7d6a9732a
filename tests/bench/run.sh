#!/bin/bash
# Runs the benchmark's groups, each a script in this folder, and ends with every target, met or
# MISSED. It fails on a wrong output or a failed command, never on a time.
#
#   ONLY='bulk pages/50x8'  the groups to run, or single cases of those that have `cases` at their
#                           top; by default USUAL_GROUPS below, without the LARGE_GROUPS
#   RUNS=3                  timed runs of each case; a figure is their median
#   BENCH_LINES             the size of the main workload (ten million); most others scale with it
#   BENCH_SECONDS=1         how long a run of `pages` lasts; one of `paced` three times that
#   BASELINE                what to compare with: a revision (that of release 2.1), a binary at the
#                           top of its source tree, or `none`
#   BRIEF=1                 runs the baseline only in the cases whose target is set by it
#   RUNIQ, ANEW             those peers' binaries; one that is missing is left out
#   REDIS_SERVER            the server binary; BF.MADD runs if it has that command
#   REDIS_MODULE            a module for it to load, such as RedisBloom
#   REDISBLOOM_SECONDS      its time for `billion`, which then does not run it
#   BENCH_PYTHON            a Python that has redis-py (/usr/bin/python3)
set -euo pipefail

USUAL_GROUPS='pages paced bulk ends input polite blocklist peers'
LARGE_GROUPS='large billion crawl'
LAST_RELEASE=aecaea1
HERE=$(cd "$(dirname "$0")" && pwd)

# build_revision REVISION: prints the binary's path.
build_revision() {
    local commit folder
    commit=$(git -C "$HERE" rev-parse --verify --quiet "$1^{commit}") || {
        echo "$1 is neither a file nor a revision; set BASELINE to one, or to none" >&2
        return 2
    }
    folder=$BUILD/baseline-$commit
    if [[ ! -x $folder/bfdedup ]]; then
        mkdir -p "$folder"
        git -C "$HERE/../.." archive "$commit" | tar -xC "$folder" || return
        MAKEFLAGS='' make -sC "$folder" -j "$(nproc)" BUILD=.build PROGRAM=bfdedup >/dev/null || return
    fi
    echo "$folder/bfdedup"
}

export ONLY=${ONLY:-$USUAL_GROUPS}
mapfile -t groups < <(xargs -n1 <<<"$ONLY" | awk -F/ '!seen[$1]++ { print $1 }')
for group in "${groups[@]}"; do
    if [[ " $USUAL_GROUPS $LARGE_GROUPS " != *" $group "* ]]; then
        echo "no group is named '$group'; there are: $USUAL_GROUPS $LARGE_GROUPS" >&2
        exit 2
    fi
done

BASELINE=${BASELINE:-$LAST_RELEASE}
if [[ -f $BASELINE ]]; then
    BASELINE=$(realpath "$BASELINE")
elif [[ $BASELINE != none ]]; then
    BASELINE=$(build_revision "$BASELINE")
fi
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
