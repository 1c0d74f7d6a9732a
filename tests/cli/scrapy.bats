#!/usr/bin/env bats
# The package with Scrapy, aiohttp and gevent, on Redis. Only `make test-scrapy` runs this.

# shellcheck source=tests/cli/python.bash
source "$BATS_TEST_DIRNAME/python.bash"

setup() {
    STORE=redis use_python
}

@test "DupeFilter fetches each page once, and its settings are checked" {
    script test_dupefilter Basics
}

@test "with no saved queue, redirects, failures, stops and outages lose no page" {
    script test_dupefilter NoQueue
}

@test "with JOBDIR, they lose no page, and the crawl resumes" {
    script test_dupefilter JobDir
}

@test "DeltaFetch remembers a page only when all that it gave is safe" {
    script test_deltafetch Rules
}

@test "200 aiohttp tasks fetch each page once, and their loop runs while Redis is paused" {
    script test_async Aiohttp
}

@test "greenlets share a filter under gevent" {
    script test_module Gevent
}
