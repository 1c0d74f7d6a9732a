#!/bin/bash
# Says so if Redis or bats is missing or too old for the tests, as both are on Ubuntu 22.04.
set -uo pipefail

# needs PROGRAM LEAST_VERSION ADVICE
needs() {
    local found=none
    [[ ! $("$1" --version 2>/dev/null) =~ [0-9]+(\.[0-9]+)+ ]] || found=${BASH_REMATCH[0]}
    [[ $found != none ]] && printf '%s\n' "$2" "$found" | sort --check=quiet --version-sort && return
    echo "The tests need $1 $2 or later, and found $found. $3" >&2
    return 1
}

status=0
needs "${REDIS_SERVER:-redis-server}" 6.2 "REDIS_SERVER=PATH chooses another server." || status=1
needs bats 1.7 "Put a newer one first on PATH." || status=1
((status == 0)) || echo "Debian 12 and Ubuntu 24.04 have both. Building and installing need neither." >&2
exit $status
