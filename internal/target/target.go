package target

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"
)

const (
	// callTimeout bounds a call that costs the target nothing.
	callTimeout = 8 * time.Second
	// maxWarnings keeps a program that starts thousands of children from burying the result.
	maxWarnings = 50
)

var errSilent = errors.New("it does not answer; it may be stopped, blocked in native code, or in a loop that V8 cannot interrupt")

// Target is a program that is being followed.
type Target struct {
	spec  Spec
	hooks []Hooks
	// ctx ends at Close. Following outlives the caller's context, so that Ctrl-C can still save.
	ctx    context.Context
	cancel context.CancelFunc
	tasks  sync.WaitGroup
	done   chan struct{}
	// markDone closes done.
	markDone func()

	// agentID names this run's agent in each thread of Node.
	agentID string
	closer  closer
	// launched is set under -- COMMAND.
	launched *launched

	mu        sync.Mutex
	isolates  []*Isolate
	names     map[string]int
	hasMain   bool
	matched   bool
	finishing bool
	closed    bool
	warnings  []string
	unseen    []Unseen
	// cleanups run at Close, the last first.
	cleanups []func()
}

// Attach reaches the target, and returns once its first isolate is set up and running. The caller
// must Close it.
func Attach(ctx context.Context, spec Spec, hooks ...Hooks) (*Target, error) {
	t := &Target{spec: spec, hooks: hooks, done: make(chan struct{}), names: map[string]int{}}
	t.ctx, t.cancel = context.WithCancel(context.WithoutCancel(ctx))
	t.markDone = sync.OnceFunc(func() { close(t.done) })
	t.agentID = "heapspy_" + rand.Text()
	t.closer.agentID = t.agentID
	t.atClose(t.closer.handOver)
	var err error
	switch {
	case len(spec.Command) > 0:
		err = t.launch(ctx)
	case spec.URL != "":
		err = t.openBrowser(ctx)
	case spec.PID != 0:
		err = t.attachPID(ctx)
	default:
		err = t.attachAddress(ctx)
	}
	if err != nil {
		t.Close()
		return nil, err
	}
	return t, nil
}

// Done is closed when the target has ended: the process, the command or the tab.
func (t *Target) Done() <-chan struct{} { return t.done }

// Isolates lists the isolates that are alive and have been given to the hooks, oldest first.
func (t *Target) Isolates() []*Isolate {
	return t.filter(func(i *Isolate) bool { return i.hooked })
}

// Main is the isolate that actions run in: the tab, or the oldest process that is no launcher such
// as npm. It is nil once none is left. Spec.Only does not affect it.
func (t *Target) Main() *Isolate {
	tops := t.tops()
	if len(tops) == 0 {
		return nil
	}
	if at := slices.IndexFunc(tops, func(i *Isolate) bool { return !i.launcher }); at >= 0 {
		return tops[at]
	}
	return tops[0]
}

func (t *Target) tops() []*Isolate {
	return t.filter(func(i *Isolate) bool { return i.Kind == Process || i.Kind == Tab })
}

// below lists top and the isolates that were found through it.
func (t *Target) below(top *Isolate) []*Isolate {
	return t.filter(func(i *Isolate) bool {
		for i != nil && i != top {
			i = i.Parent
		}
		return i != nil
	})
}

func (t *Target) filter(keep func(*Isolate) bool) []*Isolate {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(t.isolates), func(i *Isolate) bool { return !keep(i) || i.Session.Err() != nil })
}

// Warn notes something that could not be followed or done.
func (t *Target) Warn(format string, args ...any) {
	warning := fmt.Sprintf(format, args...)
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.warnings) == maxWarnings {
		t.warnings = append(t.warnings, "there were more warnings than these")
	}
	if len(t.warnings) < maxWarnings && !slices.Contains(t.warnings, warning) {
		t.warnings = append(t.warnings, warning)
	}
}

// Warnings lists the warnings so far. The list is whole after Finish.
func (t *Target) Warnings() []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.warnings)
}

// Finish gives each isolate its final Ending, and hooks no new ones. Sessions stay open until
// Close, so that source maps can still be fetched.
func (t *Target) Finish() {
	t.mu.Lock()
	t.finishing = true
	isolates := slices.Clone(t.isolates)
	matched := t.matched
	t.mu.Unlock()
	t.end(Leaving, isolates...)
	t.checkForMissed()
	if !matched && t.spec.Only != "" {
		t.Warn("no isolate matched --only %q; run without it to see their names", t.spec.Only)
	}
}

// Close finishes, leaves the target as it was found, and ends what heapspy launched.
func (t *Target) Close() {
	t.Finish()
	t.mu.Lock()
	cleanups := t.cleanups
	t.cleanups = nil
	t.closed = true
	t.mu.Unlock()
	for _, cleanup := range slices.Backward(cleanups) {
		cleanup()
	}
	t.cancel()
	t.tasks.Wait()
}

// atClose adds a cleanup, which runs at once if the target is closed already.
func (t *Target) atClose(cleanup func()) {
	t.mu.Lock()
	closed := t.closed
	if !closed {
		t.cleanups = append(t.cleanups, cleanup)
	}
	t.mu.Unlock()
	if closed {
		cleanup()
	}
}

// spawn runs a task that Close waits for. Event handlers use it, since they may not wait themselves.
func (t *Target) spawn(task func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.closed {
		t.tasks.Go(task)
	}
}

// endsWith makes the end of a session or a command the end of the target.
func (t *Target) endsWith(ended <-chan struct{}) {
	t.spawn(func() {
		select {
		case <-ended:
		case <-t.ctx.Done():
		}
		t.markDone()
	})
}

// admit names an isolate and gives it to the hooks. It stays listed until its session ends.
func (t *Target) admit(ctx context.Context, i *Isolate) (err error) {
	i.hookMu.Lock()
	defer i.hookMu.Unlock()
	if t.register(i) {
		err = t.enterHooks(ctx, i)
	}
	t.spawn(func() {
		<-i.Session.Done()
		t.retire(i)
	})
	return err
}

// register lists an isolate, and reports whether the hooks are to have it.
func (t *Target) register(i *Isolate) (wanted bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.reserveName(i)
	t.isolates = append(t.isolates, i)
	wanted = !t.finishing && i.matches(t.spec.Only)
	t.matched = t.matched || wanted
	return wanted
}

// enterHooks runs the Attached hooks, up to the first that fails. It needs i.hookMu.
func (t *Target) enterHooks(ctx context.Context, i *Isolate) error {
	for _, hooks := range t.hooks {
		if hooks.Attached != nil {
			if err := hooks.Attached(ctx, i); err != nil {
				return err
			}
		}
		i.entered = append(i.entered, hooks)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	i.hooked = true
	return nil
}

// reserveName numbers an isolate among those of its name, once. It needs t.mu.
func (t *Target) reserveName(i *Isolate) {
	if !i.named {
		i.name = t.uniqueName(i.name)
		i.named = true
	}
}

func (t *Target) uniqueName(name string) string {
	name = t.spec.Mask.Text(name)
	t.names[name]++
	if t.names[name] > 1 {
		return fmt.Sprintf("%s #%d", name, t.names[name])
	}
	return name
}

func (t *Target) retire(i *Isolate) {
	i.hookMu.Lock()
	defer i.hookMu.Unlock()
	diedFull := i.isFull.Load() && !i.endsByChoice.Load() && !i.finished && i.Parent.Session.Err() == nil
	for _, hooks := range i.entered {
		if hooks.Ending != nil && diedFull {
			hooks.Ending(t.ctx, i, OutOfMemory)
		}
		if hooks.Gone != nil {
			hooks.Gone(i)
		}
	}
	i.entered = nil
	t.mu.Lock()
	defer t.mu.Unlock()
	t.isolates = slices.DeleteFunc(t.isolates, func(other *Isolate) bool { return other == i })
}

// end runs the Ending hooks of the isolates side by side, and waits for them. An isolate whose
// session has ended is retired instead, so that its Gone hooks have run when Finish returns.
func (t *Target) end(ending Ending, isolates ...*Isolate) {
	var all sync.WaitGroup
	for _, i := range isolates {
		all.Go(func() {
			i.hookMu.Lock()
			for _, hooks := range i.entered {
				if hooks.Ending != nil && !i.finished && i.Session.Err() == nil {
					hooks.Ending(t.ctx, i, ending)
				}
			}
			i.finished = i.finished || ending.Final()
			i.hookMu.Unlock()
			if i.Session.Err() != nil {
				t.retire(i)
			}
		})
	}
	all.Wait()
}

// endWithin is end for a caller that may not be kept waiting for longer than limit.
func (t *Target) endWithin(limit time.Duration, ending Ending, isolates ...*Isolate) {
	t.within(limit, func() { t.end(ending, isolates...) })
}

// within waits for work until limit has passed, and then leaves it to go on.
func (t *Target) within(limit time.Duration, work func()) {
	ended := make(chan struct{})
	t.spawn(func() {
		defer close(ended)
		work()
	})
	select {
	case <-ended:
	case <-time.After(limit):
	case <-t.ctx.Done():
	}
}

// rescues reports whether the Debugger may be used to catch an ending.
func (t *Target) rescues() bool { return t.spec.Rescue && !t.spec.NoDebugger }

func withCallTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, callTimeout, errSilent)
}

// sleep waits, and reports whether ctx is still alive.
func sleep(ctx context.Context, length time.Duration) bool {
	select {
	case <-time.After(length):
		return true
	case <-ctx.Done():
		return false
	}
}
