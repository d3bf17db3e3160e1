#!/bin/sh
# conda-forge's Emscripten 4.0.9 comes with Binaryen 117, which lacks three flags that emcc passes.
# The Makefile links this script under the name of each Binaryen tool, and it drops them.
for arg; do
  shift
  case $arg in
    --enable-bulk-memory-opt | --enable-call-indirect-overlong | --no-stack-ir) ;;
    *) set -- "$@" "$arg" ;;
  esac
done
exec "$(basename "$0")" "$@"
