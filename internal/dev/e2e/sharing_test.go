package e2e

import (
	"context"
	"encoding/json"
	"testing"
	"time"

	"github.com/heapspy/heapspy/internal/dev/testkit"
)

func TestNodeSandboxesAreLeftAlone(t *testing.T) {
	t.Parallel()
	node := testkit.Node(t, "-e", `globalThis.plain = vm.createContext({});
globalThis.strict = vm.createContext(new Proxy({}, { set() { throw new Error("read-only"); } }));
console.log("ready");
setInterval(() => {}, 1e6);`)
	for _, command := range []string{"record", "watch"} {
		testkit.Heapspy(t, t.TempDir(), command, node.Address, "-d", "0.5").Expect(0)
	}
	if keys := node.Eval("Object.keys(plain).join()"); keys != "" {
		t.Errorf("the sandbox gained %v", keys)
	}
}

func TestNodeTerminatedWorkerAfterOthersHaveEnded(t *testing.T) {
	t.Parallel()
	script := testkit.WriteFile(t, t.TempDir(), "app.js", `const { Worker, isMainThread, parentPort } = require("node:worker_threads");
const { once } = require("node:events");
if (isMainThread) {
  new Worker("", { eval: true }).on("exit", () => console.log("ready"));
  globalThis.job = async () => {
    const worker = new Worker(__filename);
    await once(worker, "message");
    await worker.terminate();
  };
  setInterval(() => {}, 1e6);
} else {
  function jobWork() { churn(20); }
  const reached = () => Symbol.for("heapspy.agents") in globalThis;
  const waiting = setInterval(() => {
    if (!reached()) return;
    clearInterval(waiting);
    setTimeout(() => (jobWork(), parentPort.postMessage(0), setInterval(() => {}, 1e6)), 500);
  }, 10);
}`)
	node := testkit.Node(t, "-r", lifecycle("churn.js"), script)
	recordJSON(t, 0, node.Address, "--eval", "job()").expect(t, map[string]float64{"jobWork": 20})
}

func TestChromeSharedWithAnotherDebugger(t *testing.T) {
	t.Parallel()
	dir, ctx := t.TempDir(), context.Background()
	testkit.WriteFile(t, dir, "index.html", `<title>loading</title><iframe srcdoc="a"></iframe><script src="app.js"></script>`)
	testkit.WriteFile(t, dir, "app.js", "function work() {\n  return 1;\n}\nfunction stops() { debugger; }\nonload = () => (document.title = 'ready');")
	site := testkit.Serve(t, dir)
	tab := testkit.Chrome(t, site, "ready")
	other, paused := tab.Dial(), make(chan struct{}, 1)
	call := func(method string, params map[string]any) { testkit.Must(t, other.Call(ctx, method, params, nil)) }
	other.On("Debugger.paused", func(json.RawMessage) { paused <- struct{}{} })
	call("Debugger.enable", nil)
	call("Debugger.setSkipAllPauses", map[string]any{"skip": true})
	if result := recordJSON(t, 0, tab.Address, "--eval", "stops()"); result.warns("another debugger") {
		t.Errorf("warnings: %q", result.Warnings)
	}

	call("Debugger.setSkipAllPauses", map[string]any{"skip": false})
	call("Debugger.setBreakpointByUrl", map[string]any{"url": site + "/app.js", "lineNumber": 1})
	heapspy := startRecord(t, tab.Address, "--eval", "work()")
	select {
	case <-paused:
	case <-time.After(time.Minute):
		t.Fatalf("the breakpoint was not hit: %s", heapspy.Stderr())
	}
	time.Sleep(time.Second)
	// This is refused unless the page is still paused.
	call("Debugger.resume", nil)
	heapspy.Wait().Expect(0, "another debugger paused")
	testkit.Eventually(t, "the frame is as it was", func() bool {
		return tab.Eval("Object.getOwnPropertySymbols(frames[0]).some((key) => /heapspy/.test(key.description))") == false
	})
}

func TestChromeDialogsInItsOwnHeadlessBrowser(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	testkit.WriteFile(t, dir, "index.html", "<title>ready</title>")
	result := recordJSON(t, 0, "--headless", "--open", testkit.Serve(t, dir), "--eval", `if (confirm("Delete all?")) throw new Error("accepted")`)
	if !result.warns(`confirm "Delete all?"`) {
		t.Errorf("warnings: %q", result.Warnings)
	}
}

func TestNodeThatForbidsEval(t *testing.T) {
	t.Parallel()
	node := testkit.Node(t, "--disallow-code-generation-from-strings", "-e", `console.log("ready"); setInterval(() => {}, 1e6)`)
	startRecord(t, node.Address, "--eval", "Date.now(); Date.now()").Wait().Expect(1, "await a(); await b()")
	recordJSON(t, 0, node.Address, "--eval", "await Date.now(); await Date.now()")
}

func TestNodeActionOutlivesACollection(t *testing.T) {
	t.Parallel()
	node := testkit.Node(t, "--expose-gc", "-e", `console.log("ready"); setInterval(() => {}, 1e6);
globalThis.collectInEveryMicrotask = () => { (async () => { for (let i = 0; i < 12; i++) await gc(); })(); };`)
	if result := recordJSON(t, 0, node.Address, "--eval", "collectInEveryMicrotask()", "--cycles", "3"); result.warns("never settle") {
		t.Errorf("warnings: %q", result.Warnings)
	}
	// Some versions of V8 collect this promise and say so. With all of them -d ends the recording.
	recordJSON(t, 0, node.Address, "--eval", "new Promise(() => setImmediate(gc))", "-d", "1s")
}

func TestNodeWorkersAreNumberedByAge(t *testing.T) {
	t.Parallel()
	script := testkit.WriteFile(t, t.TempDir(), "pool.js", `const { Worker, isMainThread, parentPort, threadId } = require("node:worker_threads");
const { once } = require("node:events");
if (isMainThread) {
  const pool = Array.from({ length: 4 }, () => new Worker(__filename));
  globalThis.job = () => Promise.all(pool.map((worker) => (worker.postMessage(0), once(worker, "message"))));
  job().then(() => console.log("ready"));
} else {
  function secondWork() { churn(20); }
  parentPort.on("message", () => (threadId === 2 && secondWork(), parentPort.postMessage(0)));
}`)
	node := testkit.Node(t, "-r", lifecycle("churn.js"), script)
	for range 3 {
		recordJSON(t, 0, node.Address, "--only", "pool.js #2", "--eval", "job()").expect(t, map[string]float64{"secondWork": 20})
	}
}
