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
	err := m.collectWhenIdle(ctx)
	if errors.Is(err, errBusy) && !m.isolate.Kind.InNode() {
		// collectNow would crash a renderer that has a Wasm table, and a page's long task ends.
		if wait := m.readSampler(ctx); wait != nil {
			return wait, nil
		}
		err = session.Call(ctx, "HeapProfiler.collectGarbage", nil, nil)
	} else if errors.Is(err, errBusy) {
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
func (m *meter) collectWhenIdle(ctx context.Context) error {
	// Each further request to a spinning isolate would stay queued in it.
	if m.exited || m.collectionQueued.Swap(true) {
		return errBusy
	}
	session := m.isolate.Session
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	wait := session.Send("HeapProfiler.collectGarbage", nil)
	collected := make(chan error, 1)
	go func() {
		// A late answer shows that the event loop turns again.
		err := wait(context.WithoutCancel(ctx), nil)
		m.collectionQueued.Store(false)
		collected <- err
	}()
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
	select {
	case err := <-collected:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// collectNow interrupts the program for a collection, which is a side effect of a search of the heap.
// That pauses it about ten times as long as the collection alone. It returns the function that waits for it.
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
