#!/bin/sh
# Fails if a command allocates over 10% more than it did at an earlier commit. Run it at the
# repository's root:  memory-gate.sh origin/main node bench.js
set -eu
base=$1
shift
out=$(mktemp -d "$PWD/memory.XXXXXX")

# Inside the repository, so that the old code finds the same node_modules.
mkdir "$out/base"
git archive "$base" | tar -x -C "$out/base"
(cd "$out/base" && heapspy record --no-inline -o ../old.pb.gz -- "$@")
rm -r "$out/base"

heapspy record --no-inline -o "$out/new.pb.gz" -- "$@"
heapspy diff "$out/old.pb.gz" "$out/new.pb.gz" --fail-over 10% --html "$out/diff.html"
