// Package native samples malloc and its kin in a running Node process.
//
// A small addon, built from the C in helper/, is loaded through the inspector. It redirects each library's
// calls of malloc to itself, and keeps totals by stack, which this package reads and names.
package native

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/heapspy/heapspy/internal/heap"
	"github.com/heapspy/heapspy/internal/symbol/stacks"
	"github.com/heapspy/heapspy/internal/target"
)

const (
	// HeapLabel is the value of the label "heap" on the samples.
	HeapLabel = "native"
	// DefaultInterval is the mean number of bytes between samples, for a caller whose samples do not take too long.
	DefaultInterval = 32 << 10
)

// Options say how to sample.
type Options struct {
	Interval int64
	// Allowance, if over 1, lets samples take that many times their usual 1% of the process's CPU time.
	Allowance int
	// EarnsWhileIdle lets them take the same share of the time that passes, too. Otherwise a process that mostly waits
	// soon affords too few samples to show a trend.
	EarnsWhileIdle bool
	// Live makes Bytes and AddTo give what is still allocated, and not all that ever was.
	Live bool
	// Quiet is for a run that was not asked to sample. What goes wrong is then no warning, and only Failures tells.
	Quiet bool
}

// Tracker samples every Node process that its Hooks are given.
type Tracker struct {
	options Options

	mu        sync.Mutex
	processes []*process
	failures  []error
	names     *namer
}

// New makes a Tracker. Close it once its samples have been taken.
func New(options Options) *Tracker {
	options.Interval = cmp.Or(options.Interval, DefaultInterval)
	return &Tracker{options: options, names: newNamer()}
}

// Close lets go of the libraries' files.
func (t *Tracker) Close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.names.close()
}

// Hooks go to target.Attach, after those of V8's sampler: only one heapspy can have that, and it may then take the helper too.
func (t *Tracker) Hooks() target.Hooks {
	return target.Hooks{Attached: t.attached, Ending: t.ending}
}

func (t *Tracker) attached(ctx context.Context, isolate *target.Isolate) error {
	if isolate.Kind != target.Process || isolate.IsLauncher() {
		return nil
	}
	p := newProcess(t, isolate)
	loading, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if err := load(loading, isolate, p.id, t.options); err != nil {
		return t.fail(fmt.Errorf("native memory cannot be sampled in %s: %w", isolate, err))
	}
	ctx, p.stopReading = context.WithCancel(context.WithoutCancel(ctx))
	p.reading.Go(func() { p.keepReading(ctx) })
	t.mu.Lock()
	defer t.mu.Unlock()
	t.processes = append(t.processes, p)
	return nil
}

func (t *Tracker) ending(ctx context.Context, isolate *target.Isolate, ending target.Ending) {
	p := t.processOf(isolate)
	switch {
	case p == nil:
	case ending == target.Signalled, ending == target.Exiting:
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		_ = p.read(ctx) // The final ending tries again, and reports.
	case ending.Final():
		// A process that has exited or is at its heap's limit may answer no more, and was read a moment ago.
		err := p.finish(ctx)
		matters := ending == target.Leaving || errors.Is(err, errStopped)
		if err != nil && matters {
			t.warn(isolate, "the last native samples of %s are missing: %v", isolate, err)
		}
	}
}

// fail notes why a process is not sampled, and returns the error unless the Tracker is quiet.
func (t *Tracker) fail(err error) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.failures = append(t.failures, err)
	if t.options.Quiet {
		return nil
	}
	return err
}

func (t *Tracker) warn(isolate *target.Isolate, format string, args ...any) {
	if !t.options.Quiet {
		isolate.Warn(format, args...)
	}
}

// Failures say of each process that refused the helper why it did.
func (t *Tracker) Failures() []error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.failures)
}

// Sampled reports whether the helper has run in any process.
func (t *Tracker) Sampled() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.processes) > 0
}

func (t *Tracker) processOf(isolate *target.Isolate) *process {
	t.mu.Lock()
	defer t.mu.Unlock()
	if i := slices.IndexFunc(t.processes, func(p *process) bool { return p.isolate == isolate }); i >= 0 {
		return t.processes[i]
	}
	return nil
}

// Bytes is the total of the samples so far.
func (t *Tracker) Bytes() (sum int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, p := range t.processes {
		for _, total := range p.totals {
			values, _ := t.amounts(total)
			sum += values.AllocBytes + values.LiveBytes
		}
	}
	return sum
}

// amounts also gives the interval that explains the variance, which is wider where the helper had to sample less.
func (t *Tracker) amounts(total totals) (values heap.Values, interval int64) {
	values = heap.Values{Samples: int64(total.Samples), AllocBytes: int64(math.Round(total.Bytes))}
	widest := total.Variance / total.Bytes
	if t.options.Live {
		values = heap.Values{Samples: int64(total.LiveSamples), LiveBytes: int64(math.Round(max(total.LiveBytes, 0)))}
		widest = total.LiveVariance / total.LiveBytes
	}
	interval = t.options.Interval
	for values.Samples > 0 && float64(interval)*math.Sqrt2 < min(widest, math.MaxInt32) {
		interval *= 2
	}
	return values, interval
}

// AddTo adds the samples of every process to a profile's set.
func (t *Tracker) AddTo(set *stacks.Set) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, p := range t.processes {
		for id, frames := range p.stacks {
			values, interval := t.amounts(p.totals[uint64(id)])
			if values.Samples <= 0 {
				continue
			}
			if stack, isPrograms := t.push(set, p, frames); isPrograms {
				set.Add(stack, heap.Labels{Target: p.isolate.Name(), PID: p.isolate.PID, Heap: HeapLabel, Interval: interval}, values)
			}
		}
	}
}

// Usage is the bytes that one stack still has, as estimated from its samples, and the variance of that.
type Usage struct {
	Live, Variance float64
}

// Usage reads what a process has allocated, by stack, other than for Buffers. It is nil for any isolate that is not sampled.
func (t *Tracker) Usage(ctx context.Context, isolate *target.Isolate, set *stacks.Set) (map[stacks.Stack]Usage, error) {
	p := t.processOf(isolate)
	if p == nil {
		return nil, nil
	}
	if err := p.read(ctx); err != nil {
		return nil, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	usage := map[stacks.Stack]Usage{}
	for id, frames := range p.stacks {
		total := p.totals[uint64(id)]
		if total.LiveSamples <= 0 {
			continue
		}
		if stack, isPrograms := t.push(set, p, frames); isPrograms && !t.makesBuffer(frames) {
			sum := usage[stack]
			usage[stack] = Usage{sum.Live + total.LiveBytes, sum.Variance + max(total.LiveVariance, 0)}
		}
	}
	return usage, nil
}
