package v8heap

import (
	"fmt"
	"slices"

	"github.com/heapspy/heapspy/internal/format/memimage"
)

// readStack collects the words of JavaScript's frames. It passes over those of C++, which refer to objects through
// handles, and whose unused slots would bring garbage back to life.
func (i *Isolate) readStack(r *roots) error {
	const maxStack = 1 << 30
	exit := i.image.Word(i.threadState + uint64(i.layout.exitFrameAt))
	entry := i.image.Word(i.threadState + uint64(i.layout.entryFrameAt))
	if entry == 0 {
		return nil // no JavaScript is running
	}
	low := exit
	isInJavaScript := exit == 0
	if isInJavaScript {
		thread, err := i.thread(entry)
		if err != nil {
			return err
		}
		low = thread.StackPointer &^ (wordSize - 1)
		r.stack = slices.Clone(thread.Registers)
	}
	if entry-low > maxStack {
		return errRoots("stack")
	}
	frames := stackWords{low, readWords(i.image, low, int(entry-low)/wordSize+1)}
	if !frames.isEntryFrame(entry) {
		return errRoots("stack")
	}
	if isInJavaScript {
		r.stack = append(r.stack, frames.words...) // the newest frame may be half built, so there is no chain to follow
		return nil
	}
	for frame := exit; frame != entry; {
		next := frames.at(frame)
		leadsIntoCpp := frames.isEntryFrame(frame)
		if leadsIntoCpp {
			next = frames.at(frame + uint64(i.layout.savedExitFrame))
		}
		if next <= frame || next > entry {
			// An interrupt or a fast call into C++ left no exit frame.
			r.stack = append(r.stack, frames.between(frame, entry)...)
			return nil
		}
		if !leadsIntoCpp {
			r.stack = append(r.stack, frames.between(frame, next)...)
		}
		frame = next
	}
	return nil
}

// thread returns the thread whose stack holds frame.
func (i *Isolate) thread(frame uint64) (memimage.Thread, error) {
	stack, _ := i.image.MappingAt(frame)
	for _, thread := range i.image.Threads {
		if stack.Contains(thread.StackPointer) {
			return thread, nil
		}
	}
	return memimage.Thread{}, fmt.Errorf("%w: its thread was running JavaScript", ErrTorn)
}

// stackWords is a part of a stack. Each frame's address holds that of its caller's frame.
type stackWords struct {
	low   uint64
	words []uint64
}

func (s stackWords) at(address uint64) uint64 {
	if index := (address - s.low) / wordSize; index < uint64(len(s.words)) {
		return s.words[index]
	}
	return 0
}

func (s stackWords) between(low, high uint64) []uint64 {
	return s.words[(low-s.low)/wordSize : (high-s.low)/wordSize]
}

// isEntryFrame reports whether C++ called JavaScript here, by the marker of the frame's type.
func (s stackWords) isEntryFrame(frame uint64) bool {
	const callMarker, constructMarker = 2, 4
	marker := s.at(frame - wordSize)
	return marker == callMarker || marker == constructMarker
}
