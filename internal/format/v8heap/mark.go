package v8heap

import (
	"errors"
	"fmt"
	"slices"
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
	case w.movedTo(pointer) != 0, fields(w.from(pointer)).word(0) == pointer-strongTag: // a large object stays in place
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
	return o.form == formOmitted || o.form == formOddball && l.oddballName(o) == ""
}

// oddballName is empty for the markers that only V8 sees.
func (l *layout) oddballName(o object) string {
	const kindAt, isFalse, isTrue, isNull = 40, 0, 1, 3
	switch o.smi(kindAt) {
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

// markGuess marks what a word on the stack keeps alive, if that is a valid part of the heap. A slot that is no longer in use
// may point to garbage, whose own references lead anywhere. It reports whether the word is a root.
func (w *walker) markGuess(word uint64) bool {
	// Garbage is seldom intact for long, so a late fault is the heap's. For a core, there is no other copy to try.
	const mostGarbage = 10_000
	pointer := w.current(word)
	if w.err != nil || w.isMarked(pointer) || !w.object(pointer).ok() {
		return w.isMarked(pointer)
	}
	before := w.marker
	w.trial = []uint64{}
	w.mark(pointer)
	w.drain()
	tried := append(w.trial, w.pending...)
	w.trial = nil
	if w.err == nil && !slices.ContainsFunc(tried[:min(len(tried), mostGarbage)], w.overlaps) {
		return w.isMarked(pointer)
	}
	if w.err != nil && len(tried) > mostGarbage && (!w.whole.Frozen || errors.Is(w.err, errMoved) && !w.followsMoves) {
		return false
	}
	for _, pointer := range tried {
		w.unmark(pointer)
		// The fault may lie in a map, and must be found again if a live object has that map.
		if o := w.object(pointer); o.ok() {
			*o.shape = *w.newShape(o.mapPointer)
		}
	}
	w.marker, w.err = before, nil
	return false
}

// overlaps reports whether a marked object shares memory with another.
func (w *walker) overlaps(pointer uint64) bool {
	previous := w.markedBefore(pointer)
	if previous+uint64(len(w.object(previous).fields)) > pointer {
		return true
	}
	end := min(pointer+uint64(len(w.object(pointer).fields)), pointer|(pageSize-1))
	return w.markedBefore(end) > pointer
}

// markWeakMaps marks the value of each entry whose key is alive, until that finds no more.
func (w *walker) markWeakMaps() {
	w.waiting = map[uint64][]uint64{}
	for i := 0; i < len(w.weakTables) && w.err == nil; i++ {
		for entry := range entries(w.object(w.weakTables[i]), 2) {
			key, value := w.current(entry.word(0)), entry.word(wordSize)
			if w.isConstant(key) {
				continue
			}
			w.edges += edgesPerWeakEntry
			if w.isMarked(key) {
				w.follow(0, 0, value)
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
		w.follow(0, 0, value)
	}
	delete(w.waiting, key)
}
