package query

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/heapspy/heapspy/internal/format/heapgraph"
)

// The most bytes of a string that are shown in a list, inside another object's preview, and of the object itself.
const (
	previewInList   = 100
	previewInObject = 24
	previewInFull   = 1024
)

// An Item is an object in a list.
type Item struct {
	ID    uint32 `json:"id"`
	Class string `json:"class"`
	// Preview is the start of a string, a function's name, or a few of an object's strings.
	Preview  string `json:"preview,omitempty"`
	Shallow  uint64 `json:"shallow"`
	Retained uint64 `json:"retained"`
}

// A Reference is an edge, with the object at its other end.
type Reference struct {
	Name string `json:"name"`
	Item
	// Type is variable, property, element, entry, internal or weak.
	Type string `json:"type"`
	// Frees is the bytes that would be freed if this one reference went.
	Frees uint64 `json:"frees"`
	// RetainedBy is the chain of a retainer.
	RetainedBy []string `json:"retained_by,omitempty"`
}

// A Link is one step of a chain.
type Link struct {
	Name string `json:"name"`
	ID   uint32 `json:"id"`
}

// A Frame is one function of a stack.
type Frame struct {
	Name string `json:"name"`
	File string `json:"file"`
	Line int    `json:"line"`
}

// An Object is all that is known of one object, with the first page of each list.
type Object struct {
	Item
	// File and Line are those of the function, or of the object's constructor.
	File string `json:"file,omitempty"`
	Line int    `json:"line,omitempty"`
	// Objects counts what it retains, itself included.
	Objects int `json:"objects"`
	// Chain is the shortest that holds it, and is empty if only weak references or the inspector do.
	Chain []Link `json:"chain"`
	// Dominator is the nearest object without which it would be freed.
	Dominator *Item `json:"dominator,omitempty"`
	// Stack allocated it, the innermost function first.
	Stack []Frame `json:"stack,omitempty"`

	Edges     List[Reference] `json:"edges"`
	Retainers List[Reference] `json:"retainers"`
	// Variables are those that a closure keeps, whether or not it uses them.
	Variables List[Reference] `json:"variables"`
	// Dominated are the objects of which it is the Dominator.
	Dominated List[Item] `json:"dominated"`
}

// Object describes the object with an id such as @4242.
func (h *Heap) Object(id string, page Page) (*Object, error) {
	n, err := nodeOf(h.g, id)
	if err != nil {
		return nil, err
	}
	a := h.Analysis
	o := &Object{Item: h.item(n), Objects: a.RetainedCount(n), Chain: h.chain(n)}
	o.Preview = h.preview(n, previewInFull)
	o.File, o.Line = h.g.Place(n)
	if dominator, ok := a.Dominator(n); ok {
		o.Dominator = new(h.item(dominator))
	}
	for _, f := range h.g.Stack(n) {
		o.Stack = append(o.Stack, Frame{f.Name, f.File, f.Line})
	}
	// Each of the two reads all edges of the heap.
	var lists sync.WaitGroup
	lists.Go(func() { o.Retainers = h.retainers(n, page.of("retainers")) })
	lists.Go(func() { o.Edges = h.held(h.g.References(n), page.of("edges")) })
	o.Variables = h.held(h.variables(n), page.of("variables"))
	o.Dominated = h.dominated(n, page.of("dominated"))
	lists.Wait()
	return o, nil
}

func (h *Heap) item(n heapgraph.Node) Item {
	a := h.Analysis
	return Item{ID: h.g.ID(n), Class: a.Class(n), Preview: h.preview(n, previewInList), Shallow: a.Shallow(n), Retained: a.Retained(n)}
}

func (h *Heap) chain(n heapgraph.Node) []Link { return h.links(h.Analysis.Chains().Links(n)) }

func (h *Heap) links(chain []heapgraph.Link) []Link {
	links := []Link{}
	for _, link := range chain {
		links = append(links, Link{link.Word, h.g.ID(link.Node)})
	}
	return links
}

// Words returns a chain without its ids.
func Words(chain []Link) []string {
	words := []string{}
	for _, link := range chain {
		words = append(words, link.Name)
	}
	return words
}

func (h *Heap) preview(n heapgraph.Node, length int) string {
	g := h.g
	switch kind := g.Type(n); {
	case g.IsString(n):
		return strconv.Quote(g.ShownText(n, length))
	case kind == heapgraph.RegExp:
		return "/" + g.ShownText(n, length) + "/"
	case kind == heapgraph.Closure:
		return cmp.Or(g.ShownName(n), "(anonymous)")
	case g.Anchors()[n] != "":
		return g.Anchors()[n]
	case g.IsScope(n):
		return "variables that closures keep"
	case kind == heapgraph.Object:
		return h.someStrings(n)
	case kind == heapgraph.Native && g.Name(n) == g.Class(n), kind == heapgraph.Number:
		return ""
	}
	// V8's name for one of its own, or an element's attributes.
	return g.ShownText(n, length)
}

// someStrings tells one object of a class from another.
func (h *Heap) someStrings(n heapgraph.Node) string {
	const mostEdges, mostStrings = 16, 3
	var fields []string
	first, end := h.g.EdgeRange(n)
	for e := first; e < min(end, first+mostEdges) && len(fields) < mostStrings; e++ {
		if value := h.g.To(e); h.g.EdgeType(e) == heapgraph.PropertyEdge && h.g.IsString(value) {
			fields = append(fields, h.g.ShownEdge(e)+": "+h.preview(value, previewInObject))
		}
	}
	return strings.Join(fields, ", ")
}

func (h *Heap) variables(closure heapgraph.Node) (variables []heapgraph.Reference) {
	for _, scope := range h.g.Scopes(closure) {
		variables = append(variables, h.g.References(scope)...)
	}
	return slices.DeleteFunc(variables, func(r heapgraph.Reference) bool { return r.Kind != heapgraph.Variable })
}

// dominated puts the program's own objects before V8's.
func (h *Heap) dominated(top heapgraph.Node, page Page) List[Item] {
	measure := h.measure(page)
	return pageOf(h.Analysis.Dominated(top), page, func(n heapgraph.Node) uint64 {
		if kind := h.g.Type(n); kind == heapgraph.Code || kind == heapgraph.Shape {
			return measure(n)
		}
		return inTier(uint8(1), measure(n))
	}, h.item)
}

// tierOf puts the program's own references before V8's, and weak ones last.
func tierOf(r heapgraph.Reference) uint8 { return uint8(heapgraph.Weak - max(r.Kind, heapgraph.Entry)) }

func (h *Heap) held(all []heapgraph.Reference, page Page) List[Reference] {
	measure := h.measure(page)
	score := func(r heapgraph.Reference) uint64 { return inTier(tierOf(r), measure(r.To)) }
	return h.references(all, page, score, func(r heapgraph.Reference) Reference {
		return Reference{Item: h.item(r.To)}
	})
}

func (h *Heap) retainers(n heapgraph.Node, page Page) List[Reference] {
	chains, measure := h.Analysis.Chains(), h.measure(page)
	score := func(r heapgraph.Reference) uint64 {
		// What n itself keeps alive does not keep n.
		if !chains.Reached(r.From) || h.Analysis.Dominates(n, r.From) {
			return measure(r.From)
		}
		return inTier(tierOf(r)+1, measure(r.From))
	}
	return h.references(chains.Retainers(n), page, score, func(r heapgraph.Reference) Reference {
		return Reference{Item: h.item(r.From), RetainedBy: Words(h.chain(r.From))}
	})
}

func (h *Heap) references(
	all []heapgraph.Reference, page Page, score func(heapgraph.Reference) uint64, describe func(heapgraph.Reference) Reference,
) List[Reference] {
	var shown []heapgraph.Reference
	list := pageOf(all, page, score, func(r heapgraph.Reference) Reference {
		shown = append(shown, r)
		described := describe(r)
		described.Name = h.g.ShownReference(r)
		described.Type = r.Kind.String()
		return described
	})
	for i, bytes := range h.Analysis.Freed(shown) {
		list.Items[i].Frees = bytes
	}
	return list
}
