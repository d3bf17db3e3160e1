package snapshot

import (
	"errors"
	"fmt"
	"time"

	"github.com/heapspy/heapspy/internal/units"
)

// What each way costs for a heap of small objects, which is the worst kind.
const (
	// V8 builds its snapshot outside the heap, and keeps most of that memory afterwards.
	v8MemoryFactor, v8MemoryBase = 12, 32 << 20
	v8BytesPerSecond             = 7 << 20
	// A copy runs at the speed of memory, and at that of the page cache if it goes to a file.
	copyBytesPerSecond = 2 << 30
	// graphFactor is what heapspy needs for a graph and its analysis, as a multiple of the heap.
	graphFactor = 2
)

// Cost is what one way is expected to cost the target.
type Cost struct {
	Via Via
	// Heap is the bytes that the isolate uses.
	Heap  int64
	Stall time.Duration
	// Memory is the most that the target may need on top of what it has.
	Memory int64
	// CopyError says why Auto wanted a copy and chose V8's snapshot.
	CopyError error
}

// Reason is why a heap was not taken.
type Reason string

// The reasons. All but NoCopy are about V8's snapshot.
const (
	NoRoom    Reason = "no-room"
	NearLimit Reason = "near-heap-limit"
	TooSlow   Reason = "too-slow"
	NoCopy    Reason = "no-copy"
)

// A Refusal says that no way to get a heap is both safe and allowed.
type Refusal struct {
	Reason Reason
	// Cost is that of the way that was refused. Its CopyError is set if a copy was wanted.
	Cost
	// Room is set for NoRoom, HeapLimit for NearLimit and MaxStall for TooSlow.
	Room      Room
	HeapLimit int64
	MaxStall  time.Duration
}

// Error is a clause that can follow "because".
func (r *Refusal) Error() string {
	var text string
	switch r.Reason {
	case NoCopy:
		return fmt.Sprintf("the heap cannot be copied: %v", r.CopyError)
	case NoRoom:
		text = fmt.Sprintf("V8's snapshot could take %s, and %s", units.Bytes(r.Memory), r.Room)
	case NearLimit:
		text = fmt.Sprintf("its heap of %s is over half of its limit of %s", units.Bytes(r.Heap), units.Bytes(r.HeapLimit))
	case TooSlow:
		text = fmt.Sprintf("V8's snapshot could stop it for %s", units.Seconds(r.Stall.Seconds()))
	}
	if r.CopyError != nil {
		text += fmt.Sprintf(", and the heap cannot be copied (%v)", r.CopyError)
	}
	return text + "; --force-snapshot takes V8's snapshot anyway"
}

func (r *Refusal) Unwrap() error { return r.CopyError }

var errBrowser = errors.New("only Node's memory can be read, not a browser's")

// measurements are all that the guard decides by.
type measurements struct {
	// heap is the bytes in use, and heapLimit is 0 if it is not known.
	heap, heapLimit int64
	// targetRoom is what the target may still take, and ownRoom what heapspy may. They can be the same memory.
	targetRoom, ownRoom Room
	// copyError is set if a copy is known to be impossible.
	copyError error
}

// choose is the one guard of both leaks and snapshot.
func (m measurements) choose(o Options) (Cost, error) {
	viaV8 := Cost{Via: V8, Heap: m.heap, Stall: timeFor(m.heap, v8BytesPerSecond), Memory: v8MemoryFactor*m.heap + v8MemoryBase}
	affordable := m.refuse(viaV8, o.MaxStall) == nil
	if o.Via == Copy || o.Via != V8 && !affordable {
		viaCopy := Cost{Via: Copy, Heap: m.heap, Stall: timeFor(m.heap, copyBytesPerSecond), CopyError: m.whyNoCopy()}
		if viaCopy.CopyError == nil {
			return viaCopy, nil
		}
		if o.Via == Copy {
			return Cost{}, &Refusal{Reason: NoCopy, Cost: viaCopy}
		}
		if !errors.Is(viaCopy.CopyError, errBrowser) {
			viaV8.CopyError = viaCopy.CopyError
		}
	}
	if o.MayOverrun {
		o.MaxStall = 0
	}
	if refusal := m.refuse(viaV8, o.MaxStall); refusal != nil && !o.Force {
		return Cost{}, refusal
	}
	return viaV8, nil
}

// refuse returns nil if the target can afford V8's snapshot.
func (m measurements) refuse(cost Cost, maxStall time.Duration) *Refusal {
	switch {
	case m.heapLimit > 0 && 2*m.heap > m.heapLimit:
		return &Refusal{Reason: NearLimit, Cost: cost, HeapLimit: m.heapLimit}
	case cost.Memory > m.targetRoom.Bytes:
		return &Refusal{Reason: NoRoom, Cost: cost, Room: m.targetRoom}
	case maxStall > 0 && cost.Stall > maxStall:
		return &Refusal{Reason: TooSlow, Cost: cost, MaxStall: maxStall}
	}
	return nil
}

// whyNoCopy leaves out the copy's own bytes, since they can go to a file.
func (m measurements) whyNoCopy() error {
	if need := graphFactor * m.heap; m.copyError == nil && need > m.ownRoom.Bytes {
		return fmt.Errorf("heapspy needs %s to read it, and %s; run heapspy in a container of its own, or on another machine",
			units.Bytes(need), m.ownRoom)
	}
	return m.copyError
}

func timeFor(bytes, bytesPerSecond int64) time.Duration {
	return time.Duration(float64(bytes) / float64(bytesPerSecond) * float64(time.Second))
}
