package main

import (
	"fmt"
	"slices"

	"github.com/heapspy/heapspy/internal/dev/testkit"
)

const wasmRepeats = 5

// benchWasm times the game's mixed work, which is strings, a map and a sort, at the default interval.
func benchWasm(b *bench) {
	alloc, live := wasmInNode(b, "bench", 2000)
	wasmInNode(b, "churn", 2000)
	inTab, peer := wasmInChrome(b)
	b.atMost("record --wasm against unprofiled, in Node", alloc, 1.2)
	b.atMost("record --wasm --mode live against unprofiled, in Node", live, 1.2)
	b.atMost("record --wasm --mode live against unprofiled, in Chromium", inTab, 1.2)
	fmt.Printf("Emscripten's --memoryprofiler against unprofiled, in Chromium: %.1f\n", peer)
}

func wasmInNode(b *bench, work string, rounds int) (alloc, live float64) {
	type result struct {
		Checksum float64
		CPU      float64 `json:"cpu_ms"`
	}
	program := []string{"node", testkit.Data("wasm", "run.js"), work, fmt.Sprint(rounds)}
	record := func(flags ...string) []string {
		return slices.Concat([]string{testkit.Binary, "record", "--wasm"}, flags, []string{"--"}, program)
	}
	names := []string{"unprofiled", "--mode alloc", "--mode live", "--mode live --interval 32KiB"}
	commands := [][]string{program, record(), record("--mode", "live"), record("--mode", "live", "--interval", "32KiB")}
	times, checksums := make([][]float64, len(commands)), map[float64]bool{}
	for range wasmRepeats {
		for i, command := range commands {
			p := testkit.Start(b, b.TempDir(), command[0], command[1:]...)
			p.Wait().Expect(0)
			r := testkit.Decode[result](b, p.Await(`(\{.*"cpu_ms".*\})`))
			times[i] = append(times[i], r.CPU)
			checksums[r.Checksum] = true
		}
	}
	if len(checksums) != 1 {
		b.Fatalf("the rewritten module gave another result: %v", checksums)
	}
	title := map[string]string{"bench": "Mixed work", "churn": "Nothing but malloc and free"}[work]
	ratios := wasmTable(b, title+" in Node, as CPU time", "ms", names, times)
	return ratios[1], ratios[2]
}

// wasmInChrome runs the peer too, which works only in a window.
func wasmInChrome(b *bench) (live, peer float64) {
	page := testkit.Serve(b, testkit.Data("wasm")) + "/bench.html?build="
	measure := func(build string, rounds int, profiled bool) float64 {
		chrome, action := testkit.Chrome(b, page+build, "ready"), fmt.Sprintf("measure(%d)", rounds)
		defer chrome.Kill()
		if profiled {
			testkit.Heapspy(b, b.TempDir(), "record", "--wasm", "--mode", "live", "--reload", chrome.Address, "--eval", action).Expect(0)
			action = "measured"
		}
		return chrome.Eval(action).(float64)
	}
	times := make([][]float64, 3)
	for range wasmRepeats {
		times[0] = append(times[0], measure("game", 200, false))
		times[1] = append(times[1], measure("game", 200, true))
		times[2] = append(times[2], measure("game-memoryprofiler", 20, false))
	}
	names := []string{"unprofiled", "--mode live", "emcc --memoryprofiler"}
	ratios := wasmTable(b, "Mixed work in Chromium, as elapsed time", "ms a round", names, times)
	return ratios[1], ratios[2]
}

// wasmTable prints each row's median, and returns its ratio to the first row's.
func wasmTable(b *bench, title, unit string, names []string, times [][]float64) (ratios []float64) {
	var rows [][]string
	for i, name := range names {
		ratios = append(ratios, median(times[i])/median(times[0]))
		rows = append(rows, []string{name, fmt.Sprintf("%.4g", median(times[i])), fmt.Sprintf("%.2f", ratios[i])})
	}
	b.table(fmt.Sprintf("%s: the median of %d runs", title, wasmRepeats), []string{"", unit, "ratio"}, rows...)
	return ratios
}
