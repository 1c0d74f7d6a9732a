#!/usr/bin/env bats
# The Python package with only the standard library, by the scripts in tests/python.

# shellcheck source=tests/cli/python.bash
source "$BATS_TEST_DIRNAME/python.bash"
# shellcheck source=tests/site.sh
source "$BATS_TEST_DIRNAME/../site.sh"

setup() {
    use_python
}

@test "the original script's main loop prints 1, in the filter that it names" {
    expect 0 1 script original_loop
    equal "$errors" ''
    if [[ $STORE == redis ]]; then export BFDEDUP_KEY=crawl; else BFDEDUP_LOCAL+=.crawl; fi
    equal "$(info items)" 3
}

@test "eight Python threads fetch each page once" {
    local pages
    pages=$(sized 200 1500)
    start_site "$pages"
    script threaded_crawl "$SITE/0"
    equal "$(site_requests | sort)" "$(seq -f /%.0f 0 $((pages - 1)) | sort)"
    equal "$(info items)" "$pages"
}

@test "Python gets its answers, whatever the text" {
    script test_module Asking
}

@test "Ctrl-C in Python spares the coprocess, and leaves replies in step" {
    script test_module Interruption
}

@test "a coprocess that dies raises an exception with its message" {
    script test_module Death
}

@test "a coprocess ends with its filter or its program, and stays with the parent of a fork" {
    script test_module Lifetime
}

@test "what Python has inserted is seen by all, and a filter can be passed to any worker" {
    script test_module Sharing
}

@test "after an outage, Python's calls work again" {
    script test_module Outage
}

@test "asyncio gets the same answers, shares round trips, and gives up cancelled claims" {
    script test_async Asking
}
