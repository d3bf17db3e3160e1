package e2e

import (
	"context"
	"io"
	"net"
	"slices"
	"strconv"
	"strings"
	"testing"

	sockets "github.com/shirou/gopsutil/v4/net"

	"github.com/heapspy/heapspy/internal/dev/testkit"
	"github.com/heapspy/heapspy/internal/target"
	"github.com/heapspy/heapspy/internal/target/nodeproc"
)

func listensOnAPort(t *testing.T, pid int) bool {
	connections, err := sockets.ConnectionsPid("tcp", int32(pid))
	testkit.Must(t, err)
	return slices.ContainsFunc(connections, func(c sockets.ConnectionStat) bool { return c.Status == "LISTEN" })
}

func TestNodePidOpensAndClosesTheInspector(t *testing.T) {
	t.Parallel()
	node, pid := closedNode(t, "")
	listed, err := nodeproc.List()
	testkit.Must(t, err)
	if !slices.ContainsFunc(listed, func(p nodeproc.Process) bool { return p.PID == node.PID() }) {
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

	reader := testkit.Start(t, t.TempDir(), "node", "--inspect-port=0", "-e", `fs.writeSync(1, "ready"); fs.readSync(0, Buffer.alloc(1))`)
	reader.Await("ready")
	startRecord(t, "--pid", strconv.Itoa(reader.PID())).Wait().Expect(1, "synchronous read")

	owner := idleChurner(t)
	_, port, _ := net.SplitHostPort(owner.Address)
	blocked, pid := closedNode(t, "", "--inspect-port="+port)
	startRecord(t, "--pid", pid, "--eval", "globalThis.touched = true").Wait().Expect(1, "another process has port "+port)
	if owner.Eval("globalThis.touched") != nil || owner.Dial().Call(context.Background(), "HeapProfiler.getSamplingProfile", nil, nil) == nil {
		t.Error("the port's owner was attached to")
	}
	if !sleeper.Running() || !own.Running() || !reader.Running() || !blocked.Running() {
		t.Error("a process was killed")
	}
}

func freePort(t *testing.T) string {
	_, port, _ := net.SplitHostPort(testkit.FreeAddress(t))
	return port
}

// awaitNoInspector waits until neither the process nor any below it listens.
func awaitNoInspector(t *testing.T, node *testkit.Process) {
	t.Helper()
	family, err := nodeproc.Descendants(node.PID())
	testkit.Must(t, err)
	for _, pid := range append(family, node.PID()) {
		testkit.Eventually(t, "the inspector of "+strconv.Itoa(pid)+" to close", func() bool { return !listensOnAPort(t, pid) })
	}
	if !node.Running() {
		t.Fatalf("the target ended: %s", node.Wait())
	}
}

func TestNodePidReachesEveryWorkerOfACluster(t *testing.T) {
	t.Parallel()
	port := freePort(t)
	primary := testkit.Start(t, t.TempDir(), "node", "--inspect-port="+port, lifecycle("cluster.js"), port)
	primary.Await(`(?m)^ready`)
	// The second run shows that the first has put each port back.
	for range 2 {
		result := recordJSON(t, 0, "--pid", strconv.Itoa(primary.PID()), "--eval", "work()")
		result.expect(t, map[string]float64{"workerWork": 3 * 10})
		result.expectNoWarning(t)
		awaitNoInspector(t, primary)
	}
}

// A tick that heapspy caused could interrupt Node as it ends a run of them, and no tick would ever run again.
func TestNodeAttachingSchedulesNoTick(t *testing.T) {
	t.Parallel()
	node := testkit.Node(t, "-e", `globalThis.ticks = 0;
		process.on("newListener", () => process.nextTick(() => ticks++));
		setInterval(() => {}, 10);
		console.log("ready");`)
	testkit.Heapspy(t, t.TempDir(), "watch", node.Address, "--eval", "1").Expect(0)
	if ticks := node.Eval("ticks"); ticks != 0.0 {
		t.Errorf("heapspy caused %v ticks", ticks)
	}
}

func TestPidListsAChildThatIsOutOfReach(t *testing.T) {
	t.Parallel()
	node, _ := closedNode(t, `const source = "process.on('SIGUSR1', () => {}); console.log('child', process.pid); process.stdin.resume()";
require("node:child_process").spawn(process.execPath, ["--inspect-port=0", "-e", source], { stdio: ["pipe", 1, 2] })`)
	child := node.Await(`child \D*?(\d+)\n`)
	attached, err := target.Attach(t.Context(), target.Spec{PID: node.PID()})
	testkit.Must(t, err)
	defer attached.Close()
	if unseen := attached.Unseen(); len(unseen) != 1 || !strings.Contains(unseen[0].Name, child) {
		t.Errorf("want pid %s, got %v", child, unseen)
	}
}

func TestNodePidClosesAnInspectorThatOpensLate(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		block  string
		status int
	}{
		"blocked in JavaScript":  {`while (!fs.existsSync("go")) churn(0.01)`, 0},
		"blocked in native code": {`child_process.execSync("head -c 1", { stdio: "inherit" })`, 1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			node, pid := closedNode(t, `setImmediate(() => { fs.writeSync(1, "blocking\n"); `+c.block+`;
setTimeout(() => console.log("running again"), 200); })`)
			node.Await("blocking")
			startRecord(t, "--pid", pid, "-d", "200ms").Wait().Expect(c.status)
			opened := strings.Count(node.Stderr(), "Debugger listening")
			testkit.WriteFile(t, node.Cmd.Dir, "go", "")
			_, _ = io.WriteString(node.Stdin, "x")
			node.Await("running again")
			if strings.Count(node.Stderr(), "Debugger listening") == opened {
				t.Errorf("the inspector did not open late:\n%s", node.Stderr())
			}
			awaitNoInspector(t, node)
		})
	}
}

func TestPidClosesTheInspectorAfterAFailedAttach(t *testing.T) {
	t.Parallel()
	// The process lets heapspy in, and claims to be another.
	node, pid := closedNode(t, `const pid = process.pid; let asked = 0;
Object.defineProperty(process, "pid", { get: () => (asked++ === 0 ? pid + 1 : pid) })`)
	startRecord(t, "--pid", pid, "--eval", "console.log('touched')").Wait().Expect(1, "another process")
	awaitNoInspector(t, node)
	if strings.Contains(node.Stdout(), "touched") {
		t.Error("the action ran")
	}
}

func TestNodeFirstOfTwoWatchersLeavesTheSecondAttached(t *testing.T) {
	t.Parallel()
	node, pid := closedNode(t, `globalThis.wait = (name) => { console.log(name, "is in"); return new Promise((resolve) => (wait[name] = resolve)); };
process.stdin.on("data", (name) => wait[name]())`)
	watch := func(name string) *testkit.Process {
		heapspy := testkit.Start(t, t.TempDir(), testkit.Binary, "watch", "--pid", pid, "--eval", `wait("`+name+`")`)
		node.Await(name + " is in")
		return heapspy
	}
	first, second := watch("first"), watch("second")
	_, _ = io.WriteString(node.Stdin, "first")
	first.Wait().Expect(0)
	_, _ = io.WriteString(node.Stdin, "second")
	if result := second.Wait().Expect(0); strings.Contains(result.Stdout+result.Stderr, "ended") {
		t.Errorf("the second was cut off: %s", result)
	}
	awaitNoInspector(t, node)
}

// contained starts a script as a container would: with users, pids, a network and a /mnt of its own. It returns Node's pid here.
func contained(t *testing.T, script string) (*testkit.Process, string) {
	box := testkit.Start(t, t.TempDir(), "unshare", "--map-root-user", "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc",
		"sh", "-ec", "PATH=$PATH:/usr/sbin; ip link set lo up; mount -t tmpfs none /mnt; "+script)
	box.Await(`(?m)^ready`)
	pids, err := nodeproc.Descendants(box.PID())
	testkit.Must(t, err)
	return box, strconv.Itoa(pids[0])
}

// asRootOf is the start of a command that has root's rights over the container, and is otherwise outside it.
func asRootOf(pid string) []string {
	return []string{"--target", pid, "--user", "--preserve-credentials"}
}

func TestPidInAContainer(t *testing.T) {
	t.Parallel()
	host := idleChurner(t)
	_, port, _ := net.SplitHostPort(host.Address)
	dir := t.TempDir()
	source := testkit.WriteFile(t, dir, "app.ts", `function typedWork(): void { churn(20); globalThis.touched = true; }
globalThis.work = () => new Promise((resolve) => setTimeout(resolve, 1200)).then(typedWork); setInterval(() => {}, 1e6); console.log("ready");`)
	box, pid := contained(t, testkit.Path("node_modules", ".bin", "esbuild")+" --minify --sourcemap --format=iife --outfile=/mnt/app.js "+source+
		"; exec node --inspect-port="+port+" -r "+lifecycle("churn.js")+" /mnt/app.js")
	record := []string{testkit.Binary, "record", "--json", "--interval", "32KiB", "--pid", pid, "--eval", "work()"}

	powerless := slices.Concat(asRootOf(pid), []string{"setpriv", "--bounding-set=-sys_admin"}, record)
	testkit.Start(t, dir, "nsenter", powerless...).Wait().Expect(1, "network of its own")
	if strings.Contains(box.Stderr(), "Debugger listening") {
		t.Error("an inspector that heapspy cannot reach was opened")
	}

	result := rankedOf(t, testkit.Start(t, dir, "nsenter", append(asRootOf(pid), record...)...).Wait().Expect(0))
	result.expect(t, map[string]float64{"typedWork": 20})
	result.expectNoWarning(t)
	awaitNoInspector(t, box)
	if host.Eval("globalThis.touched") != nil || strings.Count(host.Stderr(), "Debugger attached") != 1 {
		t.Errorf("the Node outside was attached to:\n%s", host.Stderr())
	}
}
