#!/bin/bash
# Checks that the sources compile against musl's headers: .ci/musl.sh COMPILER_ARGUMENT...
# Debian has none of the libraries built for musl, so nothing is linked.
set -euo pipefail

headers=$(mktemp -d)
trap 'rm -rf "$headers"' EXIT

# The libraries' headers and the kernel's, but none that glibc brings.
dpkg-query --listfiles libc6-dev | sed -nE 's,^/usr/include/([^/]*-linux-gnu[^/]*/)?([^/]+).*,\2,p' |
    sort -u >"$headers/glibc"
mkdir "$headers/common" "$headers/native"
ln -s /usr/include/* "$headers/common"
ln -s "/usr/include/$(gcc -print-multiarch)"/* "$headers/native"
for folder in common native; do (cd "$headers/$folder" && xargs rm -f <../glibc); done

musl-gcc -fsyntax-only -Werror -idirafter "$headers/common" -idirafter "$headers/native" "$@"
