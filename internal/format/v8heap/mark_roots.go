package v8heap

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/heapspy/heapspy/internal/format/heapgraph"
)

// A rootGroup is one of the nodes under "(GC roots)".
type rootGroup struct {
	name         string
	strong, weak []uint64
}

// markAll marks every live object, and returns the roots that hold them.
func (w *walker) markAll(found *roots) []rootGroup {
	w.isMarking = true
	w.traced = found.traced
	for _, region := range w.image.Regions {
		w.bytesLeft += len(region.Data)
	}
	table, running := w.splitOffMicrotask(w.rootTable(found.isolate))
	w.noteConstants(table)
	groups := []rootGroup{
		{name: "(Strong root list)", strong: table},
		{name: "(Global handles)", strong: found.strong, weak: found.weak},
		{name: "(Eternal handles)", strong: found.eternal},
		{name: "(Handle scope)", strong: found.scoped},
		{name: "(Micro tasks)", strong: found.microtasks},
	}
	for _, group := range groups {
		w.addRoots(group)
		w.drain()
	}
	guesses := slices.Concat(found.stack, running)
	slices.Sort(guesses)
	stack := rootGroup{name: "(Stack roots)"}
	for _, word := range slices.Compact(guesses) {
		if w.markGuess(w.current(word)) {
			stack.strong = append(stack.strong, word)
		}
	}
	w.addRoots(stack)
	w.markWeakMaps()
	w.isMarking = false
	return append(groups, stack)
}

func (w *walker) addRoots(group rootGroup) {
	for i, word := range group.strong {
		w.followValue(heapgraph.ElementEdge, uint32(i), word)
	}
	for i, word := range group.weak {
		w.followWeak(w.indexName(i), word)
	}
}

// rootTable finds the isolate's table of roots, which is its first long run of pointers and Smis.
func (w *walker) rootTable(isolate []uint64) []uint64 {
	const fewestRoots = 500
	for rest := isolate; len(rest) > fewestRoots; rest = rest[1:] {
		if !w.leadsIntoHeap(rest[0]) || !w.leadsIntoHeap(rest[fewestRoots]) {
			continue
		}
		length := slices.IndexFunc(rest, func(word uint64) bool { return !isSmi(word) && !w.leadsIntoHeap(word) })
		if length > fewestRoots {
			return rest[:length]
		}
	}
	w.fail("its table of roots was not found")
	return nil
}

// leadsIntoHeap accepts an object that has moved or was not copied, so that the walk reports it.
func (w *walker) leadsIntoHeap(word uint64) bool {
	if word%wordSize != strongTag {
		return false
	}
	if mapping, isMapped := w.whole.MappingAt(word); isMapped {
		return isAnonymous(mapping)
	}
	return w.from(word) != nil
}

// splitOffMicrotask takes the microtask that is running out of the table, since a programmer knows it as a running function.
func (w *walker) splitOffMicrotask(table []uint64) (others, running []uint64) {
	for _, word := range table {
		if o := w.object(w.current(word)); o.ok() && strings.HasSuffix(o.class, "Task") {
			running = append(running, word)
		} else {
			others = append(others, word)
		}
	}
	return others, running
}

func (w *walker) noteConstants(table []uint64) {
	const oddballHole = 2 // its kind in Node 20
	for _, pointer := range table {
		o := w.object(pointer)
		if !o.ok() {
			continue
		}
		isEmptyArray := o.measure != nil && o.form != formString && len(o.fields) == itemsAt
		if isEmptyArray || o.form == formOddball || o.form == formOmitted {
			w.constants[pointer/wordSize%uint64(len(w.constants))] = pointer
		}
		isOddballHole := o.form == formOddball && o.smi(oddballKindAt) == oddballHole
		if isOddballHole || o.is("Hole") {
			w.hole = cmp.Or(w.hole, pointer) // the first of the holes is that of elements
		}
	}
}

// mostGarbage is how many objects a stale pointer may lead to before one of them shows that it is stale.
const mostGarbage = 10_000

// markGuess marks what a word on the stack keeps alive, if that is a valid part of the heap. A slot that is no longer in use
// may point to garbage, whose own references lead anywhere. It reports whether the word is a root.
func (w *walker) markGuess(pointer uint64) bool {
	if w.err != nil || w.isMarked(pointer) || !w.object(pointer).ok() {
		return w.isMarked(pointer)
	}
	before := w.marker
	w.trial = []uint64{}
	w.mark(pointer)
	w.drain()
	w.trial = append(w.trial, w.pending...)
	if w.trialFoundGarbage() {
		w.undoTrial(before)
	}
	w.trial = nil
	return w.isMarked(pointer)
}

// trialFoundGarbage tells a fault of the guess from one of the heap.
func (w *walker) trialFoundGarbage() bool {
	switch {
	case w.err == nil:
		return slices.ContainsFunc(w.trial[:min(len(w.trial), mostGarbage)], w.overlaps)
	case w.whole.Frozen: // there is no other copy to try, only a walk that follows moves
		return w.followsMoves || !errors.Is(w.err, errMoved)
	}
	return len(w.trial) <= mostGarbage
}

func (w *walker) undoTrial(before marker) {
	const mostUndone = 1 << 27
	for _, pointer := range w.trial {
		w.unmark(pointer)
		// The fault may lie in a map, and must be found again if a live object has that map.
		if o := w.object(pointer); o.ok() && o.described {
			*o.shape = *w.newShape(o.mapPointer)
		}
	}
	w.undone += len(w.trial)
	w.marker = before
	w.err = nil
	if w.undone > mostUndone {
		w.fail("its stack keeps leading to garbage")
	}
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

// globalObjects returns those of the realms that a root holds. As in V8's snapshots, they are children of the graph's root.
func (w *walker) globalObjects(groups []rootGroup) []uint64 {
	var globals []uint64
	for _, group := range groups {
		for _, word := range group.strong {
			if realm := w.object(w.current(word)); realm.ok() && realm.typ == w.nativeContext {
				globals = append(globals, realm.word(contextExtraAt))
			}
		}
	}
	slices.Sort(globals)
	return slices.Compact(globals)
}
