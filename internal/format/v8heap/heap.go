package v8heap

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/heapspy/heapspy/internal/format/heapgraph"
)

// A Heap is the live objects of one isolate. Its methods read the image, and are not for concurrent use. The Graph and the
// Samples do not refer to the image, and outlast it.
type Heap struct {
	Graph   *heapgraph.Graph
	Samples []Sample

	walker *walker
	isMain bool
}

// Graph walks the isolate's heap. The image's Regions must have the isolate's Pages and the read-only ones.
func (i *Isolate) Graph() (*Heap, error) {
	found, err := i.readRoots()
	if err != nil {
		return nil, err
	}
	heap, err := newWalker(i.image, i.layout).walk(found)
	if errors.Is(err, ErrTorn) && i.image.Frozen {
		w := newWalker(i.image, i.layout)
		w.followsMoves = true
		heap, err = w.walk(found)
	}
	if err != nil {
		return nil, err
	}
	heap.isMain = i.Main
	return heap, nil
}

// A rootGroup is one of the nodes under "(GC roots)".
type rootGroup struct {
	name         string
	strong, weak []uint64
}

func (w *walker) walk(found *roots) (*Heap, error) {
	groups := w.markAll(found)
	if w.err != nil {
		return nil, w.err
	}
	graph, err := w.build(groups)
	if err != nil {
		return nil, err
	}
	if !namesAgree(graph) {
		return nil, fmt.Errorf("%w: the names of its functions, properties and variables do not agree", ErrLayout)
	}
	heap := &Heap{Graph: graph, walker: w}
	for _, record := range found.samples {
		var isLive bool
		record.Node, isLive = w.node(w.current(record.object))
		if isLive {
			heap.Samples = append(heap.Samples, record.Sample)
		}
	}
	return heap, nil
}

func (w *walker) markAll(found *roots) []rootGroup {
	w.isMarking = true
	for _, region := range w.image.Regions {
		w.bytesLeft += len(region.Data)
	}
	w.traced = found.traced
	table := w.rootTable(found.isolate)
	w.noteConstants(table)
	// The table has the microtask that is running, which a programmer knows as a running function.
	isTask := func(word uint64) bool {
		o := w.object(w.current(word))
		return o.ok() && strings.HasSuffix(o.class, "Task")
	}
	guesses := slices.Clone(found.stack)
	if at := slices.IndexFunc(table, isTask); at >= 0 {
		guesses = append(guesses, table[at])
		table = slices.Concat(table[:at], table[at+1:])
	}
	groups := []rootGroup{
		{name: "(Strong root list)", strong: table},
		{name: "(Global handles)", strong: found.strong, weak: found.weak},
		{name: "(Eternal handles)", strong: found.eternal},
		{name: "(Handle scope)", strong: found.scoped},
		{name: "(Micro tasks)", strong: found.microtasks},
	}
	for _, group := range groups {
		w.addRoots(group)
		w.drain()
	}
	stack := rootGroup{name: "(Stack roots)"}
	for _, word := range slices.Compact(slices.Sorted(slices.Values(guesses))) {
		if w.markGuess(word) {
			stack.strong = append(stack.strong, word)
		}
	}
	w.addRoots(stack)
	w.markWeakMaps()
	w.isMarking = false
	return append(groups, stack)
}

// rootTable finds the isolate's table of roots, which is its first long run of objects and Smis.
func (w *walker) rootTable(isolate []uint64) []uint64 {
	const fewestRoots = 500
	for start := 0; start < len(isolate); start++ {
		end := start
		for end < len(isolate) && (w.isRoot(isolate[end]) || end > start && isSmi(isolate[end])) {
			end++
		}
		if end-start >= fewestRoots && w.isRoot(isolate[start+fewestRoots/2]) {
			return isolate[start:end]
		}
		start = end
	}
	w.fail("its table of roots was not found")
	return nil
}

// isRoot accepts an object that has moved, so that the walk reports it.
func (w *walker) isRoot(word uint64) bool { return isPointer(word) && w.from(word) != nil }

func (w *walker) noteConstants(table []uint64) {
	for _, pointer := range table {
		o := w.object(pointer)
		if !o.ok() {
			continue
		}
		isEmptyArray := o.measure != nil && o.form != formString && len(o.fields) == itemsAt
		if isEmptyArray || o.form == formOddball || o.form == formOmitted {
			w.constants[pointer/wordSize%uint64(len(w.constants))] = pointer
		}
		const holeKindAt, holeKind = 40, 2
		isHole := o.is("Hole") || o.form == formOddball && o.smi(holeKindAt) == holeKind
		if w.hole == 0 && isHole {
			w.hole = pointer
		}
	}
}

func (w *walker) addRoots(group rootGroup) {
	for i, word := range group.strong {
		w.followValue(heapgraph.ElementEdge, uint32(i), word)
	}
	for i, word := range group.weak {
		w.followWeak(w.indexName(i), word)
	}
}

func (w *walker) build(groups []rootGroup) (*heapgraph.Graph, error) {
	const gcRoots, firstGroup heapgraph.Node = 1, 2
	globals := w.globalObjects(groups)
	e := &emitter{walker: w, bufferNodes: map[uint64]heapgraph.Node{}}
	e.firstNative = w.number(firstGroup + heapgraph.Node(len(groups)))
	if err := w.graph.Reserve(int(e.firstNative)+w.buffers, w.edges+1+len(globals)+len(groups), w.strings); err != nil {
		return nil, err
	}

	w.graph.AddNode(heapgraph.Synthetic, 0, 0, 0)
	w.graph.AddEdge(heapgraph.ElementEdge, 1, gcRoots)
	for i, global := range globals {
		w.followValue(heapgraph.ShortcutEdge, w.indexName(i+2), global)
	}
	w.graph.AddNode(heapgraph.Synthetic, w.text("(GC roots)"), 0, 0)
	for i := range groups {
		w.graph.AddEdge(heapgraph.ElementEdge, uint32(i+1), firstGroup+heapgraph.Node(i))
	}
	for _, group := range groups {
		w.graph.AddNode(heapgraph.Synthetic, w.text(group.name), 0, 0)
		w.addRoots(group)
	}
	e.findWeakValues()
	e.addObjects()
	if w.err != nil {
		return nil, w.err
	}
	graph, err := w.graph.Finish()
	// Heap's methods need names too, and must not add them to the graph.
	w.graph = heapgraph.NewBuilder()
	clear(w.variables)
	return graph, err
}

// globalObjects returns those of the realms that a root holds. As in V8's snapshots, they are children of the graph's root.
func (w *walker) globalObjects(groups []rootGroup) []uint64 {
	var globals []uint64
	for _, group := range groups {
		for _, word := range group.strong {
			if realm := w.object(w.current(word)); realm.ok() && realm.typ == w.nativeContext {
				globals = append(globals, realm.word(contextExtraAt))
			}
		}
	}
	slices.Sort(globals)
	return slices.Compact(globals)
}

// namesAgree checks the layout against what is true of every Node: hundreds of its functions are held by a property, and
// hundreds by a variable, of their own name. The three kinds of name are read in unrelated ways.
func namesAgree(g *heapgraph.Graph) bool {
	const enough = 100
	var properties, variables int
	for e := range heapgraph.Edge(g.EdgeCount()) {
		kind := g.EdgeType(e)
		if kind != heapgraph.PropertyEdge && kind != heapgraph.ContextEdge || g.Type(g.To(e)) != heapgraph.Closure {
			continue
		}
		if name := g.EdgeName(e); name != "" && name == g.Name(g.To(e)) {
			properties += oneIf(kind == heapgraph.PropertyEdge)
			variables += oneIf(kind == heapgraph.ContextEdge)
		}
		if min(properties, variables) >= enough {
			return true
		}
	}
	return false
}

func (h *objects) numberIn(word uint64) (float64, bool) {
	if isSmi(word) {
		return float64(smi(word)), true
	}
	box := h.object(h.current(word))
	return math.Float64frombits(box.word(wordSize)), box.is("HeapNumber")
}
