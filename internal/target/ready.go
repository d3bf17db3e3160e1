package target

import (
	"context"
	_ "embed"
	"errors"
	"time"
)

//go:embed settle.js
var settleScript string

const (
	// launcherTimeout is how long npm and the like may take to start the program.
	launcherTimeout = 30 * time.Second
	// A process that has not returned to its event loop after this long is taken to be busy for good.
	entryTimeout = 30 * time.Second
	turnTimeout  = 2 * time.Second
	loadTimeout  = 30 * time.Second
	settlePoll   = 20 * time.Millisecond
)

// nextTurn is a promise of the next turn of Node's event loop.
const nextTurn = "new Promise((resolve) => setImmediate(resolve))"

// ErrEnded means that the target ended before the work was done.
var ErrEnded = errors.New("the target ended")

// Ready waits until an action may start: after the page's load event, or once the entry script has
// run. It returns the Main isolate, and gives up waiting on a program that never settles.
func (t *Target) Ready(ctx context.Context) (*Isolate, error) {
	ctx, cancel := t.whileAlive(ctx)
	defer cancel()
	for deadline := time.Now().Add(launcherTimeout); ; {
		main := t.Main()
		if main != nil && (!main.launcher || time.Now().After(deadline)) {
			main.settle(ctx)
			if main.Session.Err() == nil {
				return main, context.Cause(ctx)
			}
		}
		if !sleep(ctx, settlePoll) {
			return nil, context.Cause(ctx)
		}
	}
}

// whileAlive returns a context that also ends, with ErrEnded, when the target does.
func (t *Target) whileAlive(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	go func() {
		select {
		case <-t.done:
			cancel(ErrEnded)
		case <-ctx.Done():
		}
	}()
	return ctx, func() { cancel(nil) }
}

func (i *Isolate) settle(ctx context.Context) {
	if !i.Kind.InNode() {
		i.awaitDocument(ctx)
		return
	}
	limit := turnTimeout
	if i.Held {
		limit = entryTimeout
	}
	i.settled.Do(func() {
		ctx, cancel := context.WithTimeout(ctx, limit)
		defer cancel()
		if err := i.Await(ctx, nextTurn, nil); err != nil {
			i.busy = true
			return
		}
		_ = i.Await(ctx, Invocation(settleScript, "entryHasRun"), nil)
	})
}

// awaitDocument waits out a navigation that is under way, and the load of the document.
func (i *Isolate) awaitDocument(ctx context.Context) {
	waiting, cancel := context.WithTimeout(ctx, loadTimeout)
	defer cancel()
	for !i.hasLoaded(waiting) {
		if i.Session.Err() != nil || ctx.Err() != nil {
			return
		}
		if !sleep(waiting, settlePoll) && ctx.Err() == nil {
			i.Warn("%s had not finished loading after %v, and heapspy went on", i, loadTimeout)
			return
		}
	}
}

// hasLoaded waits for the document's load event. It reports false if a navigation comes between.
func (i *Isolate) hasLoaded(ctx context.Context) bool {
	if i.loading.pending() {
		return false
	}
	err := i.Await(ctx, Invocation(settleScript, "pageHasLoaded"), nil)
	return !isRefusal(err) && ctx.Err() == nil && !i.loading.pending()
}
