package copytest

import (
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/heapspy/heapspy/internal/dev/testkit"
	"github.com/heapspy/heapspy/internal/format/heapgraph"
)

// The limits within which a copied heap must agree with V8's snapshot.
const (
	largeClass       = 1000 // objects
	countTolerance   = 0.01
	largeHolder      = 0.02 // of the heap
	retainsTolerance = 0.05
)

// An Agreement is how close a copied heap is to V8's snapshot of the same idle process.
type Agreement struct {
	Copy, V8                  *heapgraph.Graph
	Classes, Holders          int     // how many large ones were compared
	WorstCount, WorstRetained float64 // as parts of V8's figure
	Misses                    []string
}

// Compare runs a program of Node's until it prints "ready", with more places to look for modules. It takes the copy
// first, so that the copy has the garbage that V8's snapshot collects.
func Compare(t testkit.T, modulePath string, args ...string) Agreement {
	t.Helper()
	dir := t.TempDir()
	cmd := exec.Command("node", append([]string{"--inspect-port=0", "--require", testkit.Data("copy", "oracle.js")}, args...)...)
	cmd.Dir = dir
	cmd.Env = append(os.Environ(), "NODE_PATH="+modulePath)
	p := testkit.StartCmd(t, cmd)
	defer p.Kill()
	p.Await(`(?m)^ready`)
	testkit.Heapspy(t, dir, "snapshot", "--pid", strconv.Itoa(p.PID()), "--via", "copy", "-o", "copy.heapsnapshot").Expect(0)
	p.Signal(syscall.SIGHUP)
	p.Await("snapshot written")

	a := Agreement{Copy: readGraph(t, filepath.Join(dir, "copy.heapsnapshot")), V8: readGraph(t, filepath.Join(dir, "v8.heapsnapshot"))}
	a.compareClasses()
	a.compareHolders()
	return a
}

func readGraph(t testkit.T, path string) *heapgraph.Graph {
	t.Helper()
	file, err := os.Open(path)
	testkit.Must(t, err)
	defer file.Close()
	g, err := heapgraph.Read(file, 0)
	testkit.Must(t, err)
	return g
}

// javaScriptClasses counts objects by their constructor and its place.
func javaScriptClasses(g *heapgraph.Graph) map[string]int {
	counts := map[string]int{}
	for n := range heapgraph.Node(g.NodeCount()) {
		switch g.Type(n) {
		case heapgraph.Closure, heapgraph.RegExp:
			counts[g.Class(n)]++
		case heapgraph.Object:
			class, _, _ := strings.Cut(g.Class(n), " / scope @")
			place, _ := g.Location(n)
			counts[fmt.Sprint(class, place)]++
		}
	}
	return counts
}

func (a *Agreement) compareClasses() {
	copied, wanted := javaScriptClasses(a.Copy), javaScriptClasses(a.V8)
	for class := range copied {
		wanted[class] += 0
	}
	for class, want := range wanted {
		if max(want, copied[class]) <= largeClass {
			continue
		}
		off := math.Abs(float64(copied[class]-want)) / float64(want)
		a.Classes++
		a.WorstCount = max(a.WorstCount, off)
		if off > countTolerance {
			a.Misses = append(a.Misses, fmt.Sprintf("%s has %d objects, and %d in V8's snapshot", class, copied[class], want))
		}
	}
}

// holders leaves out the scripts' tables of line ends, which V8 adds to the heap in order to take its snapshot.
func holders(g *heapgraph.Graph) (found []heapgraph.Holder, heapBytes uint64) {
	const listed = 50
	analysis := g.Analyze()
	found = analysis.Holders(listed)
	for n := range heapgraph.Node(g.NodeCount()) {
		table, isScript := g.Child(n, heapgraph.InternalEdge, "line_ends")
		for i := range found {
			if isScript && analysis.Dominates(found[i].Node, table) {
				found[i].Retained -= g.SelfSize(table)
			}
		}
	}
	return found, analysis.Bytes
}

// compareHolders pairs holders by their class, in order of size, since two chains of one length may both be the shortest.
func (a *Agreement) compareHolders() {
	copied, _ := holders(a.Copy)
	wanted, heapBytes := holders(a.V8)
	for _, want := range wanted {
		if float64(want.Retained) < largeHolder*float64(heapBytes) {
			continue
		}
		a.Holders++
		at := slices.IndexFunc(copied, func(h heapgraph.Holder) bool { return a.Copy.Class(h.Node) == a.V8.Class(want.Node) })
		if at < 0 {
			a.Misses = append(a.Misses, fmt.Sprintf("the holder %v of %d bytes is missing", want.Words, want.Retained))
			continue
		}
		got := copied[at].Retained
		copied = slices.Delete(copied, at, at+1)
		off := math.Abs(float64(got)/float64(want.Retained) - 1)
		a.WorstRetained = max(a.WorstRetained, off)
		if off > retainsTolerance {
			a.Misses = append(a.Misses, fmt.Sprintf("%v retains %d bytes, and %d in V8's snapshot", want.Words, got, want.Retained))
		}
	}
}
