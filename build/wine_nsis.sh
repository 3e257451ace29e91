#!/bin/bash
# wine_nsis.sh FOLDER: NSIS as Windows has it, compiled from Debian's source. build/wine.py runs this in its tree.
# Debian's own makensis is for Linux, and accepts paths that the one for Windows does not.
set -eu
nsis=$1 scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
apt-get -qq -o APT::Sandbox::User=root source --download-only nsis
tar --extract --strip-components=1 --file nsis_*.orig.tar.*
# This writes the configuration headers. scons cannot itself cross-compile makensis.
scons --help NSIS_CONFIG_CONST_DATA_PATH=no >/dev/null 2>&1 || true
cat >offsets.h <<'END'
#include <windows.h>
#undef FIELD_OFFSET /* MinGW's takes only constants */
#define FIELD_OFFSET(type, field) ((LONG)(LONG_PTR) & ((type *)0)->field)
END

mkdir -p "$nsis/Bin"
cp --recursive --dereference /usr/share/nsis/. "$nsis"
cd Source
rm validateunicode.cpp
flags=(-w -DUNICODE -D_UNICODE -DMAKENSIS -DCOMPRESS_MF_BT -DNSISCALL=__stdcall -I../build/urelease/config)
x86_64-w64-mingw32-gcc "${flags[@]}" -c crc32.c bzip2/{blocksort,bzlib,compress,huffman}.c
find 7zip -name '*.cpp' -exec x86_64-w64-mingw32-g++ "${flags[@]}" -std=c++14 -O2 -c {} +
x86_64-w64-mingw32-g++ "${flags[@]}" -std=c++14 -include ../offsets.h -static -municode ./*.cpp ./*.o \
  -lz -lshlwapi -lversion -loleaut32 -lgdi32 -o "$nsis/Bin/makensis.exe"
