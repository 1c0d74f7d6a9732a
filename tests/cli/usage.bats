#!/usr/bin/env bats
# shellcheck source=tests/cli/helpers.bash
source "$BATS_TEST_DIRNAME/helpers.bash"

setup() {
    enter_scratch
    export BFDEDUP_LOCAL=$SCRATCH/filter.bf
}

help_options() {
    bfdedup --help | grep -oE '^  (-., )?--[a-z-]+' | grep -o -- '--.*' | sort
}

help_commands() {
    bfdedup --help | sed -n '/^Commands/,/^$/p' | awk '/^  / { print $1 }' | sort
}

# The unit tests have the whole table of what is refused.
@test "wrong usage is status 2 with the cause, and changes nothing" {
    echo http://a.test/ >urls.txt
    refuses "--capacity: 'ten' is not a count" bfdedup --capacity ten urls.txt
    refuses "did you mean 'contains'" bfdedup query urls.txt
    refuses "as in --normalize=default,www" bfdedup --normalize default,www urls.txt
    refuses "a command goes before the files" bfdedup urls.txt contains
    equal "$(ls)" "$(joined errors urls.txt)"
}

@test "a file is read whatever its name, and one that is only missing costs status 3" {
    echo a >has
    echo b >default
    echo c >info
    expect 0 "$(joined a b c)" bfdedup has --normalize default info
    echo d >urls
    expect 3 d bfdedup monday urls
    expect 3 '' bfdedup filter query
}

@test "a first word that names a command is that command, even if a file has the name" {
    echo a | tee explain >merge
    expect 0 a bfdedup ./explain
    expect 0 $'seen\ta' bfdedup explain a
    refuses "merge takes" bfdedup merge
}

@test "explain --temp tries a normal form with no filter" {
    expect 0 $'new\thttp://a.example/' bfdedup explain --temp --normalize HTTP://A.example:80/#top
    equal "$errors$(ls)" errors
}

@test "a file's name is not taken for a URL, nor a URL for a file's name" {
    echo a >1.txt
    echo b >2.txt
    refuses "'1.txt' is a file: put -i before it" bfdedup insert c 1.txt
    refuses "is a file: put -i before it" bfdedup insert <(cat 1.txt)
    [[ ! -e filter.bf ]]
    bfdedup insert -i ./*.txt
    bfdedup insert -- 1.txt
    expect 0 "$(joined a b 1.txt)" bfdedup contains -- a b c 1.txt 2.txt
}

@test "an address in the wrong place does not show its password" {
    local place
    for place in import --local --timeout --input filter; do
        for address in redis://:s3cret@x/0 unix://u:s3@cret@/x 'rediss://x/?password=s3cret&db=1'; do
            run ! bfdedup "$place" "$address" </dev/null
            within "$status" 2 3
            has "$output" bfdedup:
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

@test "the help opens with examples that are valid, and fits a narrow terminal" {
    bfdedup --help >help
    within "$(wc -l <help)" 1 105
    within "$(wc -L <help)" 1 80
    local example count=0
    while read -r example; do
        # shellcheck disable=SC2086 # its words
        expect 0 "$(bfdedup -V)" bfdedup -V $example
        count=$((count + 1))
    done < <(head -24 help | sed -n 's/^  .* bfdedup \(-[^>,]*\).*/\1/p')
    equal $count 5
    equal "$(bfdedup -V)" "bfdedup $(sed -n 's/^VERSION := //p' "$ROOT/Makefile")"
}

@test "the manual has every option and command, and no others" {
    equal "$(grep '^\.It Fl' "$ROOT/bfdedup.1" | grep -oE 'Fl -[a-z-]+' | sed 's/Fl /-/' | sort)" "$(help_options)"
    equal "$(sed -n '/^\.Sh COMMANDS/,/^\.Sh OPTIONS/s/^\.It Cm \([a-z]*\).*/\1/p' "$ROOT/bfdedup.1" | sort)" \
        "$(help_commands)"
}

@test "the guide names the servers that the tests run on, and those that need care" {
    local servers tested package
    servers=$(sed -n '/^\.Ss Servers/,/^\.Ss Settings/p' "$ROOT/man/bfdedup-guide.7" | xargs -d '\n')
    tested=$(grep -oE '(-server|kvrocks)=[0-9.]+' "$ROOT/.ci/stages.sh")
    for package in $tested; do has "${servers#*The tests run on}" " ${package#*=},"; done
    has "$servers" "Any other server must" Garnet Dragonfly
}

bash_completions() {
    # shellcheck source=src/cli/completions/bfdedup.bash
    source "$ROOT/src/cli/completions/bfdedup.bash"
    COMP_WORDS=(bfdedup "$@")
    COMP_CWORD=$#
    _bfdedup
    joined "${COMPREPLY[@]}" | sort
}

@test "the completions have every option, command and rule" {
    local rules
    refuses "choose from" bfdedup --normalize=x
    rules=$(sed 's/.*choose from //; s/ (.*//; s/, /\n/g' <<<"$errors" | sort)
    has "$rules" values
    equal "$(bash_completions --normalize =)" "$rules"
    equal "$(bash_completions --normalize = default,w)" default,www
    equal "$(bash_completions --sitemap = id,e)" id,enclosure
    has "$(bash_completions --exec bfded)" bfdedup
    expect 0 '' bash_completions --exec curl --
    equal "$(bash_completions --)" "$(help_options)"
    equal "$(bash_completions --key name '')" "$(help_commands)"
    equal "$(bash_completions --scheme = s)" simplehash
    local script=$ROOT/src/cli/completions/bfdedup.zsh
    zsh -n "$script"
    equal "$(sed -n 's/^local -a rules=(\(.*\))/\1/p' "$script" | tr ' ' '\n' | sort)" "$rules"
    equal "$(sed "s/^ *'([^)]*)//" "$script" | grep -oE -- '--[a-z][a-z-]+' | sort)" "$(help_options)"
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

@test "beside commands, progress comes in whole lines, and counts what is under way" {
    joined a b c >in
    echo 'until [ -e end ]; do sleep 0.02; done; cat >/dev/null' >job
    local share=0
    for command in '-j 3 --exec' --pipe; do
        start_live script -qefc "bfdedup --temp in $command sh job" screen
        until_true grep -qs "0 new, .* 3 under way, $share%" screen
        touch end
        hang_up
        ends_with 0
        has "$(<screen)" "3 read, 3 new"
        lacks "$(<screen)" $'\033'
        rm end screen
        share=100
    done
}

@test "progress gives the share of the files that is done, and the time left" {
    seq 8 >in
    # shellcheck disable=SC2016 # the job's shell expands it
    echo '[ "$1" -lt 3 ] || until [ -e end ]; do sleep 0.02; done' >job
    start_live script -qefc "bfdedup --temp in --exec sh job" screen
    # A quarter in about a second leaves about three.
    until_true grep -qsE '1 under way, 25%, 0:00:(0[3-9]|[1-5].) left' screen
    touch end
    hang_up
    ends_with 0
}

# Signals that come close together merge, so it also counts those that bfdedup sends.
@test "one Ctrl-C at a terminal reaches a command once, also one that has left the process group" {
    echo a >in
    cat >job <<'END'
trap 'echo >>interrupted' INT
# Until bfdedup waits, it cannot tell whether this has had the signal.
until grep -q '^State:.S' /proc/$PPID/status; do :; done
touch started
until [ -e end ]; do sleep 0.02; done
END
    for command in --exec --pipe '--exec setsid' '--pipe setsid'; do
        start_live env ASAN_OPTIONS=detect_leaks=0 script -qefc \
            "exec strace -DD -qq -o trace -e kill env --default-signal bfdedup --temp in $command sh job" screen
        until_true test -e started
        printf '\003' >&7
        until_true test -e interrupted
        touch end
        hang_up
        ends_with 130
        equal "$(wc -l <interrupted)" 1
        equal "$(grep -c '^kill(.*SIGINT' trace)" "$(grep -c setsid <<<"$command")"
        rm started interrupted end
    done
}

@test "what has no effect gets a warning, and the run goes on" {
    BFDEDUP_KEY=crawl expect 0 a bfdedup <<<a
    has "$errors" "warning: BFDEDUP_KEY is for Redis"
    expect 0 '' bfdedup import filter.bf --capacity 5M -l first.bf -l second.bf
    has "$errors" "warning: import ignores --capacity" "warning: --local is given more than once"
    equal "$(ls -- *.bf)" "$(joined filter.bf second.bf)"
}

@test "the stats file tells a quiet night from a store that cannot be reached, and from bad input" {
    expect 0 '' bfdedup --stats-file quiet /dev/null
    refuses "cannot connect" bfdedup --stats-file lost -r "unix://$PWD/none"
    expect 3 '' bfdedup --stats-file bad missing.txt
    expect 1 '' bfdedup contains --stats-file none a
    equal "$(jq .status quiet lost bad none | xargs)" "0 2 3 1"
}

# shellcheck disable=SC2016 # the commands' own shells expand them
@test "a command that would miss its URL is refused before anything runs" {
    echo a >in
    refuses '--exec sh -c '\''get "$1"'\'' sh' bfdedup -q in --exec sh -c 'echo {}'
    refuses '$1 is empty' bfdedup in --exec sh -c 'echo "<$1>"'
    [[ ! -e filter.bf ]]
    expect 0 '{} a' bfdedup --temp in --exec sh -c 'echo {} "$1"' sh
    expect 0 a bfdedup --temp in --exec sh -c 'echo "$0"' {}
}

@test "standard input that is left unread gets a hint, unless it is empty or a loop's" {
    local command
    joined a b >seen.txt
    echo c >found.txt
    for command in 'yes | bfdedup --temp seen.txt' 'bfdedup --temp seen.txt <found.txt'; do
        expect 0 "$(joined a b)" sh -c "$command"
        has "$errors" "hint: standard input was not read" "Moving from anew"
    done
    for command in 'bfdedup --temp seen.txt </dev/null' 'echo a | bfdedup --temp seen.txt -' \
        'echo a | bfdedup --temp /dev/stdin seen.txt' ': | { cat; bfdedup --temp seen.txt; }' \
        '{ read -r line; bfdedup --temp seen.txt; } <seen.txt' 'yes | bfdedup -q --temp seen.txt'; do
        expect 0 "$(joined a b)" sh -c "$command"
        lacks "$errors" hint
    done
}

@test "a URL in place of a file is not fetched, and the message shows what does" {
    expect 3 '' bfdedup -q --sitemap https://a.example/map.xml
    has "$errors" "nothing is fetched" "curl -fsSL URL | bfdedup"
    expect 3 '' bfdedup insert -i https://a.example/urls.txt
    has "$errors" "nothing is fetched"
}

@test "a signal that is ignored at the start stays so" {
    local signal
    for signal in INT TERM HUP; do
        start_live env --ignore-signal=$signal bfdedup --temp
        say a
        until_true has_lines out 1
        kill -$signal "$PID"
        say b
        hang_up
        ends_with 0
        equal "$(<out)" "$(joined a b)"
    done
}
