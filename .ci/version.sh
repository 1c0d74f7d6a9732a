#!/bin/bash
# Runs the Redis tests with a server or a hiredis from conda-forge: .ci/version.sh PACKAGE=VERSION
# It takes a few of their files, or most with SLOW=1. With scrapy or python, it runs the Python
# tests. The newest Python, which is plain `python`, may be too new for Scrapy, and goes without.
set -euo pipefail
cd "$(dirname "$0")/.."

# The guide's tests also move a filter from that server to the system's.
only='unit/test_redis cli/redis_server cli/redis_client guide'
[[ -z ${SLOW:-} ]] || only='redis cli/each_store_ slow_each_store_clock slow_each_store_millions'
export STORES=redis

name=${1%%=*}
prefix=$PWD/.build/versions/${1/=/-}
packages=("$1")
[[ $1 != scrapy && $1 != python=* ]] || packages+=(scrapy redis-py aiohttp gevent)
[[ -d $prefix/conda-meta ]] || micromamba create --quiet --yes --prefix "$prefix" \
    --override-channels --channel conda-forge "${packages[@]}"

if [[ $1 == python ]]; then
    "$prefix/bin/python" --version
    TEST_PYTHON=$prefix/bin/python make test ONLY=python
elif [[ $name == scrapy || $name == python ]]; then
    "$prefix/bin/python" -m scrapy version --verbose | grep -E '^(Scrapy|Python)'
    ORACLE_SEEDS=12 TEST_PYTHON=$prefix/bin/python make test ONLY='python scrapy'
elif [[ $name == libhiredis ]]; then
    export PKG_CONFIG_PATH=$prefix/lib/pkgconfig
    version=$(pkg-config --modversion hiredis)
    echo "hiredis $version"
    [[ $version == "${1#*=}".* ]]
    make BUILD=.build/hiredis PROGRAM=.build/hiredis/bfdedup CFLAGS=-O0 WERROR=-Werror \
        LDFLAGS="-Wl,-rpath,$prefix/lib" test ONLY="$only"
elif [[ $name == kvrocks ]]; then
    "$prefix/bin/$name" --version
    KVROCKS=$prefix/bin/$name SLOW=1 make test ONLY=kvrocks
else
    "$prefix/bin/$name" --version
    REDIS_SERVER=$prefix/bin/$name OTHER_SERVER=redis-server make test ONLY="$only"
fi
