#!/bin/sh
# Builds .build/bfdedup_VERSION_ARCH.deb, with the dependencies that the binary really has.
set -eu
umask 022

version=$1
work=$PWD/.build/deb
root=$work/root
python_dir=/usr/lib/python3/dist-packages
rm -rf "$root"
mkdir -p "$root/DEBIAN" "$work/debian"

${MAKE:-make} --no-print-directory install BUILD=.build/deb PROGRAM=.build/deb/bfdedup \
    DESTDIR="$root" PREFIX=/usr ZSHDIR=/usr/share/zsh/vendor-completions \
    PYTHONDIR=$python_dir \
    CFLAGS="$(dpkg-buildflags --get CFLAGS)" CPPFLAGS="$(dpkg-buildflags --get CPPFLAGS)" \
    LDFLAGS="$(dpkg-buildflags --get LDFLAGS)"
strip "$root/usr/bin/bfdedup"
gzip -9n "$root"/usr/share/man/man*/*
install -Dm644 README "$root/usr/share/doc/bfdedup/README"

# dpkg-shlibdeps insists on a source package around it.
echo "Source: bfdedup" >"$work/debian/control"
depends=$(cd "$work" && dpkg-shlibdeps -O root/usr/bin/bfdedup)

# Python leaves compiled copies of the package, of which dpkg knows nothing.
printf '#!/bin/sh\nrm -rf %s/bfdedup/__pycache__\n' $python_dir >"$root/DEBIAN/prerm"
chmod 755 "$root/DEBIAN/prerm"

# libarchive is loaded with dlopen, which dpkg-shlibdeps cannot see.
cat >"$root/DEBIAN/control" <<CONTROL
Package: bfdedup
Version: $version
Architecture: $(dpkg --print-architecture)
Maintainer: ${DEBFULLNAME:-bfdedup maintainers} <${DEBEMAIL:-root@localhost}>
Installed-Size: $(du -sk "$root/usr" | cut -f1)
Depends: ${depends#shlibs:Depends=}, libarchive13 | libarchive13t64
Suggests: redis-server, ca-certificates
Section: utils
Priority: optional
Description: print each URL once, ever
 Checks lines against a Bloom filter in plain Redis or in a local file, and
 prints the new ones. Many processes can share a filter, and each URL goes to
 one of them.
CONTROL
dpkg-deb --root-owner-group --build "$root" .build
