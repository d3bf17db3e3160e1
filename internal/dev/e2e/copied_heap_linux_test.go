package e2e

import (
	"compress/gzip"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/heapspy/heapspy/internal/dev/copytest"
	"github.com/heapspy/heapspy/internal/dev/testkit"
	"github.com/heapspy/heapspy/internal/format/heapgraph"
)

func TestNodeCopiedHeapAgreesWithV8sSnapshot(t *testing.T) {
	t.Parallel()
	a := copytest.Compare(t, "", testkit.Data("copy", "references.js"))
	if len(a.Misses) > 0 || a.Classes == 0 || a.Holders == 0 {
		t.Errorf("of %d large classes and %d large holders:\n%s", a.Classes, a.Holders, strings.Join(a.Misses, "\n"))
	}
	if a.Copy.HasStableIDs() || !a.V8.HasStableIDs() {
		t.Error("only V8's own snapshot has ids that last")
	}

	copied := describeHeld(a.Copy)
	if diff := cmp.Diff(describeHeld(a.V8), copied); diff != "" {
		t.Errorf("(-V8's snapshot +copy):\n%s", diff)
	}
	for _, class := range []string{"LiveWeakChain", "LiveInContext", "LiveWideScope", "LiveByHandle", "LiveHoldings"} {
		if copied[class].Count == 0 {
			t.Errorf("the copy has no %s", class)
		}
	}
}

// heldObjects are the objects of a class, or the value of a property.
type heldObjects struct {
	Count int
	Name  string
	Bytes uint64
	Place heapgraph.Location
	// Chain is the end of what holds them.
	Chain []string
}

// describeHeld lists the classes of references.js, and the properties of its global.
func describeHeld(g *heapgraph.Graph) map[string]heldObjects {
	found, members := map[string]heldObjects{}, map[string][]heapgraph.Node{}
	for n := range heapgraph.Node(g.NodeCount()) {
		name := g.Name(n)
		if g.Type(n) == heapgraph.Object && (strings.HasPrefix(name, "Live") || strings.HasPrefix(name, "Dead")) {
			members[name] = append(members[name], n)
		}
		if _, isHeld := g.Child(n, heapgraph.PropertyEdge, "crowd"); !isHeld {
			continue
		}
		for e := range g.Edges(n) {
			if to := g.To(e); g.EdgeType(e) == heapgraph.PropertyEdge && g.EdgeName(e) != "__proto__" {
				place, _ := g.Location(to)
				found["held."+g.EdgeName(e)] = heldObjects{Name: g.Name(to), Bytes: g.SelfSize(to), Place: place}
			}
		}
	}
	analysis := g.Analyze()
	for class, nodes := range members {
		place, _ := g.Location(nodes[0])
		objects := heldObjects{Count: len(nodes), Bytes: analysis.RetainedByAny(nodes), Place: place}
		for _, chain := range analysis.Why(nodes, 1).Commonest {
			steps := 2
			if class == "LiveInContext" {
				steps = 1 // several ways into a vm context are equally short
			}
			objects.Chain = chain.Words[max(len(chain.Words)-steps, 0):]
		}
		found[class] = objects
	}
	return found
}

// crash returns the core that the kernel wrote for a Node that ran out of heap.
func crash(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	script := `ulimit -c unlimited && exec node --max-old-space-size=32 "$0"`
	result := testkit.Start(t, dir, "sh", "-c", script, testkit.Data("copy", "fills-heap.js")).Wait()
	cores, _ := filepath.Glob(filepath.Join(dir, "core*"))
	if len(cores) != 1 || !strings.Contains(result.Stderr, "out of memory") {
		t.Fatalf("want a core in the working folder, which needs sysctl kernel.core_pattern=core; got %v from\n%s", cores, result)
	}
	return cores[0]
}

func TestNodeCoreNamesWhatFilledTheHeap(t *testing.T) {
	t.Parallel()
	core := crash(t)
	dir := filepath.Dir(core)
	holders := []string{"sessions (Map)", "a running function → Array", "Session"}
	testkit.Heapspy(t, dir, "convert", core, "-o", "crash.heapsnapshot").Expect(0, holders...)
	direct := testkit.Heapspy(t, dir, "report", core, "--json").Expect(0, "sessions (Map)")
	saved := testkit.Heapspy(t, dir, "report", "crash.heapsnapshot", "--json").Expect(0)
	table := testkit.Decode[testkit.ClassTable](t, direct.Stdout)
	if diff := table.Diff(testkit.Decode[testkit.ClassTable](t, saved.Stdout)); diff != "" {
		t.Errorf("(-core +its snapshot):\n%s", diff)
	}
	info, err := os.Stat(filepath.Join(dir, "crash.heapsnapshot"))
	testkit.Must(t, err)
	if info.Mode().Perm() != 0o600 {
		t.Errorf("the snapshot, which holds the program's secrets, has mode %v", info.Mode())
	}
}

func TestCoreIsReadLikeAnyHeapAndItsFaultsAreNamed(t *testing.T) {
	t.Parallel()
	core := crash(t)
	dir := filepath.Dir(core)
	testkit.Heapspy(t, dir, "convert", core, "-o", "heap.pb.gz").Expect(0)
	if top := testkit.Pprof(t, dir, "-top", "heap.pb.gz"); !strings.Contains(top, "Session") {
		t.Errorf("the profile lacks Session:\n%s", top)
	}
	testkit.Heapspy(t, dir, "diff", core, gzipCore(t, core)).Expect(0)
	testkit.Heapspy(t, dir, "report", core, "--exe", "/bin/sh").Expect(1, "/bin/sh", "not the build that made this core", "--exe")
	testkit.Heapspy(t, dir, "report", core, "--exe", "moved").Expect(1, "moved does not exist")
	testkit.Must(t, os.Truncate(core, 1<<20))
	testkit.Heapspy(t, dir, "report", core).Expect(1, "the core is truncated", "ulimit -c unlimited")
}

func gzipCore(t *testing.T, core string) string {
	t.Helper()
	in, err := os.Open(core)
	testkit.Must(t, err)
	defer in.Close()
	out, err := os.Create(core + ".gz")
	testkit.Must(t, err)
	defer out.Close()
	packer, err := gzip.NewWriterLevel(out, gzip.BestSpeed)
	testkit.Must(t, err)
	_, err = io.Copy(packer, in)
	testkit.Must(t, err)
	testkit.Must(t, packer.Close())
	return out.Name()
}
