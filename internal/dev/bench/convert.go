package main

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"github.com/heapspy/heapspy/internal/dev/testkit"
)

// wideProfileScript keeps objects from random paths through 200 functions, as a large application's start does.
const wideProfileScript = `
const count = 200, kept = [];
let seed = 1;
const random = (n) => (seed = (seed * 48271) % 2147483647) % n;
const steps = Array.from({ length: count }, (_, i) =>
  new Function("steps", "kept", "random", "return function step" + i + "(depth) { kept.push(new Array(4));" +
    "if (depth > 0) steps[(" + i + " + 1 + random(depth < 12 ? 3 : 1)) % steps.length](depth - 1) }"));
steps.forEach((make, i) => (steps[i] = make(steps, kept, random)));
for (let i = 0; i < Number(process.argv[1]); i++) steps[random(count)](30);
globalThis.kept = kept;`

// benchConvert measures the memory that converting a large sampling profile takes.
func benchConvert(b *bench) {
	const paths = "190000"
	dir := b.cache("heapprofile")
	file := filepath.Join(dir, "wide.heapprofile")
	if _, err := os.Stat(file); err != nil {
		flags := []string{"--heap-prof", "--heap-prof-interval=512", "--heap-prof-name=wide.heapprofile", "--no-opt"}
		testkit.Start(b, dir, "node", append(flags, "-e", wideProfileScript, paths)...).Wait().Expect(0)
	}
	info, err := os.Stat(file)
	testkit.Must(b, err)
	converting := testkit.Start(b, b.TempDir(), testkit.Binary, "convert", file)
	result := converting.Wait().Expect(0)
	peak := float64(converting.Cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss) * 1024
	b.table("Converting a .heapprofile of node --heap-prof to pprof", []string{"file MB", "peak MB", "CPU s"},
		[]string{fmt.Sprint(info.Size() / 1e6), fmt.Sprintf("%.0f", peak/1e6), fmt.Sprintf("%.1f", result.CPU.Seconds())})
	b.atMost("peak memory against the file's size", peak/float64(info.Size()), 3)
}
