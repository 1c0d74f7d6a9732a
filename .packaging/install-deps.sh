#!/bin/sh
# Installs the Debian or Ubuntu packages that the given make targets need, if any are missing.
set -eu

packages="gcc libc6-dev pkg-config libhiredis-dev libbsd-dev libxxhash-dev zlib1g-dev libzstd-dev
    libssl-dev libarchive-dev"
for_tests="redis-server redis-tools bats libcmocka-dev libjson-c-dev liburiparser-dev openssl zstd
    jq procps bsdutils zsh xz-utils bzip2 lz4 zip faketime curl wget python3 nodejs strace"
for_crawls="python3-scrapy python3-redis python3-aiohttp python3-gevent"

for target in "${@:-test}"; do
    case $target in
    test | test-sanitized) packages="$packages $for_tests" ;;
    test-scrapy | soak) packages="$packages $for_tests $for_crawls" ;;
    bench) packages="$packages $for_tests gawk python3-redis" ;;
    fuzz) packages="$packages $for_tests clang libclang-rt-dev" ;;
    test-all) packages="$packages $for_tests $for_crawls clang libclang-rt-dev" ;;
    lint) packages="$packages $for_tests clang-format clang-tidy shellcheck mandoc flake8 mypy" ;;
    check-musl) packages="$packages musl-tools" ;;
    ci) packages="$packages ccache git python3-venv" ;;
    wheel) packages="$packages python3" ;;
    deb) packages="$packages dpkg-dev" ;;
    esac
done

if ! command -v apt-get >/dev/null; then
    echo "make deps knows only Debian and Ubuntu; install the likes of: $packages" >&2
    exit 1
fi

missing=
for package in $packages; do
    case $(dpkg-query -W -f '${db:Status-Status} ' "$package" 2>/dev/null || true) in
    installed* | *" installed"*) ;;
    *) missing="$missing $package" ;;
    esac
done
[ -n "$missing" ] || exit 0

as_root() {
    if [ "$(id -u)" -eq 0 ]; then "$@"; else sudo "$@"; fi
}

echo "Installing:$missing"
as_root apt-get update -qq
# shellcheck disable=SC2086 # a list of words
as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing
