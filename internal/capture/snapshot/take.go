// Package snapshot gets the whole heap of a live isolate, as V8's snapshot or as a copy of the process's memory.
// It picks the way that the target can afford, and refuses one that could kill it.
package snapshot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/heapspy/heapspy/internal/format/heapgraph"
	"github.com/heapspy/heapspy/internal/format/heapprofile"
	"github.com/heapspy/heapspy/internal/target"
	"github.com/heapspy/heapspy/internal/units"
)

// StallBudget is the longest that heapspy chooses to stop a program that it neither launched nor drives.
const StallBudget = 2 * time.Second

// Via is a way to get a heap. It is the value of the flag --via.
type Via string

// The ways. The zero Via means Auto.
const (
	Auto Via = "auto"
	Copy Via = "copy"
	V8   Via = "v8"
)

func (v *Via) String() string { return string(cmp.Or(*v, Auto)) }

// Type names the flag's value in the help.
func (*Via) Type() string { return "way" }

// Set parses the flag.
func (v *Via) Set(text string) error {
	if way := Via(text); way != Auto && way != Copy && way != V8 {
		return errors.New("give auto, copy or v8")
	}
	*v = Via(text)
	return nil
}

// Options say which ways are allowed.
type Options struct {
	Via Via
	// Force takes V8's snapshot even if the guard refuses it. Auto still prefers a copy then.
	Force bool
	// MaxStall is the longest expected stall that the target can afford. Zero means any.
	MaxStall time.Duration
	// MayOverrun allows a longer stall if there is no other way.
	MayOverrun bool
}

// A Request is what a caller wants besides the graph. All of it is optional.
type Request struct {
	// Starting is told the way and its expected cost. It runs again if a copy fails and V8 is asked instead.
	Starting func(Cost)
	// Progress follows V8's snapshot, and must return quickly. A call that is sent to the isolate
	// from the first Progress on is answered before the program runs again, so it sees the same moment.
	Progress func(Progress)
	// File receives the heap as a .heapsnapshot.
	File io.Writer
	// Copied is given the graph of a copy before File is written, so that other work on it can start.
	Copied func(*heapgraph.Graph)
	// KeepDOMIDs waits for a page's event loop, so that its DOM nodes keep their ids between snapshots.
	KeepDOMIDs bool
}

// A Heap is the whole heap of one isolate.
type Heap struct {
	Graph *heapgraph.Graph
	// Via is Copy or V8.
	Via Via
	// Stall is the longest time for which the target stood still.
	Stall time.Duration
	// Profile has the live samples of V8's sampler at the moment of a copy, read with no garbage collection.
	// It is nil for V8's snapshot, and if no sample is alive.
	Profile *heapprofile.Profile
	// Sampled gives the object of each of Profile's samples, by ordinal.
	Sampled map[uint64]heapgraph.Node
	// CopyError says why Auto wanted a copy and took V8's snapshot.
	CopyError error

	// mu guards numbers, which reads the copied memory.
	mu      sync.Mutex
	numbers func(heapgraph.Node) map[string]float64
}

// Numbers returns the properties of an object whose values are numbers, which a graph lacks, and the "length" of a
// collection. It returns nil for V8's snapshot, and once the Round is closed.
func (h *Heap) Numbers(n heapgraph.Node) map[string]float64 {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.numbers == nil {
		return nil
	}
	return h.numbers(n)
}

func (h *Heap) forgetCopy() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.numbers = nil
}

// A Round gets the heaps of several isolates at about one moment. Those of one process share one
// copy of its memory, which is kept until Close. It is safe for concurrent use.
type Round struct {
	options Options
	copies  copies
	// single frees the copy as soon as it has been read.
	single bool
}

// NewRound costs nothing until Take.
func NewRound(options Options) *Round { return &Round{options: options} }

// Close frees the copies. The heaps stay valid.
func (r *Round) Close() { r.copies.close() }

// Take is a Round of one isolate.
func Take(ctx context.Context, isolate *target.Isolate, options Options, request Request) (*Heap, error) {
	round := &Round{options: options, single: true}
	defer round.Close()
	return round.Take(ctx, isolate, request)
}

// Choose says what Take would try first and what that would cost, or returns a *Refusal. It does not stall the target.
func Choose(ctx context.Context, isolate *target.Isolate, options Options) (Cost, error) {
	m, err := measure(ctx, isolate)
	if err != nil {
		return Cost{}, err
	}
	return m.choose(options)
}

// Headroom is the memory that the isolate's process may still take. It does not stall the target.
func Headroom(ctx context.Context, isolate *target.Isolate) Room {
	ofTarget, _ := rooms(ctx, isolate)
	return ofTarget
}

// CheckSearch returns an error if a search of the heap by Runtime.queryObjects could kill the target.
// V8 keeps a set of all live objects for it, outside the heap.
func CheckSearch(ctx context.Context, isolate *target.Isolate) error {
	m, err := measure(ctx, isolate)
	if err != nil {
		return err
	}
	if need := searchFactor * m.heap; need > m.targetRoom.Bytes {
		return fmt.Errorf("a search of its heap could take %s, and %s", units.Bytes(need), m.targetRoom)
	}
	return nil
}

// Take gets the isolate's heap. If no way is both safe and allowed, the error is a *Refusal.
func (r *Round) Take(ctx context.Context, isolate *target.Isolate, request Request) (*Heap, error) {
	m, err := measure(ctx, isolate)
	if err != nil {
		return nil, err
	}
	cost, err := m.choose(r.options)
	if err != nil {
		return nil, err
	}
	if cost.Via == Copy {
		request.start(cost)
		heap, err := r.copies.read(ctx, isolate, m, r.options)
		if r.single {
			r.Close()
		}
		if err == nil {
			return heap, request.save(heap)
		}
		if ctx.Err() != nil || isolate.Session.Err() != nil {
			return nil, fmt.Errorf("cannot copy the heap: %w", err)
		}
		m.copyError = err
		cost, err = m.choose(r.options)
		if err != nil {
			return nil, err
		}
	}
	request.start(cost)
	heap, err := AskV8(ctx, isolate.Session, request)
	if err != nil {
		return nil, err
	}
	heap.CopyError = cost.CopyError
	return heap, nil
}

func (r Request) start(cost Cost) {
	if r.Starting != nil {
		r.Starting(cost)
	}
}

func (r Request) save(heap *Heap) error {
	if r.Copied != nil {
		r.Copied(heap.Graph)
	}
	if r.File == nil {
		return nil
	}
	return heap.Graph.Write(r.File)
}
