package v8heap

import (
	"github.com/heapspy/heapspy/internal/format/heapgraph"
)

// An object is one of V8's, with a valid map and all of its bytes. The zero object stands for what is none.
type object struct {
	fields
	*shape
}

// A shape is what the objects of one map have in common.
type shape struct {
	mapPointer uint64
	mapFields  fields
	typ        instanceType
	class      string // V8's name for typ, if it is known
	form       form
	sizing

	// The rest is filled in by describe, when the first such object is found alive.
	described bool
	nodeType  heapgraph.NodeType
	namedPlace
	inObject  []field
	inArray   []field // in the object's PropertyArray
	shared    []link  // the same for each object
	hasOwnTag bool    // so the objects' names may differ
}

// A form is a way to read an object, beyond the fields that its shape lists.
type form uint8

const (
	formFields     form = iota
	formSlots           // ends in a run of tagged words
	formJavaScript      // has properties and elements
	formWrapper         // and may stand for a native object
	formFunction
	formBoundFunction
	formArrayBuffer
	formString
	formContext
	formScopeInfo
	formWeakTable
	formSharedInfo
	formScript
	formMap
	formDescriptors
	formCode
	formOddball
	formOmitted // never a node: the marker of a missing element, and machine code, which counts with its Code
	formFree    // a gap between objects, to which no pointer may lead
)

var formsByClass = map[string]form{
	"JSBoundFunction": formBoundFunction, "JSArrayBuffer": formArrayBuffer, "ScopeInfo": formScopeInfo,
	"EphemeronHashTable": formWeakTable, "SharedFunctionInfo": formSharedInfo, "Script": formScript, "Oddball": formOddball,
	"Code": formCode, "Map": formMap, "DescriptorArray": formDescriptors,
	"InstructionStream": formOmitted, "Hole": formOmitted, "Filler": formFree, "FreeSpace": formFree,
}

const (
	firstNonString instanceType = 128
	wrapperTypes   instanceType = 1001 // that V8 leaves to its embedder
)

func (l *layout) formOf(t instanceType) form {
	known, isKnown := formsByClass[l.classNames[t]]
	switch {
	case t < firstNonString:
		return formString
	case isKnown:
		return known
	case l.firstFunction <= t && t <= l.lastFunction:
		return formFunction
	case l.hasCppWrappers() && l.firstWrapper <= t && t < l.firstWrapper+wrapperTypes:
		return formWrapper
	case t > l.jsProxy:
		return formJavaScript
	case l.firstContext <= t && t <= l.lastContext:
		return formContext
	}
	return formFields
}

func (o object) ok() bool             { return o.shape != nil }
func (o object) is(class string) bool { return o.shape != nil && o.class == class }
func (o object) has(f form) bool      { return o.shape != nil && o.form == f }
func (o object) isJavaScript() bool {
	return o.shape != nil && formJavaScript <= o.form && o.form <= formArrayBuffer
}

// objects finds the objects in memory.
type objects struct {
	*memory
	*layout
	shapes       map[uint64]*shape // by the pointer to the map
	recentShapes [1 << 12]*shape
	// followsMoves is for a process that died while it moved objects. Each had left its new address in place of its map.
	followsMoves bool
}

// object returns the zero object unless pointer leads to one.
func (h *objects) object(pointer uint64) object {
	data := fields(h.from(pointer))
	s := h.shapeOf(data.word(0))
	if s == nil {
		return object{}
	}
	size := s.fixed
	if s.measure != nil {
		size = s.measure(data)
	}
	if size > len(data) {
		data = h.joined(pointer-strongTag, size)
	}
	if size < wordSize || data == nil {
		return object{}
	}
	return object{data[:size], s}
}

// joined reads an object that lies in several regions.
func (h *objects) joined(address uint64, size int) []byte {
	for at := address; at < address+uint64(size); {
		held := h.image.Held(at)
		if held == nil {
			return nil
		}
		at += uint64(len(held))
	}
	return h.image.Bytes(address, size)
}

// current returns where the object that word points to is now. Any other word is returned as it is.
func (h *objects) current(word uint64) uint64 {
	if h.followsMoves {
		return h.followMove(word)
	}
	return word
}

func (h *objects) followMove(word uint64) uint64 {
	if word&strongTag == 0 {
		return word
	}
	if moved := h.movedTo(word&^tagMask | strongTag); moved != 0 {
		return moved | word&tagMask
	}
	return word
}

// movedTo returns the new address of an object that a collection has moved, or 0.
func (h *objects) movedTo(pointer uint64) uint64 {
	address := fields(h.from(pointer)).word(0)
	if address == 0 || address%wordSize != 0 {
		return 0
	}
	// The object's map may have moved too.
	itsMap := fields(h.from(fields(h.from(address + strongTag)).word(0)))
	if moved := itsMap.word(0); moved%wordSize == 0 {
		itsMap = h.from(moved + strongTag)
	}
	if !h.describesMaps(h.from(itsMap.word(0))) {
		return 0
	}
	return address
}

func (l *layout) describesMaps(mapFields fields) bool {
	return instanceType(mapFields.number(mapTypeAt, 2)) == l.mapType
}

// child returns the object that a field points to.
func (h *objects) child(f fields, at int) object { return h.object(h.current(f.word(at))) }

func (h *objects) shapeOf(mapPointer uint64) *shape {
	slot := &h.recentShapes[mapPointer/wordSize%uint64(len(h.recentShapes))]
	if s := *slot; s != nil && s.mapPointer == mapPointer {
		return s
	}
	mapPointer = h.current(mapPointer)
	s := h.shapes[mapPointer]
	if s == nil && h.isMap(mapPointer) {
		s = h.newShape(mapPointer)
		h.shapes[mapPointer] = s
	}
	if s != nil {
		*slot = s
	}
	return s
}

// isMap checks that pointer's map describes maps, and that this one's map is its own.
func (h *objects) isMap(pointer uint64) bool {
	data := fields(h.from(pointer))
	meta := fields(h.from(h.current(data.word(0))))
	top := h.current(meta.word(0))
	isItsOwnMap := isPointer(top) && h.current(fields(h.from(top)).word(0)) == top
	return len(data) >= mapSize && h.describesMaps(meta) && isItsOwnMap
}

func (h *objects) newShape(mapPointer uint64) *shape {
	data := fields(h.from(mapPointer)[:mapSize])
	t := instanceType(data.number(mapTypeAt, 2))
	s := &shape{mapPointer: mapPointer, mapFields: data, typ: t, class: h.classNames[t], form: h.formOf(t)}
	s.sizing = h.sizingOf(s)
	if s.form == formFields && s.slotsAt != 0 {
		s.form = formSlots
	}
	return s
}
