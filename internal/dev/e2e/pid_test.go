package e2e

import (
	"context"
	"net"
	"slices"
	"strconv"
	"strings"
	"testing"

	sockets "github.com/shirou/gopsutil/v4/net"

	"github.com/heapspy/heapspy/internal/dev/testkit"
	"github.com/heapspy/heapspy/internal/target/nodeproc"
)

func listensOnAPort(t *testing.T, pid int) bool {
	connections, err := sockets.ConnectionsPidWithoutUids("tcp", int32(pid))
	testkit.Must(t, err)
	return slices.ContainsFunc(connections, func(c sockets.ConnectionStat) bool { return c.Status == "LISTEN" })
}

func TestNodePidOpensAndClosesTheInspector(t *testing.T) {
	t.Parallel()
	node, pid := closedNode(t, "")
	if !slices.ContainsFunc(nodeproc.List(), func(p nodeproc.Process) bool { return p.PID == node.PID() }) {
		t.Error("the process is not listed")
	}
	for range 2 {
		recordJSON(t, 0, "--pid", pid, "--eval", "churn(20)").expect(t, map[string]float64{"churn": 20})
		testkit.Eventually(t, "the inspector to close", func() bool { return !listensOnAPort(t, node.PID()) })
	}
	if !node.Running() {
		t.Fatalf("the target ended: %s", node.Wait())
	}
}

func TestPidLeavesAnOpenInspectorOpen(t *testing.T) {
	t.Parallel()
	node := idleChurner(t)
	recordJSON(t, 0, "--pid", strconv.Itoa(node.PID()), "--eval", "churn(20)").expect(t, map[string]float64{"churn": 20})
	if node.Eval("1 + 1") != 2.0 {
		t.Error("the inspector no longer works")
	}
}

func TestNodePidSparesTheProgramsOwnServer(t *testing.T) {
	t.Parallel()
	node, pid := closedNode(t, `require("node:inspector").open(0);
require("node:http").createServer((_, response) => response.end(String(console.log("a handler ran")))).listen(0, "127.0.0.1", () => console.log("serving"))`)
	node.Await("serving")
	if recordJSON(t, 0, "--pid", pid, "--eval", "churn(5)"); strings.Contains(node.Stdout(), "a handler ran") {
		t.Error("the search for the inspector reached a handler")
	}
}

func TestNodePidFollowsWorkersAndChildren(t *testing.T) {
	t.Parallel()
	role := testkit.WriteFile(t, t.TempDir(), "role.js", `const { parentPort } = require("node:worker_threads");
const answer = () => (parentPort ? parentPort.postMessage(0) : process.send(0));
(parentPort ?? process).on("message", parentPort ? function threadWork() { churn(20); answer(); } : function childWork() { churn(30); answer(); });
answer();`)
	node, pid := closedNode(t, `const { once } = require("node:events"), execArgv = process.execArgv.slice(0, 3);
const worker = new (require("node:worker_threads").Worker)(`+strconv.Quote(role)+`, { execArgv: execArgv.slice(1) });
const child = require("node:child_process").fork(`+strconv.Quote(role)+`, { execArgv });
const answers = () => Promise.all([once(worker, "message"), once(child, "message")]);
answers().then(() => console.log("both are up"));
globalThis.work = () => (worker.postMessage(0), child.send(0), answers())`)
	node.Await("both are up")
	recordJSON(t, 0, "--pid", pid, "--eval", "work()").expect(t, map[string]float64{"threadWork": 20, "childWork": 30})
}

func TestPidHarmsNobody(t *testing.T) {
	t.Parallel()
	sleeper := testkit.Start(t, t.TempDir(), "sleep", "600")
	startRecord(t, "--pid", strconv.Itoa(sleeper.PID())).Wait().Expect(1, "not Node")

	own, pid := closedNode(t, `process.on("SIGUSR1", () => {})`)
	startRecord(t, "--pid", pid).Wait().Expect(1, "--inspect")

	owner := idleChurner(t)
	_, port, _ := net.SplitHostPort(owner.Address)
	blocked, pid := closedNode(t, "", "--inspect-port="+port)
	startRecord(t, "--pid", pid, "--eval", "globalThis.touched = true").Wait().Expect(1, "another process has port "+port)
	if owner.Eval("globalThis.touched") != nil || owner.Dial().Call(context.Background(), "HeapProfiler.getSamplingProfile", nil, nil) == nil {
		t.Error("the port's owner was attached to")
	}
	if !sleeper.Running() || !own.Running() || !blocked.Running() {
		t.Error("a process was killed")
	}
}
