package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/heapspy/heapspy/internal/dev/testkit"
)

func filesIn(t *testing.T, dir string) (names []string) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	testkit.Must(t, err)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

func TestARunThatFailsSparesAnEarlierResult(t *testing.T) {
	t.Parallel()
	node := idleChurner(t)
	for command, name := range map[string]string{"watch": "old.jsonl", "leaks": "old.jsonl", "record": "old.pb.gz", "snapshot": "old.heapsnapshot"} {
		for _, what := range [][]string{{"--", "node", "nonexistent.js"}, {node.Address, "--eval", "mistyped()"}} {
			dir := t.TempDir()
			path := testkit.WriteFile(t, dir, name, "good")
			result := testkit.Heapspy(t, dir, append([]string{command, "-o", name}, what...)...).Expect(1)
			if kept, _ := os.ReadFile(path); string(kept) != "good" {
				t.Errorf("%s is replaced by %s", name, result)
			}
		}
	}
}

func TestARunThatEndsWellReplacesAnEarlierResult(t *testing.T) {
	t.Parallel()
	node, dir := idleChurner(t), t.TempDir()
	for command, name := range map[string]string{"watch": "old.jsonl", "record": "old.pb.gz"} {
		testkit.WriteFile(t, dir, name, "stale")
		testkit.Heapspy(t, dir, command, "-o", name, node.Address, "--eval", "churn(5), new Promise((done) => setTimeout(done, 1500))").Expect(0)
		testkit.Heapspy(t, dir, "report", name).Expect(0)
	}
	if names := slices.DeleteFunc(filesIn(t, dir), func(name string) bool { return name == ".heapspy" }); len(names) != 2 {
		t.Errorf("it left %q", names)
	}
}

func TestNoFormatIsWrittenUnderAnothersName(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	for _, args := range [][]string{
		{"leaks", "-o", "x.html", "--", "node"},
		{"watch", "-o", "x.json", "--", "node"},
		{"record", "-o", "x.heapprofile", "--", "node"},
		{"snapshot", "-o", "x.pb.gz", "--", "node"},
		{"convert", stored("alloc.pb.gz"), "-o", "x.svg"},
		{"report", stored("alloc.pb.gz"), "--html", "x.jsonl"},
	} {
		testkit.Heapspy(t, dir, args...).Expect(2, "give a name such as")
	}
	if names := filesIn(t, dir); len(names) > 0 {
		t.Errorf("it wrote %q", names)
	}
}

func TestAKilledRecordLeavesItsProfileAndTheSampler(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"alloc", "live"} {
		dir := t.TempDir()
		node := testkit.Node(t, "-e", `const kept = [];
			setInterval(function hoard() { if (kept.push(new Array(1e4).fill(0)) > 200) kept.shift() }, 10);
			new (require("worker_threads").Worker)("setInterval(() => {}, 1e6)", { eval: true }).on("online", () => console.log("ready"));`)
		heapspy := testkit.Start(t, dir, testkit.Binary, "record", node.Address, "--mode", mode)
		testkit.Eventually(t, "a draft with the function in it", func() bool {
			_, err := os.Stat(filepath.Join(dir, "heap.pb.gz"))
			return err == nil && strings.Contains(testkit.Heapspy(t, dir, "report", "heap.pb.gz").Stdout, "hoard")
		})
		heapspy.KillAlone()
		next := recordJSON(t, 0, node.Address, "-d", "0.2")
		if next.warns("already sampling") {
			t.Errorf("the next run warns: %q", next.Warnings)
		}
		testkit.Heapspy(t, dir, "report", "heap.pb.gz").Expect(0, "hoard", "unfinished")
	}
}

func TestAKilledRecordLeavesItsNativeAndWasmSamples(t *testing.T) {
	t.Parallel()
	const keepActing = "require(process.argv[1]); setInterval(() => globalThis.action?.(), 300)"
	for function, args := range map[string][]string{
		"decode_image": {"--native", "--", "node", "-e", keepActing, thumbsProgram, testkit.Addon(t, "thumbs.c"), "leak"},
		"remember":     {"--wasm", "--", "node", "-e", keepActing, testkit.Data("wasm", "leak-rust.js")},
	} {
		dir := t.TempDir()
		heapspy := testkit.Start(t, dir, testkit.Binary, append([]string{"record"}, args...)...)
		testkit.Eventually(t, "a draft with "+function, func() bool {
			draft := testkit.Heapspy(t, dir, "report", "heap.pb.gz")
			return strings.Contains(draft.Stdout, function) && strings.Contains(draft.Stdout+draft.Stderr, "unfinished")
		})
		heapspy.Kill()
		testkit.Heapspy(t, dir, "report", "heap.pb.gz").Expect(0, function, "unfinished")
	}
}
