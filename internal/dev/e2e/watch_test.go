package e2e

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/heapspy/heapspy/internal/dev/testkit"
)

// hostileMark would retitle a terminal, and run in a page.
const hostileMark = "\x1b]0;owned\a</svg><img src=x onerror=alert(1)>"

var shapesProgram = testkit.Data("watch", "shapes.js")

// timeline is the JSON of kind "watch", declared anew as a user's program would.
type timeline struct {
	Kind     string
	Warnings []string
	Series   []timelineSeries
	Targets  []struct {
		Target   string
		GCs      int     `json:"gc_count"`
		PauseMS  float64 `json:"gc_pause_ms"`
		Forced   int     `json:"forced_count"`
		ForcedMS float64 `json:"forced_ms"`
	}
	Marks []struct {
		Name   string
		Count  int
		Change float64
	}
	Functions []struct{ Name, Target string }
	Events    []struct{ Type, Target, Name string }
}

type timelineSeries struct {
	Target, Metric, Method, Verdict string
	First, Last, Peak, Limit        float64
	PerMinute                       float64 `json:"per_minute"`
	SecondsToLimit                  float64 `json:"seconds_to_limit"`
	Readings                        int
}

// series finds a series by the start of its target's name, and checks its verdict if one is given.
func (w timeline) series(t *testing.T, target, metric, verdict string) timelineSeries {
	t.Helper()
	i := slices.IndexFunc(w.Series, func(s timelineSeries) bool { return strings.HasPrefix(s.Target, target) && s.Metric == metric })
	if i < 0 || verdict != "" && w.Series[i].Verdict != verdict {
		t.Fatalf("want %s of %s %s, got %+v; %q", metric, target, verdict, w.Series, w.Warnings)
	}
	return w.Series[i]
}

func TestNodeWatchTellsALeakFromChurn(t *testing.T) {
	t.Parallel()
	dir, node := t.TempDir(), testkit.Node(t, shapesProgram)
	// So long a pace leaves the readings to the cycles.
	live := testkit.Heapspy(t, dir, "watch", node.Address, "--json", "--every", "1h", "--eval", "step()", "--cycles", "24").Expect(0)
	w := testkit.Decode[timeline](t, live.Stdout)

	leak := w.series(t, "worker", "js_heap", "growing")
	if gain := (leak.Last - leak.First) / mebibyte; gain < 22 || gain > 26 || w.Series[0] != leak || leak.SecondsToLimit <= 0 || leak.Limit < leak.Peak {
		t.Errorf("24 MiB were kept, and the first series is %+v", w.Series[0])
	}
	if churn := w.series(t, "main", "js_heap", ""); churn.Verdict == "growing" || churn.Peak > 8*mebibyte {
		t.Errorf("garbage is counted: %+v", churn)
	}
	for _, metric := range []string{"rss", "external", "array_buffers", "js_heap_total"} {
		w.series(t, "main", metric, "")
	}
	if main := w.Targets[0]; main.GCs == 0 || main.PauseMS <= 0 || main.Forced < 24 || main.ForcedMS <= 0 {
		t.Errorf("the collections of %+v", main)
	}
	if len(w.Marks) != 1 || w.Marks[0].Count != 24 || w.Functions[0].Name != "shapes.remember" || len(w.Warnings) > 0 {
		t.Errorf("marks %+v, functions %+v, warnings %q", w.Marks, w.Functions, w.Warnings)
	}
	if diff := cmp.Diff(live.Stdout, testkit.Heapspy(t, dir, "report", "watch.jsonl", "--json").Expect(0).Stdout); diff != "" {
		t.Errorf("the recording tells another story:\n%s", diff)
	}
	if left := node.Eval(`Object.getOwnPropertySymbols(globalThis).filter((key) => key.description.includes("heapspy.probe")).length`); left != 0.0 {
		t.Errorf("%v probes are left in the target", left)
	}
}

func TestWatchOfALaunchReadsInNoCycleUnlessThePaceSaysSo(t *testing.T) {
	t.Parallel()
	holdsForAWhile := `held = new Array(4e6).fill(0.5); new Promise((done) => setTimeout(() => done(held = 0), 700))`
	result := testkit.Heapspy(t, t.TempDir(), "watch", "--json", "--every", "1h", "--eval", holdsForAWhile, "--", "node", servedProgram).Expect(0)
	if heap := testkit.Decode[timeline](t, result.Stdout).series(t, "main", "js_heap", ""); heap.Peak > 16*mebibyte {
		t.Errorf("a reading saw the 30 MiB that the cycle gives back: %+v", heap)
	}
}

func TestChromeWatchCountsNodesListenersAndMarks(t *testing.T) {
	chrome := testkit.Chrome(t, testkit.Serve(t, testkit.Data("watch"))+"/dialog.html?leak", "ready")
	action := `performance.mark("open"); openDialog(); document.querySelector("section button").click();
		for (let i = 0; i < 2000; i++) globalThis.last = new Array(1020).fill(0.5); 0`
	w := testkit.Decode[timeline](t, testkit.Heapspy(t, t.TempDir(), "watch", chrome.Address, "--json", "--every", "1h", "--eval", action, "--cycles", "20").Expect(0).Stdout)
	// A dialog is a section, 20 rules, and a button with its text. It has two listeners.
	for metric, want := range map[string]float64{"dom_nodes": 20 * 23, "listeners": 20 * 2, "js_heap": 20 * 160_000} {
		if s := w.series(t, "tab", metric, "growing"); s.Last-s.First < 0.9*want || s.Last-s.First > 1.1*want {
			t.Errorf("want a gain of %.0f in %+v", want, s)
		}
	}
	if w.series(t, "tab", "rss", "").Last < 10*mebibyte || w.Targets[0].GCs == 0 {
		t.Errorf("the trace gave no RSS or no collections: %+v", w.Targets)
	}
	if len(w.Marks) != 1 || w.Marks[0].Count != 20 || w.Marks[0].Change < 18*160_000 {
		t.Errorf("marks: %+v", w.Marks)
	}
}

func TestWatchCollectsOnlyWhatItCanAfford(t *testing.T) {
	t.Parallel()
	node := testkit.Node(t, servedProgram)
	node.Eval("keep(200)")
	watch := testkit.Start(t, t.TempDir(), testkit.Binary, "watch", node.Address, "--json")
	watch.Await(`(?s)(js_heap .*?){3}`)
	watch.Signal(os.Interrupt)
	result := watch.Wait().Expect(0, "(before GC)")
	if w := testkit.Decode[timeline](t, result.Stdout); w.Targets[0].Forced > 0 && w.Targets[0].Forced >= w.series(t, "main", "rss", "").Readings/2 {
		t.Errorf("a heap of 200 MiB was collected at most readings: %s", result)
	}
}

func TestWatchOnATerminal(t *testing.T) {
	t.Parallel()
	node := testkit.Node(t, shapesProgram, "auto", hostileMark)
	// script gives the command a terminal, and passes on what is typed.
	cmd := exec.Command("script", "-qec", "stty cols 110 rows 40; exec heapspy watch --every 100ms "+node.Address, os.DevNull)
	cmd.Dir, cmd.Env = t.TempDir(), append(cmd.Environ(), "TERM=xterm")
	terminal := testkit.StartCmd(t, cmd)
	terminal.Await(`(?s)js_heap [^\n]*[▂-█][^\n]*growing.*Garbage collection.*onerror.*shapes\.remember.*Ctrl-C ends`)
	_, err := io.WriteString(terminal.Stdin, "\x03")
	testkit.Must(t, err)
	shown := terminal.Wait().Expect(0).Stdout
	if _, afterView, _ := strings.Cut(shown, "\x1b[?1049l"); !strings.Contains(afterView, "heapspy report watch.jsonl") || strings.Contains(shown, "\x1b]") {
		t.Errorf("want the screen restored, then the report, and no escape of the target's: %q", shown)
	}
}

func TestWatchKilledLeavesItsRecording(t *testing.T) {
	t.Parallel()
	dir, node := t.TempDir(), testkit.Node(t, shapesProgram, "auto", hostileMark)
	watch := testkit.Start(t, dir, testkit.Binary, "watch", node.Address, "--every", "100ms")
	watch.Await(`(?s)( worker shapes\.js  js_heap .*?){15}`)
	watch.Signal(syscall.SIGKILL)
	lines := watch.Wait().Stdout
	if strings.Contains(lines, "\x1b") || !strings.Contains(lines, `mark \x1b]0;owned`) {
		t.Errorf("plain lines: %q", lines)
	}
	w := testkit.Decode[timeline](t, testkit.Heapspy(t, dir, "report", "watch.jsonl", "--json").Expect(0, "cut short").Stdout)
	if got, printed := w.series(t, "worker", "js_heap", "").Readings, strings.Count(lines, " worker shapes.js  js_heap "); got < printed {
		t.Errorf("%d readings were printed and %d saved", printed, got)
	}
	node.Eval("step()")
}

func TestWatchOutlastsAFullDisk(t *testing.T) {
	t.Parallel()
	dir, node := t.TempDir(), testkit.Node(t, shapesProgram)
	// The limit on a file's size spares the pipe.
	line := fmt.Sprintf("(ulimit -f 8; heapspy watch %s --every 1h --eval 'step()' --cycles 20; echo status $?) 2>&1 | cat", node.Address)
	testkit.Start(t, dir, "sh", "-c", line).Wait().Expect(0, "Growing: js_heap of worker", "the recording stops", "status 0")
	if saved, _ := os.ReadFile(filepath.Join(dir, "watch.jsonl")); !strings.HasSuffix(string(saved), "}\n") {
		t.Errorf("half a line is left: %s", saved)
	}
	testkit.Heapspy(t, dir, "report", "watch.jsonl").Expect(0, "js_heap", "cut short")
}

func TestWatchEndsWhenItsReaderLeaves(t *testing.T) {
	t.Parallel()
	line := "heapspy watch " + testkit.Node(t, shapesProgram).Address + " | head -n 1"
	testkit.Start(t, t.TempDir(), "sh", "-c", line).Wait().Expect(0, "js_heap", "saved watch.jsonl", "cut short")
}

func TestNodeWatchCallsAFullHeapALeak(t *testing.T) {
	t.Parallel()
	program := testkit.Data("watch", "out-of-memory.js")
	result := testkit.Heapspy(t, t.TempDir(), "watch", "--", "node", "--max-old-space-size=128", program, "auto")
	result.Expect(0, "Leak: main filled its heap and died", "keepBatch (")
}

func TestWatchDoesNotCallAKillAFullHeap(t *testing.T) {
	t.Parallel()
	node := testkit.Node(t, "--max-old-space-size=256", testkit.Data("watch", "out-of-memory.js"), "auto")
	watch := testkit.Start(t, t.TempDir(), testkit.Binary, "watch", node.Address, "--json", "--every", "100ms")
	watch.Await(`(?s)(js_heap .*?){4}`)
	node.KillAlone()
	if result := watch.Wait().Expect(0, `"gone": true`); strings.Contains(result.Stdout, "out_of_memory\":") {
		t.Errorf("got %s", result)
	}
}
