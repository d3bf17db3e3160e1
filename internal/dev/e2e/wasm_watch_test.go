package e2e

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/heapspy/heapspy/internal/analysis/trend"
	"github.com/heapspy/heapspy/internal/analysis/wasmheap"
	"github.com/heapspy/heapspy/internal/dev/testkit"
	"github.com/heapspy/heapspy/internal/report"
)

// wasmCycles reads after each of 20 cycles, and not on a clock.
var wasmCycles = []string{"--every", "1h", "--cycles", "20"}

type wasmRecording struct {
	report.WatchJSON
	dir string
}

func wasmWatch(t *testing.T, flags []string, args ...string) wasmRecording {
	t.Helper()
	dir := t.TempDir()
	result := testkit.Heapspy(t, dir, slices.Concat([]string{"watch", "--json"}, flags, args)...).Expect(0)
	return wasmRecording{testkit.Decode[report.WatchJSON](t, result.Stdout), dir}
}

func (r wasmRecording) series(t *testing.T, metric string) trend.Series {
	t.Helper()
	found := slices.DeleteFunc(slices.Clone(r.Series), func(s trend.Series) bool { return s.Metric != metric })
	if len(found) != 1 {
		t.Fatalf("want one series of %s, got %+v", metric, found)
	}
	return found[0]
}

func (r wasmRecording) growths() (growths []map[string]any) {
	return slices.DeleteFunc(slices.Clone(r.Events), func(event map[string]any) bool { return event["type"] != wasmheap.TypeGrow })
}

// wasmEqualsMallinfo compares a heap with what the game's heap() or action() returned.
func wasmEqualsMallinfo(t *testing.T, h wasmheap.Judged, figures any, verdict wasmheap.Verdict) {
	t.Helper()
	if h.Allocator == nil {
		t.Fatalf("the heap was not walked: %+v", h)
	}
	got := map[string]any{"in_use": float64(h.InUse), "free": float64(h.Free), "memory": float64(h.Memory)}
	if fmt.Sprint(got) != fmt.Sprint(figures) || h.Verdict != verdict {
		t.Errorf("got %v and %s (%s), want %v and %s", got, h.Verdict, h.Reason, figures, verdict)
	}
}

func TestNodeWasmVerdictsOfARunningProcess(t *testing.T) {
	t.Parallel()
	for mode, verdict := range map[string]wasmheap.Verdict{"leak": wasmheap.Leak, "healthy": wasmheap.Steady, "fragment": wasmheap.Fragmenting} {
		t.Run(mode, func(t *testing.T) {
			node := testkit.Node(t, wasmData("run.js"), mode, "--stripped")
			node.Eval("game._descend(100)")
			r := wasmWatch(t, wasmCycles, "--wasm", node.Address, "--eval", "action()")
			h := r.Wasm[0]
			wasmEqualsMallinfo(t, h, node.Eval("heap()"), verdict)
			if len(r.Wasm) != 1 || h.Maximum != 512<<20 || h.StackPeak == nil || *h.StackPeak != 102_400 {
				t.Errorf("want one memory, with its maximum and its stack's peak: %+v", r.Wasm)
			}
			if want := map[bool]string{true: "neither", false: "wasm"}[mode == "healthy"]; r.GrowingSide != want {
				t.Errorf("the side that grows is %q, want %q: %+v", r.GrowingSide, want, r.series(t, trend.JSHeap))
			}
		})
	}
}

func TestWasmHeapReport(t *testing.T) {
	t.Parallel()
	r := wasmWatch(t, wasmCycles, "--wasm-counter", "heap_free", "--wasm-counter", "absent",
		"--eval", "game._descend(220), action()", "--", "node", wasmData("run.js"), "fragment")
	h := r.Wasm[0]
	if h.Instance != "game.wasm" || *h.StackPeak != 220<<10 || h.StackSize != 256<<10 || h.StaticData == 0 || h.LargestFree > 100<<10 {
		t.Errorf("got %+v", h)
	}
	if counter := r.series(t, trend.WasmCounter); counter.Last != 45_344_416 || h.Free != 45_344_416 {
		t.Errorf("the counter ends at %v and the walk at %d, want mallinfo's free", counter.Last, h.Free)
	}
	wasmWarns(t, r.Warnings, "near overflow", true)
	wasmWarns(t, r.Warnings, "--wasm-counter absent", true)
	wasmWarns(t, r.Warnings, "no maximum", false)
	if growths := r.growths(); len(growths) == 0 || growths[len(growths)-1]["to"] != float64(h.Memory) || growths[0]["caller"] != "play_fragment" {
		t.Errorf("want each growth with its stack: %v", growths)
	}
	testkit.Heapspy(t, r.dir, "report", "watch.jsonl").Expect(0, "Fragmenting: the heap of game.wasm", "Heap map of game.wasm", "▁▁▁▁")
	testkit.Heapspy(t, r.dir, "report", "watch.jsonl", "--html", "report.html").Expect(0)
	page, err := os.ReadFile(filepath.Join(r.dir, "report.html"))
	if rows := strings.Count(string(page), `<svg viewBox="0 0 256 1"`); err != nil || rows != 20 {
		t.Errorf("the page maps %d checkpoints, want 20: %v", rows, err)
	}
}

func TestWasmWalksOtherHeaps(t *testing.T) {
	t.Parallel()
	for _, build := range []string{"family-stripped", "family-emmalloc-stripped"} {
		node := testkit.Node(t, "-e", fmt.Sprintf(`require(%q)().then((m) => {
			globalThis.heap = () => ({ in_use: m._heap_in_use(), free: m._heap_free(), memory: m.HEAPU8.length });
			globalThis.action = () => (m._by_aligned_alloc(), m._split_heap(), m._all_freed());
			setInterval(() => {}, 1000);
			console.log("ready");
		})`, wasmData(build+".js")))
		r := wasmWatch(t, wasmCycles, "--wasm", node.Address, "--eval", "action()")
		wasmEqualsMallinfo(t, r.Wasm[0], node.Eval("heap()"), wasmheap.Leak)
	}
	r := wasmWatch(t, wasmCycles, "--wasm", "--eval", "action()", "--", "node", wasmData("leak-rust.js"))
	if h := r.Wasm[0]; h.Verdict != wasmheap.Leak || h.InUse < 20<<20 || h.InUse > 20<<20+32<<10 {
		t.Errorf("want a leak of 20 MiB in Rust, got %+v", h)
	}
	wasmWarns(t, r.Warnings, "declares no maximum", true)
}

func TestNodeWasmGrowthByInstruction(t *testing.T) {
	t.Parallel()
	r := wasmWatch(t, wasmCycles, "--eval", "action()", "--", "node", wasmData("grow.js"))
	s := r.series(t, trend.WasmMemory)
	if s.Verdict != trend.Growing || s.Last != 21<<20 || s.Peak != s.Last || s.Limit != 64<<20 || s.SecondsToLimit == nil {
		t.Errorf("got %+v", s)
	}
	if growths := r.growths(); len(growths) != 20 || growths[19]["bytes"] != float64(1<<20) {
		t.Errorf("want 20 growths of 1 MiB, got %v", growths)
	}
}

func TestWasmInAnOpenTab(t *testing.T) {
	t.Parallel()
	chrome := testkit.Chrome(t, testkit.Serve(t, wasmData(""))+"/?window=fragment", "ready")
	late := wasmWatch(t, nil, "--wasm", chrome.Address, "--eval", "action()")
	wasmWarns(t, late.Warnings, "--reload", true)

	r := wasmWatch(t, wasmCycles, "--wasm", chrome.Address, "--reload", "--eval", "action().then((figures) => (window.figures = figures))")
	wasmWarns(t, r.Warnings, "--reload", false)
	if len(r.Wasm) != 2 || r.Wasm[0].Target != "worker worker.js" {
		t.Fatalf("want the worker's memory and the window's, got %+v", r.Wasm)
	}
	wasmEqualsMallinfo(t, r.Wasm[0], chrome.Eval("figures.worker"), wasmheap.Leak)
	wasmEqualsMallinfo(t, r.Wasm[1], chrome.Eval("figures.window"), wasmheap.Fragmenting)
	if total := r.series(t, trend.PageTotal); total.Verdict != trend.Growing || r.GrowingSide != "wasm" {
		t.Errorf("the side that grows is %q in %+v", r.GrowingSide, total)
	}
}

func TestWasmThatIsMadeBeforeHeapspyHearsOfTheNavigation(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	testkit.WriteFile(t, dir, "index.html", "<title>ready</title>")
	testkit.WriteFile(t, dir, "next.html", `<script>memory = new WebAssembly.Memory({ initial: 128 }); document.title = "next";</script>`)
	site := testkit.Serve(t, dir)
	tab := testkit.Chrome(t, site, "ready")
	heapspy := testkit.Start(t, dir, testkit.Binary, "watch", tab.Address, "--no-debugger", "--every", "0.2")
	heapspy.Await("js_heap")
	heapspy.Signal(syscall.SIGSTOP)
	// Another site gets another process.
	next := strings.Replace(site, "127.0.0.1", "localhost", 1) + "/next.html"
	testkit.Must(t, tab.Dial().Call(context.Background(), "Page.navigate", map[string]string{"url": next}, nil))
	tab.AwaitTab("next")
	heapspy.Signal(syscall.SIGCONT)
	heapspy.Await("wasm_memory")
}

func TestWasmCountsOnceInThePage(t *testing.T) {
	t.Parallel()
	r := wasmWatch(t, nil, "--open", testkit.ServeIsolated(t, wasmData(""))+"/shared.html", "--every", "1h", "--eval", "action()", "--cycles", "5")
	total, measured := r.series(t, trend.PageTotal), r.series(t, trend.PageMeasured)
	var sum, inWasm float64
	for _, part := range total.Parts {
		if sum += part.Bytes; part.Kind == wasmheap.PartWasm {
			inWasm += part.Bytes
		}
	}
	if inWasm != (64+32+8)<<20 || sum != total.Last || total.Last < 144<<20 || total.Last > 149<<20 {
		t.Errorf("want 104 MiB of Wasm in a little over 144 MiB, got %+v", total)
	}
	if measured.Method == total.Method || measured.Last < 40<<20 || len(measured.Parts) == 0 {
		t.Errorf("got %+v", measured)
	}
	testkit.Heapspy(t, r.dir, "report", "watch.jsonl").Expect(0, "unshared Wasm memory (40.0 MiB here), counts shared memory (64.0 MiB here)")

	recording, err := os.ReadFile(filepath.Join(r.dir, "watch.jsonl"))
	testkit.Must(t, err)
	testkit.WriteFile(t, r.dir, "other.jsonl", strings.ReplaceAll(string(recording), total.Method, measured.Method))
	testkit.Heapspy(t, r.dir, "diff", "watch.jsonl", "other.jsonl").Expect(1, "different methods")
}

func TestWasmMetrics(t *testing.T) {
	t.Parallel()
	node, address := testkit.Node(t, wasmData("run.js"), "leak"), testkit.FreeAddress(t)
	node.Eval("action()")
	testkit.Start(t, t.TempDir(), testkit.Binary, "serve", node.Address, "--wasm", "--listen", address).Await("serving")
	var metrics string
	testkit.Eventually(t, "Wasm metrics", func() bool {
		reply, err := http.Get("http://" + address + "/metrics")
		testkit.Must(t, err)
		defer func() { _ = reply.Body.Close() }()
		body, _ := io.ReadAll(reply.Body)
		metrics = string(body)
		return strings.Contains(metrics, "heapspy_js_heap_bytes{")
	})
	for name, value := range map[string]float64{"wasm_memory": 16 << 20, "wasm_memory_limit": 512 << 20, "wasm_in_use": levelInUse} {
		_, rest, _ := strings.Cut(metrics, "\nheapspy_"+name+"_bytes{")
		if line, _, _ := strings.Cut(rest, "\n"); !strings.HasSuffix(line, fmt.Sprintf("} %g", value)) {
			t.Errorf("%s is %q, want %g", name, line, value)
		}
	}
}
