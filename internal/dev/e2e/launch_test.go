package e2e

import (
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/heapspy/heapspy/cdpclient"
	"github.com/heapspy/heapspy/internal/dev/testkit"
	"github.com/heapspy/heapspy/internal/target"
)

func lifecycle(name string) string { return testkit.Data("lifecycle", name) }

func TestNodeWorkers(t *testing.T) {
	t.Parallel()
	result := recordJSON(t, 0, "--", "node", lifecycle("workers.js"))
	result.expect(t, map[string]float64{"mainWork": 10, "shortWork": 20, "outerWork": 30, "innerWork": 40, "terminatedWork": 50, "unrefWork": 60})
	result.expectNoWarning(t)
	if len(result.Targets) != 6 {
		t.Errorf("want six isolates: %+v", result.Targets)
	}
}

func TestNodeChildrenUnderNpm(t *testing.T) {
	t.Parallel()
	result := recordJSON(t, 0, "--", "npm", "start", "--no-update-notifier", "--prefix", lifecycle(""))
	result.expect(t, map[string]float64{"parentWork": 10, "syncWork": 20, "forkWork": 30, "clusterWork": 40})
	pids := map[int]string{}
	for _, target := range result.Targets {
		pids[target.PID] = target.Target
	}
	if len(pids) != 5 {
		t.Errorf("want npm and four processes: %+v", result.Targets)
	}
}

func TestNodePreloadIsNotInTheProfile(t *testing.T) {
	t.Parallel()
	heapspy := startRecord(t, "--interval", "256", "--", "node", "-e", "globalThis.kept = new Array(1e5).fill(0)").Wait().Expect(0)
	if strings.Contains(heapspy.Stdout, "heapspy_preload") {
		t.Errorf("heapspy's own code is ranked: %s", heapspy)
	}
}

func TestOnlyNarrows(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "main-worker")
	if err := os.CopyFS(dir, os.DirFS(lifecycle(""))); err != nil {
		t.Fatal(err)
	}
	script := filepath.Join(dir, "main.js")
	if err := os.Rename(filepath.Join(dir, "workers.js"), script); err != nil {
		t.Fatal(err)
	}
	for only, want := range map[string]map[string]float64{
		"main":         {"mainWork": 10, "shortWork": 0},
		"worker":       {"mainWork": 0, "shortWork": 20},
		"main-worker/": {"mainWork": 10, "shortWork": 20},
	} {
		t.Run(only, func(t *testing.T) { recordJSON(t, 0, "--only", only, "--", "node", script).expect(t, want) })
	}
	startRecord(t, "--only", "nobody", "--", "node", lifecycle("exits.js"), "return").Wait().Expect(1, `no isolate matched --only "nobody"`)
}

func TestNodeTypeScriptRunnerAndTestRunner(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	app := testkit.WriteFile(t, dir, "app.ts", "declare const churn: (n: number) => void;\nfunction typedWork(n: number): void { churn(n); }\ntypedWork(20);\n")
	recordJSON(t, 0, "--", testkit.Path("node_modules", ".bin", "tsx"), "-r", lifecycle("churn.js"), app).expect(t, map[string]float64{"typedWork": 20})

	test := testkit.WriteFile(t, dir, "a.test.js", `require("node:test")("it", function testWork() { churn(20); throw new Error("red"); });`)
	recordJSON(t, 1, "--", "node", "-r", lifecycle("churn.js"), "--test", test).expect(t, map[string]float64{"testWork": 20})
}

func TestNodeCommandBehavesAsWithoutHeapspy(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	preload := testkit.WriteFile(t, dir, "own preload.js", `globalThis.greeting = "hello ";`)
	script := testkit.WriteFile(t, dir, "app.mjs", `import fs from "node:fs"; debugger;
console.log(greeting + fs.readFileSync(0, "utf8"), process.argv.slice(2).join("|")); console.error("aside"); process.exitCode = 9;`)
	cmd := exec.Command(testkit.Binary, "record", "--", "node", script, "--json", "two words")
	cmd.Dir, cmd.Env = dir, append(os.Environ(), `NODE_OPTIONS=--require "`+preload+`"`)
	heapspy := testkit.StartCmd(t, cmd)
	_, _ = heapspy.Stdin.Write([]byte("world"))
	heapspy.Stdin.Close()
	if result := heapspy.Wait().Expect(9); !strings.HasPrefix(result.Stdout, "hello world --json|two words\n") || !strings.Contains(result.Stderr, "aside") {
		t.Errorf("the streams differ: %s", result)
	}
}

func TestNodeCommandIsEndedWhenTheActionIsOver(t *testing.T) {
	t.Parallel()
	script := testkit.WriteFile(t, t.TempDir(), "app.mjs", `await new Promise((r) => setTimeout(r, 200));
globalThis.lateWork = function lateWork() { churn(20); }; setInterval(() => {}, 1e6);`)
	result := recordJSON(t, 0, "--eval", "lateWork()", "--", "node", "-r", lifecycle("churn.js"), script)
	result.expect(t, map[string]float64{"lateWork": 20})
	if syscall.Kill(result.Targets[0].PID, 0) == nil {
		t.Error("the command still runs")
	}
}

func TestNodeNoInline(t *testing.T) {
	t.Parallel()
	script := testkit.WriteFile(t, t.TempDir(), "app.js", `function small(i) { return { a: i, b: i, c: i, d: i, e: i }; }
function hot() { for (let i = 0; i < 1e4; i++) globalThis.last = small(i); }
for (let i = 0; i < 1000; i++) hot();`)
	heapspy := startRecord(t, "--no-inline", "--", "node", script).Wait().Expect(0)
	if result := rankedOf(t, heapspy); result.cum("small") < result.Bytes*9/10 || strings.Contains(heapspy.Stderr, "flag") {
		t.Errorf("small has %d of %d bytes; stderr: %s", result.cum("small"), result.Bytes, heapspy.Stderr)
	}
}

func TestNodeLaunchedKeepsItsAddressFromOtherUsers(t *testing.T) {
	t.Parallel()
	script := testkit.WriteFile(t, t.TempDir(), "app.js", `console.log(process.send ? "child" : "parent", process.pid + " at " + require("node:inspector").url());
if (!process.send) require("node:child_process").fork(__filename);
process.stdin.resume();`)
	heapspy := testkit.Start(t, t.TempDir(), testkit.Binary, "watch", "--", "node", script)
	for _, who := range []string{"parent", "child"} {
		socket, err := url.Parse(heapspy.Await(who + ` \d+ at (\S+)\n`))
		testkit.Must(t, err)
		if listed, _ := cdpclient.Targets(t.Context(), socket.Host); len(listed) > 0 {
			t.Errorf("the %s lists %v", who, listed)
		}
	}
	// The same user's second heapspy still finds it.
	testkit.Heapspy(t, t.TempDir(), "watch", "--pid", heapspy.Await(`child (\d+) at`), "--eval", "0").Expect(0)
}

func TestNodeTestRunnerKeepsItsParallelism(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	// Each file passes only while the other runs too.
	for name, other := range map[string]string{"a": "b", "b": "a"} {
		testkit.WriteFile(t, dir, name+".test.js", `const fs = require("node:fs");
require("node:test")("meets", { timeout: 60_000 }, async ({ signal }) => {
  fs.writeFileSync("`+name+`", "");
  while (!fs.existsSync("`+other+`") && !signal.aborted) await new Promise((resolve) => setTimeout(resolve, 20));
});`)
	}
	testkit.Heapspy(t, dir, "record", "--", "node", "--test", "--test-concurrency=2", "a.test.js", "b.test.js").Expect(0)
}

func TestNodePermissionModel(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	help := testkit.Start(t, dir, "node", "--help").Wait().Stdout
	flag := "--permission"
	if !regexp.MustCompile(`\s--permission\s`).MatchString(help) {
		flag = "--experimental-permission"
	}
	app := testkit.WriteFile(t, dir, "app.js", `globalThis.kept = new Array(1e6).fill(0); console.log("the program ran");`)
	restricted := []string{"node", flag, "--allow-fs-read=" + app}
	startRecord(t, slices.Concat([]string{"--"}, restricted, []string{app})...).Wait().Expect(1, "permission model", "--allow-inspector")

	parent := testkit.WriteFile(t, dir, "parent.js", fmt.Sprintf(`require("node:child_process").spawn(%q, { shell: true, stdio: "inherit" });`,
		strings.Join(restricted, " ")+" "+app))
	startRecord(t, "--", "node", parent).Wait().Expect(0, "the program ran")

	if strings.Contains(help, "--allow-inspector") {
		if result := recordJSON(t, 0, slices.Concat([]string{"--"}, restricted, []string{"--allow-inspector", app})...); result.Bytes < 4*mebibyte {
			t.Errorf("the program was not recorded: %+v", result)
		}
	}
}

func TestStartFailure(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		args  []string
		fails bool
	}{
		"missing script": {[]string{"nonexistent.js"}, true},
		"success":        {[]string{"-e", "0"}, false},
		"later failure":  {[]string{"-e", "setTimeout(() => process.exit(1), 4000)"}, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			launched, err := target.Attach(t.Context(), target.Spec{Command: append([]string{"node"}, c.args...)})
			testkit.Must(t, err)
			defer launched.Close()
			<-launched.Done()
			if err := launched.StartFailure(); (err != nil) != c.fails {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestLaunchedChildWithoutTheEnvironmentIsUnseen(t *testing.T) {
	t.Parallel()
	// The first child is the older one, and must not be listed.
	const source = `for (const title of ["vitest-watchdog", "worker"]) {
		require("node:child_process").spawn(process.execPath, ["-e", "process.title = '" + title + "'; process.stdin.resume()"], { env: {} });
	}`
	launched, err := target.Attach(t.Context(), target.Spec{Command: []string{"node", "-e", source}})
	testkit.Must(t, err)
	defer launched.Close()
	testkit.Eventually(t, "the child to be listed", func() bool {
		time.Sleep(time.Second)
		unseen := launched.Unseen()
		return len(unseen) == 1 && strings.Contains(unseen[0].Reason, "NODE_OPTIONS")
	})
}
