package sidecar

import (
	"context"
	"sync"
	"time"
)

// A read makes the target collect garbage, so clients get only as many as these allow.
const (
	// minGap is the least mean time between reads. burst lets a delta start just after a scrape.
	minGap = time.Second
	burst  = 2 * minGap
	// costShare keeps the pauses under 1/33 of the target's time, once costBurst of them is spent.
	costShare = 33
	costBurst = time.Second
	// A level moves slowly, so a read does for it for this many times its cost, up to oldestLevel.
	levelShare  = 100
	oldestLevel = 10 * time.Second
)

// shared lets any number of clients use one read.
type shared[T any] struct {
	// life is the target's. A read outlives the client that asked for it.
	life context.Context
	// take reads, and tells for how long that paused the target.
	take func(context.Context) (value T, cost time.Duration, err error)

	mu             sync.Mutex
	last, underWay *reading[T]
	// levelled is the latest read that the metrics have had.
	levelled *reading[T]
	// paced and paid are when the reads so far have been made up for, in number and in cost.
	paced, paid time.Time
}

type reading[T any] struct {
	done     chan struct{}
	finished time.Time
	cost     time.Duration
	value    T
	err      error
}

func (r *reading[T]) isFreshLevel() bool {
	return r.err == nil && time.Since(r.finished) < min(r.cost*levelShare, oldestLevel)
}

// recent returns the last read if it is fresh, or if the target cannot afford another yet.
func (s *shared[T]) recent(ctx context.Context) (T, error) {
	s.mu.Lock()
	oldest := time.Now().Add(-minGap)
	if time.Now().Before(s.allowed()) {
		oldest = time.Time{}
	}
	s.mu.Unlock()
	return s.since(ctx, oldest)
}

// level is recent for the metrics. With a large heap they share the read of a profile that was scraped
// a little earlier, but only once, so that a series never stands still for it.
func (s *shared[T]) level(ctx context.Context) (value T, err error) {
	s.mu.Lock()
	last := s.last
	spare := last != nil && last != s.levelled && last.isFreshLevel()
	s.mu.Unlock()
	if spare {
		value = last.value
	} else {
		value, err = s.recent(ctx)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.levelled = s.last
	return value, err
}

// since returns a read that finished after oldest, and waits until the target can afford one.
func (s *shared[T]) since(ctx context.Context, oldest time.Time) (value T, err error) {
	s.mu.Lock()
	r := s.last
	if r == nil || r.finished.Before(oldest) {
		if s.underWay == nil {
			s.underWay = &reading[T]{done: make(chan struct{})}
			go s.read(s.underWay, s.allowed())
		}
		r = s.underWay
	}
	s.mu.Unlock()
	if err := await(ctx, r.done); err != nil {
		return value, err
	}
	return r.value, r.err
}

func (s *shared[T]) allowed() time.Time {
	return later(s.paced.Add(-burst), s.paid.Add(-costBurst*costShare))
}

func (s *shared[T]) read(r *reading[T], allowed time.Time) {
	r.err = sleep(s.life, time.Until(allowed))
	if r.err == nil {
		r.value, r.cost, r.err = s.take(s.life)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	r.finished = time.Now()
	s.paced = later(s.paced, r.finished).Add(minGap)
	s.paid = later(s.paid, r.finished).Add(r.cost * costShare)
	s.last = r
	s.underWay = nil
	close(r.done)
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

func sleep(ctx context.Context, length time.Duration) error {
	select {
	case <-time.After(length):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
