package e2e

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	pprof "github.com/google/pprof/profile"

	"github.com/heapspy/heapspy/internal/dev/testkit"
)

// expectKnownCounts checks a timeline of work() in counts.js.
func expectKnownCounts(t *testing.T, dir, name string) {
	t.Helper()
	p, err := pprof.ParseData(savedBytes(t, dir, name))
	testkit.Must(t, err)
	for function, want := range map[string]struct {
		class            string
		allocated, alive int64
	}{"keepPoints": {"Point", 10000, 10000}, "thinTags": {"Tag", 30000, 10000}, "churnTemps": {"Temp", 20000, 0}} {
		var allocated, alive int64
		for _, sample := range p.Sample {
			if sample.Location[0].Line[0].Function.Name != "counts."+function {
				continue
			}
			if allocated += sample.Value[0]; slices.Equal(sample.Label["class"], []string{want.class}) {
				alive += sample.Value[2]
			}
		}
		// A function is also charged for the code and the feedback that V8 makes for it.
		const ofV8 = 100
		if alive != want.alive || allocated < want.allocated || allocated > want.allocated+ofV8 {
			t.Errorf("%s: %s allocated %d objects, of which %d are alive; want %+v", name, function, allocated, alive, want)
		}
	}
}

func TestNodeTimelineCountsExactly(t *testing.T) {
	t.Parallel()
	dir, node := t.TempDir(), testkit.Node(t, testkit.Data("snapshots", "counts.js"))
	// V8 hashes its flags into this tag.
	const flags = `process.mainModule.require("node:v8").cachedDataVersionTag()`
	before := node.Eval(flags)
	got := snapshotJSON[ranked](t, dir, "record", node.Address, "--mode", "timeline", "--eval", "work()", "--raw", "raw.heaptimeline")
	if got.Mode != "timeline" || got.warns("compact") {
		t.Errorf("mode %q, warnings %q", got.Mode, got.Warnings)
	}
	if after := node.Eval(flags); after != before {
		t.Errorf("V8's flags were not restored: their tag went from %v to %v", before, after)
	}
	expectKnownCounts(t, dir, "heap.pb.gz")
	testkit.Heapspy(t, dir, "convert", "raw.heaptimeline", "-o", "raw.pb.gz").Expect(0)
	expectKnownCounts(t, dir, "raw.pb.gz")
	if cum := pprofCum(t, dir, "raw.pb.gz"); cum["counts.keepPoints"] < 10000*16 || cum["counts.churnTemps"] > 10000 {
		t.Errorf("pprof does not open on what is in use: %v", cum)
	}
	testkit.Heapspy(t, dir, "report", "raw.heaptimeline", "--why", "Point").Expect(0, "module counts.js → points (Array) → Point")
}

func TestTimelineTellsBurstsApart(t *testing.T) {
	t.Parallel()
	dir, node := t.TempDir(), testkit.Node(t, testkit.Data("snapshots", "counts.js"))
	testkit.Heapspy(t, dir, "record", node.Address, "--mode", "timeline", "--eval", "bursts()", "--raw", "raw.heaptimeline").Expect(0, "Allocated over time")
	type second struct{ Second, Objects int }
	for _, file := range []string{"heap.pb.gz", "raw.heaptimeline"} {
		seconds := snapshotJSON[struct{ Timeline []second }](t, dir, "report", file).Timeline
		late := slices.IndexFunc(seconds, func(s second) bool { return s.Objects >= 8000 })
		if late < 1 {
			t.Fatalf("%s has no late burst: %v", file, seconds)
		}
		for function, window := range map[string][]string{
			"counts.earlyBurst": {"--to", strconv.Itoa(seconds[late].Second - 1)}, "counts.lateBurst": {"--from", strconv.Itoa(seconds[late].Second)},
		} {
			got := snapshotJSON[ranked](t, dir, append([]string{"report", file}, window...)...)
			if got.Functions[0].Name != function || min(got.cum("earlyBurst"), got.cum("lateBurst")) > 0 {
				t.Errorf("%s %q: want only %s, got %+v", file, window, function, got.Functions)
			}
		}
	}
}

func TestTimelineOfABundleNamesItsSource(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	testkit.WriteFile(t, dir, "shop.ts", "const kept: object[] = [];\n\nfunction fillCart(n: number) {\n  while (n--) kept.push({ n });\n}\n"+
		"Object.assign(globalThis, { fillCart });\nfillCart(20000);\n")
	testkit.Start(t, dir, testkit.Path("node_modules", ".bin", "esbuild"), "shop.ts", "--bundle", "--minify", "--sourcemap", "--outfile=out.js").Wait().Expect(0)
	recorded := snapshotJSON[ranked](t, dir, "record", "--mode", "timeline", "--raw", "raw.heaptimeline", "--", "node", "out.js")
	for _, got := range []ranked{recorded, snapshotJSON[ranked](t, dir, "convert", "raw.heaptimeline")} {
		if top := got.Functions[0]; top.Name != "shop.fillCart" || !strings.HasSuffix(top.File, "shop.ts") || top.Line != 3 {
			t.Errorf("first is %+v", top)
		}
	}
}

func TestChromeTimelineIsExactOrSaysWhichFlagMendsIt(t *testing.T) {
	dir, page := t.TempDir(), testkit.Serve(t, testkit.Data("snapshots"))+"/counts.html"
	if got := snapshotJSON[ranked](t, dir, "record", "--open", page+"?cold", "--mode", "timeline", "--eval", "work()"); got.warns("compact") {
		t.Errorf("warnings: %q", got.Warnings)
	}
	expectKnownCounts(t, dir, "heap.pb.gz")

	running := testkit.Chrome(t, page, "ready", "--js-flags=--compact-on-every-full-gc")
	testkit.Heapspy(t, dir, "record", running.Address, "--mode", "timeline", "--eval", "work()").Expect(0, "not exact", "--js-flags=--no-compact")
}

// The timer behind the ticks of V8 keeps the event loop of each thread alive.
func TestNodeTimelineLetsAFinishedProgramExit(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	testkit.WriteFile(t, dir, "app.js", `const { Worker, isMainThread } = require("node:worker_threads");
function inWorker() { return new Array(100000).fill(0); }
function afterWorker() { globalThis.kept = new Array(100000).fill(0); process.exitCode = 7; }
if (isMainThread) new Worker(__filename).on("exit", afterWorker);
else setTimeout(() => (globalThis.kept = inWorker()), 1000);
`)
	got := rankedOf(t, testkit.Heapspy(t, dir, "record", "--json", "--mode", "timeline", "--", "node", "app.js").Expect(7))
	if got.cum("inWorker") < 800_000 || got.cum("afterWorker") < 800_000 || got.warns("missing") || got.warns("compact") {
		t.Errorf("%d and %d bytes; warnings: %q", got.cum("inWorker"), got.cum("afterWorker"), got.Warnings)
	}
	if at := slices.IndexFunc(got.Functions, func(f rankedFunction) bool { return strings.Contains(f.Name, "heapspy") }); at >= 0 {
		t.Errorf("heapspy counts its own %s", got.Functions[at].Name)
	}
}
