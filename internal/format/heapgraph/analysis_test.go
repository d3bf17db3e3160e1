package heapgraph

import (
	"maps"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
)

// naive follows DevTools' rules word for word, in cubic time.
type naive struct {
	model
	// counting is the model with only the edges that count for dominators.
	counting model
}

func strong(_ Node, e modelEdge) bool { return e.Type != WeakEdge }
func always(Node, modelEdge) bool     { return true }

func newNaive(m model) naive {
	var globals []Node
	for _, e := range m[Root].Edges {
		if e.Type == ShortcutEdge {
			globals = append(globals, e.To)
		}
	}
	owned, counting, held := m.reach(globals, strong), make(model, len(m)), map[Node]bool{}
	for i, n := range m {
		from := Node(i)
		for _, e := range n.Edges {
			if e.Type != WeakEdge && e.To != from && (from == Root || e.Type != ShortcutEdge && (owned[from] || !owned[e.To])) {
				counting[from].Edges, held[e.To] = append(counting[from].Edges, e), true
			}
		}
	}
	for n := range Node(len(m)) {
		if n != Root && !held[n] {
			counting.link(Root, PropertyEdge, "", n)
		}
	}
	reached := counting.reach([]Node{Root}, always)
	for n := range Node(len(m)) {
		if !reached[n] {
			counting[n].Edges = nil
			counting.link(Root, PropertyEdge, "", n)
		}
	}
	return naive{m, counting}
}

// dominated returns what is lost when n is taken away.
func (h naive) dominated(n Node) map[Node]bool {
	kept := h.counting.reach([]Node{Root}, func(_ Node, e modelEdge) bool { return e.To != n })
	lost := map[Node]bool{}
	for other := range Node(len(h.model)) {
		if n == Root || !kept[other] {
			lost[other] = true
		}
	}
	return lost
}

func (h naive) shallow() []uint64 {
	m := h.model
	isStore := func(n Node) bool { return m[n].Type == Hidden || m[n].Type == Array }
	hasUserRoot := slices.ContainsFunc(m[Root].Edges, func(e modelEdge) bool { return m[e.To].Type != Synthetic })
	owners := map[Node][]Node{}
	for n := range Node(len(m)) {
		if !isStore(n) {
			for store := range m.reach([]Node{n}, func(_ Node, e modelEdge) bool { return e.Type != WeakEdge && isStore(e.To) }) {
				owners[store] = append(owners[store], n)
			}
		}
	}
	sizes := make([]uint64, len(m))
	for n := range Node(len(m)) {
		if o := owners[n]; hasUserRoot && len(o) == 1 && m[o[0]].Type != Synthetic {
			sizes[o[0]] += m[n].Size
		} else {
			sizes[n] += m[n].Size
		}
	}
	return sizes
}

func TestDominatorsAndSizesAgreeWithTheNaiveWay(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := drawHeap(t)
		a, h := m.graph(t).Analyze(), newNaive(m)
		shallow := h.shallow()
		sum := func(nodes map[Node]bool) (bytes uint64) {
			for n := range nodes {
				bytes += shallow[n]
			}
			return bytes
		}
		rows, retainedBy := map[string]Class{}, map[string]map[Node]bool{}
		for n := range Node(len(m)) {
			want, s := h.dominated(n), a.slotOf[n]
			if got := slices.Sorted(slices.Values(a.nodeAt[s:a.end[s]])); !slices.Equal(got, sortedNodes(want)) {
				t.Fatalf("node %d dominates %v, want %v", n, got, sortedNodes(want))
			}
			if a.Shallow(n) != shallow[n] || a.Retained(n) != sum(want) {
				t.Fatalf("node %d weighs %d and retains %d, want %d and %d", n, a.Shallow(n), a.Retained(n), shallow[n], sum(want))
			}
			if class := a.g.Class(n); shallow[n] > 0 {
				maps.Copy(want, retainedBy[class])
				retainedBy[class] = want
				rows[class] = Class{Name: class, Count: rows[class].Count + 1, Shallow: rows[class].Shallow + shallow[n], Retained: sum(want)}
			}
		}
		got := map[string]Class{}
		for _, c := range a.Classes {
			c.Distance = 0
			got[c.Name] = c
		}
		if diff := cmp.Diff(rows, got); diff != "" {
			t.Fatal(diff)
		}
		checkTotals(t, a)
	})
}

// checkTotals checks that every view of a heap has each byte once.
func checkTotals(t rapid.TB, a *Analysis) {
	nodes, classes := a.g.extraNative, a.g.extraNative
	var flame uint64
	for n := range Node(a.g.NodeCount()) {
		nodes += a.g.SelfSize(n)
	}
	for _, c := range a.Classes {
		classes += c.Shallow
	}
	for _, entry := range a.Flame().Entries {
		flame += entry.Bytes
	}
	if totals := []uint64{a.Bytes, nodes, classes, flame, a.g.Inventory().Bytes}; slices.Min(totals) != slices.Max(totals) {
		t.Fatalf("the totals differ: %v", totals)
	}
}

func TestEveryPathIsStrongAndEveryHeldNodeHasOne(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := drawHeap(t)
		g := m.graph(t)
		paths, held := g.Paths(), m.reach([]Node{Root}, strong)
		for n := range Node(len(m)) {
			at := Root
			for _, e := range paths.Path(n) {
				if g.From(e) != at || g.EdgeType(e) == WeakEdge {
					t.Fatalf("the path to %d is broken or weak at edge %d", n, e)
				}
				at = g.To(e)
			}
			if paths.Reached(n) != held[n] || held[n] && at != n {
				t.Fatalf("node %d: reached %t, held %t, and its path ends at %d", n, paths.Reached(n), held[n], at)
			}
		}
	})
}

func TestAListAMillionDeep(t *testing.T) {
	const depth = 1_000_000
	m, _, global := newRealm()
	last := m.object(global, "history", "Link", 8)
	for range depth - 1 {
		last = m.object(last, "next", "Link", 8)
	}
	a := m.graph(t).Analyze()
	if got, want := a.Classes[1], (Class{Name: "Link", Count: depth, Shallow: 8 * depth, Retained: 8 * depth, Distance: 2}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	flame := a.Flame()
	if entry := flame.Entries[len(flame.Entries)-1]; entry.Count != depth || flame.Frames[entry.Frame].Name != "history (Link)" {
		t.Errorf("the list is not one frame: %+v", flame.Frames[:min(len(flame.Frames), 9)])
	}
	expectWords(t, a.Why([]Node{last}, 1).Commonest[0].Words, "global → history (Link) → next (Link) ×999999")
	expectWords(t, a.Holders(5)[0].Words, "global → history (Link)")
}
