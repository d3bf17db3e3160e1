package v8heap

import (
	"iter"

	"github.com/heapspy/heapspy/internal/format/heapgraph"
)

// A descriptor is one property that all the objects of a map have.
type descriptor struct {
	key      object
	at       int    // the field's offset, or 0 if the value is in the map
	inArray  bool   // at is in the object's PropertyArray
	isDouble bool   // the field points to a box of the object's own
	value    uint64 // if it is in the map
}

// descriptorSize is that of a key, its details and a value.
const descriptorSize = 3 * wordSize

func (s *shape) firstPropertyAt() int { return wordSize * s.mapFields.number(mapFirstFieldAt, 1) }

func (l *layout) isDictionary(s *shape) bool {
	return l.dictionaryMap.of(s.mapFields.number(mapBits3At, 4)) != 0
}

func (h *objects) descriptorsOf(s *shape) iter.Seq[descriptor] {
	const detailsAt, valueAt, double = wordSize, 2 * wordSize, 2
	return func(yield func(descriptor) bool) {
		list := h.child(s.mapFields, mapDescriptorsAt)
		for i := range h.ownDescriptors.of(s.mapFields.number(mapBits3At, 4)) {
			entry := h.descriptors + i*descriptorSize
			details := list.smi(entry + detailsAt)
			d := descriptor{key: h.child(list.fields, entry), isDouble: h.representation.of(details) == double}
			at := s.firstPropertyAt() + wordSize*h.fieldIndex.of(details)
			switch {
			case h.inDescriptor.of(details) != 0:
				d.value = list.word(entry + valueAt)
			case at < s.fixed:
				d.at = at
			default:
				d.at = itemsAt + at - s.fixed
				d.inArray = true
			}
			if !yield(d) {
				return
			}
		}
	}
}

// markOwnDescriptors marks the start of a map's list of descriptors. The map shares the list with those that were made from
// it by adding properties, and their part, with its getters and all that these captured, dies with them.
func (w *walker) markOwnDescriptors(m object) {
	if !w.isMarking {
		return
	}
	list := w.child(m.fields, mapDescriptorsAt)
	if !list.has(formDescriptors) {
		return
	}
	end := w.descriptors + descriptorSize*w.ownDescriptors.of(m.number(mapBits3At, 4))
	for at := w.descriptors; at < end; at += wordSize {
		w.markValue(list.word(at))
	}
}

// visitDescriptors gives edges only to what markOwnDescriptors has marked.
func (w *walker) visitDescriptors(list object) {
	if w.isMarking {
		w.edges += len(list.fields) / wordSize
	} else {
		w.visitSlots(list)
	}
}

// entryWords has the length of an entry in each kind of hash table: a key, a value, and details. A global's is one cell.
var entryWords = map[string]int{
	"EphemeronHashTable": 2, "GlobalDictionary": 1, "NameDictionary": 3, "NameToIndexHashTable": 2, "NumberDictionary": 3,
}

// entries yields the entries of a hash table, used or not. They are at its end, after a prefix that depends on its kind.
func entries(table object) iter.Seq[fields] {
	const capacityAt = itemsAt + 2*wordSize
	return func(yield func(fields) bool) {
		if !table.ok() {
			return
		}
		size := entryWords[table.class] * wordSize
		first := len(table.fields) - size*table.smi(capacityAt)
		if first <= capacityAt {
			return
		}
		for at := first; at < len(table.fields) && yield(table.fields[at:at+size]); at += size {
		}
	}
}

// dictionaryOf yields the keys and values of an object that keeps its properties in a hash table.
func (h *objects) dictionaryOf(o object) iter.Seq2[object, uint64] {
	const cellNameAt, cellValueAt = 8, 24
	return func(yield func(object, uint64) bool) {
		table := h.child(o.fields, propertiesAt)
		isGlobal := table.is("GlobalDictionary")
		if !isGlobal && !table.is("NameDictionary") {
			return
		}
		for entry := range entries(table) {
			key, value := h.child(entry, 0), entry.word(wordSize)
			if isGlobal && key.is("PropertyCell") {
				value = key.word(cellValueAt)
				key = h.child(key.fields, cellNameAt)
			}
			isUsed := key.has(formString) || key.is("Symbol")
			if isUsed && !yield(key, value) {
				return
			}
		}
	}
}

// propertiesOf yields the keys and values of an object's own named properties.
func (h *objects) propertiesOf(o object) iter.Seq2[object, uint64] {
	if h.isDictionary(o.shape) {
		return h.dictionaryOf(o)
	}
	return func(yield func(object, uint64) bool) {
		array := h.child(o.fields, propertiesAt)
		for d := range h.descriptorsOf(o.shape) {
			value := d.value
			if d.inArray {
				value = array.word(d.at)
			} else if d.at != 0 {
				value = o.word(d.at)
			}
			if !yield(d.key, value) {
				return
			}
		}
	}
}

// describeProperties lists the properties of a map that is no dictionary's.
func (w *walker) describeProperties(s *shape) {
	for d := range w.descriptorsOf(s) {
		if !d.key.has(formString) && !d.key.is("Symbol") {
			w.fail("a property has no name")
			return
		}
		name := w.keyText(d.key)
		s.hasOwnTag = s.hasOwnTag || name == w.names.toStringTag
		f := field{at: d.at, kind: heapgraph.PropertyEdge, name: uint32(name)}
		if d.isDouble {
			f = field{at: d.at, kind: heapgraph.HiddenEdge, name: uint32(d.at / wordSize)}
		}
		switch {
		case d.inArray:
			s.inArray = append(s.inArray, f)
		case d.at != 0:
			s.inObject = append(s.inObject, f)
		default:
			s.shared = w.appendProperty(s.shared, name, d.value)
		}
	}
}

// appendProperty adds the edges for a property that may have a getter and a setter. One that V8 computes gets none.
func (w *walker) appendProperty(links []link, name heapgraph.Text, value uint64) []link {
	pair := w.object(w.current(value))
	if pair.is("AccessorInfo") {
		return links
	}
	links = append(links, link{heapgraph.PropertyEdge, uint32(name), value})
	if !pair.is("AccessorPair") {
		return links
	}
	for i, prefix := range []string{"get ", "set "} {
		if at := wordSize * (1 + i); w.child(pair.fields, at).isJavaScript() {
			links = append(links, link{heapgraph.PropertyEdge, uint32(w.text(prefix + w.graph.Spell(name))), pair.word(at)})
		}
	}
	return links
}

// visitJavaScript follows what the shape does not list. As in V8's snapshots, an object has edges to the values in its
// backing stores, and so have the stores.
func (w *walker) visitJavaScript(o object) {
	w.visitProperties(o)
	w.visitElements(o)
}

func (w *walker) visitProperties(o object) {
	pointer := w.current(o.word(propertiesAt))
	if len(o.inArray) == 0 && (isSmi(pointer) || w.isConstant(pointer)) {
		return
	}
	store := w.object(pointer)
	if len(o.inArray) > 0 && (!store.is("PropertyArray") || o.inArray[len(o.inArray)-1].at >= len(store.fields)) {
		w.fail("an object lacks room for its properties")
		return
	}
	for _, f := range o.inArray {
		w.followValue(f.kind, f.name, store.word(f.at))
	}
	if w.isDictionary(o.shape) {
		w.visitDictionary(o, store)
	}
	w.followStore(w.names.properties, pointer, w.names.propertiesStore)
}

// edgesPerProperty is at most one to the value, and one each to a getter and a setter.
const edgesPerProperty = 3

func (w *walker) visitDictionary(o, store object) {
	if w.isMarking { // the store marks the values
		w.edges += edgesPerProperty * len(store.fields) / wordSize
		return
	}
	for key, value := range w.dictionaryOf(o) {
		if isSmi(value) {
			continue
		}
		var links [edgesPerProperty]link
		for _, l := range w.appendProperty(links[:0], w.keyText(key), value) {
			w.followValue(l.kind, l.name, l.target)
		}
	}
}

func (w *walker) visitElements(o object) {
	pointer := w.current(o.word(elementsAt))
	if w.isConstant(pointer) {
		return
	}
	switch store := w.object(pointer); {
	case !store.ok():
	case store.typ == w.fixedArray:
		for at := itemsAt; at < len(store.fields); at += wordSize {
			if word := store.word(at); isPointer(word) && word != w.hole {
				w.followValue(heapgraph.ElementEdge, uint32((at-itemsAt)/wordSize), word)
			}
		}
	case store.is("NumberDictionary"):
		for entry := range entries(store) {
			if index, isUsed := w.numberIn(entry.word(0)); isUsed {
				w.followValue(heapgraph.ElementEdge, uint32(int64(index)), entry.word(wordSize))
			}
		}
	}
	w.followStore(w.names.elements, pointer, w.names.elementsStore)
}

// followStore also names the store, which has no name of its own.
func (w *walker) followStore(name uint32, pointer uint64, storeName heapgraph.Text) {
	w.follow(heapgraph.InternalEdge, name, pointer)
	if w.isMarking {
		return
	}
	if n, isLive := w.node(pointer); isLive {
		w.graph.NameIfBlank(n, storeName)
	}
}
