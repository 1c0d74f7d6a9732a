#!/usr/bin/env bats
# DupeFilter under Debian's Scrapy, on both stores. Only `make test-scrapy` runs this.

# shellcheck source=tests/cli/helpers.bash
source "$BATS_TEST_DIRNAME/helpers.bash"
# shellcheck source=tests/site.sh
source "$BATS_TEST_DIRNAME/../site.sh"

PAGES=200

setup() {
    enter_scratch
    start_site $PAGES
}

# crawl OPTIONS: with the log in the file `log`.
crawl() {
    PYTHONPATH=$ROOT/src/python PYTHONDONTWRITEBYTECODE=1 \
        /usr/bin/python3 -m scrapy runspider "$ROOT/tests/python/spider.py" -a "first=$SITE/0" \
        -s TELNETCONSOLE_ENABLED=0 -s DUPEFILTER_CLASS=bfdedup.DupeFilter \
        -s "BFDEDUP_OPTIONS=$1" 2>log
}

# crawls_once OPTION...
crawls_once() {
    local expected
    expected=$({ seq -f /%.0f 0 $((PAGES - 1)) && joined /0/form /0/form; } | sort)
    crawl "$*"
    equal "$(site_requests | sort)" "$expected"
    has "$(<log)" dupefilter/filtered

    # The next crawl fetches only what has been forgotten.
    bfdedup "$@" forget "$SITE/0"
    crawl "$*"
    equal "$(site_requests | sort)" "$(joined "$expected" /0 | sort)"
}

@test "Scrapy fetches each page once, on Redis" {
    start_redis
    crawls_once --redis "127.0.0.1:$PORT" --key site
}

@test "Scrapy fetches each page once, on a local file" {
    crawls_once --local seen.bf --normalize=default,www
}

@test "a wrong option stops Scrapy before it fetches, with bfdedup's message" {
    crawl '--local seen.bf --capacity plenty' || true # its status varies with its version
    has "$(<log)" 'bfdedup.Error: bfdedup: ' --capacity
    equal "$(site_requests)" ''
}
