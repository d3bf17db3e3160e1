package v8heap

import (
	"fmt"
)

// errMoved is the kind of ErrTorn that a core file can be read in spite of.
var errMoved = fmt.Errorf("%w: a garbage collection was moving objects", ErrTorn)

// A marker has the state of the search for live objects.
type marker struct {
	pending []uint64
	// trial lists what was marked since a guessed root, so that it can be undone. It is nil at other times.
	trial []uint64

	weakTables []uint64
	waiting    map[uint64][]uint64 // the values in WeakMaps, by a key that is not known to be alive

	// Upper bounds for the graph.
	edges, strings, buffers int
	bytesLeft               int // of the image; objects that overlap use it up
}

func (w *walker) mark(pointer uint64) {
	b := w.blockOf(pointer)
	if b == nil || pointer%wordSize != strongTag {
		w.failAt(pointer)
	} else if b.mark(pointer) {
		w.pending = append(w.pending, pointer)
	}
}

func (w *walker) failAt(pointer uint64) {
	switch {
	case w.err != nil:
	case w.from(pointer) == nil:
		w.fail("a reference leads to %#x, which is not in the memory that was taken", pointer)
	case w.movedTo(pointer) != 0, fields(w.from(pointer)).word(0) == pointer-strongTag: // a large one "moves" to where it is
		w.err = errMoved
	default:
		w.fail("a reference leads to %#x, where there is no object", pointer)
	}
}

// drain marks all that the pending objects keep alive.
func (w *walker) drain() {
	for len(w.pending) > 0 && w.err == nil {
		pointer := w.pending[len(w.pending)-1]
		w.pending = w.pending[:len(w.pending)-1]
		if w.trial != nil {
			w.trial = append(w.trial, pointer)
		}
		o := w.object(pointer)
		if !o.ok() || o.form == formFree {
			w.failAt(pointer)
			return
		}
		if w.isOmitted(o) {
			w.unmark(pointer)
			continue
		}
		w.count(pointer, o)
		w.visit(o)
		if len(w.waiting) > 0 {
			w.markValuesOf(pointer)
		}
	}
}

func (l *layout) isOmitted(o object) bool {
	isMarker := o.form == formOddball && l.oddballName(o) == ""
	return isMarker || o.form == formOmitted
}

const oddballKindAt = 40

// oddballName is empty for the markers that only V8 sees.
func (l *layout) oddballName(o object) string {
	const isFalse, isTrue, isNull = 0, 1, 3
	switch o.smi(oddballKindAt) {
	case isFalse:
		return "false"
	case isTrue:
		return "true"
	case isNull:
		return "null"
	case l.undefinedKind:
		return "undefined"
	}
	return ""
}

func (w *walker) count(pointer uint64, o object) {
	if !o.described {
		w.describe(o.shape)
	}
	switch o.form {
	case formString:
		w.strings++
	case formArrayBuffer:
		w.buffers++
		w.edges++
	case formWeakTable:
		w.weakTables = append(w.weakTables, pointer)
	}
	w.bytesLeft -= len(o.fields)
	if w.bytesLeft < 0 {
		w.fail("objects overlap")
	}
}

// markWeakMaps marks the value of each entry whose key is alive, until that finds no more.
func (w *walker) markWeakMaps() {
	w.waiting = map[uint64][]uint64{}
	for i := 0; i < len(w.weakTables) && w.err == nil; i++ {
		for entry := range entries(w.object(w.weakTables[i])) {
			key, value := w.current(entry.word(0)), entry.word(wordSize)
			if w.isConstant(key) {
				continue
			}
			w.edges += edgesPerWeakEntry
			if w.isMarked(key) {
				w.markValue(value)
			} else if w.movedTo(key) != 0 {
				w.failAt(key)
			} else {
				w.waiting[key] = append(w.waiting[key], value)
			}
		}
		w.drain()
	}
	w.waiting = nil
}

func (w *walker) markValuesOf(key uint64) {
	for _, value := range w.waiting[key] {
		w.markValue(value)
	}
	delete(w.waiting, key)
}

func (w *walker) markValue(word uint64) {
	if isPointer(word) {
		w.mark(w.current(word))
	}
}
