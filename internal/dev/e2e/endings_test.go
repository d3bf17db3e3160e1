package e2e

import (
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/heapspy/heapspy/internal/dev/testkit"
)

func TestNodeExits(t *testing.T) {
	t.Parallel()
	for how, status := range map[string]int{"return": 0, "exit": 7, "throw": 1} {
		result := recordJSON(t, status, "--", "node", lifecycle("exits.js"), how)
		result.expect(t, map[string]float64{"firstWork": 10, "lastWork": 20})
		result.expectNoWarning(t)
	}
}

func TestNodeSignals(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		how    string
		signal os.Signal
		status int
		want   map[string]float64
	}{
		{"signal", syscall.SIGTERM, 143, map[string]float64{"firstWork": 10, "lastWork": 0}},
		{"signal", os.Interrupt, 130, map[string]float64{"firstWork": 10, "lastWork": 0}},
		{"handler", syscall.SIGTERM, 5, map[string]float64{"firstWork": 10, "handlerWork": 30, "lastWork": 20}},
	} {
		heapspy := startRecord(t, "--", "node", lifecycle("exits.js"), c.how)
		heapspy.Await(`(?m)^ready`)
		heapspy.Signal(c.signal)
		rankedOf(t, heapspy.Wait().Expect(c.status)).expect(t, c.want)
	}
}

func TestNodeChildKilledByItsParent(t *testing.T) {
	t.Parallel()
	const parent = `const child = require("node:child_process").spawn(process.execPath, [process.argv[1], "signal"]);
child.stdout.once("data", () => child.kill());`
	recordJSON(t, 0, "--", "node", "-e", parent, lifecycle("exits.js")).expect(t, map[string]float64{"firstWork": 10})
}

func TestNodeOutOfMemory(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	launch := []string{"--", "node", "--max-old-space-size=48", lifecycle("exits.js")}
	testkit.Heapspy(t, dir, append([]string{"record", "--mode", "live"}, append(launch, "oom")...)...).Expect(134, "ran out of memory", "culprit is exits.hoard")
	saved := rankedOf(t, testkit.Heapspy(t, dir, "report", "heap.pb.gz", "--json").Expect(0))
	if len(saved.OutOfMemory) != 1 || saved.OutOfMemory[0].Culprit != "exits.hoard" || saved.cum("hoard") < 30*mebibyte {
		t.Errorf("the file does not name the culprit: %+v", saved)
	}
	// Some versions of V8 cannot be paused in this loop. Either way the cause is named.
	testkit.Heapspy(t, dir, append([]string{"record"}, append(launch, "oom-tight")...)...).Expect(134, "out of memory")
	testkit.Heapspy(t, dir, "record", "--", "node", "--no-use-osr", launch[2], launch[3], "oom-tight").Expect(134, "culprit is")
}

func TestNodeOutOfMemoryWhileAttached(t *testing.T) {
	// Not parallel: a heapspy that is starved of CPU sees the heap near its limit too late.
	node := testkit.Node(t, "--max-old-space-size=64", testkit.WriteFile(t, t.TempDir(), "app.js", `const kept = [];
globalThis.hoard = function hoard() { for (let i = 0; i < 100; i++) kept.push(new Array(1022).fill(0)); setImmediate(hoard); };
setInterval(() => {}, 1e6); console.log("ready");`))
	heapspy := startRecord(t, node.Address, "--mode", "live", "--eval", "hoard(), new Promise(() => {})")
	if result := rankedOf(t, heapspy.Wait().Expect(0)); len(result.OutOfMemory) != 1 || !strings.HasSuffix(result.OutOfMemory[0].Culprit, "hoard") {
		t.Errorf("no culprit: %+v", result)
	}
	node.Wait().Expect(134)
}

func TestNodeWorkerOutOfMemory(t *testing.T) {
	t.Parallel()
	script := testkit.WriteFile(t, t.TempDir(), "app.js", `const { Worker, isMainThread } = require("node:worker_threads"), kept = [];
function hoard() { for (let i = 0; i < 64; i++) kept.push(new Array(1022).fill(0)); }
if (isMainThread) new Worker(__filename, { resourceLimits: { maxOldGenerationSizeMb: 64 } }).on("error", () => {});
else setInterval(hoard, 15);`)
	if result := recordJSON(t, 0, "--mode", "live", "--", "node", script); len(result.OutOfMemory) != 1 || result.OutOfMemory[0].Culprit != "app.hoard" {
		t.Errorf("no culprit: %+v", result)
	}
}

func TestNodeKilledOutright(t *testing.T) {
	t.Parallel()
	node := idleChurner(t)
	heapspy := startRecord(t, node.Address, "--verbose")
	heapspy.Await("heapspy: recording")
	node.Eval("churn(20)")
	heapspy.Await(`(?s)"functionName":"churn".*getHeapUsage`)
	node.Kill()
	result := rankedOf(t, heapspy.Wait().Expect(0))
	if result.cum("churn") == 0 || !result.warns("is missing") {
		t.Errorf("want the first window, and a word on the rest: %+v", result)
	}
}

func TestNodeBusy(t *testing.T) {
	t.Parallel()
	node := testkit.Node(t, lifecycle("busy.js"))
	if result := recordJSON(t, 0, node.Address, "-d", "1"); result.Bytes < 5*mebibyte {
		t.Errorf("too little from a busy target: %+v", result)
	}
	recordJSON(t, 0, node.Address, "--eval", "1 + 1")
}

// closedNode starts a Node with no inspector, whose inspector would take a free port.
func closedNode(t *testing.T, source string, flags ...string) (*testkit.Process, string) {
	args := append([]string{"--inspect-port=0", "-r", lifecycle("churn.js")}, flags...)
	node := testkit.Start(t, t.TempDir(), "node", append(args, "-e", source+`; setInterval(() => {}, 1e6); console.log("ready")`)...)
	node.Await(`(?m)^ready`)
	return node, strconv.Itoa(node.PID())
}
