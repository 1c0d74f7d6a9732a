#!/bin/bash
# Installs bfdedup outside the checkout, runs its main job on both stores, and removes it again:
# .ci/installed.sh deb|tarball|clone|wheel|pip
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

# check_package PREFIX PYTHON: runs the README's example with an empty PATH, and again with a broken
# bfdedup on it.
check_package() (
    sed -n '/^    from bfdedup import/,/^$/s/^    //p' README >"$SCRATCH/example.py"
    cd "$SCRATCH"
    PATH='' "$2" example.py | diff <(echo new) -
    mkdir decoy
    ln -s /bin/false decoy/bfdedup
    PATH=$PWD/decoy "$2" example.py | diff /dev/null -
    folder=$("$2" -c 'import bfdedup; print(*bfdedup.__path__)')
    [[ $folder == "$1"/lib/* && -f $folder/py.typed ]]
)

# check_installation PREFIX
check_installation() {
    start_redis
    check_job "$1/bin/bfdedup" --redis "127.0.0.1:$PORT"
    check_job "$1/bin/bfdedup" --local seen.bf
}

# check_files PREFIX
check_files() {
    ls "$1"/share/man/{man1/bfdedup.1,man5/bfdedup-format.5,man7/bfdedup-{changes,guide,performance,python}.7}* \
        "$1"/share/bash-completion/completions/bfdedup "$1"/share/zsh/*/_bfdedup
}

# from_source FOLDER PYTHON: with `false` for Python, as on a system that has none.
from_source() {
    make -C "$1" install PREFIX="$SCRATCH/prefix" PYTHON="$2" >/dev/null
    mv "$1" "$SCRATCH/moved"
    check_files "$SCRATCH/prefix"
    check_installation "$SCRATCH/prefix"
    # The prefix stands for ~/.local.
    [[ $2 == false ]] || PYTHONUSERBASE=$SCRATCH/prefix check_package "$SCRATCH/prefix" "$2"
    make -C "$SCRATCH/moved" uninstall DESTDIR="$SCRATCH" PREFIX=/prefix PYTHON="$2" >/dev/null
    diff /dev/null <(find "$SCRATCH/prefix" ! -type d -o -name bfdedup)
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
    check_package /usr /usr/bin/python3
}

# with_pip REQUIREMENT: in a fresh venv, with no index to download from.
with_pip() {
    local venv=$SCRATCH/venv
    /usr/bin/python3 -m venv "$venv"
    (cd "$SCRATCH" && "$venv/bin/pip" install --quiet --no-index --no-cache-dir "$1")
    check_installation "$venv"
    check_package "$venv" "$venv/bin/python"
    "$venv/bin/pip" show bfdedup | grep -x "Version: $("$venv/bin/bfdedup" --version | cut -d' ' -f2)"
    diff /dev/null <(readelf --dynamic "$venv/bin/bfdedup" | grep NEEDED | grep -vE 'lib[cm]\.so|ld-linux')
    ls "$venv"/lib/*/site-packages/bfdedup-*/licenses/{libhiredis-dev,libssl-dev,Apache-2.0}
    tar -cJf "$SCRATCH/list.tar.xz" -C "$SCRATCH" example.py # which takes libarchive
    "$venv/bin/bfdedup" -q --temp "$SCRATCH/list.tar.xz" | grep 'import BloomFilter'
    "$venv/bin/pip" uninstall --quiet --yes bfdedup
    diff /dev/null <(find "$venv" -name '*bfdedup*')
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
wheel)
    rm -f .build/*.whl
    make deps wheel
    with_pip "$PWD"/.build/*.whl
    ;;
pip) with_pip "git+file://$PWD#subdirectory=src/python" ;;
*) echo "usage: $0 deb|tarball|clone|wheel|pip" >&2 && exit 2 ;;
esac
