#!/usr/bin/env bats
# Crawls that are cut short, on both stores. Only `make test-scrapy` runs this.

# shellcheck source=tests/cli/python.bash
source "$BATS_TEST_DIRNAME/python.bash"

setup() {
    use_python
}

@test "a crawl that is killed, stopped and cut off fetches all that stock Scrapy does" {
    script test_dupefilter Faults
}

@test "DeltaFetch fetches only the new items on the next night, also after a kill" {
    script test_deltafetch Nights
}
