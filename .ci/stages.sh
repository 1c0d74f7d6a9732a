# shellcheck shell=bash
# Runs checks as stages, and adds up their counts. A stage without counts of its own is one check.

passed=0 failed=0
log=$(mktemp)
trap 'rm -f "$log"' EXIT
MAKEFLAGS="-j$(nproc) --no-print-directory"
export MAKEFLAGS

stage() {
    local status=0 good=1 bad=0
    echo "== $*"
    local TIMEFORMAT='   %0R s, of which %0U user and %0S system'
    time "$@" 2>&1 </dev/null | tee "$log" | sed -uE '/^(cc|clang) /d; s/^/   | /'
    status=${PIPESTATUS[0]}
    if [[ $(grep -aE '^[0-9]+ passed, [0-9]+ failed$' "$log" | tail -1) =~ ([0-9]+).*\ ([0-9]+) ]]; then
        good=${BASH_REMATCH[1]} bad=${BASH_REMATCH[2]}
    elif ((status != 0)); then
        good=0
    fi
    ((status == 0 || bad > 0)) || bad=1
    echo "   $( ((bad == 0)) && echo ok || echo FAILED)"
    passed=$((passed + good)) failed=$((failed + bad))
}

on_other_versions() {
    local package packages=(redis-server=6.2 redis-server=8 valkey-server=9 libhiredis=1)
    [[ -z ${SLOW:-} ]] || packages+=(kvrocks=2.14 scrapy python python=3.9)
    if command -v micromamba >/dev/null; then
        for package in "${packages[@]}"; do stage .ci/version.sh "$package"; done
    else
        echo "== skipped, for lack of micromamba: ${packages[*]}"
    fi
}

finish() {
    echo "$passed passed, $failed failed"
    ((failed == 0))
}
