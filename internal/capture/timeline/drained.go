package timeline

import (
	"context"
	_ "embed"
	"time"

	"github.com/heapspy/heapspy/internal/target"
)

//go:embed drained.js
var drainedScript string

const (
	askEvery     = 250 * time.Millisecond
	longestPause = 2 * time.Second
	// A thread that seems drained and still allocates has unreferenced timers, or work on the thread
	// pool. It must seem so this many times as often.
	restlessFactor = 10
	// exitTimeout is how long a thread may take to end once nothing keeps it.
	exitTimeout = time.Second
)

// letExit reads the timeline of a Node thread that has nothing left to do, which removes the timer
// that keeps it alive. If it then lives on, another timeline begins.
func (s *Source) letExit(i *target.Isolate, f *followed) {
	ctx := context.Background()
	for asks := 1; awaitDrain(ctx, i, f, asks); asks *= 4 {
		f.switching.Lock()
		t := f.tracker.Swap(nil)
		if t != nil {
			s.read(ctx, t, f)
		}
		f.switching.Unlock()
		if !f.lasts(exitTimeout) {
			return
		}
		f.switching.Lock()
		livesOn := f.over.Err() == nil && !f.exiting.Load()
		if t != nil && livesOn && f.tracker.Load() == nil {
			i.Warn("%s seemed to have finished, and was read; it went on, and about a second of it is missing", i)
			f.restart(ctx, i, "that reading")
		}
		f.switching.Unlock()
	}
}

// awaitDrain returns true once the thread has seemed drained for that many asks in a row, and false
// if it is no longer followed.
func awaitDrain(ctx context.Context, i *target.Isolate, f *followed, asks int) bool {
	for streak, pause := 0, askEvery; f.lasts(pause); {
		t := f.tracker.Load()
		// With no tick since the last ask, the thread is in the middle of its own code.
		if t == nil || !t.turned.Swap(false) {
			continue
		}
		still := t.still.Load()
		var drained bool
		if err := i.Eval(ctx, target.Invocation(drainedScript, "heapspyIsDrained"), &drained); err != nil || !drained {
			// Each ask allocates a little, so a program that goes on is asked less often.
			streak = 0
			pause = min(2*pause, longestPause)
			continue
		}
		streak++
		pause = askEvery
		needed := asks * restlessFactor
		if still {
			needed = asks
		}
		if streak > needed {
			return true
		}
	}
	return false
}

// lasts waits for that long, and reports whether the isolate is still followed.
func (f *followed) lasts(wait time.Duration) bool {
	select {
	case <-f.over.Done():
	case <-time.After(wait):
	}
	return f.over.Err() == nil
}
