package leak

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/heapspy/heapspy/internal/format/heapgraph"
	"github.com/heapspy/heapspy/internal/mask"
)

// Summary is what is kept of one heap: how many objects and bytes lie at each retaining path. Without object
// ids its size follows the program's structure, and not the heap's size.
type Summary struct {
	Checkpoint
	tree          *pathTree
	counts, bytes []float64
	// unsampled is the part of bytes that V8's sampler never sees, such as the contents of buffers.
	unsampled []float64
	// lengths are those of arrays of objects, and of the collections that were asked about.
	lengths map[path]float64
	// ids, objects and order are kept if the ids may last. The first two are by node, and order has each object after its holder.
	ids     []heapgraph.Identity
	objects []object
	order   []heapgraph.Node
	// sampled has the objects that are tied to a sample, by its ordinal. sampling numbers the sampler's start.
	sampled  map[uint64]sampledObject
	sampling int
}

// object is a node with the one reference that explains it. Its path is 0 if the program does not hold it.
type object struct {
	path   path
	holder heapgraph.Node
	size   uint32
	depth  uint16
	role   role
}

// Heap is a Summary that still has its graph.
type Heap struct {
	*Summary
	Graph   *heapgraph.Graph
	paths   *heapgraph.Paths
	objects []object
	samples Samples
	// ruleOf has the objects at which a rule cuts the chain.
	ruleOf map[heapgraph.Node]*Rule
	// isWord says of the names that were asked about whether they are no data.
	isWord map[string]bool
}

// Summarize sorts the objects of a heap by retaining path.
func Summarize(g *heapgraph.Graph, runtime Runtime) *Heap {
	h := &Heap{Graph: g, objects: make([]object, g.NodeCount()), ruleOf: applyRules(g, runtime), isWord: map[string]bool{}}
	h.Summary = &Summary{tree: newPathTree(), counts: []float64{0}, bytes: []float64{0}, unsampled: []float64{0}}
	h.lengths = map[path]float64{}
	avoided := map[heapgraph.Node]bool{}
	for n := range h.ruleOf {
		avoided[n] = true
	}
	h.paths = g.PathsAvoiding(avoided)
	h.assignRoles()
	// What plumbing holds lies under the plumbing's visible owner, with the label by which the plumbing was reached.
	beyond := make([]pathStep, g.NodeCount())
	for _, n := range h.paths.Order() {
		if _, held := h.paths.Via(n); !held {
			h.objects[n].role = plain
			h.place(n, 0, labelOf(h.paths.Words(n)[0]))
		}
		h.placeChildren(n, beyond)
	}
	if g.HasStableIDs() {
		h.Summary.objects = h.objects
		h.order = h.paths.Order()
		h.ids = make([]heapgraph.Identity, g.NodeCount())
		for n := range h.ids {
			h.ids[n] = g.Identity(heapgraph.Node(n))
		}
	}
	return h
}

// Bytes is the size of all that the heap holds, V8's own objects and the contents of buffers included.
func (s *Summary) Bytes() float64 { return s.tree.subtotals(s.bytes)[0] }

func (h *Heap) placeChildren(n heapgraph.Node, beyond []pathStep) {
	// More properties than any class has are the entries of a dictionary.
	const mostFields = 2000
	g, holder := h.Graph, h.objects[n]
	step := pathStep{from: holder.path}
	if holder.role.isPlumbing() {
		step = beyond[n]
	}
	first, end := g.EdgeRange(n)
	isDictionary := end-first > mostFields && holder.role == collection
	isArray, elements := holder.role == collection && g.Name(n) == "Array", 0.0
	for e := first; e < end; e++ {
		to := g.To(e)
		if isArray && g.EdgeType(e) == heapgraph.ElementEdge {
			elements++
		}
		if via, held := h.paths.Via(to); !held || via != e {
			continue
		}
		child := &h.objects[to]
		child.holder = n
		child.depth = min(holder.depth, math.MaxUint16-1) + 1
		name := cmp.Or(h.labelOf(n, e, isDictionary), step.label)
		beyond[to] = pathStep{step.from, name}
		if child.role.isPlumbing() && name != inEngine {
			name = inStore
		}
		h.place(to, step.from, name)
	}
	if elements > 0 {
		h.lengths[holder.path] += elements
	}
}

func (h *Heap) place(n heapgraph.Node, under path, name label) {
	o := &h.objects[n]
	at, isNew := h.tree.extend(under, name)
	if isNew {
		h.tree.nodes[at].role = o.role
		h.tree.nodes[at].shape = shapeOf(h.Graph, n)
		h.counts = append(h.counts, 0)
		h.bytes = append(h.bytes, 0)
		h.unsampled = append(h.unsampled, 0)
	}
	o.path = at
	o.size = uint32(min(h.Graph.SelfSize(n), math.MaxUint32))
	h.counts[at]++
	h.bytes[at] += float64(o.size)
	if h.Graph.Type(n) == heapgraph.Native {
		h.unsampled[at] += float64(o.size)
	}
}

// labelOf names the reference e from holder as the program's source would, with no index and no key.
func (h *Heap) labelOf(holder heapgraph.Node, e heapgraph.Edge, inDictionary bool) label {
	g := h.Graph
	to := g.To(e)
	child := &h.objects[to]
	isHeapspys := g.EdgeType(e) == heapgraph.PropertyEdge && strings.HasPrefix(g.EdgeName(e), "<symbol heapspy.")
	underHeapspys := h.objects[holder].role == engineRoot && g.Type(holder) != heapgraph.Synthetic
	if isHeapspys || underHeapspys {
		child.role = engineRoot
	}
	if child.role == engine || child.role == engineRoot {
		return inEngine
	}
	switch g.EdgeType(e) {
	case heapgraph.PropertyEdge:
		if inDictionary || looksLikeKey(g.EdgeName(e)) && !h.isNumberedField(holder, e) {
			return anyKey
		}
		if g.EdgeName(e) == "_idlePrev" {
			// Node's timers are a ring. As two halves, a few new ones would pass for chance.
			return labelOf("_idleNext") | isProperty
		}
		return labelOf(g.EdgeName(e)) | isProperty
	case heapgraph.ContextEdge:
		return labelOf(g.EdgeName(e))
	case heapgraph.InternalEdge, heapgraph.ShortcutEdge:
		bothVisible := !h.objects[holder].role.isPlumbing() && !child.role.isPlumbing()
		if bothVisible && !startsWithDigit(g.EdgeName(e)) {
			return labelOf(g.EdgeName(e))
		}
	default:
	}
	// What native code holds has no name but its class.
	isNative := g.Type(to) == heapgraph.Native && !strings.HasPrefix(g.Name(to), "system / ")
	if isNative || g.Type(holder) == heapgraph.Synthetic {
		return shapeOf(g, to)
	}
	return unnamed
}

// looksLikeKey allows a field one digit at its end, as in md5.
func looksLikeKey(name string) bool {
	return startsWithDigit(name) || strings.ContainsAny(name[:len(name)-1], digits)
}

// isNumberedField reports a name such as top10 or s3Client: one of a few properties, which reads like a word,
// and which no other differs from only by its number.
func (h *Heap) isNumberedField(holder heapgraph.Node, e heapgraph.Edge) bool {
	const fewProperties = 32
	g, name := h.Graph, h.Graph.EdgeName(e)
	first, end := g.EdgeRange(holder)
	if end-first > fewProperties || g.Type(g.To(e)) != heapgraph.Object || startsWithDigit(name) {
		return false
	}
	stem := name[:strings.IndexAny(name, digits)]
	for other := first; other < end; other++ {
		if other == e || g.EdgeType(other) != heapgraph.PropertyEdge {
			continue
		}
		if rest, alike := strings.CutPrefix(g.EdgeName(other), stem); alike && rest != "" && startsWithDigit(rest) {
			return false
		}
	}
	isWord, known := h.isWord[name]
	if !known {
		isWord = mask.Policy{}.Key(name) == name
		h.isWord[name] = isWord
	}
	return isWord
}

func startsWithDigit(name string) bool { return name == "" || strings.ContainsAny(name[:1], digits) }

const digits = "0123456789"

// programRoots are those of V8's roots through which a program can keep something alive.
var programRoots = []string{
	"(GC roots)", "(Global handles)", "(Traced handles)", "(Eternal handles)", "(Stack roots)", "(Handle scope)", "(Micro tasks)",
}

func (h *Heap) assignRoles() {
	g := h.Graph
	var memories []heapgraph.Node
	for _, n := range h.paths.Order() {
		h.objects[n].role = roleOf(g, n)
		if g.Type(n) == heapgraph.Object && g.Name(n) == "Memory" {
			memories = append(memories, n)
		}
	}
	// The buffer of a WebAssembly.Memory is judged with its Wasm heap. A class of the program's has no internal edge to one.
	for _, n := range memories {
		for e := range g.Edges(n) {
			if g.EdgeType(e) != heapgraph.PropertyEdge && h.objects[g.To(e)].role == blob {
				h.objects[g.To(e)].role = plain
			}
		}
	}
}

func roleOf(g *heapgraph.Graph, n heapgraph.Node) role {
	name, kind := g.Name(n), g.Type(n)
	switch {
	case kind == heapgraph.Code, kind == heapgraph.Shape:
		return engine
	case kind == heapgraph.Synthetic && strings.HasPrefix(name, "(") && !slices.Contains(programRoots, name):
		return engineRoot
	case kind == heapgraph.String:
		return blob
	case !g.Visible(n) && strings.HasPrefix(name, "system / PrototypeInfo"):
		return engine
	case !g.Visible(n) && strings.HasPrefix(name, "system / NativeContext"):
		return engine
	case !g.Visible(n):
		return store
	case kind != heapgraph.Object:
		return plain
	}
	switch name {
	case "ArrayBuffer":
		return blob
	case "Array", "Map", "Set", "Object":
		return collection
	case "HeapspySampler", "HeapspyStacks":
		// The Wasm agent's samples pile up with a leak in Wasm.
		return engineRoot
	}
	return plain
}

func shapeOf(g *heapgraph.Graph, n heapgraph.Node) label {
	const telltaleFields = 3
	switch kind := g.Type(n); {
	case g.IsString(n):
		return anyString
	case isDOM(g, n) && g.Detached(n):
		return labelOf("detached")
	case isDOM(g, n):
		// Elements of all tags are one shape, so that a row of siblings is one list.
		return inDocument
	case isListener(g, n):
		return listenerShape(g, n)
	case !slices.Contains([]heapgraph.NodeType{heapgraph.Object, heapgraph.Native, heapgraph.Closure, heapgraph.Synthetic}, kind):
		return isNamed.and(label(kind) << 4)
	}
	// A scope's name ends in an id, which does not last.
	name, _, _ := strings.Cut(g.Name(n), " / scope @")
	shape := labelOf(name)
	first, end := g.EdgeRange(n)
	for e := first; name == "Object" && e < min(end, first+telltaleFields); e++ {
		if g.EdgeType(e) == heapgraph.PropertyEdge {
			shape = shape.and(labelOf(g.EdgeName(e)))
		}
	}
	return shape
}

// listenerShape tells the listeners of one target apart by their function, since a snapshot lacks the event's type.
func listenerShape(g *heapgraph.Graph, listener heapgraph.Node) label {
	// Blink wraps the function in three objects.
	const wrappers = 3
	shape := labelOf(g.Name(listener))
	for range wrappers {
		for e := range g.Edges(listener) {
			if at, ok := g.Location(g.To(e)); ok && g.Type(g.To(e)) == heapgraph.Closure {
				return shape.and(label(at.ScriptID) << 4).and(label(at.Line) << 4).and(label(at.Column) << 4)
			}
			if isListener(g, g.To(e)) {
				listener = g.To(e)
			}
		}
	}
	return shape
}

func isListener(g *heapgraph.Graph, n heapgraph.Node) bool {
	return g.Type(n) == heapgraph.Native && strings.HasSuffix(g.Name(n), "EventListener")
}

func isDOM(g *heapgraph.Graph, n heapgraph.Node) bool {
	if g.Type(n) != heapgraph.Native {
		return false
	}
	name := strings.TrimPrefix(g.Name(n), "Detached ")
	isElement := strings.HasSuffix(name, "Element") && (strings.HasPrefix(name, "HTML") || strings.HasPrefix(name, "SVG"))
	isText := name == "Text" || name == "Comment"
	return isElement || isText || strings.HasPrefix(name, "<")
}
