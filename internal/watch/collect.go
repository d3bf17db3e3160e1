package watch

import (
	"context"
	"errors"
	"time"

	"github.com/heapspy/heapspy/cdpclient"
)

// busyAfter is how long a collection may wait for the event loop.
const busyAfter = 500 * time.Millisecond

var errBusy = errors.New("its event loop does not turn")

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
	var prototype struct{ Result struct{ ObjectID string } }
	if err := session.Call(ctx, "Runtime.evaluate", map[string]any{"expression": "({})", "objectGroup": group}, &prototype); err != nil {
		return nil, err
	}
	wait := session.Send("Runtime.queryObjects", map[string]string{"prototypeObjectId": prototype.Result.ObjectID, "objectGroup": group})
	session.Send("Runtime.releaseObjectGroup", map[string]string{"objectGroup": group})
	return wait, nil
}
