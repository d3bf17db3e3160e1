package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/heapspy/heapspy/internal/dev/testkit"
)

// The packages are built and installed once, for all of these.
func TestNPMPackage(t *testing.T) {
	t.Parallel()
	project := testkit.NewProject(t)
	for name, test := range map[string]func(*testing.T, testkit.Project){
		"npx":            npxFindsTheLeak,
		"signals":        launcherPassesSignals,
		"missing binary": launcherNamesTheMissingPackage,
		"types":          typesCheck,
		"action throws":  actionsErrorReachesTheTest,
		"runners":        leakFailsInEachRunner,
		"Jest suite":     jestSuiteIsExplained,
		"long suite":     longSuiteIsCleared,
		"native suite":   suitesNativeLeakIsFound,
		"Vitest suite":   vitestSuiteIsExplained,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, project)
		})
	}
}

const launcher = "node_modules/heapspy/bin/heapspy.js"

func npxFindsTheLeak(t *testing.T, project testkit.Project) {
	npx := func(args ...string) testkit.Result {
		return project.Start(t, false, "npx", append([]string{"--offline", "heapspy"}, args...)...).Wait()
	}
	npx("version").Expect(0, "heapspy 0.0.0")
	npx("leaks", "--no-such-flag").Expect(2)
	npx("leaks", "-o", "shop.jsonl", "--eval", "browse()", "--", "node", "shop/main.js").Expect(3, "followStock")
}

func launcherPassesSignals(t *testing.T, project testkit.Project) {
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM} {
		shop := testkit.Node(t, testkit.Path("examples", "shop", "main.js"))
		output := filepath.Join(t.TempDir(), "heap.pb.gz")
		recording := project.Start(t, false, "node", launcher, "record", shop.Address, "-o", output)
		recording.Await("recording")
		recording.Signal(signal)
		recording.Wait().Expect(0, "saved")
	}
	output := filepath.Join(t.TempDir(), "killed.pb.gz")
	killed := project.Start(t, false, "node", launcher, "record", idleChurner(t).Address, "-o", output)
	killed.Await("recording")
	killed.KillAlone()
	testkit.Eventually(t, "heapspy to end with its launcher", func() bool { return strings.Contains(killed.Stderr(), "saved") })
	project.Start(t, false, "node", launcher, "record", "-o", "status.pb.gz", "--", "node", "-e", "process.exit(7)").Wait().Expect(7)
}

func launcherNamesTheMissingPackage(t *testing.T, project testkit.Project) {
	alone := t.TempDir()
	testkit.Must(t, os.CopyFS(filepath.Join(alone, "node_modules", "heapspy"), os.DirFS(filepath.Join(project.Dir, "node_modules", "heapspy"))))
	testkit.Start(t, alone, "node", launcher, "version").Wait().Expect(1, "install @heapspy/")
}

func typesCheck(t *testing.T, project testkit.Project) {
	options := []string{"--noEmit", "--strict", "--skipLibCheck", "--module", "nodenext", "--target", "es2022"}
	project.Start(t, false, "node", append([]string{"node_modules/typescript/bin/tsc", "types.mts"}, options...)...).Wait().Expect(0)
}

func actionsErrorReachesTheTest(t *testing.T, project testkit.Project) {
	project.Start(t, false, "node", "-e", `
		const mine = new RangeError("mine");
		require("heapspy").expectNoLeak(() => { throw mine; }).catch((error) => {
			console.log("same error:", error === mine, "inspector:", require("inspector").url());
		});`).Wait().Expect(0, "same error: true inspector: undefined")
}

func leakFailsInEachRunner(t *testing.T, project testkit.Project) {
	for runner, args := range testkit.Runners {
		t.Run(runner, func(t *testing.T) {
			t.Parallel()
			want := []string{"handleOrder", "orders.js:", "pending"}
			if runner == "playwright" {
				want = []string{"openDialog", "dialog.html:", "heapspy (text/html)"}
			}
			failed := project.Start(t, true, "node", args...).Wait().Expect(1, want...)
			if strings.Contains(failed.Stdout+failed.Stderr, "Leak 2") {
				t.Errorf("the runner's own records count as a leak: %s", failed)
			}
			project.Start(t, false, "node", args...).Wait().Expect(0)
		})
	}
}

// jestSuite fills a folder with equal test files, and returns the arguments with which Node looks for leaks in them.
func jestSuite(t *testing.T, project testkit.Project, folder string, files int, source string) []string {
	for n := range files {
		testkit.WriteFile(t, project.Dir, fmt.Sprintf("%s/%d.test.js", folder, n), source)
	}
	return []string{launcher, "leaks", "-o", folder + ".jsonl", "--", "node", "node_modules/jest/bin/jest.js", "--runInBand", folder + "/"}
}

const countsTest = `
	const { counts } = require("../suite/metrics.js");
	test("has counts", () => expect(counts.length).toBeGreaterThan(0));`

func jestSuiteIsExplained(t *testing.T, project testkit.Project) {
	// Most suites load some Wasm, as fetch does. The compiled text of their files must be read all the same.
	const loadsWasm = `require("node:vm").runInThisContext(
		"new WebAssembly.Instance(new WebAssembly.Module(Buffer.from('0061736d010000000503010001070501016d0200', 'hex')))");`
	suite := jestSuite(t, project, "short", 9, loadsWasm+countsTest)
	project.Start(t, true, "node", suite...).Wait().Expect(3, "countSockets", "metrics.js:7", "globalAgent", "finished test files")
	project.Start(t, false, "node", suite...).Wait().Expect(0, "8 test files")
}

func longSuiteIsCleared(t *testing.T, project testkit.Project) {
	suite := jestSuite(t, project, "long", 28, countsTest)
	project.Start(t, false, "node", suite...).WaitFor(3*testkit.Patience).Expect(0, "27 test files")
}

func suitesNativeLeakIsFound(t *testing.T, project testkit.Project) {
	suite := jestSuite(t, project, "mapping", 6, fmt.Sprintf(`test("maps", () => { require(%q).mapMiB(); });`, testkit.Addon(t, "kinds.cc")))
	project.Start(t, false, "node", suite...).Wait().Expect(3, `"other"`)
}

func vitestSuiteIsExplained(t *testing.T, project testkit.Project) {
	for n := range 9 {
		testkit.WriteFile(t, project.Dir, fmt.Sprintf("shared/%d.test.mjs", n), `
			import { globalAgent } from "node:http";
			import { expect, test } from "vitest";
			const counts = Array.from({ length: 20000 }, (_, route) => ({ route }));
			globalAgent.on("free", () => counts[0].route++);
			test("has counts", () => expect(counts.length).toBeGreaterThan(0));`)
	}
	vitest := []string{"node", "node_modules/vitest/vitest.mjs", "run", "--no-isolate", "--maxWorkers=1", "shared/"}
	suite := append([]string{launcher, "leaks", "-o", "shared.jsonl", "--"}, vitest...)
	project.Start(t, true, "node", suite...).Wait().Expect(3, "globalAgent", "8 test files")
}
