package main

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/heapspy/heapspy/internal/dev/testkit"
)

const (
	overheadRounds   = 3
	overheadRequests = 300_000
	launchRounds     = 21
	churnBytes       = 50e9
)

// A way is one way to run a Node command. It returns the process that has the program's output.
type way struct {
	name  string
	start func(b *bench, command ...string) *testkit.Process
}

func plain(b *bench, command ...string) *testkit.Process {
	return testkit.Start(b, b.TempDir(), command[0], command[1:]...)
}

func launched(b *bench, command ...string) *testkit.Process {
	return plain(b, append([]string{testkit.Binary, "record", "--"}, command...)...)
}

func underHeapProf(b *bench, command ...string) *testkit.Process {
	return plain(b, slices.Insert(slices.Clone(command), slices.Index(command, "node")+1, "--heap-prof")...)
}

func attached(b *bench, command ...string) *testkit.Process {
	script, requests := len(command)-2, command[len(command)-1]
	node := plain(b, slices.Concat(command[:script], []string{"--inspect=127.0.0.1:0", command[script], "--wait"})...)
	node.Await("ready")
	plain(b, testkit.Binary, "record", node.Await(`ws://([\d.:]+)/`), "--eval", "work("+requests+")")
	return node
}

// benchRecord runs each way at the same time as an unprofiled twin, on one core, so that both meet the same noise.
func benchRecord(b *bench) {
	ways := []way{
		{"unprofiled again", plain},
		{"node --heap-prof", underHeapProf},
		{"heapspy record, attached", attached},
		{"heapspy record, launched", launched},
	}
	command := []string{"taskset", "-c", "0", "node", testkit.Data("alloc", "service.js"), fmt.Sprint(overheadRequests)}
	ratios := make([][]float64, len(ways))
	for range overheadRounds {
		for i, w := range ways {
			profiled, twin := w.start(b, command...), plain(b, command...)
			ratios[i] = append(ratios[i], cpuOf(b, profiled)/cpuOf(b, twin))
			profiled.Kill()
		}
	}
	var rows [][]string
	for i, w := range ways {
		rows = append(rows, []string{w.name, fmt.Sprintf("%.3f", median(ratios[i])), strings.Trim(fmt.Sprintf("%.3f", ratios[i]), "[]")})
	}
	b.table("The service's CPU time for the same requests, over that of an unprofiled twin", []string{"way", "median", "rounds"}, rows...)
	b.atMost("attached against unprofiled", median(ratios[2]), 1.02)
	b.atMost("launched against unprofiled", median(ratios[3]), 1.02)
}

func cpuOf(b *bench, p *testkit.Process) float64 {
	return testkit.Decode[float64](b, p.Await(`"cpu_ms":(\d+)`))
}

// benchChurn compares the peak RSS of a recorded process with that of one that did the same unrecorded.
func benchChurn(b *bench) {
	const loop = "(async () => { for (let i = 0; i < %.0f; i++) { churn(8); await new Promise(setImmediate); } })()"
	action := fmt.Sprintf(loop, churnBytes/(8<<20))
	peakOf := func(run func(testkit.Inspected)) float64 {
		node := testkit.Node(b, "-r", testkit.Data("lifecycle", "churn.js"), "-e", `setInterval(() => {}, 1e6); console.log("ready")`)
		defer node.Kill()
		run(node)
		return node.Eval("process.resourceUsage().maxRSS").(float64) * 1024 / 1e6
	}
	unprofiled := peakOf(func(node testkit.Inspected) { node.Eval(action) })
	var recorded float64
	peak := peakOf(func(node testkit.Inspected) {
		result := testkit.Heapspy(b, b.TempDir(), "record", node.Address, "--json", "--eval", action).Expect(0)
		recorded = testkit.Decode[struct{ Bytes float64 }](b, result.Stdout).Bytes
	})
	b.table("The target's peak RSS over 50 GB of churn", []string{"way", "MB", "GB recorded"},
		[]string{"unprofiled", fmt.Sprintf("%.0f", unprofiled), ""},
		[]string{"heapspy record", fmt.Sprintf("%.0f", peak), fmt.Sprintf("%.1f", recorded/1e9)})
	b.atMost("MB more than unprofiled", peak-unprofiled, 50)
}

// benchLaunch times the way from the shell to the program's first line.
func benchLaunch(b *bench) {
	script := testkit.WriteFile(b, b.TempDir(), "app.js", `console.log("first line at", performance.timeOrigin + performance.now())`)
	ways := []way{{"node", plain}, {"heapspy record -- node", launched}}
	first, whole := make([][]float64, len(ways)), make([][]float64, len(ways))
	for range launchRounds {
		for i, w := range ways {
			began := time.Now()
			output := w.start(b, "node", script).Wait().Expect(0).Stdout
			whole[i] = append(whole[i], float64(time.Since(began).Microseconds())/1000)
			var at float64
			if _, err := fmt.Sscanf(output, "first line at %f", &at); err != nil {
				b.Fatalf("%v in %q", err, output)
			}
			first[i] = append(first[i], at-float64(began.UnixMicro())/1000)
		}
	}
	var rows [][]string
	for i, w := range ways {
		rows = append(rows, []string{w.name, fmt.Sprintf("%.0f", median(first[i])), fmt.Sprintf("%.0f", median(whole[i]))})
	}
	b.table("A script of one line, as medians", []string{"way", "ms to its first line", "ms to the end"}, rows...)
	b.atMost("ms added to the start", median(first[1])-median(first[0]), 150)
}
