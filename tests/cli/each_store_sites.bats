#!/usr/bin/env bats
# shellcheck disable=SC2016 # the commands' own shells expand them
# shellcheck source=tests/cli/helpers.bash
source "$BATS_TEST_DIRNAME/helpers.bash"

setup() {
    use_store
    set -o pipefail
}

@test "the records of other sites are counted as skipped, and stay new" {
    joined http://a.test/ http://www.a.test/ http://ads.a.test/ http://nota.test/ b.test/x word >in
    joined '# ads' '0.0.0.0 ads.a.test' | gzip >list.gz
    expect 0 "$(joined http://a.test/ http://www.a.test/ b.test/x)" \
        bfdedup --sites a.test,c.test --sites b.test --skip-sites @list.gz in
    equal "$errors" "bfdedup: 6 read, 3 new, 0 duplicate, 0 errors, 3 skipped"
    expect 0 "$(joined http://nota.test/ word)" bfdedup --skip-sites a.test --stats=json in
    equal "$(jq -c '[.read, .new, .duplicate, .skipped]' <<<"$errors")" '[6,2,1,3]'
    expect 0 '{"u":"http://ads.a.test/"}' bfdedup --json u --sites a.test <<<'{"u":"http://ads.a.test/"}'
    expect 0 b.test/x bfdedup contains --sites b.test -i in
}

@test "the parts of a list hold each line once, and share no site" {
    local part
    { echo word && seq -f 'http://%.0f.test/a' 60 && seq -f 'https://%.0f.TEST/b' 60; } >in
    for part in 1 2 3; do
        bfdedup -n --part $part/3 in >"part.$part"
        within "$(wc -l <"part.$part")" 10 100
        grep -o '[0-9]\+' "part.$part" | sort -u >"sites.$part"
    done
    equal "$(sort part.*)" "$(sort in)"
    equal "$(sort -n sites.*)" "$(seq 60)"
    equal "$(head -1 part.1)" word
}

@test "a bad list is refused with its place, before anything runs" {
    joined a.test 'b c/d' >list
    refuses "--skip-sites: list:2: " bfdedup --skip-sites @list --rejects rejects --stats-file stats
    equal "$(jq .status stats)" 2
    refuses "--sites: missing: " bfdedup --sites @missing
    refuses "does not exist" bfdedup info
    [[ ! -e rejects ]]
}
