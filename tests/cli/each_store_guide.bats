#!/usr/bin/env bats
# shellcheck source=tests/cli/helpers.bash
source "$BATS_TEST_DIRNAME/helpers.bash"
# shellcheck source=tests/site.sh
source "$BATS_TEST_DIRNAME/../site.sh"

setup() {
    use_store
}

# recipe HEADING [N]: runs it, with shorter delays.
recipe() {
    sh -c "$(guide_example "$@" | sed -E 's/delay [0-9]s/delay 10ms/')"
}

@test "fetching each URL once" {
    start_site 3
    site_pages 4 >urls.txt
    for _ in 1 2; do expect 3 '' recipe 'Fetching each URL once'; done
    equal "$(site_requests | sort | xargs)" "/0 /1 /2 /3 /3"
    equal "$(uniq failed.txt)" "$SITE/3"
    has "$(<"${SITE#http://}/2")" "page 2"
}

# stand_in NAME SCRIPT: a program of that name, for a recipe to call.
stand_in() {
    mkdir -p bin
    joined '#!/bin/sh' "$2" >"bin/$1"
    chmod +x "bin/$1"
    PATH=$PWD/bin:$PATH
}

# shellcheck disable=SC2016 # the stand-in's shell expands it
@test "a fetcher that hangs" {
    joined good hangs >urls.txt
    stand_in wget '[ "$3" = good ] || exec sleep 600'
    expect 3 '' sh -c "$(guide_example 'Fetching each URL once' | sed 's/ 600 / 1 /; s/ 1s / 1ms /')"
    has "$errors" "exited with status 124"
    expect 0 hangs bfdedup urls.txt
}

# Saves the guide's script. Its curl finds every host at the site that the test has started.
use_fetch() {
    guide_example 'Dead links' >fetch
    chmod +x fetch
    joined "connect-to = \"::${SITE#http://}\"" 'noproxy = "*"' >.curlrc
    export CURL_HOME=$PWD TMPDIR=$PWD
}

@test "dead links" {
    start_site 2
    use_fetch
    joined "$SITE"/{0,1,gone,busy} >urls.txt
    stand_in curl "case \$* in *busy) printf 503 ;; *) exec $(command -v curl) \"\$@\" ;; esac"
    expect 3 '' recipe 'Dead links' 2
    rm bin/curl
    for _ in 1 2; do expect 0 '' recipe 'Dead links' 2; done
    equal "$(site_requests | xargs)" "/0 /1 /gone /busy"
    equal "$(<dead.txt)" "$(joined "$SITE"/{gone,busy})"
    equal "$(grep -c '<title>' pages.html)" 2
}

@test "a fleet of polite fetchers" {
    local k pids=() host
    start_site 3
    use_fetch
    joined http://{a..h}.example/{0..2} >urls.txt
    stand_in curl "for url; do :; done; echo \"\$url\" >>asked.\$k; exec $(command -v curl) \"\$@\""
    for k in 1 2 3; do
        k=$k n=3 recipe 'A fleet of polite fetchers' 3>&- &
        pids+=($!)
    done
    for k in "${pids[@]}"; do wait "$k"; done
    equal "$(sort asked.{1,2,3})" "$(<urls.txt)"
    for host in {a..h}; do equal "$(grep -l "//$host" asked.* | wc -l)" 1; done
    equal "$(cat pages.*.html | grep -c '<title>')" 24
}

@test "a recon list" {
    joined https://a.example/{item/1,item/22/,logo.PNG?v=1,,index.php,'s?q=a.png','S?q=2','s?p=1'} \
        http://a.example/{item/3,a.css} | sed 's/$/\r/' | iconv -t UTF-16 >urls.txt
    expect 0 "$(joined https://a.example/{item/1,,'s?q=a.png','s?p=1'})" recipe 'A recon list'
}

@test "what is new and what is gone" {
    joined https://a.example/{kept,gone,gone#again} >week1.txt
    joined https://A.example/{new,kept} >week2.txt
    recipe 'What is new and what is gone'
    equal "$(<new.txt) $(<gone.txt)" "https://A.example/new https://a.example/gone"
    mv week2.txt week1.txt
    joined https://a.example/{new,gone} >week2.txt
    recipe 'What is new and what is gone'
    equal "$(<new.txt) $(<gone.txt)" "https://a.example/gone https://A.example/kept"
}

# shellcheck disable=SC2016 # the stand-in's shell expands it
@test "alerting on a failed job" {
    stand_in mail 'echo "$2"'
    check() { sh -c "$(guide_example 'Alerting on a failed job')"; }
    expect 0 'the nightly job failed' check
    bfdedup --stats-file night.json </dev/null
    expect 0 '' check
    jq '.time -= 27 * 3600' night.json >old.json
    mv old.json night.json
    expect 0 'the nightly job failed' check
    refuses "cannot connect" bfdedup -r "unix://$PWD/none" --stats-file night.json
    expect 0 'the nightly job failed' check
}

# shellcheck disable=SC2016 # the stand-in's shell expands it
@test "following a podcast" {
    cat >feed.xml <<'END'
<rss xmlns:media="http://search.yahoo.com/mrss/"><channel><link>https://a.example</link>
<item><link>https://a.example/</link><guid>1</guid>
  <enclosure url="/cover.jpg" type="image/jpeg"/><enclosure url="/1.mp3" type="audio/mpeg"/></item>
<item><link>https://a.example/</link><guid>2</guid>
  <media:group><media:content url="/2.mp3" type="audio/mpeg"/></media:group></item>
</channel></rss>
END
    stand_in wget 'echo "$3"'
    export feed=file://$PWD/feed.xml
    expect 0 "$(joined https://a.example/{1,2}.mp3)" recipe 'Following a podcast'
    sed -i 's/mp3/ogg/g' feed.xml
    expect 0 '' recipe 'Following a podcast'
}

@test "why a URL was dropped" {
    bfdedup insert --normalize 'https://a.example/post#top'
    expect 0 "$(guide_example 'Why a URL was dropped' 2)" sh -c "$(guide_example 'Why a URL was dropped')"
}

@test "figures for Prometheus" {
    bfdedup insert a b
    sh -c "$(guide_example 'Figures for Prometheus')"
    has "$(<bfdedup.prom)" $'bfdedup_items 2\n' $'bfdedup_lifetime_new 2\n' bfdedup_expected_drops
    expect 1 '' grep -vE '^bfdedup_[a-z_]+ [0-9.e+-]+$' bfdedup.prom
}

@test "forgetting one site" {
    joined https://a.example/1 https://a.example.org/ http://a.example >found.txt
    expect 0 "$(<found.txt)" sh -c "$(guide_example 'Forgetting one site')"
    sh -c "$(guide_example 'Forgetting one site' 2)"
    expect 0 "$(joined https://a.example/1 http://a.example)" bfdedup found.txt
}

# shellcheck disable=SC2016 # the stand-in's shell expands it
@test "a dataset on two machines" {
    local k
    records() { printf '{"url":"https://%s"}\n' "$@"; }
    mkdir -p 1/shards
    records {a..h}.example/{old,1} ads.example/1 | gzip >1/shards/x.jsonl.gz
    records {a..h}.example/{1,2} www.ads.example/2 | gzip >1/shards/y.jsonl.gz
    echo '0.0.0.0 ads.example' >1/blocklist.txt
    bfdedup insert -l 1/last-month.bf https://{a..h}.example/old
    cp -r 1 2
    for k in 1 2 1; do (cd $k && k=$k recipe 'A dataset on two machines'); done
    equal "$(sort {1,2}/new/{x,y}.jsonl)" "$(records {a..h}.example/{1,2})"
    within "$(cat 2/new/* | wc -l)" 2 14

    stand_in ssh 'cd "$1" && shift && exec "$@"'
    cd 1
    other=../2 recipe 'A dataset on two machines' 2
    expect 0 https://ads.example/1 bfdedup contains -v -l this-month.bf https://{{a..h}.example/{old,1,2},ads.example/1}
}

@test "a recursive crawl ends by itself and reaches every page, however often it is killed" {
    local pages pid kills=0
    pages=$(sized 60 1500)
    start_site "$pages"
    use_fetch
    printf '%s\n%s\n%s' http://offsite.example/offsite "$SITE/dead" "$SITE/0" >links.txt
    while :; do
        site=127.0.0.1 setsid sh -c "$(guide_example 'A recursive crawl')" 2>>err 3>&- &
        pid=$!
        track
        # More than the jobs in flight, so that each try gets further.
        until_true has_fetched_or_ended "$pid" $(($(site_requests | wc -l) + 15 + RANDOM % (pages / 10)))
        kill -9 -- "-$pid" 2>/dev/null || true
        if wait "$pid" 2>/dev/null; then break; fi
        kills=$((kills + 1))
        within "$kills" 1 "$pages"
    done
    within "$kills" 1 "$pages"
    equal "$(site_requests | sort -u)" "$({ seq -f /%.0f 0 $((pages - 1)) && echo /dead; } | sort)"
    within "$(site_requests | grep -c dead)" 1 2 # a kill may come before it is remembered
}

@test "a recursive crawl fails if bfdedup does" {
    touch links.txt
    site=x BFDEDUP_REDIS=unix://$PWD/none BFDEDUP_LOCAL='' \
        refuses "cannot connect" sh -c "$(guide_example 'A recursive crawl')"
}

@test "a crawler pipeline" {
    # shellcheck disable=SC2317 # the recipe calls it
    katana() { printf '{"request":{"endpoint":"%s"}}\n' http://a.example http://A.example/ ''; }
    export -f katana
    expect 3 '' bash -c "$(guide_example 'A crawler pipeline')"
    equal "$(cat new.jsonl rejects.jsonl)" "$(katana | sed 2d)"
}

@test "a cron job" {
    mkdir incoming
    joined a b a | gzip >incoming/1.txt.gz
    refuses "does not exist" sh -c "$(guide_example 'A cron job')"
    bfdedup create
    sh -c "$(guide_example 'A cron job')"
    joined b c | gzip >incoming/2.txt.gz
    sh -c "$(guide_example 'A cron job')"
    equal "$(<queue.txt)" "$(joined a b c)"
    expect 0 c bfdedup -l backup.bf contains c
}

@test "a nightly report" {
    seq 150 >found.txt
    stand_in mail 'test -e server_is_up && cat'
    night() { sh -c "$(guide_example 'A nightly report')"; }
    expect 2 '' night
    touch server_is_up
    expect 0 "$(seq 100)" night
    expect 0 "$(seq 101 150)" night
    rm server_is_up
    expect 0 '' night
}

@test "asking from a program" {
    joined good bad good >urls.txt
    # shellcheck disable=SC2317 # the recipe calls it
    fetch() { cat >/dev/null && echo "$1" && [[ $1 == good ]]; }
    export -f fetch
    for _ in 1 2 3; do bash -c "$(guide_example 'Asking from a program')" >>fetched 3>&-; done
    equal "$(<fetched)" "$(joined good bad bad bad)"
}

@test "a one-off" {
    joined http://a.example/ b >a.txt
    joined HTTP://A.example c | gzip >b.txt.gz
    for _ in 1 2; do sh -c "$(guide_example 'A one-off')"; done
    equal "$(<unique.txt)" "$(joined http://a.example/ b c)"
}

@test "moving from the Python script" {
    joined a b >urls.txt
    if [[ $STORE == redis ]]; then cli setbit bfdedup 97 1; else bfdedup insert --scheme simplehash a; fi
    expect 0 b sh -c "$(guide_example 'Moving from the Python script')"
}

@test "wrong seeds or bits" {
    [[ $STORE == redis ]] || return 0
    cli setbit bfdedup 97 1
    bfdedup insert --scheme simplehash --seeds 1,2 --bits 26 b
    refuses 'RENAME the key back; see "Wrong seeds or bits"' bfdedup --seeds 5,7
    refuses 'RENAME the key back' bfdedup --bits 25
    server=redis://$BFDEDUP_REDIS key=bfdedup bits=25 \
        sh -ec "$(guide_example 'Wrong seeds or bits' && guide_example 'Wrong seeds or bits' 2)"
    expect 0 c bfdedup --scheme simplehash --seeds 5,7 <<<$'a\nc'
}

@test "leaving simplehash" {
    joined a b b >urls.txt
    if [[ $STORE == redis ]]; then cli setbit bfdedup 97 1; else bfdedup insert --scheme simplehash a; fi
    expect 0 b sh -c "$(guide_example 'Leaving simplehash')"
    expect 0 '' sh -c "$(guide_example 'Leaving simplehash')"
    selects_none --scheme simplehash b
}

@test "moving from anew" {
    joined a b >seen.txt
    joined b c c >found.txt
    expect 0 c sh -c "$(guide_example 'Moving from anew')"
    equal "$(<seen.txt)" "$(joined a b c)"
}

@test "moving a filter, to another kind of server if OTHER_SERVER names one" {
    bfdedup insert a
    REDIS_SERVER=${OTHER_SERVER:-${REDIS_SERVER:-}} start_redis
    new_server=:$PORT sh -ec "$(guide_example 'Moving a filter')"
    expect 0 b bfdedup -r ":$PORT" <<<$'a\nb'
}

@test "mending a damaged filter from a backup" {
    urls 200000 >in
    bfdedup insert -l backup.bf -i in
    bfdedup import backup.bf
    if [[ $STORE == redis ]]; then
        cli del "$(cli --scan --pattern 'bfdedup:{7}:*' | grep -v ':head$' | head -1)"
    else
        dd if=/dev/zero of=filter.bf bs=4096 seek=$(($(wc -c <filter.bf) * 3 / 4 / 4096)) count=8 conv=notrunc
    fi
    refuses "check --repair" bfdedup export other.bf
    recipe 'WHEN A RUN STOPS'
    expect 1 '' bfdedup contains -v -i in
}
