#!/usr/bin/env bats
# The rules through the whole program. The unit tests have their exact forms.
# shellcheck source=tests/cli/helpers.bash
source "$BATS_TEST_DIRNAME/helpers.bash"

setup() {
    enter_scratch
    export BFDEDUP_LOCAL=$SCRATCH/filter.bf
}

@test "the default rules merge nothing that the WHATWG URL standard keeps apart" {
    node "$BATS_TEST_DIRNAME/whatwg_urls.js" 60000 1 >labelled
    bfdedup --normalize -d tab --field 2 labelled >printed
    equal "$(diff <(grep ^first labelled) <(grep ^first printed))" ''
    within "$(grep -c ^first printed)" 15000 60000
    # Nor do they pass by merging nothing.
    within "$(grep -c ^again printed)" 0 $(($(grep -c ^again labelled) / 3))
}

@test "a new filter has the revision that keeps doubtful URLs apart" {
    joined 'http://a.test/?id=6&#038;p='{1,2} 'http://a.test/b?utm_source=x 2026-'{01-01,12-24} \
        http://a.test/{'x\y/../z',z} http:///{a.test/../,}b.test file:///{C:/../,}x \
        ipfs://Qm{AbC,abc} 'http://a.test/p?utm_source=x;id='{5,6} >pairs
    expect 0 "$(<pairs)" bfdedup --normalize pairs
    expect 0 '' bfdedup --normalize=default <<<'HTTP://a.test:80/./z?utm_source=x#top'
}

@test "the opt-in rules merge their spellings, and the first is printed as it came" {
    local firsts=(http://bücher.test/ A.test/x 'http://a.test/a b?x&amp;y' 'http://a.test/s;jsessionid=1'
        'http://a.test/v?id=1')
    joined "${firsts[@]}" http://xn--bcher-kva.test./ 'a.test/x#top' 'http://a.test/a%20b?x&y' \
        'http://a.test/s?PHPSESSID=2' 'http://a.test/v?id=2' >spellings
    expect 0 "$(<spellings)" bfdedup --normalize -l default.bf spellings
    expect 0 "$(joined "${firsts[@]}")" bfdedup --normalize=default,host,bare,escapes,session,values spellings
}

@test "--ignore-param needs no rule" {
    joined 'http://a.test/?ref=1&id=1' 'http://a.test/?id=1&t_x=2' 'http://a.test/?id=2&ref=1' >urls
    expect 0 "$(sed 2d urls)" bfdedup --ignore-param ref --ignore-param 't_*' urls
}

@test "a filter made with revision 1 keeps it, and --normalize agrees with it" {
    gzip -dc "$ROOT/tests/data/format-1-blocked.bf.gz" >filter.bf
    joined 'https://example.com/x\y/../1' 'https://example.com/2?utm_source=x;id=5' >merged
    expect 0 "$(<merged)" bfdedup contains --normalize -i merged
    expect 0 '' bfdedup --normalize merged
    expect 0 '' bfdedup merged
}
