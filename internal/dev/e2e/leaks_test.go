package e2e

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/heapspy/heapspy/internal/analysis/leak"
	"github.com/heapspy/heapspy/internal/dev/leaktest"
	"github.com/heapspy/heapspy/internal/dev/testkit"
)

func startLeaks(t *testing.T, args ...string) *testkit.Process {
	return testkit.Start(t, t.TempDir(), testkit.Binary, append([]string{"leaks", "--json"}, args...)...)
}

// leaksOf also checks that the exit status goes with the verdict.
func leaksOf(t *testing.T, result testkit.Result) leaktest.Result {
	t.Helper()
	if result.Status != 0 && result.Status != 4 {
		result.Expect(3)
	}
	found := testkit.Decode[leaktest.Result](t, result.Stdout)
	statuses := map[leak.Verdict]int{leak.Leak: 3, leak.Fragmentation: 3, leak.Inconclusive: 4}
	if statuses[found.Verdict] != result.Status || found.Kind != "leaks" {
		t.Fatalf("the verdict is %q: %s", found.Verdict, result)
	}
	return found
}

func expectTruth(t *testing.T, p leaktest.Program, found leaktest.Result) {
	t.Helper()
	if miss := p.Miss(found.Findings); miss != "" {
		t.Errorf("%s: %s\n%+v", p.File, miss, found)
	}
}

func checkLeakPrograms(t *testing.T, pages string, files ...string) {
	for _, file := range files {
		t.Run(file, func(t *testing.T) {
			t.Parallel()
			p := leaktest.Named(t, file)
			found := leaksOf(t, startLeaks(t, p.Start(t, pages).Address, "--eval", "action()", "--cycles", "20").Wait())
			if expectTruth(t, p, found); len(found.Warnings) > 0 && !p.IsPage() {
				t.Errorf("warnings: %q", found.Warnings)
			}
		})
	}
}

func TestNodeLeaksKnownAnswers(t *testing.T) {
	t.Parallel()
	checkLeakPrograms(t, "", "map-beside-cache.js", "buffers.js", "ok-console.js")
}

var recordEvidence = flag.Bool("record-evidence", false, "make all the runs of TestLeaksKnownAnswers, and store their evidence in testdata/leaks")

// The judge's own tests replay the evidence of all runs. These few are one for each part of the capture.
func TestLeaksKnownAnswers(t *testing.T) {
	t.Parallel()
	usual := []string{"express-requests.js", "thread.js", "ok-lru-filling.js", "ok-lru-filling.js-copy", "timers.js-copy", "out-of-memory.js"}
	pages := sync.OnceValue(func() string { return leaktest.Serve(t) })
	for _, run := range leaktest.Runs(t) {
		if !*recordEvidence && !slices.Contains(usual, run.Name) {
			continue
		}
		t.Run(run.Name, func(t *testing.T) {
			t.Parallel()
			served := ""
			if run.IsPage() {
				served = pages()
			}
			heapspy := startLeaks(t, run.Command(served)...)
			found := leaksOf(t, heapspy.Wait())
			expectTruth(t, run.Program, found)
			recording, err := os.ReadFile(filepath.Join(heapspy.Cmd.Dir, "leaks.jsonl"))
			testkit.Must(t, err)
			if len(recording) > 2*mebibyte || slices.Contains(run.Flags, "copy") && found.Via != "copy" {
				t.Errorf("a recording of %d bytes, via %s", len(recording), found.Via)
			}
			if *recordEvidence {
				run.Store(t, recording)
			}
		})
	}
}

func TestLeaksDoesNotHaveABufferDescribedByteByByte(t *testing.T) {
	t.Parallel()
	p := leaktest.Named(t, "growing-buffer.js")
	node := p.Start(t, "")
	expectTruth(t, p, leaksOf(t, startLeaks(t, node.Address, "--eval", "action()", "--cycles", "12").Wait()))
	if peak := node.Eval("process.resourceUsage().maxRSS").(float64) * 1024; peak > 400*mebibyte {
		t.Errorf("the target reached %.0f MiB", peak/mebibyte)
	}
}

func TestChromeLeaksKnownAnswers(t *testing.T) {
	t.Parallel()
	checkLeakPrograms(t, leaktest.Serve(t), "react-effect.html", "feed.html", "ok-react.html")
}

// TestFindFixProve follows docs/find-fix-prove.md.
func TestFindFixProve(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	testkit.Must(t, os.CopyFS(dir, os.DirFS(testkit.Path("examples", "shop"))))
	launch := []string{"--eval", "browse()", "--cycles", "30", "--", "node", "main.js"}
	live := testkit.Heapspy(t, dir, append([]string{"leaks", "--json", "-o", "before.jsonl"}, launch...)...)
	verdicts, found := map[string]leak.Shape{}, leaksOf(t, live)
	for _, s := range found.Sites {
		verdicts[s.Name] = s.Verdict
	}
	expectTruth(t, leaktest.Program{Leak: true, Function: "followStock", Holder: "warehouse", Kind: leak.Listener}, found)
	if first := found.Sites[0]; first.Line != 11 || first.Entries != 18*20 || first.Rate() < 20*4000 || first.Rate() > 2*20*4000 ||
		verdicts["pages.renderPage"] != leak.Plateau || verdicts["pricing.priceTable"] != leak.ShortLived {
		t.Errorf("want 20 arrays of 4 kB a cycle, a cache and churn: %s", live)
	}
	checkLeaksRecording(t, dir, "before.jsonl", live.Stdout)

	guide, err := os.ReadFile(testkit.Path("docs", "find-fix-prove.md"))
	testkit.Must(t, err)
	fix := regexp.MustCompile(`(?m)^ (.*\n)\+(.*\n)`).FindStringSubmatch(string(guide))
	stock, err := os.ReadFile(filepath.Join(dir, "stock.js"))
	testkit.Must(t, err)
	testkit.WriteFile(t, dir, "stock.js", strings.Replace(string(stock), fix[1], fix[1]+fix[2], 1))
	testkit.Heapspy(t, dir, append([]string{"leaks", "-o", "after.jsonl"}, launch...)...).Expect(0, "No leak")
	testkit.Heapspy(t, dir, "diff", "before.jsonl", "after.jsonl", "--fail-over", "10%").Expect(0)
	testkit.Heapspy(t, dir, "diff", "after.jsonl", "before.jsonl", "--fail-over", "10%").Expect(3, "js_heap")
}

func checkLeaksRecording(t *testing.T, dir, file, printed string) {
	t.Helper()
	document := testkit.Decode[map[string]any](t, printed)
	for _, flags := range [][]string{{"--json"}, {"--json", "--rejudge"}} {
		again := testkit.Decode[map[string]any](t, testkit.Heapspy(t, dir, append([]string{"report", file}, flags...)...).Stdout)
		if diff := cmp.Diff(document, again); diff != "" {
			t.Errorf("report %s differs from the run:\n%s", flags, diff)
		}
	}
	for _, field := range []string{"kind", "warnings", "series", "events", "wasm", "verdict", "sites", "via", "unseen"} {
		if document[field] == nil {
			t.Errorf("no %s in %s", field, printed)
		}
	}
	for _, site := range testkit.Decode[struct{ Sites []map[string]any }](t, printed).Sites {
		for _, field := range []string{"name", "file", "line", "heap", "verdict", "bytes", "per_cycle", "retained_by"} {
			if site[field] == nil {
				t.Errorf("no %s in %v", field, site)
			}
		}
	}
	testkit.Heapspy(t, dir, "report", file).Expect(0, "Leak: stock.followStock", "warehouse (EventEmitter)", "likely")
	whole, err := os.ReadFile(filepath.Join(dir, file))
	testkit.Must(t, err)
	testkit.WriteFile(t, dir, "cut.jsonl", string(whole[:strings.Index(string(whole), `{"type":"evidence"`)]))
	testkit.Heapspy(t, dir, "report", "cut.jsonl").Expect(0, "Inconclusive: the recording ends before its first checkpoint")
}

// The worker's sockets are accepted and made by Node alone.
func TestLeaksCountsSocketsThatAServerLeavesOpen(t *testing.T) {
	t.Parallel()
	checkLeakPrograms(t, "", "sockets.js")
}

func TestLeaksFindsTheBoundOfAMinifiedCache(t *testing.T) {
	t.Parallel()
	library := testkit.Path("node_modules", "lru-cache", "dist", "commonjs", "index.min.js")
	script := testkit.WriteFile(t, t.TempDir(), "app.js", `const cache = new (require(process.argv[2]).LRUCache)({ max: 1000 });
		let key = 0;
		globalThis.action = () => { for (let i = 0; i < 10; i++) cache.set("key " + key++, new Array(100).fill(key)); };
		setInterval(() => {}, 1e6);`)
	found := leaksOf(t, startLeaks(t, "--eval", "action()", "--cycles", "15", "--", "node", script, library).Wait().Expect(0))
	if !slices.ContainsFunc(found.Dismissed, func(d leak.Dismissed) bool { return d.Code == leak.Filling && d.Limit == 1000 }) {
		t.Errorf("dismissed: %+v", found.Dismissed)
	}
}

// Evaluated as they stand, the first three would do nothing, and a leak would be cleared.
func TestAnActionThatIsAFunctionIsCalled(t *testing.T) {
	t.Parallel()
	node := testkit.Node(t, "-e", `globalThis.app = { calls: 0, subscribe() { this.calls++; return () => this.calls--; } };
		setInterval(() => {}, 1e6); console.log("ready")`)
	for i, action := range []string{"app.subscribe", "() => app.subscribe()", "async function () { app.subscribe() }", "app.subscribe()"} {
		testkit.Heapspy(t, t.TempDir(), "record", node.Address, "--eval", action).Expect(0)
		if calls := node.Eval("app.calls"); calls != float64(i+1) {
			t.Fatalf("%v calls after %s", calls, action)
		}
	}
}

func TestLeaksByPidWithExec(t *testing.T) {
	t.Parallel()
	node, pid := closedNode(t, `const kept = [];
process.on("SIGUSR2", function keep() { kept.push(new Array(1000).fill(0)); })`)
	found := leaksOf(t, startLeaks(t, "--pid", pid, "--exec", "echo noise; kill -USR2 "+pid, "--cycles", "20").Wait())
	expectTruth(t, leaktest.Program{Leak: true, Function: "keep", Holder: "kept", Kind: leak.Array}, found)
	testkit.Eventually(t, "the inspector to close", func() bool { return !listensOnAPort(t, node.PID()) })
}

// A run with no end keeps its verdict current, so it outlasts an interrupt, heapspy's death and the target's.
func TestLeaksLeftRunning(t *testing.T) {
	t.Parallel()
	p := leaktest.Named(t, "map-beside-cache.js")
	heapspy := startLeaks(t, p.Start(t, "", "auto").Address, "-o", "run.jsonl")
	var recording []byte
	testkit.Eventually(t, "a verdict in the recording", func() bool {
		recording, _ = os.ReadFile(filepath.Join(heapspy.Cmd.Dir, "run.jsonl"))
		return strings.Contains(string(recording), `"verdict":"leak"`) && strings.Contains(string(recording), `"holder":"auditTrail (Map)"`)
	})
	heapspy.Signal(os.Interrupt)
	found := leaksOf(t, heapspy.Wait())
	expectTruth(t, p, found)
	if found.Verdict == leak.Leak && found.Sites[0].PerMinute == nil || found.Via != "copy" {
		t.Errorf("want copies, and a rate by the minute: %+v", found)
	}
	killed := testkit.WriteFile(t, t.TempDir(), "killed.jsonl", string(recording))
	testkit.Heapspy(t, t.TempDir(), "report", killed).Expect(0, "Leak: map_beside_cache.recordVisit", "auditTrail (Map)")
}

func TestNodeLeaksInSavedSnapshots(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	script := testkit.WriteFile(t, dir, "app.js", `const sessions = new Map(), recent = [];
class Session { scores = new Array(100).fill(0); }
for (let id = 0; id < process.argv[2]; id++) {
  if (process.argv[3] === "leak") sessions.set("user" + id, new Session());
  recent[id % 100] = new Session();
}
globalThis.count = () => sessions.size + recent.length;
require("node:v8").writeHeapSnapshot(process.argv[3] + process.argv[2] + ".heapsnapshot");`)
	// Each comes from a process of its own, as after a restart.
	for _, args := range [][]string{{"300", "leak"}, {"900", "leak"}, {"1000", "leak"}, {"1100", "leak"}, {"300", "ok"}, {"900", "ok"}} {
		testkit.Start(t, dir, "node", append([]string{script}, args...)...).Wait().Expect(0)
	}
	found := leaksOf(t, testkit.Heapspy(t, dir, "leaks", "--json", "leak300.heapsnapshot", "leak900.heapsnapshot", "leak1100.heapsnapshot"))
	expectTruth(t, leaktest.Program{Leak: true, Function: "Session", Holder: "sessions (Map)", Kind: leak.Map}, found)
	if s := found.Sites[0]; s.File != "app.js" || s.Line != 2 || s.Entries != 800 || s.Holder != "sessions (Map)" {
		t.Errorf("got %+v", s)
	}
	testkit.Heapspy(t, dir, "leaks", "leak300.heapsnapshot", "leak900.heapsnapshot").Expect(3, "sessions (Map)")
	// A holder that is large already gains little beside its size.
	testkit.Heapspy(t, dir, "leaks", "leak900.heapsnapshot", "leak1000.heapsnapshot", "leak1100.heapsnapshot").Expect(3, "sessions (Map)")
	testkit.Heapspy(t, dir, "leaks", "leak1100.heapsnapshot", "leak900.heapsnapshot", "leak300.heapsnapshot").Expect(4, "oldest first")
	testkit.Heapspy(t, dir, "leaks", "ok300.heapsnapshot", "ok900.heapsnapshot").Expect(0, "No leak")
	testkit.Heapspy(t, dir, "leaks", "ok300.heapsnapshot", "ok300.heapsnapshot").Expect(2, "given twice")
	testkit.Heapspy(t, dir, "leaks", "app.js").Expect(2, "-- node app.js")
	testkit.Heapspy(t, dir, "leaks", "ok300.heapsnapshot").Expect(2, "two or more")
	testkit.Heapspy(t, dir, "leaks", "ok300.heapsnapshot", "ok900.heapsnapshot", "-d", "1").Expect(2, "--duration is for a running program")
}

func TestLeaksKeepsKeysOutOfItsRecording(t *testing.T) {
	t.Parallel()
	heapspy := startLeaks(t, "--eval", "action()", "--cycles", "10", "--", "node", leaktest.Named(t, "secrets.js").Path())
	printed := heapspy.Wait().Expect(3, "sk_live_").Stdout
	recording, err := os.ReadFile(filepath.Join(heapspy.Cmd.Dir, "leaks.jsonl"))
	testkit.Must(t, err)
	if secret := regexp.MustCompile(`q7Rz2Kf|pat\.doe@`).FindString(printed + string(recording)); secret != "" {
		t.Errorf("%s got out", secret)
	}
}

func TestLeaksOfACommandThatDoesNotStart(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	testkit.Heapspy(t, dir, "leaks", "--", "node", "nonexistent.js").Expect(1, "status 1")
	if left, _ := filepath.Glob(filepath.Join(dir, "*")); len(left) > 0 {
		t.Errorf("it left %q", left)
	}
}

func TestLeaksTellsStringsThatV8JoinsFromStringsThatGrow(t *testing.T) {
	t.Parallel()
	const source = `const prefix = "a name that is long enough to be joined only later, ";
const rows = Array.from({ length: 20000 }, (_, id) => ({ id, name: prefix + prefix.length }));
let next = 0, log = "";
globalThis.action = function read() { for (let i = 0; i < 500; i++) { %s } };
setInterval(() => {}, 1e6); console.log("ready")`
	for work, verdict := range map[string]leak.Verdict{
		`JSON.stringify(rows[next++]);`:                                             leak.NoLeak,
		`const row = rows[next++ % 900]; row.name += prefix; JSON.stringify(row);`:  leak.Leak,
		`log += "line " + i; /x$/.test(log);`:                                       leak.Leak,
		`rows.push({ id: 0, name: prefix + next++ }); JSON.stringify(rows.at(-1));`: leak.Leak,
	} {
		program := testkit.WriteFile(t, t.TempDir(), "app.js", fmt.Sprintf(source, work))
		if found := leaksOf(t, startLeaks(t, "--eval", "action()", "--", "node", program).Wait()); found.Verdict != verdict {
			t.Errorf("%s: want %s, got %+v", work, verdict, found)
		}
	}
}

func TestLeaksDoesWithoutSnapshots(t *testing.T) {
	t.Parallel()
	const source = `const ballast = new Array(3e6).fill(0.5), kept = [];
globalThis.action = function keep() { kept.push(new Array(15000).fill(ballast.length)); };
setInterval(() => {}, 1e6); console.log("ready")`
	for reason, args := range map[string][]string{
		"--no-snapshot was given": {"--no-snapshot", "--", "node"},
		"over half of its limit":  {"--via", "v8", "--", "node", "--max-old-space-size=40", "--max-semi-space-size=1"},
	} {
		found := leaksOf(t, startLeaks(t, slices.Concat([]string{"--eval", "action()"}, args, []string{testkit.WriteFile(t, t.TempDir(), "app.js", source)})...).Wait())
		warnings := strings.Join(found.Warnings, "\n")
		if found.Verdict != leak.Leak || found.Snapshots != 0 || found.Sites[0].Name != "app.keep" || !strings.Contains(warnings, reason) || !strings.Contains(warnings, "chains") {
			t.Errorf("%s: %+v", reason, found)
		}
	}
}

// A search is the only way to collect a spinning Node, and stalls it far longer than a collection.
func TestLeaksStopsSearchingTheHeapOnceTheEventLoopTurns(t *testing.T) {
	t.Parallel()
	const source = `setInterval(() => {}, 1e6); console.log("ready"); while (!globalThis.started) require("fs").existsSync(".");`
	node := testkit.Node(t, testkit.WriteFile(t, t.TempDir(), "app.js", source))
	heapspy := startLeaks(t, node.Address, "-d", "30s", "--no-snapshot", "--verbose")
	heapspy.Await(`queryObjects.*heapspy-collect`)
	node.Eval("started = true")
	heapspy.Await(`queryObjects.*heapspy-collect(?s:.*)HeapProfiler.collectGarbage`)
}

func TestLeaksOfATargetThatDies(t *testing.T) {
	t.Parallel()
	const lastCycle = 28
	node := testkit.Node(t, testkit.WriteFile(t, t.TempDir(), "app.js", `const kept = [];
globalThis.action = function keep() { if (kept.push(new Array(5000).fill(0)) > `+strconv.Itoa(lastCycle)+`) process.kill(process.pid, "SIGKILL"); };
setInterval(() => {}, 1e6); console.log("ready")`))
	found := leaksOf(t, startLeaks(t, node.Address, "--eval", "action()", "--cycles", "30").Wait())
	expectTruth(t, leaktest.Program{Leak: true, Function: "keep", Holder: "kept", Kind: leak.Array}, found)
	if found.Cycles != lastCycle || !slices.Contains(found.Warnings, "the run was cut short: the target ended") {
		t.Errorf("%+v", found)
	}
}

func TestLeaksWithTooLittleToGoBy(t *testing.T) {
	t.Parallel()
	node := leaktest.Named(t, "slow.js").Start(t, "")
	testkit.Heapspy(t, t.TempDir(), "leaks", node.Address, "--eval", "action()", "--cycles", "2").Expect(4, "Inconclusive", "--cycles 30")
	testkit.Heapspy(t, t.TempDir(), "leaks", node.Address, "-d", "0.3").Expect(4, "Inconclusive", "under load with -d ")
	testkit.Heapspy(t, t.TempDir(), "leaks", node.Address, "--eval", "missing()").Expect(1, "missing is not defined")
}
