#!/bin/bash
# `make test-all`: every test, the slow ones too, also under the sanitizers and on other versions,
# and the fuzzers and the soak at their full length.
set -uo pipefail
cd "$(dirname "$0")/.." || exit
source .ci/stages.sh

stage make test
export SLOW=1
stage make test
stage make test-sanitized
stage make test-scrapy
stage make fuzz
stage make soak
on_other_versions
finish
