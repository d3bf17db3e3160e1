package e2e

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/heapspy/heapspy/internal/dev/testkit"
	"github.com/heapspy/heapspy/internal/report"
)

// What one level of the game keeps, as requested and as mallinfo counts it. testdata/wasm/README.md has the rest.
const levelRequested, levelInUse = 2_097_408, 2_097_920

var wasmExactly = []string{"--mode", "live", "--interval", "1"}

func wasmData(name string) string { return testkit.Data("wasm", name) }

type wasmProfile struct {
	report.ProfileJSON
	dir    string
	result testkit.Result
}

func wasmRecord(t *testing.T, flags []string, args ...string) wasmProfile {
	t.Helper()
	dir := t.TempDir()
	result := testkit.Heapspy(t, dir, slices.Concat([]string{"record", "--wasm", "--json"}, flags, args)...).Expect(0)
	return wasmProfile{testkit.Decode[report.ProfileJSON](t, result.Stdout), dir, result}
}

// function finds a row of the ranking. A missing one has no bytes.
func (p wasmProfile) function(name string) report.FunctionJSON {
	for _, f := range p.Functions {
		if f.Name == name {
			return f
		}
	}
	return report.FunctionJSON{}
}

func (p wasmProfile) expectFirst(t *testing.T, name string, bytes int64) {
	t.Helper()
	if first := p.Functions[0]; !strings.Contains(first.Name, name) || first.Heap != "wasm" || first.Bytes != bytes || *first.Error != 0 {
		t.Errorf("want %s first, with exactly %d bytes of Wasm; got %+v", name, bytes, first)
	}
}

func wasmWarns(t *testing.T, warnings []string, text string, want bool) {
	t.Helper()
	if strings.Contains(strings.Join(warnings, "\n"), text) != want {
		t.Errorf("want a warning with %q: %t; got %q", text, want, warnings)
	}
}

func TestNodeWasmIsExactAtIntervalOne(t *testing.T) {
	t.Parallel()
	p := wasmRecord(t, wasmExactly, "--verbose", "--", "node", wasmData("run.js"), "leak", "--levels", "10")
	p.expectFirst(t, "TextureCache::load(int)", 10*levelRequested)
	if len(p.Warnings) > 0 || p.function("Level::load()").Bytes != 0 {
		t.Errorf("want no warning, and nothing of what was freed: %s", p.result.Stdout)
	}
	traces := testkit.Pprof(t, p.dir, "-traces", "-tagfocus=heap=wasm", "heap.pb.gz")
	if wasm, js := strings.Index(traces, "play_leak"), strings.Index(traces, "run."); wasm < 0 || js < wasm {
		t.Errorf("want the JavaScript caller above the Wasm frames:\n%s", traces)
	}
	beforeExit, _, exited := strings.Cut(p.result.Stderr, `"payload":"exit"`)
	if !exited || strings.Contains(beforeExit, "Debugger.enable") {
		t.Errorf("want the Debugger off until the exit, which was seen: %t", exited)
	}
}

func TestWasmAllocModeOfAStrippedBuild(t *testing.T) {
	t.Parallel()
	p := wasmRecord(t, nil, "--interval", "1", "--", "node", wasmData("run.js"), "leak", "--stripped", "--levels", "10")
	p.expectFirst(t, "game-stripped.wasm-function[", 10*3_148_788)
	if second := p.Functions[1]; second.Bytes != 10*levelRequested {
		t.Errorf("want the textures second, got %+v", second)
	}
	// Taking a stack makes much garbage, which is not the program's.
	for _, target := range p.Targets {
		if target.Heap == "js" && target.Bytes > 4<<20 {
			t.Errorf("the agent's own allocations are in the profile: %s", p.result.Stdout)
		}
	}
}

func TestWasmSamplesAgreeWithMallinfo(t *testing.T) {
	t.Parallel()
	p := wasmRecord(t, nil, "--mode", "live", "--", "node", wasmData("run.js"), "leak", "--levels", "100")
	// The stated error is a 95% one. Three times as much fails by chance once in a hundred million runs.
	first := p.Functions[0]
	if off := math.Abs(float64(first.Bytes)/(100*levelInUse) - 1); first.Name != "TextureCache::load(int)" || off > 3**first.Error || *first.Error > 0.15 {
		t.Errorf("%+v is off by %.3f", first, off)
	}
}

func TestWasmEveryWayIntoTheAllocator(t *testing.T) {
	t.Parallel()
	for _, build := range []string{"family", "family-stripped", "family-emmalloc", "family-emmalloc-stripped"} {
		t.Run(build, func(t *testing.T) {
			program := fmt.Sprintf(`require(%q)().then((m) => {
				for (let i = 0; i < 100; i++) for (const f of ["all_freed", "by_malloc", "by_calloc", "by_realloc", "by_aligned_alloc", "by_posix_memalign"]) m["_" + f]();
			})`, wasmData(build+".js"))
			p := wasmRecord(t, wasmExactly, "--", "node", testkit.WriteFile(t, t.TempDir(), "main.js", program))
			var sizes []int64
			for _, f := range p.Functions {
				if f.Heap == "wasm" {
					sizes = append(sizes, f.Bytes)
				}
			}
			// What an inlined realloc or memalign asked for is known only from the size of its block.
			if !slices.EqualFunc(sizes, []int64{5000, 4096, 3000, 2000, 1000}, func(got, want int64) bool {
				return got == 100*want || strings.HasSuffix(build, "stripped") && math.Abs(float64(got-100*want)) <= 100*64
			}) {
				t.Errorf("got %v", sizes)
			}
			if f := p.function("by_calloc"); build == "family" && (!strings.HasSuffix(f.File, "family.c") || f.Line != 14) {
				t.Errorf("want family.c:14 from the source map, got %+v", f)
			}
		})
	}
}

func TestWasmStrippedRust(t *testing.T) {
	t.Parallel()
	program := fmt.Sprintf(`const { edit } = new WebAssembly.Instance(new WebAssembly.Module(require("fs").readFileSync(%q))).exports;
		for (let i = 0; i < 5; i++) edit();
		globalThis.kept = edit`, wasmData("leak-rust-stripped.wasm"))
	p := wasmRecord(t, wasmExactly, "--", "node", "-e", program)
	if first := p.Functions[0]; first.Heap != "wasm" || first.Bytes < 5<<20 || first.Bytes > 5<<20+4096 {
		t.Errorf("want 5 MiB and the list that holds them, got %+v", first)
	}
}

// Each of the 11 instances of ways.js keeps 1 MiB, and a list of 32 vectors.
const everyWayKept = 11 * (1<<20 + 32*12)

func TestNodeWasmEveryWayOfCompiling(t *testing.T) {
	t.Parallel()
	alone := testkit.Start(t, "", "node", wasmData("ways.js")).Wait().Expect(0, "CompileError")
	p := wasmRecord(t, wasmExactly, "--", "node", wasmData("ways.js"))
	p.expectFirst(t, "leak::undo::remember", everyWayKept)
	p.result.Expect(0, alone.Stdout)
}

func TestWasmEveryWayOfCompilingInATab(t *testing.T) {
	t.Parallel()
	chrome := testkit.Chrome(t, testkit.Serve(t, wasmData(""))+"/ways.html", "ready")
	alone := chrome.Eval("action()")
	p := wasmRecord(t, wasmExactly, chrome.Address, "--reload", "--eval", "action().then((seen) => (window.seen = seen))")
	p.expectFirst(t, "leak::undo::remember", everyWayKept)
	if seen := chrome.Eval("seen"); seen != alone {
		t.Errorf("the page saw\n%v\nand without heapspy\n%v", seen, alone)
	}
	// The modules stay rewritten, and must go on working and hiding it.
	after := chrome.Eval(`[instances[0].exports.edit(), ...Object.keys(instances[0].exports), ...Object.getOwnPropertyNames(window)].join()`).(string)
	if !strings.HasPrefix(after, "2097152,memory,") || strings.Contains(after, "heapspy") {
		t.Errorf("after heapspy has left: %.200s", after)
	}
}

func TestWasmInAWindowAndAWorker(t *testing.T) {
	t.Parallel()
	p := wasmRecord(t, wasmExactly, "--verbose", "--open", testkit.Serve(t, wasmData(""))+"/", "--eval", "action()", "--cycles", "10")
	p.expectFirst(t, "TextureCache::load(int)", 11*levelRequested)
	if first := p.Targets[0]; first.Target != "worker worker.js" || first.Bytes != 10*levelRequested {
		t.Errorf("want the worker first, got %+v", p.Targets)
	}
	if strings.Contains(p.result.Stderr, "Debugger.enable") {
		t.Error("the Debugger came on")
	}
}

func TestWasmCustomAllocator(t *testing.T) {
	t.Parallel()
	wasmRecord(t, wasmExactly, "--wasm-malloc", "pool_take", "--wasm-free", "pool_give", "--", "node", wasmData("pool.js")).expectFirst(t, "spawn", 4_000_000)

	p := wasmRecord(t, wasmExactly, "--wasm-malloc", "misspelt", "--", "node", wasmData("pool.js"))
	p.result.Expect(0, "blocks 1000")
	wasmWarns(t, p.Warnings, "runs untouched, because no allocator was found", true)
	wasmWarns(t, p.Warnings, `no Wasm module has a function "misspelt"`, true)
}

func TestWasmThreads(t *testing.T) {
	t.Parallel()
	main := testkit.WriteFile(t, t.TempDir(), "main.js", fmt.Sprintf(
		`require(%q)().then((m) => { for (let i = 0; i < 8; i++) m._work(); console.log("done"); process.exit(); })`, wasmData("threads.js")))
	wasmRecord(t, nil, "--interval", "1", "--", "node", main).expectFirst(t, "decode", 8<<20)

	live := wasmRecord(t, wasmExactly, "--", "node", main)
	live.result.Expect(0, "done")
	wasmWarns(t, live.Warnings, "threads share its memory", true)
}

func TestWasmOutlivesAKilledHeapspy(t *testing.T) {
	t.Parallel()
	node := testkit.Node(t, "-e", `setInterval(() => {}, 1000); console.log("ready")`)
	heapspy := testkit.Start(t, t.TempDir(), testkit.Binary, "record", "--wasm", node.Address)
	heapspy.Await("recording")
	heapspy.KillAlone()
	heapspy.Wait()
	load := fmt.Sprintf(`new WebAssembly.Instance(new WebAssembly.Module(process.getBuiltinModule("fs").readFileSync(%q))).exports.edit()`, wasmData("leak-rust.wasm"))
	if kept := node.Eval("new Promise((resolve) => setTimeout(() => resolve(" + load + ")))"); kept != float64(1<<20) {
		t.Errorf("the module gave %v", kept)
	}
}

func TestWasmUsageErrors(t *testing.T) {
	t.Parallel()
	testkit.Heapspy(t, t.TempDir(), "record", "--wasm", "--mode", "timeline", "--", "node").Expect(2, "--wasm")
	testkit.Heapspy(t, t.TempDir(), "record", "--reload", "--", "node").Expect(2, "cannot be reloaded")
}
