package sidecar

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/heapspy/heapspy/internal/analysis/trend"
	"github.com/heapspy/heapspy/internal/capture/eventlog"
	"github.com/heapspy/heapspy/internal/capture/sampler"
	"github.com/heapspy/heapspy/internal/capture/wasm"
	"github.com/heapspy/heapspy/internal/capture/watch"
	"github.com/heapspy/heapspy/internal/heap"
	"github.com/heapspy/heapspy/internal/symbol"
	"github.com/heapspy/heapspy/internal/symbol/stacks"
	"github.com/heapspy/heapspy/internal/target"
)

const (
	// readTimeout is within the 10 seconds that scrapers allow by default.
	readTimeout = 8 * time.Second
	// silenceCost is charged for a read that timed out, since the target may have been collecting.
	silenceCost = 500 * time.Millisecond
)

// attachment is one life of the target.
type attachment struct {
	*sidecar
	target   *target.Target
	life     context.Context
	end      context.CancelCauseFunc
	recorder *eventlog.Recorder
	watcher  *watch.Watcher
	wasm     *wasm.Tracker
	rounds   shared[*round]

	isolatesMu sync.Mutex
	isolates   map[*target.Isolate]*isolate

	// naming keeps scripts from being loaded while they are read, and guards the rest.
	naming    sync.Mutex
	names     *names
	allocated *totals
}

// round is one reading of every isolate. One collection gives both the profile and the metrics.
type round struct {
	metrics []prometheus.Metric
	// profile is made when it is first asked for, so that metrics alone never read a script.
	profile func() (encoded, error)
}

func (s *sidecar) attach(ctx context.Context) (_ *attachment, err error) {
	a := &attachment{sidecar: s, recorder: eventlog.New(trend.Header{}), isolates: map[*target.Isolate]*isolate{}}
	a.names = newNames(s.Names)
	a.allocated = newTotals(maxStacks)
	a.life, a.end = context.WithCancelCause(context.WithoutCancel(ctx))
	a.rounds.life = a.life
	a.rounds.take = a.read
	a.recorder.OnWarning = func(text string) { s.say("warning: " + text) }
	a.wasm = wasm.New(s.Wasm, a.recorder)
	a.watcher = watch.New(a.recorder, watch.Options{
		Sources: []watch.Source{a.wasm.Read}, Manual: true, NoEvents: true, ReadSampler: a.readSampler,
	})
	own := target.Hooks{Attached: a.admit, Ending: a.ending, Gone: a.dismiss}
	a.target, err = target.Attach(ctx, s.Spec, a.wasm.Hooks(), own, a.watcher.Hooks())
	if err != nil {
		a.end(err)
		a.wasm.Finish()
		return nil, err
	}
	a.warnings()
	return a, nil
}

func (a *attachment) close() {
	a.end(errEnded)
	a.target.Finish()
	a.wasm.Finish()
	a.target.Close()
	a.warnings()
}

// warnings lists what has gone wrong so far, and logs what is new.
func (a *attachment) warnings() []string {
	for _, warning := range a.target.Warnings() {
		a.recorder.Warn(warning)
	}
	return a.recorder.Warnings()
}

func (a *attachment) admit(ctx context.Context, i *target.Isolate) error {
	label, ok := a.targets.take(i.Name(), string(i.Kind))
	if !ok {
		return fmt.Errorf("heapspy serves at most %d isolates at a time; choose some with --only", maxInUse)
	}
	own := &isolate{Isolate: i, owner: a, label: label, memories: map[string]string{}}
	ctx, cancel := context.WithTimeoutCause(ctx, readTimeout, sampler.ErrSilent)
	defer cancel()
	// Metrics need no sampler, and each read tries again for one that is taken.
	if err := own.start(ctx); errors.Is(err, sampler.ErrBusy) {
		a.say(fmt.Sprintf("warning: there is no profile of %s for now: %v", label, err))
	} else if err != nil {
		a.targets.release(label)
		return err
	}
	a.isolatesMu.Lock()
	defer a.isolatesMu.Unlock()
	a.isolates[i] = own
	if !a.Sampling.Live {
		go own.keepWindowsShort()
	}
	return nil
}

// ending keeps what a worker or a child allocated after the last read.
func (a *attachment) ending(ctx context.Context, i *target.Isolate, ending target.Ending) {
	if own := a.find(i); own != nil && ending == target.Exited && !a.Sampling.Live {
		ctx, cancel := context.WithTimeout(ctx, readTimeout)
		defer cancel()
		if w := own.send(ctx); w != nil {
			_ = await(ctx, w.added)
		}
	}
}

func (a *attachment) dismiss(i *target.Isolate) {
	a.isolatesMu.Lock()
	defer a.isolatesMu.Unlock()
	own := a.isolates[i]
	delete(a.isolates, i)
	own.labelMemories(nil)
	a.targets.release(own.label)
}

func (a *attachment) find(i *target.Isolate) *isolate {
	a.isolatesMu.Lock()
	defer a.isolatesMu.Unlock()
	return a.isolates[i]
}

func (a *attachment) readSampler(ctx context.Context, i *target.Isolate) func() error {
	own := a.find(i)
	if own == nil {
		return nil
	}
	w := own.send(ctx)
	if w == nil {
		return nil
	}
	return func() error {
		if err := await(ctx, w.answered); err != nil {
			return err
		}
		return w.err
	}
}

func (a *attachment) read(ctx context.Context) (*round, time.Duration, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, readTimeout, sampler.ErrSilent)
	defer cancel()
	taken := time.Now()
	results := a.watcher.ReadAll(ctx, watch.ForcedGC)

	var cost time.Duration
	if ctx.Err() != nil {
		cost = silenceCost
	}
	var failure error
	var missing []string
	var windows []*window
	r := &round{}
	a.isolatesMu.Lock()
	defer a.isolatesMu.Unlock()
	for _, result := range results {
		own := a.isolates[result.Isolate]
		if own == nil {
			continue
		}
		w, err := own.latest()
		err = cmp.Or(result.Err, err)
		if err != nil {
			failure = cmp.Or(failure, err)
			missing = append(missing, fmt.Sprintf("%s was not read: %v", own.label, err))
		} else {
			windows = append(windows, w)
		}
		if result.Err == nil {
			cost = max(cost, time.Duration(result.ForcedMS*float64(time.Millisecond)))
			r.metrics = append(r.metrics, own.metrics(append(result.Values, a.wasm.PageTotal(result.Isolate)...))...)
		}
	}
	failure = cmp.Or(failure, errors.New("no isolate is being read; if --only is given, none matches it"))
	if len(r.metrics) == 0 {
		return nil, cost, failure
	}
	a.count(cost)
	r.profile = sync.OnceValues(func() (encoded, error) {
		if len(windows) == 0 {
			return encoded{}, failure
		}
		profile := a.heapOf(windows)
		profile.Interval = a.Sampling.Interval
		profile.Start = taken
		profile.Warnings = append(missing, a.warnings()...)
		return encode(profile)
	})
	return r, cost, nil
}

// heapOf gives the profile as of these windows: they alone in live mode, and else all up to them.
func (a *attachment) heapOf(windows []*window) *heap.Heap {
	for _, w := range windows {
		<-w.added
	}
	a.naming.Lock()
	defer a.naming.Unlock()
	if a.Sampling.Live {
		return a.name(windows...)
	}
	return &heap.Heap{Mode: heap.Alloc, Samples: slices.Clone(a.allocated.samples)}
}

// addUp adds a window of alloc mode to the totals.
func (a *attachment) addUp(w *window) {
	a.naming.Lock()
	defer a.naming.Unlock()
	for _, sample := range a.name(w).Samples {
		a.allocated.add(sample.Stack, sample.Labels, sample.Values)
	}
	w.profile = nil
	if a.allocated.cut {
		a.recorder.Warn(fmt.Sprintf("there are over %d stacks, so new ones have lost their callers; "+
			"restart heapspy to see them whole", maxStacks))
	}
}

func (a *attachment) name(windows ...*window) *heap.Heap {
	var set stacks.Set
	for _, w := range windows {
		w.of.Scripts.Load(a.life, w.profile.Scripts())
		w.profile.AddTo(&set, w.of.Scripts, heap.Labels{Target: w.of.label, PID: w.of.PID}, a.Sampling.Live)
	}
	name := func(frames []symbol.Frame) symbol.Result { return a.names.resolve(a.life, frames) }
	profile := set.Profile(a.mode(), name)
	for _, warning := range profile.Warnings {
		a.recorder.Warn(warning)
	}
	return &heap.Heap{Mode: profile.Mode, Samples: profile.Samples}
}

func await(ctx context.Context, done <-chan struct{}) error {
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
