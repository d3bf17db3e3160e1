package e2e

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/heapspy/heapspy/internal/dev/testkit"
)

// nativeFindings is what leaks says of native memory.
type nativeFindings struct {
	resident
	Verdict, Reason string
	Sites           []struct {
		Name, Heap  string
		Bytes       float64
		NativeBytes float64               `json:"native_bytes"`
		PerCycle    float64               `json:"per_cycle"`
		CalledBy    struct{ Name string } `json:"called_by"`
	}
}

// leaksNatively also checks that the recording alone gives the same verdict.
func leaksNatively(t *testing.T, status int, args ...string) nativeFindings {
	t.Helper()
	dir := t.TempDir()
	live := testkit.Heapspy(t, dir, append([]string{"leaks", "--json"}, args...)...).Expect(status)
	found := testkit.Decode[nativeFindings](t, live.Stdout)
	again := testkit.Decode[nativeFindings](t, testkit.Heapspy(t, dir, "report", "leaks.jsonl", "--rejudge", "--json").Stdout)
	if again.Verdict != found.Verdict || again.Reason != found.Reason {
		t.Errorf("the run says %q, and its evidence %q", found.Reason, again.Reason)
	}
	return found
}

func TestLeaksNamesANativeFunctionUnasked(t *testing.T) {
	t.Parallel()
	found := leaksNatively(t, 3, "--eval", "action()", "--cycles", "20", "--", "node", thumbsProgram, testkit.Addon(t, "thumbs.c"), "leak")
	first := found.Sites[0]
	if first.Name != "decode_image" || first.Heap != "native" || first.CalledBy.Name != "thumbs.makeThumbnail" {
		t.Errorf("got %+v", first)
	}
	if math.Abs(first.PerCycle/mebibyte-1) > 0.15 || found.Native[0].Verdict != "leak" {
		t.Errorf("1 MiB a cycle leaks: got %+v, %+v", first, found.Native)
	}
}

func TestLeaksTellsFragmentationFromHealth(t *testing.T) {
	t.Parallel()
	addon := testkit.Addon(t, "thumbs.c")
	fragments := leaksNatively(t, 3, "--eval", "action()", "--", "node", thumbsProgram, addon, "fragment")
	if fragments.Verdict != "fragmentation" || fragments.Native[0].Verdict != "fragmenting" {
		t.Errorf("got %s, %+v", fragments.Verdict, fragments.Native)
	}
	if healthy := leaksNatively(t, 0, "--eval", "action()", "--", "node", thumbsProgram, addon, "healthy"); healthy.Native[0].Verdict != "steady" {
		t.Errorf("got %+v", healthy.Native)
	}
}

func TestLeaksLoadsNothingIntoARunningProcessUnasked(t *testing.T) {
	t.Parallel()
	node := testkit.Node(t, thumbsProgram, testkit.Addon(t, "thumbs.c"), "leak")
	args := []string{"leaks", node.Address, "--no-snapshot", "--eval", "action()", "--cycles", "16"}
	testkit.Heapspy(t, t.TempDir(), args...).Expect(3, "malloc_in_use of main rises", "heapspy leaks --native "+node.Address)
	if maps, _ := node.Eval(`process.mainModule.require("node:fs").readFileSync("/proc/self/maps", "utf8")`).(string); strings.Contains(maps, "heapspy-helper") {
		t.Error("the helper was loaded")
	}
	testkit.Heapspy(t, t.TempDir(), append(args, "--native")...).Expect(3, "Leak: decode_image", "thumbs.node", "thumbs.makeThumbnail")
}

// The blocks that are freed use up the samples that the process's little CPU time would pay for.
func TestLeaksNamesANativeFunctionInAProcessThatMostlyWaits(t *testing.T) {
	t.Parallel()
	source := fmt.Sprintf(`const addon = require(%q); setInterval(function tick() { addon.hash(); }, 5); console.log("ready")`, testkit.Addon(t, "sometimes.c"))
	node := testkit.Node(t, testkit.WriteFile(t, t.TempDir(), "app.js", source))
	if first := leaksNatively(t, 3, node.Address, "--native", "-d", "24s").Sites[0]; first.Name != "normalize" || first.CalledBy.Name != "app.tick" {
		t.Errorf("got %+v", first)
	}
}

func TestLeaksCountsTheNativeMemoryThatJavaScriptKeeps(t *testing.T) {
	t.Parallel()
	first := leaksNatively(t, 3, "--eval", "action()", "--cycles", "16", "--", "node", testkit.Data("native", "formatters.js")).Sites[0]
	if first.Name != "formatters.describeTime" || first.Heap != "js" || first.NativeBytes < 0.8*first.Bytes {
		t.Errorf("got %+v", first)
	}
	// A stream has 256 KiB of zlib's and a Buffer of 16. V8's snapshot shows those too, and they count once.
	first = leaksNatively(t, 3, "--eval", "action()", "--cycles", "16", "--", "node", testkit.Data("native", "streams.js"), "leak").Sites[0]
	if perStream := first.PerCycle / 5 / 1024; first.Name != "streams.compressLog" || perStream < 230 || perStream > 350 {
		t.Errorf("got %+v", first)
	}
	leaksNatively(t, 0, "--eval", "action()", "--", "node", testkit.Data("native", "streams.js"), "healthy")
}

func TestLeaksNamesThePartThatMmapFills(t *testing.T) {
	t.Parallel()
	found := leaksNatively(t, 3, "--no-snapshot", "--eval", "addon.mapMiB()", "--cycles", "16",
		"--", "node", testkit.Data("native", "kinds.js"), testkit.Addon(t, "kinds.cc"))
	if !strings.Contains(found.Reason, `"other"`) || found.part("other").Verdict != "growing" || found.Native[0].Verdict == "leak" {
		t.Errorf("got %s, %+v, %+v", found.Reason, found.Parts, found.Native)
	}
}

func TestTheHelpersTablesAreNotTheProgramsMemory(t *testing.T) {
	t.Parallel()
	found := leaksNatively(t, 0, "--eval", "action()", "--cycles", "30", "--", "node", testkit.Data("native", "scripts.js"))
	// Node has under 1 MiB there, and the tables grow to over 2.
	if other := found.part("other"); other.Name == "" || other.Bytes > 2*mebibyte {
		t.Errorf("got %+v", found.Parts)
	}
}
