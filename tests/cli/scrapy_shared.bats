#!/usr/bin/env bats
# DupeFilter under a stand-in for scrapy-redis's scheduler. Only `make test-scrapy` runs this.
# SHARED_SCHEDULER names another scheduler class to use.

# shellcheck source=tests/cli/python.bash
source "$BATS_TEST_DIRNAME/python.bash"

setup() {
    STORE=redis use_python
}

@test "with a shared queue, redirects, failures, stops and outages lose no page" {
    script test_dupefilter SharedQueue
}

@test "three workers fetch each page once, resume, and take over from each other" {
    script test_dupefilter Workers
}

@test "the filter lies where scrapy-redis's settings say, unless its options name a store" {
    script test_dupefilter Settings
}

@test "the guide's recipes switch a half-done crawl over, and fetch no page again" {
    script test_dupefilter Switching
}
