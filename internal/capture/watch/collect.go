package watch

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/heapspy/heapspy/cdpclient"
	"github.com/heapspy/heapspy/internal/capture/snapshot"
	"github.com/heapspy/heapspy/internal/target"
)

// busyAfter is how long a collection may wait for the event loop.
const busyAfter = 500 * time.Millisecond

var (
	errBusy   = errors.New("its event loop does not turn")
	errNoRoom = errors.New("it cannot be collected safely")
)

// collect starts a collection, and returns the function that waits for it.
//
// Reading the sampler collects once, at once, and leaves the heap's sizing alone, which is the cheapest
// way. But a page lets go of DOM nodes only in a thorough collection, so that comes first.
func (m *meter) collect(ctx context.Context) (func() error, error) {
	session := m.isolate.Session
	hasDOM := m.isolate.Kind.HasDOM()
	if !hasDOM {
		if wait := m.readSampler(ctx); wait != nil {
			return wait, nil
		}
	}
	err := errBusy
	if !m.busy {
		err = collectWhenIdle(ctx, session)
	}
	if errors.Is(err, errBusy) && !m.isolate.Kind.InNode() {
		// collectNow would crash a renderer that has a Wasm table, and a page's long task ends.
		if wait := m.readSampler(ctx); wait != nil {
			return wait, nil
		}
		err = session.Call(ctx, "HeapProfiler.collectGarbage", nil, nil)
	} else if errors.Is(err, errBusy) {
		// Each request to a spinning Node would stay queued in it.
		m.busy = true
		if err := snapshot.CheckSearch(ctx, m.isolate); err != nil {
			return nil, fmt.Errorf("%w: %w", errNoRoom, err)
		}
		wait, err := collectNow(ctx, session)
		return func() error { return wait(ctx, nil) }, err
	}
	if hasDOM && err == nil {
		// This one also takes the garbage that the page made while the answer was on its way.
		if wait := m.readSampler(ctx); wait != nil {
			return wait, nil
		}
	}
	return func() error { return nil }, err
}

// readSampler returns nil if nobody has a sampler to read.
func (m *meter) readSampler(ctx context.Context) func() error {
	switch {
	case m.holders != nil:
		return m.holders.send(ctx)
	case m.options.ReadSampler != nil:
		return m.options.ReadSampler(ctx, m.isolate)
	}
	return nil
}

// collectWhenIdle has V8 collect all that it can, between two tasks. It gives errBusy if the isolate
// answers other calls meanwhile: it is then not collecting, but running on.
func collectWhenIdle(ctx context.Context, session *cdpclient.Session) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	collected := session.Send("HeapProfiler.collectGarbage", nil)
	go func() {
		// The first answer may have overtaken the collection's by a moment.
		for range 2 {
			select {
			case <-time.After(busyAfter / 2):
			case <-ctx.Done():
				return
			}
			if session.Call(ctx, "Runtime.getIsolateId", nil, nil) != nil {
				return
			}
		}
		cancel(errBusy)
	}()
	return collected(ctx, nil)
}

// collectNow interrupts the program for a collection, which is a side effect of a search of the heap.
// It returns the function that waits for it.
func collectNow(ctx context.Context, session *cdpclient.Session) (func(context.Context, any) error, error) {
	const group = "heapspy-collect"
	var prototype struct{ ObjectID string }
	if err := target.Evaluate(session, target.Evaluation{Expression: "({})", ObjectGroup: group})(ctx, &prototype); err != nil {
		return nil, err
	}
	wait := session.Send("Runtime.queryObjects", map[string]string{"prototypeObjectId": prototype.ObjectID, "objectGroup": group})
	session.Send("Runtime.releaseObjectGroup", map[string]string{"objectGroup": group})
	return wait, nil
}
