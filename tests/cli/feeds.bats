#!/usr/bin/env bats
# What only a whole run shows of --sitemap: its status and its time. unit/test_sitemap.c has the rest.
# shellcheck source=tests/cli/helpers.bash
source "$BATS_TEST_DIRNAME/helpers.bash"

# repeated COUNT TEXT: in the text, & stands for the numbers from 1.
repeated() {
    seq "$1" | sed "s|.*|$2|" | tr -d '\n'
}

# Each input here takes milliseconds, and minutes if the time is quadratic. The limit is on the
# processor's time, which a busy machine does not use up.
read_quickly() {
    (ulimit -t 5 && exec bfdedup -q --temp --sitemap feed.xml)
}

PAGE='<url><loc>https://a.example/</loc></url>'

@test "a feed with the usual faults gives every link, with status 0" {
    printf '<item><title>%b</title><link>https://a.example/?x=%d&y=2</link></item>' \
        'It&rsquo;s' 1 'Q&A' 2 '\010' 3 'caf\351' 4 '<media:title/>' 5 >items
    echo "<rss><channel>$(<items)</channel></rss><script>a<b</script>" >feed.xml
    expect 0 "$(joined 'https://a.example/?x='{1..5}'&y=2')" read_quickly
    equal "$errors" ''
}

@test "a long namespace is not paid for at each use" {
    echo "<urlset xmlns:n='$(repeated 1000000 x)'><a$(repeated 100000 " n:a&=''")/>" >feed.xml
    echo "$(repeated 300000 '<n:b/>')$PAGE</urlset>" >>feed.xml
    expect 0 https://a.example/ read_quickly
}

@test "nor is a long default attribute" {
    echo "<!DOCTYPE urlset [<!ATTLIST b xmlns:n CDATA '$(repeated 1000000 x)'>]>" >feed.xml
    echo "<urlset>$(repeated 300000 '<b/>')$PAGE</urlset>" >>feed.xml
    expect 0 https://a.example/ read_quickly
}

@test "a long chain of entities is refused at once, and the next file is read" {
    seq 30000 | awk '{ printf "<!ENTITY e%d \"&e%d;\">", $1, $1 - 1 }' >entities
    echo "<!DOCTYPE urlset [<!ENTITY e0 'x'>$(<entities)]><urlset>&e30000;</urlset>" >feed.xml
    expect 3 '' read_quickly
    has "$errors" "nested deeper than 64 levels"
    expect 3 https://a.example/ bfdedup --temp --sitemap feed.xml - <<<"<urlset>$PAGE</urlset>"
}
