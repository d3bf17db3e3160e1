package timeline

import (
	"context"
	_ "embed"
	"sync"

	"github.com/heapspy/heapspy/internal/target"
)

//go:embed flags.js
var flagsScript string

// NoCompact is the flag of Chrome that keeps objects and their stacks together. It works only at launch.
const NoCompact = "--js-flags=--no-compact"

// nodeFlags keeps compaction off in each Node process while any of its threads is tracked: V8's
// flags belong to the process.
type nodeFlags struct {
	mu        sync.Mutex
	processes map[*target.Isolate]*flagState
}

type flagState struct {
	Changed, Covered bool
	threads          int
}

// hold also reports whether the process measures its own coverage.
func (f *nodeFlags) hold(ctx context.Context, i *target.Isolate) (covered bool, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	state := f.processes[i.Top()]
	if state == nil {
		state = &flagState{}
		f.processes[i.Top()] = state
		// Through the thread itself: the main one may be blocked, waiting for it.
		err = i.EvalWithRequire(ctx, target.Invocation(flagsScript, "stopCompacting"), state)
	}
	state.threads++
	return state.Covered, err
}

func (f *nodeFlags) release(ctx context.Context, i *target.Isolate, processEnds bool) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	process := i.Top()
	state := f.processes[process]
	state.threads--
	if state.threads > 0 {
		return nil
	}
	delete(f.processes, process)
	if !state.Changed || processEnds || process.Session.Err() != nil {
		return nil
	}
	return process.EvalWithRequire(ctx, target.Invocation(flagsScript, "resumeCompacting"), nil)
}
