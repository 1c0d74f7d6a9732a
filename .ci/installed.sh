#!/bin/bash
# Installs bfdedup outside the checkout, runs its main job on both stores, and removes it again:
# .ci/installed.sh deb|tarball|clone
set -euo pipefail
cd "$(dirname "$0")/.."

BUILD=$PWD/.build/release
SCRATCH=$(mktemp -d)
# shellcheck source=tests/servers.sh
source tests/servers.sh
trap 'stop_all; rm -rf "$SCRATCH"' EXIT

as_root() {
    if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# check_job PROGRAM STORE_OPTION...
check_job() (
    cd "$SCRATCH"
    printf '%s\n' a b a | "$@" | diff <(printf '%s\n' a b) -
    printf '%s\n' b c | "$@" | diff <(printf '%s\n' c) -
)

# check_module PREFIX PYTHON: after check_installation, whose filter it asks.
check_module() (
    cd "$SCRATCH"
    PATH=$1/bin:$PATH "$2" - "$1" <<'END'
import sys
import bfdedup

assert bfdedup.__file__.startswith(sys.argv[1] + "/lib/"), bfdedup.__file__
seen = bfdedup.BloomFilter("--local", "seen.bf")
assert [seen.add(text) for text in "cdd"] == [False, True, False]
END
)

# check_installation PREFIX
check_installation() {
    start_redis
    check_job "$1/bin/bfdedup" --redis "127.0.0.1:$PORT"
    check_job "$1/bin/bfdedup" --local seen.bf
}

# check_files PREFIX
check_files() {
    ls "$1"/share/man/{man1/bfdedup.1,man5/bfdedup-format.5,man7/bfdedup-{guide,performance}.7}* \
        "$1"/share/bash-completion/completions/bfdedup "$1"/share/zsh/*/_bfdedup
}

# from_source FOLDER PYTHON: with `false` for Python, as on a system that has none.
from_source() {
    make -C "$1" install PREFIX="$SCRATCH/prefix" PYTHON="$2" >/dev/null
    mv "$1" "$SCRATCH/moved"
    check_files "$SCRATCH/prefix"
    check_installation "$SCRATCH/prefix"
    # The prefix stands for ~/.local.
    [[ $2 == false ]] || PYTHONUSERBASE=$SCRATCH/prefix check_module "$SCRATCH/prefix" "$2"
    make -C "$SCRATCH/moved" uninstall DESTDIR="$SCRATCH" PREFIX=/prefix PYTHON="$2" >/dev/null
    diff /dev/null <(find "$SCRATCH/prefix" -type f)
}

from_deb() {
    if [[ -e /usr/bin/bfdedup ]]; then
        echo "bfdedup is installed here already, and this check would remove it" >&2
        exit 1
    fi
    rm -f .build/*.deb
    make deps deb
    dpkg-deb --field .build/*.deb Depends | grep 'libbsd.*libhiredis.*libarchive'
    [[ $(dpkg-deb --field .build/*.deb Depends Recommends) != *python* ]]
    # Some systems have dpkg leave out manuals, so the files are looked for in the package.
    dpkg-deb --extract .build/*.deb "$SCRATCH/contents"
    check_files "$SCRATCH/contents/usr"
    trap 'stop_all; rm -rf "$SCRATCH"; as_root dpkg --remove bfdedup' EXIT
    as_root dpkg --install .build/*.deb
    check_installation /usr
    check_module /usr /usr/bin/python3
}

case $1 in
deb) from_deb ;;
tarball)
    rm -f .build/*.tar.gz
    make dist
    tar -xf .build/*.tar.gz -C "$SCRATCH"
    from_source "$SCRATCH"/bfdedup-* /usr/bin/python3
    ;;
clone)
    git clone --quiet . "$SCRATCH/clone"
    from_source "$SCRATCH/clone" false
    ;;
*) echo "usage: $0 deb|tarball|clone" >&2 && exit 2 ;;
esac
