# shellcheck shell=bash
# Checks of the command that ran last. Its counts are checked in every round, and its lines while
# warming up, when they are kept.

wrong() {
    echo "wrong output: $1" >&2
    exit 1
}

# With room for chance. RedisBloom, as it grows, can reach twice the rate of 1e-6 that it is given.
most_lost() {
    calculate "2 * $1 / 1e6 + 3 * sqrt($1 / 1e6) + 5" 0
}

# counted FIELD: its sum over the processes that ran.
counted() {
    grep '^{' counts | jq --slurp --exit-status "map(.$1) | add"
}

# expect_count NEW
expect_count() {
    local new
    new=$(counted new) || wrong "no counts in: $(<counts)"
    ((new <= $1 && new >= $1 - $(most_lost "$1"))) || wrong "$new new lines, not $1"
}

# expect_lines COUNT [any]: the first COUNT URLs of $SEED, each once, in order unless `any`.
expect_lines() {
    local lost repeated alien unordered
    is_warming_up || return 0
    read -r lost repeated alien unordered < <("$TOOLS/workload" check "$SEED" "$1" <out)
    [[ ${2:-} != any ]] || unordered=0
    ((lost <= $(most_lost "$1") && repeated + alien + unordered == 0)) ||
        wrong "$lost lost, $repeated repeated, $alien alien, $unordered unordered"
}

# expect_new COUNT [any]
expect_new() {
    expect_count "$1"
    expect_lines "$@"
}
