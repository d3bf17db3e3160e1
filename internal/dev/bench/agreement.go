package main

import (
	"fmt"
	"path/filepath"

	"github.com/heapspy/heapspy/internal/dev/copytest"
	"github.com/heapspy/heapspy/internal/dev/testkit"
)

// benchCopyAgreement compares copied heaps with V8's snapshots, on the node on PATH.
func benchCopyAgreement(b *bench) {
	libraries := filepath.Join(b.peer("jsdom", "jsdom@26.1.0"), "node_modules")
	var rows [][]string
	var worstCount, worstRetained float64
	for _, program := range []string{"typescript", "jsdom", "express"} {
		a := copytest.Compare(b, libraries, testkit.Data("copy", "libraries.js"), program)
		for _, miss := range a.Misses {
			fmt.Printf("MISSED, %s: %s\n", program, miss)
		}
		rows = append(rows, []string{program, fmt.Sprint(a.V8.NodeCount()), fmt.Sprint(a.Classes),
			fmt.Sprintf("%.2f%%", 100*a.WorstCount), fmt.Sprint(a.Holders), fmt.Sprintf("%.2f%%", 100*a.WorstRetained)})
		worstCount = max(worstCount, a.WorstCount)
		worstRetained = max(worstRetained, a.WorstRetained)
	}
	b.table("A copied heap beside V8's snapshot", []string{"program", "nodes", "classes", "worst count", "holders", "worst size"}, rows...)
	b.atMost("difference in the count of a class of over 1,000 objects", worstCount, 0.01)
	b.atMost("difference in what a large holder retains", worstRetained, 0.05)
}
