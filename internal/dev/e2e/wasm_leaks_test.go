package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/heapspy/heapspy/internal/analysis/leak"
	"github.com/heapspy/heapspy/internal/analysis/wasmheap"
	"github.com/heapspy/heapspy/internal/dev/testkit"
	"github.com/heapspy/heapspy/internal/report"
)

func wasmLeaks(t *testing.T, status int, args ...string) report.LeaksJSON {
	t.Helper()
	result := testkit.Heapspy(t, t.TempDir(), slices.Concat([]string{"leaks", "--json", "--eval", "action()", "--cycles", "20"}, args)...)
	return testkit.Decode[report.LeaksJSON](t, result.Expect(status).Stdout)
}

// expectOnlyWasmLeak also shows that neither the memory's buffer nor the agent's samples pass for a leak in JavaScript.
func expectOnlyWasmLeak(t *testing.T, r report.LeaksJSON, name string, perCycle, tolerance float64) {
	t.Helper()
	growing := slices.DeleteFunc(slices.Clone(r.Sites), func(s leak.Site) bool { return s.Verdict != leak.Growing })
	if len(growing) != 1 || growing[0].Name != name || growing[0].Heap != "wasm" || r.Wasm[0].Verdict != wasmheap.Leak {
		t.Fatalf("want %s alone, got %+v", name, growing)
	}
	if rate := growing[0].Rate(); rate < perCycle*(1-tolerance) || rate > perCycle*(1+tolerance) {
		t.Errorf("it leaks %.0f bytes a cycle, want %.0f", rate, perCycle)
	}
}

func TestNodeWasmLeakInRust(t *testing.T) {
	t.Parallel()
	// The default interval follows the program's pace, and the estimate's error with it.
	r := wasmLeaks(t, 3, "--wasm", "--interval", "4096", "--", "node", wasmData("leak-rust.js"))
	expectOnlyWasmLeak(t, r, "leak::undo::remember", 1<<20, 0.05)
	if !slices.ContainsFunc(r.Sites, func(s leak.Site) bool { return s.Name == "leak::render" && s.Verdict == leak.ShortLived }) {
		t.Errorf("want leak::render as short-lived, got %+v", r.Sites)
	}
}

func TestWasmLeakInAWorker(t *testing.T) {
	t.Parallel()
	r := wasmLeaks(t, 3, "--wasm", "--interval", "1", "--open", testkit.Serve(t, wasmData(""))+"/")
	expectOnlyWasmLeak(t, r, "TextureCache::load(int)", levelRequested, 0)
	if r.Sites[0].Target != "worker worker.js" || r.Wasm[1].Verdict != wasmheap.Steady {
		t.Errorf("want the worker's leak beside the window's steady heap: %+v, %+v", r.Sites[0], r.Wasm)
	}
}

func TestWasmLeakThroughSQLJS(t *testing.T) {
	t.Parallel()
	// A program that heapspy launches needs no --wasm.
	r := wasmLeaks(t, 3, "--", "node", wasmData("statements.js"))
	first, walked := r.Sites[0], r.Wasm[0]
	if !strings.HasSuffix(first.Name, ".findUser") || first.Heap != "wasm" || walked.Instance != "sql-wasm.wasm" || walked.Verdict != wasmheap.Leak {
		t.Fatalf("got %+v in %+v", first, walked)
	}
	if share := 20 * first.Rate() / float64(walked.InUse); share < 0.6 || share > 1.2 {
		t.Errorf("findUser accounts for %.2f of what is in use", share)
	}
	wasmLeaks(t, 0, "--", "node", wasmData("statements.js"), "--fixed")
}

func TestWasmFragmentingIsNoLeak(t *testing.T) {
	t.Parallel()
	r := wasmLeaks(t, 3, "--wasm", "--", "node", wasmData("run.js"), "fragment")
	if r.Wasm[0].Verdict != wasmheap.Fragmenting || r.Verdict != leak.Fragmentation || !strings.Contains(r.Reason, "fragmenting") {
		t.Errorf("got %s (%s), and %+v", r.Verdict, r.Reason, r.Wasm[0])
	}
}

func TestWasmTableDoesNotCrashATab(t *testing.T) {
	t.Parallel()
	page := testkit.Serve(t, wasmData("")) + "/table.html"
	chrome := testkit.Chrome(t, page, "ready")
	if r := wasmLeaks(t, 3, chrome.Address); !strings.HasSuffix(r.Sites[0].Name, "openSessions") {
		t.Errorf("got %+v", r.Sites[0])
	}
	chrome.Eval("keepBusy()")
	watched := testkit.Heapspy(t, t.TempDir(), "watch", chrome.Address, "--every", "1h", "--eval", "action()", "--cycles", "2", "--verbose").Expect(0)
	if strings.Contains(watched.Stderr, "queryObjects") || chrome.Eval("table.length") != 1.0 {
		t.Error("the tab was searched, or is gone")
	}
}
