// Package wasm sees inside WebAssembly, which to V8's own tools is one opaque buffer.
//
// An agent in each realm of the target follows the memories there, and walks the allocator's heap
// when asked. To sample malloc, it has each module rewritten here before V8 compiles it.
// docs/wasm.md describes the result.
package wasm

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/heapspy/heapspy/internal/capture/eventlog"
	"github.com/heapspy/heapspy/internal/mask"
	"github.com/heapspy/heapspy/internal/target"
)

// HeapLabel is the heap of every sample and site that comes from here.
const HeapLabel = "wasm"

// DefaultInterval is the mean number of bytes between samples of malloc.
const DefaultInterval = 512 << 10

// Options say how deep to look. The zero value follows the size of each memory and no more.
type Options struct {
	// Inspect reads each module, and walks its allocator's heap at each reading.
	Inspect bool
	// Interval, if set, has modules rewritten to sample malloc. At 1 every call is recorded.
	Interval int64
	// Adapts lets the agent sample as finely as the program's pace allows, in place of Interval.
	Adapts bool
	// Live tracks frees, so that samples are of what is still allocated.
	Live bool
	// Malloc and Free name a custom allocator's functions, and Counters a module's own figures.
	Malloc, Free, Counters []string
	// NoPages leaves out the totals of pages, which are wrong unless every isolate is read.
	NoPages bool
	// NoEvents gives the values of series alone: no growths, no states of heaps, and no page_measured.
	NoEvents bool
	// Unasked says that sampling is a default and not the user's wish. Wasm that cannot be sampled, or its absence,
	// is then no cause for a warning, and the debugger stays available until there is some.
	Unasked bool
	// Mask applies to the URLs that the browser attributes memory to.
	Mask mask.Policy
}

// Tracker follows the Wasm of one target. It is safe for concurrent use.
type Tracker struct {
	options Options
	// recorder takes the events and the warnings. It is nil when only a profile is wanted.
	recorder *eventlog.Recorder
	// key names the agent's global and its binding, so that two heapspys do not meet.
	key string
	// ctx ends at Finish.
	ctx    context.Context
	cancel context.CancelFunc
	tasks  sync.WaitGroup
	names  namer

	// mu guards the rest, and all that it leads to. It is never held while waiting for the target.
	mu        sync.Mutex
	followers []*follower
	modules   map[string]*loadedModule
	// profiled are the sites of every realm, also of those that have ended.
	profiled []*site
	pages    map[*target.Isolate]*page
	// counted has the counters that gave a value.
	counted             map[string]bool
	first               *target.Isolate
	sawMemory, finished bool
}

// New makes a Tracker. Give its Hooks to target.Attach, and Finish it before the target is closed.
func New(options Options, recorder *eventlog.Recorder) *Tracker {
	options.Inspect = options.Inspect || options.Interval > 0
	options.NoEvents = options.NoEvents || recorder == nil
	t := &Tracker{
		options: options, recorder: recorder, key: "heapspy_wasm_" + strings.ToLower(rand.Text()[:10]),
		modules: map[string]*loadedModule{}, pages: map[*target.Isolate]*page{}, counted: map[string]bool{},
	}
	t.ctx, t.cancel = context.WithCancel(context.Background())
	return t
}

// Hooks go before those of a command that calls Read.
func (t *Tracker) Hooks() target.Hooks {
	return target.Hooks{
		Attached: func(ctx context.Context, i *target.Isolate) error {
			t.follow(ctx, i, false)
			return nil
		},
		Shared: func(ctx context.Context, i *target.Isolate) { t.follow(ctx, i, true) },
		Ending: func(ctx context.Context, i *target.Isolate, ending target.Ending) {
			processExited := ending == target.Exited && i.Kind == target.Process
			if ending == target.Exiting || processExited {
				i.Scripts.BarDebugger(false)
			}
			// At the other endings JavaScript no longer runs.
			if t.options.Interval > 0 && ending != target.Exited && ending != target.OutOfMemory {
				for _, f := range t.followersIn(i) {
					f.collect(ctx)
				}
			}
		},
	}
}

// Finish takes the agents out, and warns of what was asked for and not found. It comes after the
// target's Finish. The samples stay available.
func (t *Tracker) Finish() {
	t.finishPages()
	t.mu.Lock()
	followers := slices.Clone(t.followers)
	again := t.finished
	t.finished = true
	t.mu.Unlock()
	if again {
		return
	}
	var leaving sync.WaitGroup
	for _, f := range followers {
		leaving.Go(f.leave)
	}
	leaving.Wait()
	t.cancel()
	t.tasks.Wait()
	t.warnUnfound()
}

func (t *Tracker) warnUnfound() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.options.Inspect && len(t.modules) == 0 && !t.sawMemory {
		t.advise("--wasm found no WebAssembly: no module was compiled while heapspy was attached")
	}
	for _, given := range slices.Concat(t.options.Malloc, t.options.Free) {
		if len(t.modules) > 0 && !t.hasFunction(given) {
			t.warn("no Wasm module has a function %q; "+
				"--wasm-malloc and --wasm-free take a name, an export or a function's number", given)
		}
	}
	for _, name := range t.options.Counters {
		if !t.counted[name] {
			t.warn("--wasm-counter %s gave no value: it must be an exported global, or an exported function with no parameters", name)
		}
	}
}

func (t *Tracker) hasFunction(given string) bool {
	for _, m := range t.modules {
		if m.parsed != nil && m.parsed.HasFunction(given) {
			return true
		}
	}
	return false
}

// advise warns that less could be seen than --wasm promises, if that was given. It needs t.mu.
func (t *Tracker) advise(format string, args ...any) {
	if !t.options.Unasked {
		t.warn(format, args...)
	}
}

// warn needs t.mu.
func (t *Tracker) warn(format string, args ...any) {
	switch {
	case t.recorder != nil:
		t.recorder.Warn(fmt.Sprintf(format, args...))
	case t.first != nil:
		t.first.Warn(format, args...)
	}
}

func (t *Tracker) lockAndWarn(format string, args ...any) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.warn(format, args...)
}

// spawn runs a task that Finish waits for. It needs t.mu.
func (t *Tracker) spawn(task func()) {
	if !t.finished {
		t.tasks.Go(task)
	}
}

// followersIn lists the sessions whose memory is an isolate's: its own, and those of the frames and
// popups that share it.
func (t *Tracker) followersIn(i *target.Isolate) []*follower {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(t.followers), func(f *follower) bool { return f.host != i })
}
