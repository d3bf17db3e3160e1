package v8heap

import (
	"cmp"
	"slices"
	"strings"

	"github.com/heapspy/heapspy/internal/format/heapgraph"
)

// An emitter adds the marked objects to the graph.
type emitter struct {
	*walker
	weakValues []weakValue // sorted by key

	// The bytes of ArrayBuffers are nodes too, after the heap's own.
	firstNative heapgraph.Node
	bufferNodes map[uint64]heapgraph.Node // by the address of the bytes, which buffers may share
	bufferSizes []uint64
}

// A weakValue is an entry of a WeakMap. Its key and its table each have an edge to the value.
type weakValue struct {
	key, value heapgraph.Node
	name       heapgraph.Text
}

const edgesPerWeakEntry = 4

// build makes the graph of the marked objects, below a root and its groups as in V8's snapshots.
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

func (e *emitter) addObjects() {
	var end uint64
	for _, b := range e.sorted {
		n := b.marks[0].first
		for pointer := range b.marked() {
			o := e.object(pointer)
			if pointer < end || !o.ok() {
				e.fail("objects overlap at %#x", pointer)
				return
			}
			end = pointer + uint64(len(o.fields))
			e.addObject(n, pointer, o)
			n++
		}
	}
	name := e.text("system / JSArrayBufferData")
	for _, size := range e.bufferSizes {
		e.graph.AddNode(heapgraph.Native, name, size, 0)
	}
}

func (e *emitter) addObject(n heapgraph.Node, pointer uint64, o object) {
	if !o.described {
		e.describe(o.shape)
	}
	size := uint64(len(o.fields))
	switch {
	case o.form == formString && o.typ&representationMask == externalString:
		size += e.externalSize(o)
	case o.form == formCode && isPointer(o.word(e.codeStream)):
		size += uint64(o.number(e.codeSize, 4))
	}
	nodeType, class := o.nodeType, e.nameOf(pointer, o)
	if o.form == formWrapper {
		if name := e.nativeClass(o); name != "" {
			nodeType = heapgraph.Native
			class = namedPlace{name: e.text(name)}
		}
	}
	e.graph.AddNode(nodeType, class.name, size, class.place)
	e.visit(o)
	switch o.form {
	case formArrayBuffer:
		e.addBytes(o)
	case formWeakTable:
		e.addWeakEntries(n, o)
	case formScript:
		e.scripts[o.smi(scriptIDAt)] = pointer
	}
	for len(e.weakValues) > 0 && e.weakValues[0].key == n {
		e.graph.AddEdge(heapgraph.InternalEdge, uint32(e.weakValues[0].name), e.weakValues[0].value)
		e.weakValues = e.weakValues[1:]
	}
}

// externalSize counts a string's characters outside the heap, which the snapshots of older versions miss. Those of Node's
// own scripts cost no memory, since they lie in its file, and count only where V8's snapshot counts them.
func (e *emitter) externalSize(s object) uint64 {
	mapping, isMapped := e.whole.MappingAt(s.word(externalDataAt))
	if !e.sizesExternalStrings && isMapped && strings.HasPrefix(mapping.Path, "/") {
		return 0
	}
	return uint64(s.stringLength() * characterSize(s.typ))
}

func (e *emitter) nameOf(pointer uint64, o object) namedPlace {
	const regExpSourceAt = 32
	var own heapgraph.Text
	switch {
	case o.nodeType == heapgraph.String:
		own = e.textOf(o)
	case o.form == formFunction:
		return e.sharedInfoOf(o).namedPlace
	case o.nodeType == heapgraph.RegExp:
		return namedPlace{name: e.textOf(e.child(o.fields, regExpSourceAt))}
	case o.nodeType == heapgraph.Object && o.hasOwnTag:
		own = e.ownTag(o)
	case o.form == formSharedInfo:
		own = e.sharedInfoAt(pointer).name
	case o.form == formScript:
		own = e.textOf(e.child(o.fields, scriptNameAt))
	case o.form == formOddball:
		own = e.text(e.oddballName(o))
	}
	if own != 0 {
		return namedPlace{name: own}
	}
	return o.namedPlace
}

func (e *emitter) addBytes(buffer object) {
	const maxLength = 1 << 40
	address, length := buffer.word(e.bufferData), buffer.word(e.bufferLength)
	if length > maxLength {
		e.fail("an ArrayBuffer has an impossible length")
	}
	if address == 0 || length == 0 {
		return
	}
	n, known := e.bufferNodes[address]
	if !known {
		n = e.firstNative + heapgraph.Node(len(e.bufferSizes))
		e.bufferNodes[address] = n
		e.bufferSizes = append(e.bufferSizes, length)
	}
	e.graph.AddEdge(heapgraph.InternalEdge, e.names.backingStore, n)
}

// weakValueOf returns false for an entry that is unused, whose key is dead, or whose value is no object.
func (e *emitter) weakValueOf(table heapgraph.Node, entry fields) (weakValue, bool) {
	keyPointer, valuePointer := e.current(entry.word(0)), e.current(entry.word(wordSize))
	key, keyIsLive := e.node(keyPointer)
	value, valueIsLive := e.node(valuePointer)
	isUsed := !e.isConstant(keyPointer) && !e.isConstant(valuePointer)
	if !isUsed || !keyIsLive || !valueIsLive {
		return weakValue{}, false
	}
	// A string's text stays out of the name, where it could not be masked.
	name := e.graph.WeakMapText(key, value, table, e.object(keyPointer).name, e.object(valuePointer).name)
	return weakValue{key, value, name}, true
}

func (e *emitter) findWeakValues() {
	for _, pointer := range e.weakTables {
		table, _ := e.node(pointer)
		for entry := range entries(e.object(pointer)) {
			if found, ok := e.weakValueOf(table, entry); ok {
				e.weakValues = append(e.weakValues, found)
			}
		}
	}
	slices.SortStableFunc(e.weakValues, func(a, b weakValue) int { return cmp.Compare(a.key, b.key) })
}

func (e *emitter) addWeakEntries(n heapgraph.Node, table object) {
	keyName, valueName := uint32(e.text("key")), uint32(e.text("value"))
	for entry := range entries(table) {
		e.followWeak(keyName, entry.word(0))
		if found, ok := e.weakValueOf(n, entry); ok {
			e.graph.AddEdge(heapgraph.WeakEdge, valueName, found.value)
			e.graph.AddEdge(heapgraph.InternalEdge, uint32(found.name), found.value)
		}
	}
}
