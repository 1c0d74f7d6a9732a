#!/usr/bin/env bats
# shellcheck source=tests/cli/helpers.bash
source "$BATS_TEST_DIRNAME/helpers.bash"

setup() {
    use_store
}

@test "line ends, blanks and a BOM are not part of a line" {
    expect 0 a bfdedup < <(printf '\xef\xbb\xbfa\r\n\na \n\ta\ra')
    equal "$errors" "bfdedup: 5 read, 1 new, 3 duplicate, 0 errors, 1 blank"
}

@test "files are not joined, and one that cannot be read is named" {
    printf a >first
    printf 'b\n' >second
    mkdir folder
    expect 3 "$(joined a b)" bfdedup first folder missing second
    has "$errors" "folder: " "missing: " "4 read, 2 new, 0 duplicate, 2 errors"
}

@test "long lines and odd bytes pass intact" {
    printf 'a\n%070000d\nb\n/\xc2x\n/x\n/\xd7\x90\n' 0 >in
    bfdedup in | cmp - in
}

@test "UTF-16 that is appended to a list is neither printed nor remembered" {
    { echo a && iconv -f UTF-8 -t UTF-16 <<<b; } >in
    expect 3 a bfdedup in
    has "$errors" "in:2: " "NUL byte" "UTF-16" "-z" "1 new"
}

@test "a FIFO is not taken for empty before its writer has come" {
    mkfifo fifo
    echo a >first
    start_live bfdedup first fifo
    until_true has_lines out 1
    echo b >fifo
    ends_with 0
    equal "$(<out)" "$(joined a b)"
}

@test "a record over 32 MiB is an error, and goes to --rejects whole" {
    printf '%*s\n' $((32 * 1024 * 1024 + 1)) x | tr ' ' y >long
    { echo a && cat long && echo b; } >in
    expect 3 "$(joined a b)" bfdedup in --rejects rejects
    has "$errors" "in:2: " "1 error"
    cmp rejects long
}

@test "only the first ten errors are shown" {
    expect 3 '' bfdedup --field 2 < <(seq 25)
    equal "$(grep -c 'standard input:' <<<"$errors")" 10
    has "$errors" "25 errors"
}

@test "UTF-16, gzip and zstd give the verdicts of the plain list" {
    joined https://example.com/{é,b} >in
    bfdedup insert -i in
    expect 0 "$(<in)" bfdedup contains < <(iconv -f UTF-8 -t UTF-16 in)
    expect 0 "$(cat in in)" bfdedup contains < <(gzip <in && gzip <in)
    expect 0 "$(cat in in)" bfdedup contains < <(zstd -c in && zstd -c in)
}

@test "a cut-off gzip file gives its whole lines and an error" {
    urls 20000 >in
    gzip <in | head -c 100000 >cut.gz
    run -3 --separate-stderr bfdedup cut.gz
    within "${#lines[@]}" 1000 19000
    equal "$output" "$(head -"${#lines[@]}" in)"
}

@test "compressed input stays live in a pipe" {
    start_live bfdedup
    gzip <<<a >&7
    until_true has_lines out 1
    hang_up
    ends_with 0
}

@test "-z and --raw take exact bytes" {
    printf 'a\nb\0 a\0a\nb\0' | bfdedup -z | cmp - <(printf 'a\nb\0 a\0')
    printf 'c\r\nc\nc \nc\n' | bfdedup --raw | cmp - <(printf 'c\r\nc\nc \n')
}

@test "an input or the filter cannot also be the output" {
    echo a >in
    refuses "also the output" sh -c 'bfdedup in >>in'
    refuses "also the output" sh -c 'bfdedup <in >>in'
    refuses "also an output" sh -c 'bfdedup -l own.bf insert x; bfdedup -l own.bf in >>own.bf'
    refuses "also the filter's file" bfdedup -l own.bf own.bf
    refuses "also the rejects file" bfdedup in --rejects in
    refuses "cannot open the rejects file /: Is a directory" bfdedup in --rejects /
    refuses "does not exist" bfdedup info
    equal "$(<in)" a
}

@test "rejects can go into a pipe, and a signal ends a run that waits for it" {
    mkfifo pipe
    cat pipe >rejects 3>&- &
    expect 3 '' bfdedup --field 2 --rejects pipe <<<a
    wait $!
    equal "$(<rejects)" a

    urls 100000 >in
    exec 8<>pipe
    start_live bfdedup --field 2 --rejects pipe in
    until_true grep -q 'further errors' err
    kill "$PID"
    ends_with 143
}

@test "a URL is the same as a line, in JSON, in CSV and as a field" {
    local json='{"t":1,"request":{"endpoint":"a?x=1\u0026y=2"}}'
    expect 3 "$json" bfdedup --json request.endpoint \
        <<<"$json"$'\n{"request":\n{"request":{"endpoint":null}}\n'"${json/1/2}"
    has "$errors" "input:2: " "input:3: " "1 new, 1 duplicate, 2 errors"
    expect 0 'a?x=1&y=2' bfdedup contains 'a?x=1&y=2'
    expect 0 '[a] - a?x=1&y=2' bfdedup contains --field -1 <<<'[a] - a?x=1&y=2'
    expect 0 $'n;ADDRESS\n1;"a?x=1&y=2"' bfdedup contains --column Address \
        <<<$'Title\nn;ADDRESS\n1;"a?x=1&y=2"\n2;b'
    bfdedup insert --json u <<<'{"u":"b"}'
    expect 0 b bfdedup contains b
}

@test "a CSV header is printed once, before the first new row, and is not counted" {
    printf 'n,url\n1,a\n' >first.csv
    printf 'n,url\n2,a\n"3\nx","b,c"\n' >second.csv
    expect 0 $'n,url\n1,a\n"3\nx","b,c"' bfdedup --column url first.csv second.csv
    has "$errors" "3 read"
    expect 0 '' bfdedup --column url first.csv
    expect 3 '' bfdedup --column link first.csv
    has "$errors" link url
}

@test "tables whose columns differ are printed as one only with -o" {
    printf 'n,url\n1,a\n' >first.csv
    printf 'url,n\nb,2\n' >second.csv
    expect 3 $'n,url\n1,a' bfdedup -n --column url first.csv second.csv
    has "$errors" "second.csv:2: " "use -o"
    expect 0 "$(joined a b)" bfdedup -n -o --column url first.csv second.csv
    expect 0 '' bfdedup insert --column url -i first.csv -i second.csv
    expect 0 "$(joined a b)" bfdedup contains a b
}

@test "the normal form is stored with the filter, and lines are printed as they came" {
    expect 0 'HTTP://Example.com:80/a/../b?y=2&x=1&utm_source=z#top' bfdedup --normalize \
        <<<$'HTTP://Example.com:80/a/../b?y=2&x=1&utm_source=z#top\nhttp://example.com/b?x=1&y=2'
    expect 0 'http://www.example.com/b' bfdedup <<<$'http://example.com/%62?y=2&x=1\nhttp://www.example.com/b'
}

@test "a page is new again when its date changes, in CSV as in a sitemap" {
    local rows=$'url,lastmod\na,2026\nb,2026\nc,2026'
    expect 0 "$rows" bfdedup --column url --column lastmod <<<"$rows"
    printf '<url><loc>%s</loc><lastmod>%s</lastmod></url>' a 2026 b 2027 d 2026 >entries
    gzip <<<"<urlset>$(<entries)</urlset>" >sitemap.xml.gz
    expect 0 "$(joined b d)" bfdedup --sitemap=lastmod sitemap.xml.gz
    expect 0 '' bfdedup --sitemap=lastmod sitemap.xml.gz
    expect 0 "$(joined a b d)" bfdedup --sitemap sitemap.xml.gz
    expect 0 a bfdedup contains a
}

@test "a podcast whose episodes share a page gets a hint, and its ids give them all" {
    printf '<item><title>Q&A</title><link>https://a.example/#%s</link><guid>%s</guid>
        <enclosure url="/%s.mp3"/></item>' 1 1 1 2 2 2 >items
    echo "<rss><channel><link>https://a.example</link>$(<items)</channel></rss>" >feed.xml
    expect 0 'https://a.example/#1' bfdedup --normalize --sitemap feed.xml
    has "$errors" "hint: feed.xml: " --sitemap=id
    expect 0 "$(joined https://a.example/{1,2}.mp3)" bfdedup --sitemap=id,enclosure feed.xml
    lacks "$errors" hint
    sed -i 's/mp3/ogg/' feed.xml
    expect 0 '' bfdedup --sitemap=enclosure --sitemap=id feed.xml
    sed -i 's/a.example/b.example/g' feed.xml
    expect 0 "$(joined 'https://b.example/#'{1,2})" bfdedup --sitemap=id feed.xml
    refuses "lastmod, id and enclosure" bfdedup --sitemap=id,guid feed.xml
}

@test "a value that is named twice counts once" {
    expect 0 '{"url":"a"}' bfdedup --json url --json url <<<'{"url":"a"}'
    expect 0 a bfdedup contains a
}
