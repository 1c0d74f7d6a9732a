#!/bin/bash
# `make test-all`: every test, the slow ones too, also under the sanitizers and on other versions.
set -uo pipefail
cd "$(dirname "$0")/.." || exit
source .ci/stages.sh

export SLOW=1
stage make test
stage make test-sanitized
on_other_versions redis-server=6.2 redis-server=8 valkey-server=9 libhiredis=1
finish
