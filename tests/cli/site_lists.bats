#!/usr/bin/env bats
# The files of --sites and --skip-sites, as people save and name them.
# shellcheck source=tests/cli/helpers.bash
source "$BATS_TEST_DIRNAME/helpers.bash"

@test "a list is the same however it was saved" {
    local list
    joined '# hosts' '0.0.0.0 a.example' bücher.example >plain
    sed 's/$/\r/; 1s/^/\xef\xbb\xbf/' plain >windows
    iconv -f UTF-8 -t UTF-16 plain >utf16
    xz <plain >packed
    for list in plain windows utf16 packed; do
        expect 0 b.example bfdedup --temp --skip-sites "@$list" < <(joined {a,b,xn--bcher-kva}.example)
    done
}

@test "a table whose column is not named gets a hint" {
    joined title,url Home,https://a.example/ >table
    expect 0 "$(<table)" bfdedup --temp --skip-sites a.example table
    has "$errors" "have no site; --column"
    expect 0 '' bfdedup --temp --skip-sites a.example --column url table
    equal "$errors" "bfdedup: 1 read, 0 new, 0 duplicate, 0 errors, 1 skipped"
}

@test "options that follow the command are refused before it runs" {
    # shellcheck disable=SC2016 # for the command's shell
    local script='echo "$1"'
    refuses "--site-delay would go to the command" bfdedup --temp --exec echo {} --site-delay 1s
    refuses "would be an option" bfdedup --temp --exec sh -c "$script" sh -j 8
    expect 0 '-j' bfdedup --temp --exec sh -c "$script; shift" sh -j <<<a.example
    expect 0 a.example bfdedup --temp --exec bfdedup contains -v --skip-sites b.example \
        -l "$(bfdedup create -l empty.bf && echo empty.bf)" <<<a.example
}

@test "a list that cannot be read whole is refused" {
    seq -f 'a%.0f.example' 20000 | gzip >whole.gz
    head -c 9000 whole.gz >cut.gz
    refuses "cut.gz: the compressed data is cut off" bfdedup --temp --skip-sites @cut.gz
}

@test "a list's file without its @ is not taken for a site" {
    echo a.example >block.txt
    refuses "write @block.txt" bfdedup --temp --skip-sites block.txt
    expect 0 block.txt bfdedup --temp --sites .block.txt <<<block.txt
    mkdir a.example # as wget -x makes
    expect 0 a.example bfdedup --temp --sites a.example <<<a.example
}

@test "a blocklist that is mistyped or empty does not let everything pass" {
    refuses "write @typo.txt" bfdedup --temp --skip-sites typo.txt
    refuses "write @hosts.GZ" bfdedup --temp --skip-sites hosts.GZ
    : >empty
    refuses "empty names no site" bfdedup --temp --skip-sites a.example --skip-sites @empty
    expect 0 b.example bfdedup --temp --skip-sites a.zip < <(joined a.zip b.example)
}
