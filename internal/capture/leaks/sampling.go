package leaks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/heapspy/heapspy/internal/analysis/leak"
	"github.com/heapspy/heapspy/internal/capture/sampler"
	"github.com/heapspy/heapspy/internal/symbol"
	"github.com/heapspy/heapspy/internal/symbol/stacks"
	"github.com/heapspy/heapspy/internal/target"
)

// phase is what an isolate's one sampler is used for.
type phase int

const (
	// warmUp samples coarsely what stays alive, which finds the caches that start-up fills.
	warmUp phase = iota
	// churn samples all that is allocated.
	churn
	// fine samples finely what stays alive.
	fine
)

const (
	warmUpInterval, churnInterval = 32 << 10, 64 << 10
	// blindInterval is for a large service, whose pace cannot be measured without a collection.
	blindInterval = 16 << 10
	// A page is sampled more finely, since one wrapper of a few words may stand for a whole tree of nodes.
	finestInterval, finestInPage = 64, 16
	// A sample costs the target a few microseconds, and about 100 bytes while its object lives. A test
	// may be slowed, but a server under its own load may not.
	samplesInCycles, samplesPerCycle, samplesPerSecond = 300_000, 1000, 5_000
	liveSamples                                        = 100_000
	// maxReadings bounds those of a long run.
	maxReadings = 32
)

// sampling is the state of an isolate's samplers.
type sampling struct {
	phase phase
	// interval is 0 while V8's sampler is not ours, and starts counts its starts.
	interval float64
	starts   int
	// earlier are its readings before the last start, and readings those since.
	earlier, readings []leak.Reading
	churnFrom         leak.Checkpoint
	churned           map[stacks.Stack]leak.Usage
	churnSpan         float64
	// others has the readings of Options.Samplers, by heap.
	others map[string][]leak.Reading
}

// restart gives V8's sampler a new task, and returns what it had.
func (t *tracker) restart(caller context.Context, next phase, interval float64) leak.Samples {
	ctx, cancel := t.withGCTimeout(caller)
	defer cancel()
	config := sampler.Config{Interval: int64(min(interval, sampler.MaxInterval)), Live: next != churn}
	if t.run.sparing.Load() && t.interval > 0 {
		// Unlike a stop, this costs no collection.
		t.isolate.Session.Send("HeapProfiler.disable", nil)
		t.interval = 0
	}
	var had *sampler.Profile
	var err error
	if t.interval > 0 {
		had, err = sampler.Rotate(ctx, t.isolate.Session, config)
	} else {
		err = sampler.Start(ctx, t.isolate.Session, config)
	}
	samples := t.digest(had)
	t.phase = next
	t.interval = float64(config.Interval)
	t.starts++
	// After a stop by another tool, or by a navigation, the new start still holds.
	if !errors.Is(err, sampler.ErrStopped) {
		t.loseSampler(caller, err)
	}
	return samples
}

// loseSampler gives it up after an error, until the next restart.
func (t *tracker) loseSampler(ctx context.Context, err error) {
	if err != nil && ctx.Err() == nil && t.alive() {
		t.interval = 0
		t.warn("the functions that allocate in %s may be unknown: %v", t.isolate.Name(), err)
	}
}

func (t *tracker) startChurn(ctx context.Context) {
	if t.run.sparing.Load() {
		return
	}
	interval := float64(churnInterval)
	if !t.run.inCycles.Load() {
		interval = sampler.DefaultInterval
	}
	t.churnFrom = t.now()
	t.keep(t.churnFrom, t.restart(ctx, churn, interval))
}

// startFine samples as finely as the isolate's pace allows for the rest of the run.
func (t *tracker) startFine(ctx context.Context, now leak.Checkpoint, ahead float64) {
	interval := float64(blindInterval)
	if t.phase == churn && now.At > t.churnFrom.At && !t.run.sparing.Load() {
		// The pace is known only from the profile that ends the phase before, so this start is provisional.
		t.churned = leak.UsageOf(t.restart(ctx, fine, churnInterval))
		t.churnSpan = now.At - t.churnFrom.At
		interval = t.fineInterval(now, ahead)
	}
	t.restartFine(ctx, now, cmp.Or(float64(t.run.options.Interval), interval))
}

func (t *tracker) restartFine(ctx context.Context, now leak.Checkpoint, interval float64) {
	t.restart(ctx, fine, interval)
	now.Work = 0
	t.earlier, t.readings = t.readings, []leak.Reading{{Checkpoint: now}}
}

func (t *tracker) fineInterval(now leak.Checkpoint, ahead float64) float64 {
	allocated := 0.0
	for _, usage := range t.churned {
		allocated += usage.Live / t.churnSpan * ahead
	}
	budget := samplesPerSecond * ahead
	if t.run.inCycles.Load() {
		budget = max(samplesInCycles, samplesPerCycle*ahead)
	}
	// At worst all that the heap holds is replaced, and it goes on growing as it did.
	growth := max(0, now.Heap-t.churnFrom.Heap) / t.churnSpan * ahead
	finest := float64(finestInterval)
	if t.isolate.Kind.HasDOM() {
		finest = finestInPage
	}
	return math.Ceil(max(finest, allocated/budget, min(allocated, now.Heap+growth)/liveSamples))
}

// afterReading reads the samplers whenever the heap has grown much, since a target that dies of its leak takes
// its samples with it.
func (t *tracker) afterReading(ctx context.Context) {
	const tooManySamples, coarser = 5 * liveSamples, 32
	now := t.now()
	if t.phase == churn || t.interval == 0 {
		return
	}
	if len(t.readings) == 0 {
		t.readSamplers(ctx)
	} else if hasOutgrown(now.Total(), t.readings[len(t.readings)-1].Total()) && t.readSamplers(ctx) {
		t.publish(ctx, false)
		t.run.publish(leak.Unfinished)
	}
	// Growth that nothing foretold must not make the samples a burden too.
	if t.phase == fine && (t.readings[len(t.readings)-1].Heap-t.readings[0].Heap)/t.interval > tooManySamples {
		t.restartFine(ctx, now, t.interval*coarser)
	}
}

// readSamplers is a checkpoint with no heap. It reports whether it was taken.
func (t *tracker) readSamplers(ctx context.Context) bool {
	if t.phase == churn || t.run.sparing.Load() {
		return false
	}
	now := t.now()
	samples, ok := t.sendRead()(ctx, &now)
	if ok {
		t.keep(now, samples)
		t.readOthers(ctx, now)
	}
	return ok
}

func (t *tracker) keep(now leak.Checkpoint, samples leak.Samples) {
	t.readings = withReading(t.readings, leak.Reading{Checkpoint: now, Usage: leak.UsageOf(samples)})
	t.names = nil
}

// withReading replaces a reading of the same moment. Of a great many, it drops the oldest but one.
func withReading(readings []leak.Reading, reading leak.Reading) []leak.Reading {
	readings = slices.DeleteFunc(readings, func(r leak.Reading) bool { return r.At >= reading.At })
	if len(readings) == maxReadings {
		readings = slices.Delete(readings, 1, 2)
	}
	return append(readings, reading)
}

func (t *tracker) readOthers(caller context.Context, now leak.Checkpoint) {
	ctx, cancel := t.withGCTimeout(caller)
	defer cancel()
	if t.others == nil {
		t.others = map[string][]leak.Reading{}
	}
	for _, other := range t.run.options.Samplers {
		usage, err := other.Read(ctx, t.isolate, &t.stacks)
		if err != nil && caller.Err() == nil && t.alive() {
			t.warn("the %s heap of %s could not be read: %v", other.Heap, t.isolate.Name(), err)
		}
		if usage != nil {
			t.others[other.Heap] = withReading(t.others[other.Heap], leak.Reading{Checkpoint: now, Usage: usage})
			t.names = nil
		}
	}
}

// pendingRead waits for the live samples, and sets the checkpoint's Work.
type pendingRead func(context.Context, *leak.Checkpoint) (samples leak.Samples, ok bool)

// sendRead asks for the live samples, which makes V8 collect. The array that it holds meanwhile is the newest of
// them, and so tells by its ordinal how much the program has allocated.
func (t *tracker) sendRead() pendingRead {
	const group = "heapspy-mark"
	// The array is told from other samples by its size, so it must stay larger than common objects.
	const fewestElements, mostElements = 192, 1 << 20
	if t.interval == 0 {
		return func(context.Context, *leak.Checkpoint) (leak.Samples, bool) { return leak.Samples{}, true }
	}
	session, isMarked := t.isolate.Session, t.phase == fine
	elements := min(max(math.Ceil(3*t.interval), fewestElements), mostElements)
	if isMarked {
		expression := fmt.Sprintf("new Array(%.0f)\n//# sourceURL=%smark", elements, symbol.OwnScheme)
		target.Evaluate(session, target.Evaluation{Expression: expression, ObjectGroup: group})
		defer session.Send("Runtime.releaseObjectGroup", map[string]string{"objectGroup": group})
	}
	wait := sampler.SendRead(session)
	return func(caller context.Context, now *leak.Checkpoint) (leak.Samples, bool) {
		ctx, cancel := t.withGCTimeout(caller)
		defer cancel()
		profile, err := wait(ctx)
		t.loseSampler(caller, err)
		samples := t.digest(profile)
		for i, s := range slices.Backward(samples.Live) {
			// An element takes 4 bytes in Chrome, and 8 in Node.
			if isMarked && s.Size >= 4*elements && s.Size <= 9*elements {
				now.Work = float64(s.Ordinal)
				samples.Live = slices.Delete(samples.Live, i, i+1)
				break
			}
		}
		return samples, err == nil
	}
}

// digest lists a profile's samples, the oldest first.
func (t *tracker) digest(profile *sampler.Profile) leak.Samples {
	samples := leak.Samples{Interval: t.interval, Start: t.starts}
	if profile == nil {
		return samples
	}
	for _, ref := range profile.Scripts() {
		t.scripts[ref] = true
	}
	byNode := map[int]leak.Sample{}
	profile.Stacks(&t.stacks, t.isolate.Scripts, func(node *sampler.Node, stack stacks.Stack) {
		byNode[node.ID] = leak.Sample{Stack: stack, ByEngine: strings.HasPrefix(node.CallFrame.FunctionName, "(")}
	})
	for _, s := range profile.Samples {
		if sample, ok := byNode[s.NodeID]; ok {
			sample.Size = s.Size
			sample.Ordinal = uint64(s.Ordinal)
			samples.Live = append(samples.Live, sample)
		}
	}
	slices.SortFunc(samples.Live, func(a, b leak.Sample) int { return cmp.Compare(a.Ordinal, b.Ordinal) })
	return samples
}
