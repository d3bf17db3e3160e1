package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/heapspy/heapspy/internal/analysis/leak"
	"github.com/heapspy/heapspy/internal/capture/snapshot"
	"github.com/heapspy/heapspy/internal/dev/leaktest"
	"github.com/heapspy/heapspy/internal/dev/testkit"
	"github.com/heapspy/heapspy/internal/units"
)

// tool is one column of scores.
type tool struct {
	name                                        string
	found, functions, holders, cleared, accused int
	seconds                                     []float64
}

func (t *tool) add(p leaktest.Program, s leaktest.Score, took time.Duration) {
	for counter, counts := range map[*int]bool{
		&t.found: p.Leak && s.Verdict, &t.functions: s.Function, &t.holders: s.Holder, &t.cleared: !p.Leak && s.Verdict, &t.accused: s.Accused,
	} {
		if counts {
			*counter++
		}
	}
	t.seconds = append(t.seconds, took.Seconds())
}

var scoreHeading = []string{"tool", "leaks found", "function first", "holder", "healthy cleared", "healthy accused", "median s"}

func (t *tool) row() []string {
	return []string{t.name, units.Count(t.found), units.Count(t.functions), units.Count(t.holders),
		units.Count(t.cleared), units.Count(t.accused), fmt.Sprintf("%.1f", median(t.seconds))}
}

// benchLeaks gives heapspy and memlab 30 cycles of each program of testdata/leaks. Each time runs from a
// program that is ready to the answer. HEAPSPY_BENCH_PROGRAMS picks those whose file name has that text.
func benchLeaks(b *bench) {
	const sizeFilter = 1000
	peers, pages := b.peer("memlab", "@memlab/api@2.0.7"), leaktest.Serve(b)
	ours, plain, filtered := &tool{name: "heapspy"}, &tool{name: "memlab"}, &tool{name: fmt.Sprintf("memlab, objects over %d B", sizeFilter)}
	leaking, healthy := 0, 0
	for _, p := range leaktest.Programs(b) {
		if !strings.Contains(p.File, os.Getenv("HEAPSPY_BENCH_PROGRAMS")) {
			continue
		}
		if p.Leak {
			leaking++
		} else {
			healthy++
		}
		findings, took := heapspyLeaks(b, p, pages)
		ours.add(p, p.Score(findings), took)
		if miss := p.Miss(findings); miss != "" {
			fmt.Printf("heapspy misses %s: %s\n", p.File, miss)
		}
		dir := b.TempDir()
		files, capture := threeSnapshots(b, p.Start(b, pages), dir)
		for least, t := range map[int]*tool{0: plain, sizeFilter: filtered} {
			score, took := memlabLeaks(b, p, append([]string{peers, strconv.Itoa(least)}, files...))
			t.add(p, score, capture+took)
		}
		testkit.Must(b, os.RemoveAll(dir))
	}
	if leaking+healthy == 0 {
		b.Fatalf("no program has HEAPSPY_BENCH_PROGRAMS in its name")
	}
	var rows [][]string
	for _, t := range []*tool{ours, plain, filtered} {
		rows = append(rows, t.row())
	}
	b.table(fmt.Sprintf("%d programs that leak and %d that do not. memlab names no function, is shown the main isolate only, and may have the holder in any of its traces", leaking, healthy),
		scoreHeading, rows...)
	_, took := heapspyLeaks(b, leaktest.Named(b, "express-listener.js"), pages)
	b.atMost("seconds for 30 cycles of a small Express service", took.Seconds(), 15)
}

func heapspyLeaks(b *bench, p leaktest.Program, pages string) (leak.Findings, time.Duration) {
	what := []string{"--", "node", p.Path()}
	if !p.Forks {
		program := p.Start(b, pages)
		defer program.Kill()
		what = []string{program.Address}
	}
	began := time.Now()
	result := testkit.Heapspy(b, b.TempDir(), append([]string{"leaks", "--json", "--eval", "action()", "--cycles", "30"}, what...)...)
	return testkit.Decode[leaktest.Result](b, result.Stdout).Findings, time.Since(began)
}

// threeSnapshots takes memlab's baseline after the same warm-up as heapspy's, its target and its final.
func threeSnapshots(b *bench, program testkit.Inspected, dir string) (files []string, took time.Duration) {
	defer program.Kill()
	// V8 forgets the ids of objects when a client leaves, so one session does it all.
	session, ctx, began := program.Dial(), context.Background(), time.Now()
	for i, cycles := range []int{12, 9, 9} {
		run := fmt.Sprintf("(async () => { for (let i = 0; i < %d; i++) await action(), await new Promise((next) => setTimeout(next)); })()", cycles)
		testkit.Must(b, session.Call(ctx, "Runtime.evaluate", map[string]any{"expression": run, "awaitPromise": true, "returnByValue": true}, nil))
		testkit.Must(b, session.Call(ctx, "Runtime.discardConsoleEntries", nil, nil))
		file, err := os.Create(filepath.Join(dir, fmt.Sprintf("s%d.heapsnapshot", i+1)))
		testkit.Must(b, err)
		_, err = snapshot.AskV8(ctx, session, snapshot.Request{File: file})
		testkit.Must(b, err)
		testkit.Must(b, file.Close())
		files = append(files, file.Name())
	}
	return files, time.Since(began)
}

func memlabLeaks(b *bench, p leaktest.Program, args []string) (leaktest.Score, time.Duration) {
	began := time.Now()
	result := testkit.Start(b, b.TempDir(), "node", append([]string{testkit.Path("internal", "dev", "bench", "memlab-leaks.js")}, args...)...).Wait().Expect(0)
	answer := testkit.Decode[struct {
		Leaks  int
		Traces string
	}](b, result.Stdout)
	leaks := answer.Leaks > 0
	return leaktest.Score{Verdict: leaks == p.Leak, Holder: p.Leak && strings.Contains(answer.Traces, p.Holder), Accused: leaks && !p.Leak}, time.Since(began)
}
