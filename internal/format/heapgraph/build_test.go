package heapgraph

import (
	"bytes"
	"fmt"
	"maps"
	"strconv"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/heapspy/heapspy/internal/heap"
)

func listNodesAndEdges(g *Graph) (lines []string) {
	for n := range Node(g.NodeCount()) {
		place, _ := g.Location(n)
		lines = append(lines, fmt.Sprint(g.Type(n), strconv.Quote(g.Name(n)), g.SelfSize(n), place))
		for e := range g.Edges(n) {
			lines = append(lines, fmt.Sprint(g.EdgeType(e), strconv.Quote(g.EdgeName(e)), g.To(e)))
		}
	}
	return lines
}

func TestBuiltGraphIsWhatWasAddedAndSurvivesAFile(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		b, nodes := NewBuilder(), rapid.IntRange(1, 20).Draw(t, "nodes")
		if err := b.Reserve(nodes, 0, 0); err != nil {
			t.Fatal(err)
		}
		var want []string
		for range nodes {
			kind, name := NodeType(rapid.IntRange(0, int(Shape)).Draw(t, "type")), rapid.String().Draw(t, "name")
			size, place := rapid.Uint64Max(1<<40).Draw(t, "size"), rapid.Make[Location]().Draw(t, "place")
			b.AddNode(kind, b.Text([]byte(name)), size, b.Place(place))
			want = append(want, fmt.Sprint(kind, strconv.Quote(name), size, place))
			for _, label := range rapid.SliceOfN(rapid.String(), 0, 3).Draw(t, "edges") {
				to := Node(rapid.IntRange(0, nodes-1).Draw(t, "to"))
				b.AddEdge(PropertyEdge, uint32(b.Text([]byte(label))), to)
				want = append(want, fmt.Sprint(PropertyEdge, strconv.Quote(label), to))
			}
		}
		built, err := b.Finish()
		if err != nil {
			t.Fatal(err)
		}
		stacks := rapid.MapOf(rapid.Custom(func(t *rapid.T) Node { return Node(rapid.IntRange(0, nodes-1).Draw(t, "sampled")) }),
			rapid.SliceOfN(rapid.SampledFrom([]heap.Function{{Name: "a", File: "a.js", Line: 1}, {Name: "b", File: "é.js", Line: 7}, {Name: "c"}}), 1, 4),
		).Draw(t, "stacks")
		if len(stacks) > 0 {
			built.SetStacks(maps.All(stacks))
		}
		var file bytes.Buffer
		if err := built.Write(&file); err != nil {
			t.Fatal(err)
		}
		read, err := Read(&file, 0)
		if err != nil {
			t.Fatal(err)
		}
		for _, g := range []*Graph{built, read} {
			if diff := cmp.Diff(want, listNodesAndEdges(g)); diff != "" || g.HasStableIDs() {
				t.Fatalf("stable ids: %t\n%s", g.HasStableIDs(), diff)
			}
			for n := range Node(nodes) {
				if diff := cmp.Diff(stacks[n], g.Stack(n)); diff != "" {
					t.Fatalf("the stack of node %d:\n%s", n, diff)
				}
			}
		}
	})
}

func TestBuilderStoresEachTextOnceAsItGrows(t *testing.T) {
	b := NewBuilder()
	for range 2 {
		for i := 1; i < 10_000; i++ {
			if text := b.Text([]byte(strconv.Itoa(i))); text != Text(i) {
				t.Fatalf("the text %d has the number %d", i, text)
			}
		}
	}
}

func TestBuilderRefusesAnEdgeToNowhere(t *testing.T) {
	b := NewBuilder()
	if err := b.Reserve(1, 1, 0); err != nil {
		t.Fatal(err)
	}
	b.AddNode(Synthetic, 0, 0, 0)
	b.AddEdge(ElementEdge, 0, 1)
	if _, err := b.Finish(); err == nil {
		t.Error("no error")
	}
}
