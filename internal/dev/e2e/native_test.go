package e2e

import (
	"fmt"
	"io"
	"math"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/heapspy/heapspy/internal/dev/testkit"
)

var thumbsProgram = testkit.Data("native", "thumbs.js")

// resident is what watch and leaks say of RSS.
type resident struct {
	timeline
	Native []struct {
		Target, Verdict, Reason string
		InUse                   *float64 `json:"in_use"`
		Free                    *float64
	}
	Parts []residentPart `json:"rss_parts"`
}

type residentPart struct {
	Target, Name, Verdict string
	Bytes                 float64
}

func (r resident) part(name string) residentPart {
	if i := slices.IndexFunc(r.Parts, func(p residentPart) bool { return p.Name == name }); i >= 0 {
		return r.Parts[i]
	}
	return residentPart{}
}

// watchCycles watches with a reading after each cycle, and checks that the parts sum to RSS.
func watchCycles(t *testing.T, node testkit.Inspected, action, cycles string) resident {
	t.Helper()
	result := testkit.Heapspy(t, t.TempDir(), "watch", node.Address, "--json", "--every", "1h", "--eval", action, "--cycles", cycles)
	r := testkit.Decode[resident](t, result.Expect(0).Stdout)
	sum := 0.0
	for _, part := range r.Parts {
		sum += part.Bytes
	}
	if rss := r.series(t, "main", "rss", "").Last; sum != rss || len(r.Native) != 1 {
		t.Fatalf("RSS is %.0f, its parts are %+v, and malloc is %+v", rss, r.Parts, r.Native)
	}
	return r
}

func TestWatchTellsANativeLeakFromFragmentation(t *testing.T) {
	t.Parallel()
	addon := testkit.Addon(t, "thumbs.c")
	for habit, want := range map[string]struct{ verdict, part string }{
		"leak":     {"leak", "malloc_in_use"},
		"fragment": {"fragmenting", "malloc_free"},
		"healthy":  {"steady", ""},
	} {
		r := watchCycles(t, testkit.Node(t, thumbsProgram, addon, habit), "action()", "30")
		if r.Native[0].Verdict != want.verdict {
			t.Errorf("%s: got %+v", habit, r.Native)
		}
		for _, part := range r.Parts {
			if (part.Verdict == "growing") != (part.Name == want.part) {
				t.Errorf("%s: got %+v", habit, part)
			}
		}
	}
}

func TestNodeRSSPartsAgreeWithWhatWasTaken(t *testing.T) {
	t.Parallel()
	addon := testkit.Addon(t, "kinds.cc")
	ofEachKind := map[string]float64{"js_heap_used": 16, "buffers": 24, "wasm": 32, "malloc_in_use": 40, "other": 48, "thread_stacks": 4}
	for take, gains := range map[string]map[string]float64{
		"takeOfEachKind()":                    ofEachKind,
		"addon.blockHeap(), takeOfEachKind()": ofEachKind,
		"addon.takeAboveGuard()":              {"malloc_in_use": 40, "other": 0, "thread_stacks": 0},
	} {
		node := testkit.Node(t, testkit.Data("native", "kinds.js"), addon)
		before := watchCycles(t, node, "0", "1")
		node.Eval(take)
		after := watchCycles(t, node, "0", "1")
		for name, mebibytes := range gains {
			if gain := (after.part(name).Bytes - before.part(name).Bytes) / mebibyte; math.Abs(gain-mebibytes) > 2 {
				t.Errorf("%s: %s gained %.1f MiB, want %.0f", take, name, gain, mebibytes)
			}
		}
		// glibc's own figure has the Buffers too.
		own, _ := node.Eval("addon.inUse() - process.memoryUsage().arrayBuffers").(float64)
		if got := *after.Native[0].InUse; math.Abs(got-own) > 2*mebibyte {
			t.Errorf("%s: %.0f bytes are in use, and mallinfo2 says %.0f", take, got, own)
		}
	}
}

func TestWatchSaysWhatAnotherAllocatorHides(t *testing.T) {
	t.Parallel()
	cmd := exec.Command("node", "--inspect=127.0.0.1:0", thumbsProgram, testkit.Addon(t, "thumbs.c"), "leak")
	cmd.Env = append(cmd.Environ(), "LD_PRELOAD=libjemalloc.so.2")
	process := testkit.StartCmd(t, cmd)
	process.Await(`(?m)^ready`)
	r := watchCycles(t, testkit.Inspected{Process: process, Address: process.Await(`ws://([\d.:]+)/`)}, "action()", "30")
	if malloc := r.Native[0]; malloc.Verdict != "inconclusive" || malloc.InUse != nil || !strings.Contains(malloc.Reason, "jemalloc") {
		t.Errorf("got %+v", malloc)
	}
	if r.part("other").Verdict != "growing" || r.part("js_heap_used").Bytes == 0 {
		t.Errorf("got %+v", r.Parts)
	}
}

func TestServeGivesThePartsOfRSS(t *testing.T) {
	t.Parallel()
	node := testkit.Node(t, thumbsProgram, testkit.Addon(t, "thumbs.c"), "healthy")
	address := testkit.FreeAddress(t)
	testkit.Start(t, t.TempDir(), testkit.Binary, "serve", node.Address, "--listen", address)
	testkit.Eventually(t, "the gauges of malloc", func() bool {
		response, err := http.Get("http://" + address + "/metrics")
		if err != nil {
			return false
		}
		defer response.Body.Close()
		body, _ := io.ReadAll(response.Body)
		return strings.Contains(string(body), `heapspy_rss_part_bytes{part="malloc_free",target="main"}`) &&
			strings.Contains(string(body), "heapspy_malloc_in_use_bytes{")
	})
}

func (r ranked) mebibytesUnder(suffix string) (sum float64) {
	for _, f := range r.Functions {
		if strings.HasSuffix(f.Name, suffix) {
			sum += float64(f.CumBytes) / mebibyte
		}
	}
	return sum
}

func TestNodeNativeNamesTheFunctionAndItsCaller(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	node := testkit.Node(t, thumbsProgram, testkit.Addon(t, "thumbs.c", "-g"), "leak")
	// The second run finds the helper loaded, and starts from nothing.
	for range 2 {
		result := testkit.Heapspy(t, dir, "record", node.Address, "--json", "--native", "--mode", "live", "-o", "heap.pb.gz",
			"--eval", "action()", "--cycles", "30")
		ranked := rankedOf(t, result.Expect(0))
		if leaked := ranked.mebibytesUnder("decode_image"); math.Abs(leaked/30-1) > 0.15 || ranked.mebibytesUnder("resize_image") > 0 {
			t.Errorf("decode_image keeps 30 MiB, and resize_image nothing: %s", result)
		}
	}
	traces := testkit.Pprof(t, dir, "-traces", "-lines", "-tagfocus", "heap=native", "heap.pb.gz")
	if !regexp.MustCompile(`decode_image \S*thumbs\.c:12\s+thumbs\.makeThumbnail \S*thumbs\.js:4\s`).MatchString(traces) {
		t.Errorf("got %s", traces)
	}
	if raw := testkit.Pprof(t, dir, "-raw", "heap.pb.gz"); !strings.Contains(raw, "thumbs.node") {
		t.Errorf("the library is not named: %s", raw)
	}
}

func TestNodeSurvivesASampleUnderARegularExpressionThatHasMoved(t *testing.T) {
	t.Parallel()
	result := testkit.Heapspy(t, t.TempDir(), "record", "--json", "--native", "--mode", "live",
		"--", "node", "--compact-on-every-full-gc", testkit.Data("native", "interrupts.js"), testkit.Addon(t, "interrupts.c"))
	if got := rankedOf(t, result.Expect(0)).mebibytesUnder("collect_and_allocate"); math.Abs(got-10) > 0.5 {
		t.Errorf("the interrupts keep %.1f MiB, want 10: %s", got, result)
	}
}

func TestNativeSeesEachAllocatorInALibraryThatLoadsLater(t *testing.T) {
	t.Parallel()
	// The addon's slots are read-only, and it calls through them with no stub.
	addon := testkit.Addon(t, "kinds.cc", "-fno-plt", "-Wl,-z,now,-z,relro")
	result := testkit.Heapspy(t, t.TempDir(), "record", "--json", "--native", "--mode", "live",
		"--eval", "gallery.render(); addon.forkAndAllocate()", "--cycles", "3", "--", "node", testkit.Data("native", "kinds.js"), addon)
	ranked := rankedOf(t, result.Expect(0))
	for name, want := range map[string]float64{
		"byNew()": 3, "byCalloc()": 3, "byRealloc()": 3, "byAlignedAlloc()": 3, "byMemalign()": 3, "byPosixMemalign()": 3,
		"onAThread()": 3, "freedThroughAPointer()": 0, "freedByAnotherThread()": 0, "Gallery.render": 18,
	} {
		if got := ranked.mebibytesUnder(name); math.Abs(got-want) > 0.5 {
			t.Errorf("%s keeps %.1f MiB, want %.0f", name, got, want)
		}
	}
}

func TestNativeNamesAStrippedAddonAndItsCallerInAWorker(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	worker := `new (require("node:worker_threads").Worker)(process.argv[1], { argv: [process.argv[2]] })`
	script := testkit.WriteFile(t, dir, "pool.js", `if (require("node:worker_threads").isMainThread) `+worker+`.on("message", () => process.exit());
		else (function fillCache() { require(process.argv[2]).takeFromMalloc(); })();
		require("node:worker_threads").parentPort?.on("message", () => {}).postMessage("done");`)
	testkit.Heapspy(t, dir, "record", "--native", "-o", "heap.pb.gz", "--", "node", script, testkit.Addon(t, "kinds.cc", "-s")).Expect(0)
	traces := testkit.Pprof(t, dir, "-traces", "-tagfocus", "heap=native", "heap.pb.gz")
	if !regexp.MustCompile(`\d[kM]B +kinds\.node\+0x[0-9a-f]+\s+pool\.fillCache\s`).MatchString(traces) {
		t.Errorf("got %s", traces)
	}
}

func TestNativeStopsByItselfAndLeavesNoFile(t *testing.T) {
	t.Parallel()
	node := testkit.Node(t, testkit.Data("native", "kinds.js"), testkit.Addon(t, "kinds.cc"))
	temporary := t.TempDir()
	node.Eval(fmt.Sprintf("process.env.TMPDIR = %q", temporary))
	heapspy := testkit.Start(t, t.TempDir(), testkit.Binary, "record", node.Address, "--native")
	heapspy.Await("recording")
	if node.Eval("addon.isHooked()") != 1.0 {
		t.Fatal("malloc is not hooked")
	}
	heapspy.KillAlone()
	if left, _ := os.ReadDir(temporary); len(left) > 0 {
		t.Errorf("%v is left", left)
	}
	node.Eval("new Promise((done) => setInterval(() => addon.isHooked() || done(), 200))")
	node.Eval("gallery.render()")
}

func TestNativeSaysWhyItCannotLoad(t *testing.T) {
	t.Parallel()
	node := testkit.Node(t, "--no-addons", servedProgram)
	testkit.Heapspy(t, t.TempDir(), "record", node.Address, "--native", "-d", "1s").Expect(1, "cannot be sampled", "--no-addons")

	node = testkit.Node(t, servedProgram)
	node.Eval(`process.env.TMPDIR = "/nonexistent"`)
	testkit.Heapspy(t, t.TempDir(), "record", node.Address, "--native", "-d", "1s").Expect(1, "cannot write to its temporary folder")
	testkit.Heapspy(t, t.TempDir(), "record", node.Address, "-d", "100ms").Expect(0)
}
