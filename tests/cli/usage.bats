#!/usr/bin/env bats
# shellcheck source=tests/cli/helpers.bash
source "$BATS_TEST_DIRNAME/helpers.bash"

setup() {
    enter_scratch
    export BFDEDUP_LOCAL=$SCRATCH/filter.bf
}

help_options() {
    bfdedup --help | sed -n '/^Options/,$p' | grep -oE '^  (-., )?--[a-z-]+' | grep -o -- '--.*' | sort
}

help_commands() {
    bfdedup --help | sed -n '/^Commands/,/^$/p' | awk '/^  / { print $1 }' | sort
}

@test "a bad option or value is named, and changes nothing" {
    local bad
    for bad in --capacity={0,-1,1.5,ten,1e30,0x10,} --error-rate={0,1,nan,1e-99,1%} \
        --window={0,7x,d,-1s,500ms} --scheme=x --bits={2,33} --seeds={a,1\,} --stats=xml \
        --timeout=soon --wait=-1 --normalize=colour --field={0,x} --raw=1 --yes --column; do
        refuses "${bad%%=*}" bfdedup "$bad"
    done
    refuses "only one of" bfdedup --json a --field 1
    refuses "does not go with drop" bfdedup drop --yes --dry-run
    refuses "two stores" bfdedup -r :1 -l x
    refuses "takes no arguments" bfdedup drop --yes name
    refuses "one file" bfdedup export
    equal "$(ls)" errors
}

@test "a mistyped command or option gets a suggestion" {
    refuses "did you mean 'contains'" bfdedup contians a
    refuses "did you mean --capacity" bfdedup --capcity 5
    refuses "unknown option" bfdedup --reids=redis://:secret@host
    lacks "$errors" secret
    echo a >inserts
    expect 0 a bfdedup inserts
}

@test "an address in the wrong place does not show its password" {
    local place
    for place in import --local --timeout --input filter; do
        for address in redis://:s3cret@x/0 unix://u:s3@cret@/x 'rediss://x/?password=s3cret&db=1'; do
            run ! bfdedup "$place" "$address" </dev/null
            lacks "$output" cret
        done
    done
}

@test "advice to drop names the filter, and is never given for a backup" {
    : >"it's.bf"
    refuses "bfdedup drop --yes --local 'it'\\''s.bf'" bfdedup -l "it's.bf"
    local advice=${errors#*clear it with: }
    refuses "is damaged" bfdedup import "it's.bf"
    lacks "$errors" drop
    bfdedup create
    refuses "choose what to drop" bfdedup drop --yes --key other
    sh -c "${advice%%$'\n'*}"
    equal "$(ls -- *.bf)" filter.bf
}

@test "options stand on either side of the command, and -- ends them" {
    bfdedup -q insert --stats json -- -v
    expect 0 -v bfdedup -l"$BFDEDUP_LOCAL" contains -- -v
    echo a >info
    expect 0 a bfdedup -- info
}

@test "a flag beats the environment" {
    start_redis
    BFDEDUP_KEY=one bfdedup insert a -r ":$PORT" -k two
    expect 0 two bfdedup list -r ":$PORT"
    BFDEDUP_REDIS=:$PORT refuses "both set" bfdedup
    [[ ! -e filter.bf ]]
}

@test "control characters in a message are escaped" {
    expect 3 '' bfdedup $'no\033[2J\nfile\xff'
    has "$errors" 'no\033[2J\012file\377'
}

@test "the help starts with examples and fits two screens" {
    bfdedup --help >help
    equal "$(head -1 help)" Examples:
    within "$(wc -l <help)" 1 60
    within "$(wc -L <help)" 1 80
    has "$(bfdedup -V)" "bfdedup $(sed -n 's/^VERSION := //p' "$ROOT/Makefile")"
}

@test "the manual has every option and command, and no others" {
    equal "$(grep '^\.It Fl' "$ROOT/bfdedup.1" | grep -oE 'Fl -[a-z-]+' | sed 's/Fl /-/' | sort)" "$(help_options)"
    equal "$(sed -n '/^\.Sh COMMANDS/,/^\.Sh OPTIONS/s/^\.It Cm \([a-z]*\).*/\1/p' "$ROOT/bfdedup.1" | sort)" \
        "$(help_commands)"
}

bash_completions() {
    # shellcheck source=src/cli/completions/bfdedup.bash
    source "$ROOT/src/cli/completions/bfdedup.bash"
    COMP_WORDS=(bfdedup "$@")
    COMP_CWORD=$#
    _bfdedup
    joined "${COMPREPLY[@]}" | sort
}

@test "the completions have every option and command" {
    equal "$(bash_completions --)" "$(help_options)"
    equal "$(bash_completions --key name '')" "$(help_commands)"
    equal "$(bash_completions --scheme = s)" simplehash
    local script=$ROOT/src/cli/completions/bfdedup.zsh
    zsh -n "$script"
    equal "$(grep -oE -- '--[a-z][a-z-]+' "$script" | sort -u)" "$(help_options)"
    equal "$(sed -n "s/^    '\([a-z]*\):.*/\1/p" "$script" | sort)" "$(help_commands)"
}

@test "progress shows on a terminal that the output does not go to" {
    mkfifo feed
    start_live script -qefc 'bfdedup feed >printed' screen
    until_true test -e screen
    exec 8>feed
    echo a >&8
    until_true grep -qE '1 new, 0 duplicate, 0 errors, [0-9]+/s' screen
    exec 8>&-
    hang_up
    ends_with 0
    has "$(<screen)" $'\r\033[Kbfdedup: 1 read, 1 new, 0 duplicate, 0 errors\r'
}
