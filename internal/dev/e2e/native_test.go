package e2e

import (
	"io"
	"math"
	"net/http"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/heapspy/heapspy/internal/dev/testkit"
)

var thumbsProgram = testkit.Data("native", "thumbs.js")

// buildAddon compiles a source in testdata/native.
func buildAddon(t *testing.T, source string, flags ...string) string {
	t.Helper()
	dir := t.TempDir()
	addon := filepath.Join(dir, strings.TrimSuffix(source, filepath.Ext(source))+".node")
	compiler := map[string]string{".c": "gcc", ".cc": "g++"}[filepath.Ext(source)]
	args := append([]string{"-Wall", "-Werror", "-O2", "-shared", "-fPIC", "-o", addon, testkit.Data("native", source)}, flags...)
	testkit.Start(t, dir, compiler, args...).Wait().Expect(0)
	return addon
}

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
	addon := buildAddon(t, "thumbs.c")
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
	node := testkit.Node(t, testkit.Data("native", "kinds.js"), buildAddon(t, "kinds.cc"))
	before := watchCycles(t, node, "0", "1")
	node.Eval("takeOfEachKind()")
	after := watchCycles(t, node, "0", "1")
	for name, mebibytes := range map[string]float64{
		"js_heap_used": 16, "buffers": 24, "wasm": 32, "malloc_in_use": 40, "other": 48, "thread_stacks": 4,
	} {
		if gain := (after.part(name).Bytes - before.part(name).Bytes) / mebibyte; math.Abs(gain-mebibytes) > 2 {
			t.Errorf("%s gained %.1f MiB, want %.0f", name, gain, mebibytes)
		}
	}
	// glibc's own figure has the Buffers too.
	own, _ := node.Eval("addon.inUse() - process.memoryUsage().arrayBuffers").(float64)
	if got := *after.Native[0].InUse; math.Abs(got-own) > 2*mebibyte {
		t.Errorf("%.0f bytes are in use, and mallinfo2 says %.0f", got, own)
	}
}

func TestWatchSaysWhatAnotherAllocatorHides(t *testing.T) {
	t.Parallel()
	cmd := exec.Command("node", "--inspect=127.0.0.1:0", thumbsProgram, buildAddon(t, "thumbs.c"), "leak")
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
	node := testkit.Node(t, thumbsProgram, buildAddon(t, "thumbs.c"), "healthy")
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
