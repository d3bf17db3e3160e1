package e2e

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"runtime/pprof"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/heapspy/heapspy/internal/capture/record"
	"github.com/heapspy/heapspy/internal/dev/testkit"
	"github.com/heapspy/heapspy/internal/target"
	"github.com/heapspy/heapspy/profile"
)

// exitsOnInput has a worker, and ends with status 4 when its standard input does.
const exitsOnInput = `new (require("node:worker_threads").Worker)("setInterval(() => {}, 1e6)", { eval: true }).on("online", () => console.log("working"));
process.stdin.on("end", () => { debugger; process.exit(4); }).resume()`

func TestNodeOutlivesAKilledHeapspy(t *testing.T) {
	t.Parallel()
	node, pid := closedNode(t, exitsOnInput)
	node.Await("working")
	heapspy := startRecord(t, "--pid", pid)
	heapspy.Await("recording")
	heapspy.KillAlone()
	testkit.Eventually(t, "the inspector to close", func() bool { return !listensOnAPort(t, node.PID()) })
	// The samplers of both threads are free again, as they are after an orderly end.
	for range 2 {
		if again := recordJSON(t, 0, "--pid", pid, "--eval", "churn(20)"); again.warns("sampling") {
			t.Errorf("a sampler was left running: %q", again.Warnings)
		}
		testkit.Eventually(t, "the inspector to close", func() bool { return !listensOnAPort(t, node.PID()) })
	}
	heapspy = startRecord(t, "--pid", pid)
	heapspy.Await("recording")
	heapspy.KillAlone()
	node.Stdin.Close()
	node.Wait().Expect(4)
}

func TestNodeWorkersThatAreEndingOutliveAKilledHeapspy(t *testing.T) {
	t.Parallel()
	node, pid := closedNode(t, `const { Worker } = require("node:worker_threads"), { once } = require("node:events");
const start = (code) => new Worker(code, { eval: true }), idle = "setInterval(() => {}, 1e6)";
const jobs = [
  () => once(start("setTimeout(() => {}, 50)"), "exit"),
  (worker = start(idle)) => once(worker, "online").then(() => worker.terminate()),
];
let stopped = false, done = 0;
process.stdin.on("end", () => (stopped = true)).resume();
Promise.all(jobs.map(async (job) => {
  while (!stopped) {
    await job();
    if (Symbol.for("heapspy.agents") in globalThis && ++done === 8) console.log("under way");
  }
})).then(() => process.exit(4))`)
	heapspy := startRecord(t, "--pid", pid)
	node.Await("under way")
	heapspy.KillAlone()
	node.Stdin.Close()
	node.Wait().Expect(4)
}

func TestNodeLaunchedOutlivesAKilledHeapspy(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	script := testkit.WriteFile(t, dir, "app.js", `const { Worker } = require("node:worker_threads"), parent = process.ppid;
new Worker("setInterval(() => {}, 1e6)", { eval: true }).on("online", () => console.log("working")).unref();
const waiting = setInterval(() => {
  if (process.ppid === parent) return;
  clearInterval(waiting);
  debugger;
  console.log(String(require("node:child_process").execFileSync(process.execPath, ["-p", "'child ran'"])));
}, 20);`)
	inner := exec.Command(testkit.Binary, "record", "--", "node", script)
	inner.Dir = dir
	heapspy := testkit.StartCmd(t, inner)
	pid, _ := strconv.Atoi(heapspy.Await(`pid (\d+)`))
	heapspy.Await("working")
	heapspy.KillAlone()
	t.Cleanup(func() {
		if t.Failed() {
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
	})
	testkit.Eventually(t, "the program to run on and end", func() bool {
		stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
		return strings.Contains(heapspy.Stdout(), "child ran") && (err != nil || strings.Contains(string(stat), ") Z "))
	})
}

func TestNodeSurvivesWorkersThatEndAsTheyAreReached(t *testing.T) {
	t.Parallel()
	node := testkit.Node(t, testkit.Data("leaks", "ok-threads.js"))
	for _, command := range []string{"record", "watch"} {
		testkit.Heapspy(t, t.TempDir(), command, node.Address, "--eval", "action()", "--cycles", "20").Expect(0)
		if node.Eval("1 + 1") != 2.0 {
			t.Errorf("the target no longer answers after %s", command)
		}
	}
}

// A reply that comes as the socket closes crashes Node in only a few runs of a hundred, so look at the wire.
func TestNodeWorkerHasAnsweredBeforeItIsDetached(t *testing.T) {
	t.Parallel()
	wire := startRecord(t, "--verbose", testkit.Node(t, shapesProgram).Address, "--eval", "step()").Wait().Expect(0).Stderr
	attached, _, detached := strings.Cut(wire, `"NodeWorker.detach"`)
	calls := regexp.MustCompile(`sendMessageToWorker.*?\\"id\\":(\d+)`).FindAllStringSubmatch(attached, -1)
	if !detached || len(calls) == 0 {
		t.Fatalf("no worker was called and detached:\n%s", wire)
	}
	if last := calls[len(calls)-1][1]; !strings.Contains(attached, `{\"id\":`+last+`,\"result\"`) {
		t.Errorf("the worker was detached before it answered call %s", last)
	}
}

func TestChromeOutlivesAKilledHeapspy(t *testing.T) {
	t.Parallel()
	chrome := testkit.Chrome(t, lifecyclePage(t), "ready")
	heapspy := startRecord(t, chrome.Address)
	heapspy.Await("recording")
	if chrome.Eval("(() => { debugger; return 'ran'; })()") != "ran" {
		t.Error("a debugger statement stopped the page")
	}
	heapspy.KillAlone()
	chrome.Eval("document.title = 'leaving', location.reload()")
	chrome.AwaitTab("ready")
	recordJSON(t, 0, chrome.Address, "--eval", untilReady+"await run()").expect(t, map[string]float64{"workerWork": 30, "frameWork": 40})
}

// It is not parallel, so that the goroutines of other tests do not count.
func TestAttachCyclesLeaveNothing(t *testing.T) {
	node := testkit.Node(t, "--expose-gc", "-e", `require("node:http").createServer((_, response) => response.end("fine"))
.listen(0, "127.0.0.1", function () { console.log("ready at " + this.address().port); })`)
	url := "http://127.0.0.1:" + node.Await(`ready at (\d+)`)
	var served, failed atomic.Int64
	loading, stop := context.WithCancel(context.Background())
	var load sync.WaitGroup
	load.Go(func() {
		for loading.Err() == nil {
			response, err := http.Get(url)
			if err != nil {
				failed.Add(1)
				continue
			}
			if body, _ := io.ReadAll(response.Body); string(body) != "fine" {
				failed.Add(1)
			}
			response.Body.Close()
			served.Add(1)
			time.Sleep(time.Millisecond)
		}
	})
	heapAfter := func(cycles int) float64 {
		for range cycles {
			run := &record.Run{Mode: profile.Alloc, Interval: 4096}
			sampling := record.NewSampling(run, false)
			attached, err := target.Attach(context.Background(), target.Spec{Address: node.Address, Rescue: true}, run.Hooks(), sampling.Hooks())
			testkit.Must(t, err)
			attached.Close()
			testkit.Must(t, sampling.Collect(context.Background()))
		}
		return node.Eval("gc(), gc(), process.memoryUsage().heapUsed").(float64)
	}
	warm := heapAfter(50)
	growth := heapAfter(150) - warm
	stop()
	load.Wait()
	if failed.Load() > 0 || served.Load() == 0 || growth > 1<<20 {
		t.Errorf("%d of %d requests failed, and the heap grew by %.0f bytes", failed.Load(), served.Load(), growth)
	}
	t.Logf("%d requests; the heap grew by %.0f bytes over 150 cycles", served.Load(), growth)
	if left := node.Eval(`process.listenerCount("exit") + Object.getOwnPropertySymbols(globalThis).filter((s) => /heapspy/.test(s.description)).length`); left != 0.0 {
		t.Errorf("%v traces are left in the target", left)
	}
	testkit.Eventually(t, "heapspy's goroutines to end", func() bool {
		var stacks strings.Builder
		_ = pprof.Lookup("goroutine").WriteTo(&stacks, 1)
		return !strings.Contains(stacks.String(), "heapspy/cdpclient") && !strings.Contains(stacks.String(), "internal/target") && !strings.Contains(stacks.String(), "internal/capture/sampler")
	})
}

// A module that heapspy loads at that moment would keep the exports of the half-loaded one.
func TestNodeSurvivesAnAttachWhileItLoadsABuiltin(t *testing.T) {
	t.Parallel()
	node := testkit.Node(t, lifecycle("loading.js"))
	testkit.Heapspy(t, t.TempDir(), "watch", node.Address, "-d", "1s").Expect(0)
	node.Stdin.Close()
	node.Wait().Expect(0, "marked")
}

// A timer that is set or cleared in an interrupt can corrupt Node's queue, and a tick can stall all later ones.
func TestNodeTimersAreLeftAloneInAnInterrupt(t *testing.T) {
	t.Parallel()
	script := lifecycle("interrupted.js")
	launched := testkit.Heapspy(t, t.TempDir(), "leaks", "--eval", "action()", "--cycles", "10", "--", "node", script).Expect(3, "kept")
	node := testkit.Node(t, script)
	for _, job := range [][]string{{"watch", "-d", "1s"}, {"record", "--native", "--wasm", "-d", "1s"}, {"snapshot", "--via", "copy"}} {
		testkit.Heapspy(t, t.TempDir(), append(job, node.Address)...).Expect(0)
	}
	if output := launched.Stdout + launched.Stderr + node.Stdout(); strings.Contains(output, "harmed") || !node.Running() {
		t.Errorf("%s\n%s", output, node.Stderr())
	}
}

func TestNodeEvaluationCannotPause(t *testing.T) {
	t.Parallel()
	node := idleChurner(t)
	// This debugger never resumes.
	testkit.Must(t, node.Dial().Call(t.Context(), "Debugger.enable", nil, nil))
	ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience)
	defer cancel()
	var value string
	err := target.Evaluate(node.Dial(), target.Evaluation{Expression: `debugger; "ran"`})(ctx, &value)
	if value != "ran" {
		t.Errorf("got %q: %v", value, err)
	}
}

// A pause inside an evaluation can abort V8. Only target.Evaluate rules that out.
func TestOnlyOnePlaceEvaluates(t *testing.T) {
	t.Parallel()
	var places []string
	testkit.Must(t, fs.WalkDir(os.DirFS(testkit.Path("internal")), ".", func(path string, _ fs.DirEntry, err error) error {
		shipped := strings.HasSuffix(path, ".go") && !strings.HasSuffix(path, "_test.go") && !strings.HasPrefix(path, "dev/")
		if err != nil || !shipped {
			return err
		}
		source, err := os.ReadFile(testkit.Path("internal", path))
		if strings.Contains(string(source), `"Runtime.evaluate"`) {
			places = append(places, path)
		}
		return err
	}))
	if !slices.Equal(places, []string{"target/evaluate.go"}) {
		t.Errorf("these files evaluate: %v", places)
	}
}
