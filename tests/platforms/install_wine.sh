#!/usr/bin/env bash
# Usage: install_wine.sh DIRECTORY
# Sets up Wine, and an empty environment of Windows Python in DIRECTORY/venv. Steps that are done are skipped.
set -euo pipefail
mkdir -p "$1"
cd "$1"

if ! command -v wine >/dev/null || ! command -v x86_64-w64-mingw32-ld >/dev/null; then
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends wine wine64 binutils-mingw-w64-x86-64
fi

if [ ! -f python/python.exe ]; then
  micromamba create --quiet --yes --prefix "$PWD/python" --platform win-64 --channel conda-forge python=3.14
fi
rm -f python/DLLs/_wmi.pyd  # It needs a function that Wine 8 lacks, and Python does without it.

if [ ! -f venv/Scripts/python.exe ]; then
  export WINEPREFIX=$PWD/prefix WINEDEBUG=-all WINEDLLOVERRIDES="mscoree=;mshtml="
  wine wineboot --init
  wine reg add 'HKCU\Software\Wine' /v Version /d win10 /f
  wine python/python.exe -m venv --without-pip venv </dev/null 2>&1 | cat
fi

# Programs written in Rust take random bytes from this library, which Wine 8 lacks. Ours forwards to the older function.
library=prefix/drive_c/windows/system32/bcryptprimitives.dll
if [ ! -f "$library" ]; then
  printf 'LIBRARY bcryptprimitives\nEXPORTS\nProcessPrng = advapi32.SystemFunction036\n' >random.def
  x86_64-w64-mingw32-as -o empty.o </dev/null
  x86_64-w64-mingw32-ld --shared --entry 0 random.def empty.o -o "$library"
fi
