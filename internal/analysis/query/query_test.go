package query

import (
	"cmp"
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/heapspy/heapspy/internal/format/heapgraph"
)

func TestAPageIsThatPartOfTheWholeSortedList(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		// Long lists of a few scores, so that the sample's floor falls among ties.
		pattern := rapid.SliceOfN(rapid.Uint64Range(0, 20), 1, 70).Draw(t, "pattern")
		rise := rapid.SampledFrom([]int{1, 100, 1 << 30}).Draw(t, "rise")
		score := func(i int) uint64 { return pattern[i%len(pattern)] + uint64(i/rise) }
		order := make([]int, rapid.IntRange(0, 3000).Draw(t, "count"))
		for i := range order {
			order[i] = i
		}
		slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(score(b), score(a)) })
		page := Page{Offset: rapid.IntRange(0, 20).Draw(t, "offset"), Limit: rapid.IntRange(0, 20).Draw(t, "limit")}
		want := order[min(page.Offset, len(order)):min(page.Offset+page.Limit, len(order))]
		if got := ranked(len(order), score, page); !slices.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}

// drawGraph draws what a damaged file could hold: V8's own names on the wrong types, cycles, and parts that nothing reaches.
func drawGraph(t *rapid.T) *heapgraph.Graph {
	const mostEdges = 5
	names := rapid.SampledFrom([]string{
		"", "Object", "Map", "(GC roots)", "system / Context", "system / NativeContext", "system / ContextCell",
		"table", "context", "previous", "first", "second", "global_object", "password", "6", "#a",
	})
	count := rapid.IntRange(1, 12).Draw(t, "nodes")
	b := heapgraph.NewBuilder()
	if err := b.Reserve(count, count*mostEdges, 0); err != nil {
		t.Fatal(err)
	}
	for range count {
		kind := heapgraph.NodeType(rapid.IntRange(0, int(heapgraph.Shape)).Draw(t, "type"))
		b.AddNode(kind, b.Text([]byte(names.Draw(t, "name"))), rapid.Uint64Range(0, 200).Draw(t, "size"), 0)
		for range rapid.IntRange(0, mostEdges).Draw(t, "edges") {
			kind := heapgraph.EdgeType(rapid.IntRange(0, int(heapgraph.WeakEdge)).Draw(t, "edge"))
			b.AddEdge(kind, uint32(b.Text([]byte(names.Draw(t, "label")))), heapgraph.Node(rapid.IntRange(0, count-1).Draw(t, "to")))
		}
	}
	g, err := b.Finish()
	if err != nil {
		t.Fatal(err)
	}
	return g
}

func TestAnswersAgreeOnAnyGraph(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g := drawGraph(t)
		h, page := New(g.Analyze()), Page{Limit: 100}
		if tree, _ := h.Tree(0); tree.Retained != h.Overview(5).Bytes {
			t.Fatalf("the tree has %d of %d bytes", tree.Retained, h.Analysis.Bytes)
		}
		for n := range heapgraph.Node(g.NodeCount()) {
			object, err := h.Object(fmt.Sprint(g.ID(n)), page)
			if err != nil {
				t.Fatal(err)
			}
			for _, retainer := range object.Retainers.Items {
				if retainer.Frees != 0 && retainer.Frees != object.Retained {
					t.Fatalf("%+v frees a part of %+v", retainer, object.Item)
				}
			}
		}
		for _, class := range h.Classes("", page).Items {
			instances, err := h.Instances(class.Name, page)
			if err != nil || instances.Objects.Total != class.Count {
				t.Fatalf("%+v has the instances %+v (%v)", class, instances, err)
			}
			if class.Name != "" && h.Find(class.Name, page).Total < class.Count {
				t.Fatalf("a search misses some of %+v", class)
			}
		}
	})
}
