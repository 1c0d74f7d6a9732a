#!/usr/bin/env bats
# Crawls that are cut short, on both stores. Only `make test-scrapy` runs this.

# shellcheck source=tests/cli/python.bash
source "$BATS_TEST_DIRNAME/python.bash"

BATS_TEST_TIMEOUT=$(sized 300 1800)
export BATS_TEST_TIMEOUT

setup() {
    use_python
}

# Each store gets seeds of its own. ORACLE_SEEDS is how many.
@test "crawls of random sick sites, cut short at random, get all that stock Scrapy does" {
    local first=0
    [[ $STORE == redis ]] || first=1000
    script oracle $first "${ORACLE_SEEDS:-$(sized 4 120)}"
}

@test "DeltaFetch fetches only the new items on the next night, also after a kill" {
    script test_deltafetch Nights
}
