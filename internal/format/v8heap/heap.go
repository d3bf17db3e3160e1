package v8heap

import (
	"errors"
	"fmt"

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

// namesAgree checks the layout against what is true of every Node: hundreds of its functions are held by a property, and
// hundreds by a variable, of their own name. The three kinds of name are read in unrelated ways.
func namesAgree(g *heapgraph.Graph) bool {
	const enough = 100
	var properties, variables int
	for e := range heapgraph.Edge(g.EdgeCount()) {
		kind := g.EdgeType(e)
		isNamed := kind == heapgraph.PropertyEdge || kind == heapgraph.ContextEdge
		if !isNamed || g.Type(g.To(e)) != heapgraph.Closure {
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
