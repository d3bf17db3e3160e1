package snapshot

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/heapspy/heapspy/internal/capture/memcopy"
	"github.com/heapspy/heapspy/internal/units"
)

// What each way costs for a heap of small objects, which is the worst kind.
const (
	// V8 builds its snapshot outside the heap, and keeps most of that memory afterwards.
	v8MemoryFactor, v8MemoryBase = 12, 32 << 20
	v8BytesPerSecond             = 7 << 20
	// A copy from outside runs at the speed of memory. A process that reads itself writes to a file.
	traceBytesPerSecond, selfReadBytesPerSecond = 4 << 30, 512 << 20
	// searchFactor is what V8 needs to search a heap, as a multiple of it.
	searchFactor = 2
	// graphFactor is what heapspy needs for a graph and its analysis, as a multiple of the heap.
	graphFactor = 2
	// ownShare is the part of its room that heapspy takes at most. A target in the same cgroup goes on growing.
	ownShare = 0.8
	// Where any stall is allowed, a copy is still given up after this long, plus this many times what was expected.
	giveUpAfter, giveUpFactor = 10 * time.Second, 10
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
	NoRoom       Reason = "no-room"
	NoRoomToRead Reason = "no-room-to-read"
	NearLimit    Reason = "near-heap-limit"
	TooSlow      Reason = "too-slow"
	NoCopy       Reason = "no-copy"
)

// A Refusal says that no way to get a heap is both safe and allowed.
type Refusal struct {
	Reason Reason
	// Cost is that of the way that was refused. Its CopyError is set if a copy was wanted.
	Cost
	// Room is set for NoRoom and NoRoomToRead, HeapLimit for NearLimit and MaxStall for TooSlow.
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
	case NoRoomToRead:
		return lackOfOwnRoom(r.Memory, r.Room)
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
	// traceable is set if heapspy may read the process from outside.
	traceable bool
	// copyError is set if a copy is known to be impossible.
	copyError error
}

// choose is the one guard of both leaks and snapshot.
func (m measurements) choose(o Options) (Cost, error) {
	viaV8 := Cost{Via: V8, Heap: m.heap, Stall: timeFor(m.heap, v8BytesPerSecond), Memory: v8MemoryFactor*m.heap + v8MemoryBase}
	affordable := m.refuseV8(viaV8, o.MaxStall) == nil
	isAuto := o.Via != Copy && o.Via != V8
	if o.Via == Copy || isAuto && !affordable {
		viaCopy := m.costOfCopy(o)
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
	if refusal := m.refuseV8(viaV8, o.stallLimit()); refusal != nil && !o.Force {
		return Cost{}, refusal
	}
	return viaV8, nil
}

// stallLimit is the stall that no way may exceed, or 0.
func (o Options) stallLimit() time.Duration {
	if o.MayOverrun || o.Force {
		return 0
	}
	return o.MaxStall
}

// refuseV8 returns nil if the target can afford V8's snapshot.
func (m measurements) refuseV8(cost Cost, maxStall time.Duration) *Refusal {
	switch {
	case m.heapLimit > 0 && 2*m.heap > m.heapLimit:
		return &Refusal{Reason: NearLimit, Cost: cost, HeapLimit: m.heapLimit}
	case cost.Memory > m.targetRoom.Bytes:
		return &Refusal{Reason: NoRoom, Cost: cost, Room: m.targetRoom}
	case m.graphMemory() > m.ownAllowance():
		cost.Memory = m.graphMemory()
		return &Refusal{Reason: NoRoomToRead, Cost: cost, Room: m.ownRoom}
	case maxStall > 0 && cost.Stall > maxStall:
		return &Refusal{Reason: TooSlow, Cost: cost, MaxStall: maxStall}
	}
	return nil
}

// costOfCopy has a CopyError if no copy may be made. The copy's own bytes need no room, since they can go to a file.
func (m measurements) costOfCopy(o Options) Cost {
	cost := Cost{Via: Copy, Heap: m.heap, Stall: timeFor(m.heap, selfReadBytesPerSecond)}
	if m.traceable {
		cost.Stall = timeFor(m.heap, traceBytesPerSecond)
	}
	tooLong := o.stallLimit() > 0 && cost.Stall > o.stallLimit()
	stall := units.Seconds(cost.Stall.Seconds())
	switch {
	case m.copyError != nil:
		cost.CopyError = m.copyError
	case m.graphMemory() > m.ownAllowance():
		cost.CopyError = errors.New(lackOfOwnRoom(m.graphMemory(), m.ownRoom))
	case tooLong && !m.traceable:
		cost.CopyError = fmt.Errorf("without the right to trace the process, that could stop it for %s", stall)
	case tooLong:
		cost.CopyError = fmt.Errorf("that could stop it for %s", stall)
	}
	return cost
}

func lackOfOwnRoom(need int64, room Room) string {
	const remedy = "run heapspy in a container with a limit of its own, or on another machine"
	return fmt.Sprintf("heapspy needs %s to read the heap, and %s; %s", units.Bytes(float64(need)/ownShare), room, remedy)
}

func (m measurements) graphMemory() int64 { return graphFactor * m.heap }

func (m measurements) ownAllowance() int64 { return int64(ownShare * float64(m.ownRoom.Bytes)) }

func (m measurements) limits(o Options) memcopy.Limits {
	stall := cmp.Or(o.stallLimit(), giveUpAfter+giveUpFactor*m.costOfCopy(o).Stall)
	return memcopy.Limits{Stall: stall, OwnRoom: m.ownAllowance(), TargetRoom: m.targetRoom.Bytes}
}

func timeFor(bytes, bytesPerSecond int64) time.Duration {
	return time.Duration(float64(bytes) / float64(bytesPerSecond) * float64(time.Second))
}
