#!/bin/bash
# Runs the Redis tests with a server or a hiredis from conda-forge: .ci/version.sh PACKAGE=VERSION
set -euo pipefail
cd "$(dirname "$0")/.."

name=${1%%=*}
prefix=$PWD/.build/versions/${1/=/-}
[[ -d $prefix/conda-meta ]] ||
    micromamba create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "$1"

if [[ $name == libhiredis ]]; then
    export PKG_CONFIG_PATH=$prefix/lib/pkgconfig
    version=$(pkg-config --modversion hiredis)
    echo "hiredis $version"
    [[ $version == "${1#*=}".* ]]
    make BUILD=.build/hiredis PROGRAM=.build/hiredis/bfdedup CFLAGS='-O2 -g -Werror' \
        LDFLAGS="-Wl,-rpath,$prefix/lib" test ONLY=redis
else
    "$prefix/bin/$name" --version
    # The guide's tests also move a filter from this server to the system's.
    REDIS_SERVER=$prefix/bin/$name OTHER_SERVER=redis-server make test ONLY='cli/redis_ guide'
fi
