#!/usr/bin/env bats
# shellcheck source=tests/cli/helpers.bash
source "$BATS_TEST_DIRNAME/helpers.bash"

setup() {
    use_store
    set -o pipefail
}

@test "new lines come out once, in order, and a second run prints nothing" {
    joined b a b c a >in
    expect 0 "$(joined b a c)" bfdedup in
    equal "$errors" "bfdedup: 5 read, 3 new, 2 duplicate, 0 errors"
    expect 0 '' bfdedup filter --stats=json <in
    equal "$errors" '{"read":5,"new":0,"duplicate":5,"error":0,"blank":0,"skipped":0,"busy":0}'
    expect 0 d bfdedup -q - <<<d
    equal "$errors" ''
}

@test "the script's four items give 3 new and 1 duplicate" {
    joined alskdjflkasjdf kajdsklfjlkasdf lhjkkjhrwqer alskdjflkasjdf >in
    expect 0 "$(head -3 in)" bfdedup --scheme simplehash in
    equal "$errors" "bfdedup: 4 read, 3 new, 1 duplicate, 0 errors"
    has "$(bfdedup info)" "loses URLs" "last 25 characters"
}

@test "one long tail on two hosts is two lines, except to simplehash" {
    joined https://{a,b}.example/2024/01/some-article/index.html >in
    expect 0 "$(head -1 in)" bfdedup --scheme simplehash -n in
    expect 0 "$(<in)" bfdedup in
}

# As lists are found: repeats, shared tails, other alphabets, a BOM, and no line end at the end.
untidy_list() {
    "$TOOLS/workload" mixed 1 6000 | awk '
        BEGIN { printf "\357\273\277" }
        NR % 7 == 0 { $0 = $0 "/one-of-many-pages/index.html" }
        NR % 11 == 0 { $0 = $0 "/é/東京/😀" }
        { printf "%s%s", (NR > 1 ? "\n" : ""), $0 }'
}

@test "an untidy list gives what awk gives" {
    untidy_list >in
    tail -c +4 in | awk '!seen[$0]++' >expected
    within "$(wc -l <expected)" 3000 5000
    bfdedup in | cmp - expected
    expect 0 '' bfdedup in
}

@test "under simplehash it gives the lines and the bitmap of the script's formula" {
    untidy_list >in
    python3 "$BATS_TEST_DIRNAME/simplehash.py" bitmap <in >expected
    within "$(wc -l <expected)" 2000 $(($(sort -u in | wc -l) - 100)) # the shared tails collide
    bfdedup --scheme simplehash in | cmp - expected
    [[ $STORE == local ]] || cli --raw get bfdedup | cmp - <(cat bitmap && echo)
}

@test "contains selects, inverts, and changes nothing" {
    expect 1 '' bfdedup contains a
    has "$errors" "does not exist"
    refuses "does not exist" bfdedup info
    expect 0 '' bfdedup insert a b
    expect 0 "$(joined a a)" bfdedup contains a c a
    equal "$errors" ''
    expect 0 "$(joined c c)" bfdedup contains -v a c c
    expect 1 '' bfdedup contains c
    expect 0 '' bfdedup contains -q b
    joined c b >in
    expect 0 b bfdedup contains -i in
    expect 0 b bfdedup contains <in
    expect 0 c bfdedup in
}

@test "create never overwrites, and --no-create never creates" {
    refuses "does not exist" bfdedup --no-create
    refuses "does not exist" bfdedup contains --no-create a
    bfdedup create --capacity 10k --error-rate 0.01 --window 12h
    bfdedup --no-create insert a
    refuses "exists already" bfdedup create
    expect 0 a bfdedup contains a
    equal "$(info 'capacity, .error_rate, .window_seconds, .items')" "$(joined 10000 0.01 43200 1)"
}

@test "drop wants --yes, and list shows what is left" {
    bfdedup insert a
    equal "$(bfdedup list | wc -l)" 1
    refuses --yes bfdedup drop
    expect 0 '' bfdedup drop --yes
    expect 0 '' bfdedup list
    refuses "does not exist" bfdedup drop --yes
    expect 0 a bfdedup <<<a
}

@test "a run that contradicts the filter is refused with both values" {
    bfdedup insert --error-rate 0.001 --window 7d --normalize a
    refuses "has --error-rate 0.001, but this run asks for --error-rate 0.01" bfdedup --error-rate 0.01
    refuses "has --window 7d, but this run asks for --window 1h" bfdedup insert b --window 60m
    refuses "--scheme blocked, but this run asks for --scheme simplehash" bfdedup --scheme simplehash
    refuses "asks for --normalize=www" bfdedup contains a --normalize=www
    refuses "--scheme simplehash" bfdedup --bits 20
    expect 0 b bfdedup --error-rate 1e-3 --window 1w --capacity 5 <<<b
}

@test "simplehash keeps its bits and seeds, and refuses what it cannot do" {
    refuses "--window cannot work" bfdedup --scheme simplehash --window 1h
    bfdedup insert --scheme simplehash --bits 3 --seeds 1 a
    expect 0 b bfdedup <<<$'i\nb' # a and i are 8 apart
    refuses "--bits 3, but this run asks for --bits 25" bfdedup --bits 25
    refuses "--seeds 1, but this run asks for --seeds 1,2" bfdedup --seeds 1,2
    refuses "forget cannot work" bfdedup forget a
    refuses "--window cannot work" bfdedup --window 1h
}

@test "eight processes print each URL once, while the filter is made and grows" {
    local count
    count=$(sized 40000 100000)
    urls "$count" >in
    in_eight bfdedup -q in
    each_once "$count" out.*
    info_is layers "> 0 and .items == $count and .in_flight == 0"
}

@test "eight simplehash processes print each URL once" {
    urls 20000 >in
    in_eight bfdedup -q --scheme simplehash in
    each_once 20000 out.*
}

@test "workers that share one pipe keep their lines whole" {
    urls 40000 | split -n r/8 - part.
    joined part.* | xargs -P8 -n1 bfdedup -q | cat >out
    each_once 40000 out
}

@test "the error rate holds far past the capacity" {
    local count printed
    count=$(sized 400000 2000000)
    printed=$(urls "$count" | bfdedup -q --capacity 1000 --error-rate 0.001 | wc -l)
    within "$printed" $((count - count / 1000)) "$count"
    urls $((count / 2)) 2 | bfdedup contains -v | wc -l >unseen
    within "$(<unseen)" $((count / 2 - count / 2000)) $((count / 2))
    within "$(info items)" $((count * 99 / 100)) $((count * 101 / 100))
    info_is present_error_rate '< 0.001'
}

@test "a line comes out while the pipe stays open, and is settled" {
    start_live bfdedup
    say a
    until_true has_lines out 1
    until_true bfdedup contains -q a
    say a b
    until_true has_lines out 2
    kill -USR1 "$PID"
    until_true grep -q "3 read, 2 new, 1 duplicate" err
    hang_up
    ends_with 0
}

@test "a dry run prints what filter would, and stores nothing" {
    local scheme
    { urls 20000 && urls 20000; } >in
    for scheme in blocked simplehash; do
        bfdedup -n --scheme $scheme in >out
        each_once 20000 out
        refuses "does not exist" bfdedup info
        head -5000 in | bfdedup --scheme $scheme >first
        bfdedup --dry-run in >out
        each_once 20000 first out
        bfdedup in | cmp - out
        bfdedup drop --yes
    done
}

@test "--invert prints the duplicates, and remembers nothing that it did not print" {
    bfdedup insert a
    expect 0 "$(joined a b)" bfdedup -v <<<$'a\nb\nc\nb'
    has "$errors" "4 read, 2 new, 2 duplicate"
    expect 1 '' bfdedup contains b c
}

@test "explain gives each line's verdict and normal form, and changes nothing" {
    expect 0 $'new\thttp://a.example/' bfdedup explain --normalize HTTP://A.example
    has "$errors" "does not exist"
    refuses "does not exist" bfdedup explain --no-create a
    bfdedup insert --normalize http://a.example/
    start_live bfdedup --coprocess
    say 'claim held'
    until_true has_lines out 1
    local before # The size grows as the coprocess renews its lease.
    before=$(info '|del(.memory_bytes)')
    expect 0 "$(printf '%s\t%s\n' seen http://a.example/ busy held new other new other)" \
        bfdedup explain 'HTTP://A.example/?utm_source=x#top' held other other
    equal "$errors" ''
    expect 3 $'seen\thttp://a.example/' bfdedup explain -q --column url <<<$'n,url\n1,http://A.example\n2,'
    bfdedup explain -z $'a\nb' | cmp - <(printf 'new\ta\nb\0')
    equal "$(info '|del(.memory_bytes)')" "$before"
}

@test "explain keeps the order of a long input" {
    urls 40000 >in
    sed -n 'p;n' in | bfdedup insert
    bfdedup explain -i in | cmp - <(sed 's/^/seen\t/; n; s/^/new\t/' in)
}

@test "info keeps lifetime counts" {
    expect 3 "a 1" bfdedup --field 2 <<<$'a 1\nb 1\nc'
    bfdedup insert 1 2
    bfdedup forget 2
    equal "$(info lifetime | jq -c)" '{"read":5,"new":2,"duplicate":2,"error":1,"forgotten":1}'
}

@test "memory stays under its bound with a large filter and the largest records" {
    [[ -z ${IS_SANITIZED:-} ]] || skip "the sanitizer has memory of its own"
    { urls 1500000 && printf '%*s\n' 33000000 x 33000000 y | tr ' ' z && urls 500000 2; } >in
    local capacity peak ending
    for capacity in $(sized 50M '50M 80M'); do
        read -r _ peak ending < <("$TOOLS/measure" out bfdedup -q --capacity "$capacity" in)
        equal "$ending" 0
        cmp in out
        within "$peak" 1 $((256 * 1024))
        bfdedup drop --yes
    done
}
