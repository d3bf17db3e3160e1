// Package copytest checks copied heaps, for the tests and the benchmarks.
package copytest

import (
	"os"

	"github.com/heapspy/heapspy/internal/dev/testkit"
	"github.com/heapspy/heapspy/internal/format/heapgraph"
)

// ExpectWholeLedger fails unless a saved heap of testdata/copy/ledger.js shows one moment, with that many accounts.
func ExpectWholeLedger(t testkit.T, path string, want int) {
	t.Helper()
	file, err := os.Open(path)
	testkit.Must(t, err)
	defer func() { _ = file.Close() }()
	g, err := heapgraph.Read(file, 0)
	testkit.Must(t, err)
	accounts, stamps := 0, map[heapgraph.Node]bool{}
	for n := range heapgraph.Node(g.NodeCount()) {
		coin, hasCoin := g.Child(n, heapgraph.PropertyEdge, "coin")
		if !hasCoin || g.Name(n) != "Account" {
			continue
		}
		accounts++
		stamp, hasStamp := g.Child(coin, heapgraph.PropertyEdge, "stamp")
		if hasStamp && g.Name(coin) == "Coin" && g.Name(stamp) == "Stamp" {
			stamps[stamp] = true
		}
	}
	// In the middle of a swap, two accounts have the same coin.
	if accounts != want || len(stamps) < want-1 {
		t.Fatalf("%s is torn: %d accounts of %d, with %d whole coins", path, accounts, want, len(stamps))
	}
}
