package leak

import (
	"pgregory.net/rapid"

	"github.com/heapspy/heapspy/internal/analysis/trend"
	"github.com/heapspy/heapspy/internal/format/heapgraph"
	"github.com/heapspy/heapspy/internal/symbol"
	"github.com/heapspy/heapspy/internal/symbol/stacks"
)

// thing is an object of a built heap. Such a heap has no lasting ids, like a copy.
type thing struct {
	kind  heapgraph.NodeType
	class string
	size  uint64
	refs  []ref
	// maker, if set, is the function of the sample that it is tied to.
	maker   string
	ordinal uint64
}

// ref is an element if it has no name.
type ref struct {
	name string
	to   *thing
}

func instance(class string, size uint64, refs ...ref) *thing {
	return &thing{kind: heapgraph.Object, class: class, size: size, refs: refs}
}

// list is an Array of the things numbered from first up to end.
func list(first, end int, entry func(number int) *thing) *thing {
	array := instance("Array", 16)
	for number := first; number < end; number++ {
		array.refs = append(array.refs, ref{to: entry(number)})
	}
	return array
}

// session is sampled, so that its birth and its death are known.
func session(number int) *thing {
	made := instance("Session", 1024)
	made.maker, made.ordinal = "logIn", uint64(number+1)
	return made
}

func build(t rapid.TB, set *stacks.Set, globals []ref) *Heap {
	native := &thing{kind: heapgraph.Hidden, class: "system / NativeContext", refs: []ref{{"global_object", instance("global", 64, globals...)}}}
	roots := &thing{kind: heapgraph.Synthetic, class: "(Global handles)", refs: []ref{{to: native}}}
	things := []*thing{{kind: heapgraph.Synthetic, refs: []ref{{to: &thing{kind: heapgraph.Synthetic, class: "(GC roots)", refs: []ref{{to: roots}}}}}}}
	nodes, edges := map[*thing]heapgraph.Node{things[0]: 0}, 0
	for i := 0; i < len(things); i++ {
		for _, r := range things[i].refs {
			edges++
			if _, known := nodes[r.to]; !known {
				nodes[r.to] = heapgraph.Node(len(things))
				things = append(things, r.to)
			}
		}
	}
	b := heapgraph.NewBuilder()
	if err := b.Reserve(len(things), edges, edges); err != nil {
		t.Fatal(err)
	}
	samples := Samples{Interval: 64, Start: 1, Objects: map[uint64]heapgraph.Node{}}
	for _, o := range things {
		b.AddNode(o.kind, b.Text([]byte(o.class)), o.size, 0)
		for i, r := range o.refs {
			switch {
			case r.name == "":
				b.AddEdge(heapgraph.ElementEdge, uint32(i), nodes[r.to])
			case o.kind == heapgraph.Hidden:
				b.AddEdge(heapgraph.InternalEdge, uint32(b.Text([]byte(r.name))), nodes[r.to])
			default:
				b.AddEdge(heapgraph.PropertyEdge, uint32(b.Text([]byte(r.name))), nodes[r.to])
			}
		}
		if o.maker != "" {
			stack := set.Push(0, stacks.Frame{Named: symbol.Function{Name: "app." + o.maker, File: "app.js", Line: 1}})
			samples.Live = append(samples.Live, Sample{Stack: stack, Size: float64(o.size), Ordinal: o.ordinal})
			samples.Objects[o.ordinal] = nodes[o]
		}
	}
	g, err := b.Finish()
	if err != nil {
		t.Fatal(err)
	}
	heap := Summarize(g, Node)
	heap.SetSamples(samples)
	return heap
}

// evidenceOf compares the heaps that a program has after 12, 21, 27 and 30 cycles. source is its one script.
func evidenceOf(t rapid.TB, source string, globalsAt func(cycle int) []ref) *Evidence {
	return evidenceAt(t, []int{12, 21, 27, 30}, source, globalsAt)
}

func evidenceAt(t rapid.TB, cycles []int, source string, globalsAt func(cycle int) []ref) *Evidence {
	return evidenceBy(t, Cycles, cycles, source, globalsAt)
}

func evidenceBy(t rapid.TB, clock Clock, cycles []int, source string, globalsAt func(cycle int) []ref) *Evidence {
	set := &stacks.Set{}
	var summaries []*Summary
	var last *Heap
	for _, cycle := range cycles {
		last = build(t, set, globalsAt(cycle))
		last.Checkpoint = Checkpoint{At: float64(cycle), Second: float64(cycle), Heap: last.Bytes()}
		summaries = append(summaries, last.Summary)
	}
	c := Compare(summaries[:len(summaries)-1], last, clock, false)
	c.Describe(Scripts{Stacks: set})
	c.ReadSources([]*Source{NewSource(&symbol.Script{URL: "app.js"}, source)})
	c.Blame(NewNames(set.Names(func(frames []symbol.Frame) (result symbol.Result) {
		for _, f := range frames {
			result.Functions = append(result.Functions, symbol.Function{Name: "app." + f.Name, File: "app.js", Line: f.Line + 1})
		}
		return result
	}).Of), nil)
	return &Evidence{
		Run: Run{Clock: clock, Cycles: 30}, History: trend.NewHistory(trend.Header{}),
		Isolates: []*Isolate{{Name: "main", Runtime: Node, Readings: 30, Heaps: c.Heaps}},
	}
}
