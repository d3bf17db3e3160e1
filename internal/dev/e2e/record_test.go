package e2e

import (
	"io"
	"math"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/heapspy/heapspy/internal/dev/testkit"
)

// knownSites are the MiB that one work() of known.js allocates in Node, by the line of each site.
var knownSites = map[int]float64{15: 320, 38: 160, 32: 80, 47: 100, 44: 50, 19: 60, 11: 40}

func checkKnownSites(t *testing.T, address string, scale float64) {
	dir := t.TempDir()
	run := func(mode string) ranked {
		args := []string{"record", address, "--json", "--eval", "work()", "--interval", "32KiB", "--mode", mode, "-o", mode + ".pb.gz"}
		return rankedOf(t, testkit.Heapspy(t, dir, args...).Expect(0))
	}
	alloc := run("alloc")
	alloc.expectNoWarning(t)
	if alloc.Kind != "profile" || alloc.Mode != "alloc" || alloc.Interval != 32<<10 || alloc.Seconds <= 0 {
		t.Errorf("wrong header: %+v", alloc)
	}
	read := pprofCum(t, dir, "alloc.pb.gz")
	for line, want := range knownSites {
		i := slices.IndexFunc(alloc.Functions, func(f rankedFunction) bool { return f.Line == line && strings.HasSuffix(f.File, "known.js") })
		if i < 0 {
			t.Fatalf("no function at line %d in %+v", line, alloc.Functions)
		}
		f := alloc.Functions[i]
		// The stated error is two standard errors; five never fail by chance.
		if miss := math.Abs(float64(f.Bytes)/(want*scale*mebibyte) - 1); miss > 2.5*f.Error || f.Error > 0.1 {
			t.Errorf("%s has %d bytes ±%.3f, want %.0f MiB", f.Name, f.Bytes, f.Error, want*scale)
		}
		if read[f.Name] != f.CumBytes {
			t.Errorf("pprof gives %s %d bytes, heapspy %d", f.Name, read[f.Name], f.CumBytes)
		}
	}
	if read["outer_frames_cut"] == 0 {
		t.Error("the stack that V8 cut is not marked")
	}
	live := run("live")
	if first := live.Functions[0]; first.Name != "known.keepBlocks" || live.cum("churnBlocks") > mebibyte {
		t.Errorf("live ranks %+v first, and has %d bytes of churn", first, live.cum("churnBlocks"))
	}
	if out := testkit.Pprof(t, dir, "-raw", "live.pb.gz"); !strings.Contains(out, "samples/count inuse_space/bytes[dflt]") {
		t.Errorf("wrong sample types:\n%.500s", out)
	}
}

func TestNodeKnownSites(t *testing.T) {
	t.Parallel()
	checkKnownSites(t, testkit.Node(t, testkit.Data("alloc", "known.js")).Address, 1)
}

func TestChromeKnownSites(t *testing.T) {
	t.Parallel()
	checkKnownSites(t, testkit.Chrome(t, testkit.Serve(t, testkit.Data("alloc"))+"/known.html", "ready").Address, 0.5)
}

// idleChurner starts a Node that has churn(MiB) and does nothing by itself.
func idleChurner(t *testing.T, flags ...string) testkit.Inspected {
	return testkit.Node(t, append(flags, "-r", testkit.Data("lifecycle", "churn.js"), "-e", `setInterval(() => {}, 1e6); console.log("ready")`)...)
}

func TestNodeWindowsLoseNothing(t *testing.T) {
	t.Parallel()
	dir, node := t.TempDir(), idleChurner(t)
	const paced = "for (let i = 0; i < 150; i++) { churn(2); await new Promise((r) => setTimeout(r, 10)); }"
	result := rankedOf(t, testkit.Heapspy(t, dir, "record", node.Address, "--json", "--interval", "32KiB", "--eval", paced).Expect(0))
	result.expect(t, map[string]float64{"churn": 300})
	tags := testkit.Pprof(t, dir, "-tags", "heap.pb.gz")
	for _, want := range []string{"second:", "target:", "main", "pid:", "heap:"} {
		if !strings.Contains(tags, want) {
			t.Errorf("no %q among the labels:\n%s", want, tags)
		}
	}
	if first := pprofCum(t, dir, "-tagfocus=second=0s", "heap.pb.gz")["churn.churn"]; first >= result.cum("churn") {
		t.Errorf("one window holds all %d bytes", first)
	}
}

func TestStatedErrorCoversTheTruth(t *testing.T) {
	t.Parallel()
	// Each of many functions is a trial of its own, since their samples are independent.
	const trials, truth = 400, 8 * mebibyte
	source := `const template = Array.from({length: 126}, (_, i) => i + 0.5);
globalThis.work = () => { for (let n = 0; n < 400; n++) (0, eval)("(function trial" + n + "(t) { for (let i = 0; i < 8192 * 1024 / 1056; i++) globalThis.last = t.slice(); })")(template); };`
	result := recordJSON(t, 0, "--eval", "work()", "--", "node", "-e", source+"setInterval(() => {}, 1e6)")
	var seen, covered int
	for _, f := range result.Functions {
		if strings.Contains(f.Name, "trial") && f.Bytes > mebibyte {
			if seen++; math.Abs(float64(f.Bytes-truth)) <= f.Error*float64(f.Bytes) {
				covered++
			}
		}
	}
	// 95% of 400 has a standard deviation of 4.4.
	if seen < trials || covered < 355 || covered == seen {
		t.Errorf("the error covers the truth in %d of %d trials", covered, seen)
	}
	t.Logf("covered %d of %d", covered, seen)
}

func TestBuiltinsAreCreditedToTheirCaller(t *testing.T) {
	t.Parallel()
	script := testkit.WriteFile(t, t.TempDir(), "app.js", `
const text = JSON.stringify(Array.from({length: 1000}, (_, i) => ({i})));
function mapper(list) { return list.map(String).join().split(","); }
function parser() { return JSON.parse(text); }
for (let i = 0; i < 300; i++) mapper(parser().map((o) => o.i + i * 1e4));`)
	result := recordJSON(t, 0, "--no-inline", "--", "node", script)
	var sum int64
	for _, f := range result.Functions {
		if sum += f.Bytes; slices.Contains([]string{"map", "join", "split", "parse"}, f.Name) {
			t.Errorf("the builtin %s is ranked", f.Name)
		}
	}
	if top := []string{result.Functions[0].Name, result.Functions[1].Name}; !slices.Contains(top, "app.mapper") || !slices.Contains(top, "app.parser") || sum != result.Bytes {
		t.Errorf("the top is %v, and the rows add up to %d of %d", top, sum, result.Bytes)
	}
}

func TestALibrarysBytesLeadToItsCaller(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	testkit.WriteFile(t, dir, "node_modules/blocks/index.js", `exports.make = function make() { return new Array(1e5).fill(0); };`)
	testkit.WriteFile(t, dir, "app.js", `function render() { require("blocks").make(); }
for (let i = 0; i < 100; i++) render();`)
	output := testkit.Heapspy(t, dir, "record", "--no-inline", "--", "node", "app.js").Expect(0).Stdout
	if ranking, causes, _ := strings.Cut(output, "Your own code"); !strings.Contains(ranking, "blocks.make") || !strings.Contains(causes, "app.render") {
		t.Errorf("got:\n%s", output)
	}
}

func TestActionsAndOutput(t *testing.T) {
	t.Parallel()
	dir, node := t.TempDir(), idleChurner(t)
	recordJSON(t, 0, node.Address, "--eval", "churn(10)", "--cycles", "4").expect(t, map[string]float64{"churn": 40})

	result := testkit.Heapspy(t, dir, "record", "http://"+node.Address, "--json", "--exec", "echo noise; echo once >> cycles", "--cycles", "3").Expect(0)
	if cycles, _ := os.ReadFile(filepath.Join(dir, "cycles")); strings.Count(string(cycles), "once") != 3 || !strings.Contains(result.Stderr, "noise") {
		t.Errorf("the action ran as %q: %s", cycles, result)
	}
	if !rankedOf(t, result).warns("--interval") {
		t.Errorf("no advice on so few samples: %s", result)
	}
	testkit.Heapspy(t, dir, "record", node.Await(`ws://\S+`), "-d", "0.2").Expect(0, "heapspy view heap-2.pb.gz")

	listed := testkit.Decode[struct {
		Kind    string
		Targets []struct{ ID, Type string }
	}](t, testkit.Heapspy(t, dir, "targets", node.Address, "--json").Expect(0).Stdout)
	if listed.Kind != "targets" || len(listed.Targets) != 1 || listed.Targets[0].Type != "node" || listed.Targets[0].ID == "" {
		t.Errorf("targets gives %+v", listed)
	}
}

func TestNodeInterruptSaves(t *testing.T) {
	t.Parallel()
	node := idleChurner(t)
	heapspy := startRecord(t, node.Address)
	heapspy.Await("recording")
	node.Eval("churn(20)")
	heapspy.Signal(os.Interrupt)
	rankedOf(t, heapspy.Wait().Expect(0)).expect(t, map[string]float64{"churn": 20})
}

func TestNodeWaitingAtItsFirstLineIsResumed(t *testing.T) {
	t.Parallel()
	node := testkit.Start(t, t.TempDir(), "node", "--inspect-brk=127.0.0.1:0", testkit.Data("lifecycle", "exits.js"), "exit")
	result := startRecord(t, "--verbose", node.Await(`ws://([\d.:]+)/`)).Wait().Expect(0)
	rankedOf(t, result).expect(t, map[string]float64{"firstWork": 10, "lastWork": 20})
	node.Wait().Expect(7)

	// A pause inside an evaluation aborts Node in only a few runs of a hundred, so look at the wire.
	// A build that waits after its bootstrap is never paused, and has no such stretch.
	untilPause := regexp.MustCompile(`(?s)runIfWaitingForDebugger.*?"Debugger\.paused"`).FindString(result.Stderr)
	for line := range strings.Lines(untilPause) {
		if strings.Contains(line, `"Runtime.evaluate"`) && !strings.Contains(line, `"disableBreaks":true`) {
			t.Fatalf("the first line's pause could fall inside %s", line)
		}
	}
}

// forward relays a port, as ssh -L does. each may cut what the target sends short.
func forward(t *testing.T, to string, each func(target io.Reader) io.Reader) (address string, isIdle func() bool) {
	listener := testkit.Listen(t)
	var open atomic.Int64
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := net.Dial("tcp", to)
			if err != nil {
				near.Close()
				continue
			}
			open.Add(1)
			go func() {
				defer open.Add(-1)
				_, _ = io.Copy(far, near)
				// Node crashes if it writes just as its socket closes, which is not the fault under test.
				time.Sleep(300 * time.Millisecond)
				far.Close()
			}()
			go func() {
				_, _ = io.Copy(near, each(far))
				near.Close()
			}()
		}
	}()
	return listener.Addr().String(), func() bool { return open.Load() == 0 }
}

func TestPortForward(t *testing.T) {
	t.Parallel()
	address, _ := forward(t, idleChurner(t).Address, func(r io.Reader) io.Reader { return r })
	_, port, _ := net.SplitHostPort(address)
	recordJSON(t, 0, port, "--eval", "churn(20)").expect(t, map[string]float64{"churn": 20})
}
