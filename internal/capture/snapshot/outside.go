package snapshot

import (
	"context"

	"github.com/heapspy/heapspy/internal/capture/memcopy"
)

// Outside is a Node process whose memory heapspy may read with no inspector.
type Outside struct {
	pid      int
	measured measurements
	workers  int
}

// FromOutside returns nil if the process cannot be read so. It does not stall the process.
func FromOutside(ctx context.Context, pid int) *Outside {
	pages, err := memcopy.PagesSize(pid)
	if err != nil || pages == 0 {
		return nil
	}
	m := measurements{heap: pages, traceable: true}
	m.targetRoom, m.ownRoom = localRooms(ctx, pid)
	return &Outside{pid: pid, measured: m}
}

// IsLarge reports whether V8's snapshot would surely stall the process for longer than StallBudget.
func (o *Outside) IsLarge() bool {
	// V8's pages are seldom less than a third full.
	const slack = 3
	return timeFor(o.measured.heap/slack, v8BytesPerSecond) > StallBudget
}

// Take copies the heap of the main thread. If that fails, the error is a *Refusal.
func (o *Outside) Take(ctx context.Context, request Request) (*Heap, error) {
	options := Options{Via: Copy}
	cost, err := o.measured.choose(options)
	if err != nil {
		return nil, err
	}
	request.start(cost)
	process := traced(o.pid)
	heap, err := process.read(ctx, mainThread, o.measured, options)
	if err == nil {
		o.workers = len(process.newest.Isolates) - 1
		heap.forgetCopy()
	}
	process.close()
	if err != nil && ctx.Err() == nil {
		cost.CopyError = err
		return nil, &Refusal{Reason: NoCopy, Cost: cost}
	}
	if err != nil {
		return nil, err
	}
	return heap, request.save(heap)
}

// Workers is how many other isolates Take has seen.
func (o *Outside) Workers() int { return o.workers }
