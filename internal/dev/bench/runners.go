package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/heapspy/heapspy/internal/dev/testkit"
)

const runnerRounds = 20

// benchRunners repeats a leaking test and its fixed twin in each runner, since a check that is right only mostly is of no use in CI.
func benchRunners(b *bench) {
	project := testkit.NewProject(b)
	var rows [][]string
	for _, runner := range slices.Sorted(maps.Keys(testkit.Runners)) {
		var failed, passed int
		var seconds []float64
		for range runnerRounds {
			began := time.Now()
			leaking := project.Start(b, true, "node", testkit.Runners[runner]...)
			fixed := project.Start(b, false, "node", testkit.Runners[runner]...)
			if result := leaking.Wait(); result.Status == 1 && strings.Contains(result.Stdout+result.Stderr, "Leak: ") {
				failed++
			} else {
				fmt.Printf("MISSED, the leak in %s: %s\n", runner, result)
			}
			if result := fixed.Wait(); result.Status == 0 {
				passed++
			} else {
				fmt.Printf("MISSED, the twin in %s: %s\n", runner, result)
			}
			seconds = append(seconds, time.Since(began).Seconds())
		}
		rows = append(rows, []string{runner, fmt.Sprint(failed), fmt.Sprint(passed), fmt.Sprintf("%.1f", median(seconds))})
	}
	title := fmt.Sprintf("expectNoLeak, %d times in each runner, with both tests at once", runnerRounds)
	b.table(title, []string{"runner", "leak fails", "twin passes", "median s"}, rows...)
}
