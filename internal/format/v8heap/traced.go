package v8heap

import "github.com/heapspy/heapspy/internal/format/heapgraph"

// Since Node 23, some native objects are in a C++ heap that V8 collects too. The object in JavaScript points to the native
// one, which refers back through traced handles. Such a handle is no root: it holds only while its owner is alive. That is
// how a vm context is held by its sandbox, and a script's code by its vm.Script.

// readTraced reads the blocks of traced handles. Their list follows the global handles in the isolate.
func (i *Isolate) readTraced(r *roots) error {
	const next, owner, counts, headerWords, nodeWords = 1, 6, 7, 9, 2
	if !i.layout.hasCppWrappers() {
		return nil
	}
	r.traced = map[uint64]uint64{}
	list := i.globalHandlesAt + wordSize
	seen := map[uint64]bool{}
	for block := i.image.Word(list); block != 0; {
		header := readWords(i.image, block, headerWords)
		if header == nil || header[owner] != list || seen[block] {
			return errRoots("traced handles")
		}
		seen[block] = true
		first, capacity := block+headerWords*wordSize, int(uint16(header[counts]>>16))
		nodes := readWords(i.image, first, capacity*nodeWords)
		if nodes == nil {
			return errRoots("traced handles")
		}
		for at := 0; at < len(nodes); at += nodeWords {
			if isPointer(nodes[at]) {
				r.traced[first+uint64(at)*wordSize] = nodes[at]
			}
		}
		block = header[next]
	}
	return nil
}

// hasCppWrappers reports whether the first field of an embedder's objects is for the address of a native object.
func (l *layout) hasCppWrappers() bool { return l.viewBuffer > ownFieldsAt }

func (w *walker) visitWrapper(o object) {
	native := o.word(ownFieldsAt)
	if native == 0 || len(w.traced) == 0 {
		return
	}
	// The native object may come from Rest, and is read once so that both visits see the same.
	held, known := w.heldByNative[native]
	if !known {
		held = w.tracedFrom(native)
		w.heldByNative[native] = held
	}
	for i, pointer := range held {
		w.follow(heapgraph.HiddenEdge, uint32(i), pointer)
	}
}

// nativeClass returns the name under which V8's snapshots merge a wrapper with its native object, where what that holds tells it.
func (w *walker) nativeClass(o object) string {
	for _, pointer := range w.heldByNative[o.word(ownFieldsAt)] {
		switch held := w.object(w.current(pointer)); {
		case held.is("NativeContext"):
			return "Node / ContextifyContext"
		case held.has(formSharedInfo):
			return "Node / ContextifyScript"
		}
	}
	return ""
}

// tracedFrom looks for the addresses of traced handles in a native object, whose header gives its size.
func (w *walker) tracedFrom(native uint64) []uint64 {
	const sizeShift = 49
	words := int(w.whole.Word(native-wordSize) >> sizeShift)
	if words == 0 {
		w.fail("the native object at %#x is not in the memory that was taken", native)
		return nil
	}
	var held []uint64
	for _, word := range readWords(w.whole, native, words-1) {
		if pointer, ok := w.traced[word]; ok {
			held = append(held, pointer)
		}
	}
	return held
}
