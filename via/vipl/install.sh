#!/bin/sh
# Builds libvipl and installs it with its header and its pkg-config file.
# Usage: install.sh [PREFIX]. The prefix is /usr/local by default, and DESTDIR is honoured.
# LIBDIR is the directory of libraries under the prefix, lib by default.
set -eu

here=$(cd "$(dirname "$0")" && pwd)
prefix=$(realpath -m -s "${1:-/usr/local}")
libdir=${LIBDIR:-lib}
root=${DESTDIR:-}$prefix
target=$(realpath -m "${CARGO_TARGET_DIR:-$here/../../target}")

cargo build --release --manifest-path "$here/Cargo.toml" --target-dir "$target"
version=$(cargo pkgid --manifest-path "$here/Cargo.toml" | sed 's/.*[#@]//')

install -D -m 755 "$target/release/libvipl.so" "$root/$libdir/libvipl.so"
install -D -m 644 "$target/release/libvipl.a" "$root/$libdir/libvipl.a"
install -D -m 644 "$here/include/vipl.h" "$root/include/vipl.h"
mkdir -p "$root/$libdir/pkgconfig"
sed "s|@PREFIX@|$prefix|; s|@LIBDIR@|$libdir|; s|@VERSION@|$version|" "$here/vipl.pc.in" \
    >"$root/$libdir/pkgconfig/vipl.pc"
