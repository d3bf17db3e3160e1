// Command bench measures heapspy's speed and memory targets, each as a ratio to a peer in the same
// run. Its arguments name the benchmarks to run; with none it runs them all.
package main

import (
	"fmt"
	"log"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/heapspy/heapspy/internal/dev/testkit"
	"github.com/heapspy/heapspy/internal/report"
)

// benchmarks holds each benchmark by name.
var benchmarks = map[string]func(*bench){
	"record":         benchRecord,
	"convert":        benchConvert,
	"churn":          benchChurn,
	"launch":         benchLaunch,
	"leaks":          benchLeaks,
	"reported":       benchReported,
	"verdict":        benchVerdict,
	"wasm":           benchWasm,
	"snapshots":      benchSnapshots,
	"devtools":       benchDevTools,
	"huge-snapshot":  benchHugeSnapshot,
	"serve":          benchServe,
	"collect":        benchCollect,
	"copy":           benchCopy,
	"copy-agreement": benchCopyAgreement,
	"copy-large":     benchCopyLarge,
	"copy-stress":    benchCopyStress,
	"native":         benchNative,
	"native-stress":  benchNativeStress,
	"fragmentation":  benchFragmentation,
	"stress":         benchStress,
	"runners":        benchRunners,
}

func main() {
	log.SetFlags(0)
	all := slices.Sorted(maps.Keys(benchmarks))
	names := os.Args[1:]
	if len(names) == 0 {
		names = all
	}
	testkit.Binary = testkit.Path("bin", "heapspy")
	failed := false
	for _, name := range names {
		if benchmarks[name] == nil {
			log.Fatalf("there is no benchmark %q; choose from %s", name, strings.Join(all, ", "))
		}
		fmt.Printf("\n== %s ==\n", name)
		failed = !run(benchmarks[name]) || failed
	}
	if failed {
		os.Exit(1)
	}
}

// bench is one benchmark's run. It implements testkit.T.
type bench struct {
	cleanups []func()
	failed   bool
}

func run(benchmark func(*bench)) (ok bool) {
	b, done := &bench{}, make(chan struct{})
	go func() {
		defer close(done)
		defer func() {
			for _, cleanup := range slices.Backward(b.cleanups) {
				cleanup()
			}
		}()
		benchmark(b)
	}()
	<-done
	return !b.failed
}

func (b *bench) Helper()                {}
func (b *bench) Cleanup(cleanup func()) { b.cleanups = append(b.cleanups, cleanup) }

func (b *bench) Fatalf(format string, args ...any) {
	log.Printf(format, args...)
	b.failed = true
	runtime.Goexit()
}

func (b *bench) TempDir() string {
	dir, err := os.MkdirTemp("", "heapspy-bench-")
	testkit.Must(b, err)
	b.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

// cache is a folder that outlives the run, for peers and large inputs.
func (b *bench) cache(name string) string {
	root, err := os.UserCacheDir()
	testkit.Must(b, err)
	dir := filepath.Join(root, "heapspy", "bench", name)
	testkit.Must(b, os.MkdirAll(dir, 0o777))
	return dir
}

// peer installs npm packages, given as name@version, once, and returns the folder above their node_modules.
func (b *bench) peer(name string, packages ...string) string {
	dir := b.cache(name)
	stamp, wanted := filepath.Join(dir, "installed"), strings.Join(packages, " ")
	if installed, _ := os.ReadFile(stamp); string(installed) != wanted {
		install := append([]string{"install", "--prefix", dir, "--ignore-scripts", "--no-audit", "--no-fund"}, packages...)
		testkit.Start(b, dir, "npm", install...).WaitFor(5 * testkit.Patience).Expect(0)
		testkit.WriteFile(b, dir, "installed", wanted)
	}
	return dir
}

// table prints rows under their heading. Every column but the first is a number.
func (b *bench) table(title string, heading []string, rows ...[]string) {
	table := report.Table{Rows: rows}
	for i, name := range heading {
		table.Columns = append(table.Columns, report.Column{Name: name, Numeric: i > 0})
	}
	testkit.Must(b, (&report.Document{Headline: title, Blocks: []report.Block{table}}).WriteText(os.Stdout))
}

// atMost prints a figure beside its target. A miss is shown and is no failure: machines differ.
func (b *bench) atMost(what string, figure, target float64) {
	verdict := "met"
	if figure > target {
		verdict = "MISSED"
	}
	fmt.Printf("%s: %.3f (target: at most %g, %s)\n", what, figure, target, verdict)
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
