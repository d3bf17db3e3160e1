package heapgraph

import "sync/atomic"

const (
	// A short list is taken where it is read, in batches that stay in the nearest cache.
	firstBatch   = 4096
	localBatches = 64
	// Waking another core costs as much as reading some thousand numbers.
	relayedBatch = 64 << 10
	inFlight     = 3
)

// A relay hands batches of numbers from the scanner to a table, which files
// them in its columns on another core.
type relay struct {
	take       func([]uint64) error
	batches    int
	full, free chan []uint64
	failed     atomic.Bool
	err        error
	// space is what the batches are cut from. The lists of one file share it.
	space *[]uint64
}

// pass hands on the whole rows of batch. It returns a batch that starts with the
// rest, or nil if the table has failed.
func (r *relay) pass(batch []uint64, width int) []uint64 {
	whole := len(batch) - len(batch)%width
	next := batch[:0]
	r.batches++
	if r.batches == localBatches {
		r.start(width)
	}
	if r.full == nil {
		r.file(batch[:whole])
		next = append(next, batch[whole:]...)
	} else {
		next = append(<-r.free, batch[whole:]...)
		r.full <- batch[:whole]
	}
	if r.failed.Load() {
		return nil
	}
	return next
}

func (r *relay) start(width int) {
	r.full = make(chan []uint64, inFlight)
	r.free = make(chan []uint64, inFlight+1)
	size := relayedBatch + width
	if len(*r.space) < inFlight*size {
		*r.space = make([]uint64, inFlight*size)
	}
	for i := range inFlight {
		r.free <- (*r.space)[i*size:][:0:size]
	}
	go func() {
		defer close(r.free)
		for rows := range r.full {
			r.file(rows)
			if cap(rows) >= relayedBatch {
				r.free <- rows[:0]
			}
		}
	}()
}

func (r *relay) file(rows []uint64) {
	if r.err == nil {
		r.err = r.take(rows)
		r.failed.Store(r.err != nil)
	}
}

// close waits until all is filed.
func (r *relay) close() error {
	if r.full != nil {
		close(r.full)
		for range r.free { //nolint:revive // The channel closes after the last batch.
		}
	}
	return r.err
}
