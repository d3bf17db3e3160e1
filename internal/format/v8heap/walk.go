package v8heap

import (
	"fmt"
	"strconv"

	"github.com/heapspy/heapspy/internal/format/heapgraph"
	"github.com/heapspy/heapspy/internal/format/memimage"
)

// A walker visits each live object twice, by the same code: from the roots to mark it and count its edges, and then in the
// order of addresses to add it to the graph.
type walker struct {
	objects
	whole *memimage.Image // with Rest, for what lies outside the pages
	graph *heapgraph.Builder
	names commonNames
	err   error

	isMarking bool
	marker
	visited int
	undone  int // objects; see markGuess

	// constants has objects such as undefined and the empty array, by the low bits of their addresses. V8's own fields
	// get no edge to them.
	constants [1 << 12]uint64
	hole      uint64 // stands for a missing element

	variables    map[uint64][]heapgraph.Text // by ScopeInfo
	sharedInfos  map[uint64]sharedInfo
	classes      map[uint64]namedPlace // by prototype
	lineStarts   map[uint64][]int32    // by source
	scripts      map[int]uint64        // by id
	traced       map[uint64]uint64     // see roots
	heldByNative map[uint64][]uint64
	indexNames   []uint32
	buffer       []byte
}

type commonNames struct {
	backingStore, elements, extension, initialMap, previous, properties, prototype, scopeInfo, shape uint32
	array, constructor, name, object, toStringTag, elementsStore, propertiesStore                    heapgraph.Text
}

func newWalker(image *memimage.Image, l *layout) *walker {
	w := &walker{
		objects:      objects{memory: newMemory(image), layout: l, shapes: map[uint64]*shape{}},
		whole:        image,
		graph:        heapgraph.NewBuilder(),
		variables:    map[uint64][]heapgraph.Text{},
		sharedInfos:  map[uint64]sharedInfo{},
		classes:      map[uint64]namedPlace{},
		lineStarts:   map[uint64][]int32{},
		heldByNative: map[uint64][]uint64{},
		scripts:      map[int]uint64{},
	}
	edge := func(name string) uint32 { return uint32(w.text(name)) }
	w.names = commonNames{
		backingStore: edge("backing_store"), elements: edge("elements"), extension: edge("extension"),
		initialMap: edge("initial_map"), previous: edge("previous"), properties: edge("properties"),
		prototype: edge("prototype"), scopeInfo: edge("scope_info"), shape: edge("map"),
		array: w.text("Array"), constructor: w.text("constructor"), name: w.text("name"), object: w.text("Object"),
		toStringTag:   w.text("<symbol Symbol.toStringTag>"),
		elementsStore: w.text("(object elements)"), propertiesStore: w.text("(object properties)"),
	}
	return w
}

// fail keeps the first fault, which ends the walk.
func (w *walker) fail(format string, arguments ...any) {
	if w.err == nil {
		w.err = fmt.Errorf("%w: "+format, append([]any{ErrTorn}, arguments...)...)
	}
}

// visit follows every reference of o.
func (w *walker) visit(o object) {
	for i := range o.inObject {
		switch f := &o.inObject[i]; {
		case f.kind == heapgraph.PropertyEdge:
			w.followValue(f.kind, f.name, o.word(f.at))
		case f.unsure:
			w.followIfObject(f.name, o.word(f.at))
		case f.kind == heapgraph.WeakEdge:
			w.followWeak(f.name, o.word(f.at))
		default:
			w.follow(f.kind, f.name, o.word(f.at))
		}
	}
	switch o.form {
	case formSlots:
		w.visitSlots(o)
	case formJavaScript, formArrayBuffer:
		w.visitJavaScript(o)
	case formWrapper:
		w.visitWrapper(o)
		w.visitJavaScript(o)
	case formFunction:
		w.visitFunction(o)
		w.visitJavaScript(o)
	case formBoundFunction:
		w.visitBoundArguments(o)
		w.visitJavaScript(o)
	case formMap:
		w.markOwnDescriptors(o)
	case formDescriptors:
		w.visitDescriptors(o)
	case formContext:
		w.visitContext(o)
	case formScopeInfo:
		for at := scopeLocalsAt; at < len(o.fields); at += wordSize {
			w.followIfObject(uint32(at/wordSize), o.word(at))
		}
	}
	for _, l := range o.shared {
		w.followValue(l.kind, l.name, l.target)
	}
	w.releaseNowAndThen()
}

// releaseNowAndThen keeps an image that is mapped from a file from filling heapspy's memory.
func (w *walker) releaseNowAndThen() {
	const objectsPerRelease = 1 << 19
	w.visited++
	if w.visited%objectsPerRelease == 0 && w.whole.Release != nil {
		w.whole.Release()
	}
}

// visitSlots gives numbered edges where V8 spells the index as a name, which would take a string for each.
func (w *walker) visitSlots(o object) {
	for at := o.slotsAt; at < len(o.fields); at += wordSize {
		index := (at - o.slotsAt) / wordSize
		switch word := o.word(at); word & tagMask {
		case strongTag:
			w.follow(heapgraph.HiddenEdge, uint32(index), word)
		case weakTag:
			w.followWeak(w.indexName(index), word)
		}
	}
}

func (w *walker) indexName(index int) uint32 {
	for len(w.indexNames) <= index {
		w.indexNames = append(w.indexNames, uint32(w.text(strconv.Itoa(len(w.indexNames)))))
	}
	return w.indexNames[index]
}

func (w *walker) isConstant(pointer uint64) bool {
	return w.constants[pointer/wordSize%uint64(len(w.constants))] == pointer
}

// follow takes a word of V8's own that is a Smi or a strong pointer.
func (w *walker) follow(kind heapgraph.EdgeType, name uint32, word uint64) {
	if isPointer(word) && !w.isConstant(word) {
		w.followValue(kind, name, word)
	}
}

// followValue takes a value of JavaScript's.
func (w *walker) followValue(kind heapgraph.EdgeType, name uint32, word uint64) {
	if !isPointer(word) {
		return
	}
	pointer := w.current(word)
	if w.isMarking {
		w.edges++
		w.mark(pointer)
	} else if to, isLive := w.node(pointer); isLive {
		w.graph.AddEdge(kind, name, to)
	}
}

// followWeak gives an edge only if something else keeps the target alive.
func (w *walker) followWeak(name uint32, word uint64) {
	pointer := word&^tagMask | strongTag
	if word&strongTag == 0 || w.isConstant(pointer) {
		return
	}
	if w.isMarking {
		w.edges++
	} else if to, isLive := w.node(w.current(pointer)); isLive {
		w.graph.AddEdge(heapgraph.WeakEdge, name, to)
	}
}

// followIfObject takes a word that may be anything. Other data is most unlikely to be the address of a valid object.
// A collection in progress is not reported here, since the word may be stale, and the sure references show it too.
func (w *walker) followIfObject(index uint32, word uint64) {
	switch {
	case word%wordSize == weakTag:
		w.followWeak(w.indexName(int(index)), word)
	case word%wordSize != strongTag || w.isConstant(word):
	case !w.isMarking || w.object(w.current(word)).ok():
		w.followValue(heapgraph.HiddenEdge, index, word)
	}
}
