package sidecar

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/heapspy/heapspy/internal/capture/sampler"
	"github.com/heapspy/heapspy/internal/target"
)

// In alloc mode V8 keeps every sample until it is read, so it is read even if no client asks.
const (
	// windowSamples cost the target about 10 MB while it replies.
	windowSamples = 25_000
	// busyRate is the least bytes a second that a window is planned for, as a quiet target may wake up.
	busyRate                      = 200 << 20
	shortestWindow, longestWindow = time.Second, time.Minute
)

// isolate is the sampler of one isolate.
type isolate struct {
	*target.Isolate
	owner *attachment
	label string
	// memories holds the label of each Wasm memory. The owner's isolatesMu guards it.
	memories map[string]string

	// turn keeps two callers from starting or reading at once.
	turn sync.Mutex
	mu   sync.Mutex
	// off is why the sampler is not running, or nil.
	off    error
	last   *window
	opened time.Time
	rate   float64
}

// window is one read of the sampler.
type window struct {
	of *isolate
	// answered is closed once profile or err is set, and added once the totals have it too.
	answered, added chan struct{}
	profile         *sampler.Profile
	err             error
}

func (w *window) pending() bool {
	select {
	case <-w.answered:
		return false
	default:
		return true
	}
}

func (i *isolate) start(ctx context.Context) error {
	err := sampler.Start(ctx, i.Session, i.owner.Sampling)
	i.mu.Lock()
	defer i.mu.Unlock()
	i.off = err
	i.opened = time.Now()
	return err
}

// send starts a read, or returns nil if the sampler cannot be had. A read that is still unanswered
// is used again, so that a stopped target does not wake up to a queue of collections.
func (i *isolate) send(ctx context.Context) *window {
	i.turn.Lock()
	defer i.turn.Unlock()
	i.mu.Lock()
	off, last := i.off, i.last
	i.mu.Unlock()
	if last != nil && last.pending() {
		return last
	}
	if off != nil && i.start(ctx) != nil {
		return nil
	}
	w := &window{of: i, answered: make(chan struct{}), added: make(chan struct{})}
	if i.owner.Sampling.Live {
		go i.receive(w, nil, sampler.SendRead(i.Session))
	} else {
		go i.receive(w, last, sampler.SendRotate(i.Session, i.owner.Sampling))
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	i.last = w
	return w
}

// receive waits as long as the target lives, since a window that is dropped is missing for good.
func (i *isolate) receive(w, before *window, wait func(context.Context) (*sampler.Profile, error)) {
	defer close(w.added)
	live := i.owner.Sampling.Live
	w.profile, w.err = wait(i.owner.life)
	i.mu.Lock()
	if w.err == nil {
		i.rate = float64(w.profile.Bytes()) / time.Since(i.opened).Seconds()
	} else if errors.Is(w.err, sampler.ErrStopped) {
		i.owner.recorder.Warn(fmt.Sprintf("the profile of %s has a gap: %v, or the page has navigated", i.label, w.err))
		// A rotation has started it again already.
		if live {
			i.off = w.err
		}
	}
	i.opened = time.Now()
	i.mu.Unlock()
	close(w.answered)
	if before != nil {
		<-before.added
	}
	if !live && w.err == nil {
		i.owner.addUp(w)
	}
}

// latest returns the last window that was sent, if it has samples.
func (i *isolate) latest() (*window, error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	switch {
	case i.off != nil:
		return nil, i.off
	case i.last == nil:
		return nil, sampler.ErrSilent
	case i.last.pending():
		return i.last, nil
	}
	return i.last, i.last.err
}

func (i *isolate) keepWindowsShort() {
	for ticks := time.Tick(shortestWindow); ; {
		select {
		case <-ticks:
		case <-i.Session.Done():
			return
		case <-i.owner.life.Done():
			return
		}
		i.mu.Lock()
		seconds := min(windowSamples*float64(i.owner.Sampling.Interval)/max(i.rate, busyRate), longestWindow.Seconds())
		due := i.off == nil && time.Since(i.opened).Seconds() > seconds
		i.mu.Unlock()
		if due {
			i.send(i.owner.life)
		}
	}
}
