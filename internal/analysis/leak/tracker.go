package leak

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/heapspy/heapspy/internal/capture/sampler"
	"github.com/heapspy/heapspy/internal/symbol/stacks"
	"github.com/heapspy/heapspy/internal/target"
	"github.com/heapspy/heapspy/internal/target/scripts"
)

// phase is what an isolate's one sampler is used for.
type phase int

const (
	// warmUp samples coarsely what stays alive, which finds the caches that start-up fills.
	warmUp phase = iota
	churning
	// hunting samples finely what stays alive.
	hunting
)

const (
	warmUpInterval, churnInterval = 32 << 10, 64 << 10
	// A page is sampled more finely, since one wrapper of a few words may stand for a whole tree of nodes.
	finestInterval, finestInPage = 64, 16
	// A sample costs the target a few microseconds, and about 100 bytes while its object lives. A test
	// may be slowed, but a server under its own load may not.
	samplesInCycles, samplesPerSecond = 300_000, 5_000
	liveSamples                       = 100_000
	// maxKept bounds the looks of a long run.
	maxKept = 64
)

// look is what one isolate held at one moment.
type look struct {
	// at is in cycles, or in seconds that the isolate ran.
	at float64
	levels
	// mark is the number of samples taken so far, dead or alive, or 0 if that is unknown.
	mark float64
	// live is by heap. V8's has only what was allocated in this phase.
	live   map[string]tally
	survey *survey
}

const jsHeap = "js"

// sample is one live object that the sampler knows.
type sample struct {
	stack         stacks.Stack
	size, ordinal float64
	// byEngine is set if no JavaScript was running, as when V8 serves heapspy's calls.
	byEngine bool
}

// tracker gathers the evidence about one isolate.
type tracker struct {
	hunt    *Hunt
	isolate *target.Isolate
	gauge   gauge

	// mu guards the rest.
	mu    sync.Mutex
	phase phase
	// interval is 0 while the sampler is not ours.
	interval float64
	// paused is the time that snapshots took, and longestPause the slowest one's.
	paused, longestPause time.Duration
	// snapshotHeap is the heap's size when the last snapshot was tried.
	snapshotHeap float64
	// early are the looks of the warm-up, and looks those since.
	early, looks []*look
	// churn is all that was allocated from churnFrom on, for churnSpan.
	churn                tally
	churnFrom, churnSpan float64
	// view is the latest snapshot, and samples the profile of the same moment.
	view    *view
	samples []sample
	// viewInterval is the interval of those samples, and engineGain what V8 gained for itself between snapshots.
	viewInterval, engineGain float64
	refs                     map[scripts.Ref]bool
	// whyNoSnapshot says why there are no more snapshots, or none yet.
	whyNoSnapshot string
	hasSlot       bool
	wasm          wasmObjects
	cases         []*caseFile
}

func newTracker(h *Hunt, isolate *target.Isolate) *tracker {
	return &tracker{hunt: h, isolate: isolate, refs: map[scripts.Ref]bool{}}
}

func (t *tracker) locked(work func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	work()
}

func (t *tracker) alive() bool { return t.isolate.Session.Err() == nil }

func (t *tracker) warn(format string, args ...any) {
	t.hunt.recorder.Warn(fmt.Sprintf(format, args...))
}

// patient bounds a call that collects garbage.
func (t *tracker) patient(ctx context.Context) (context.Context, context.CancelFunc) {
	const collectedPerSecond = 10 << 20
	return context.WithTimeoutCause(ctx, patience+time.Duration(t.gauge.get().heap/collectedPerSecond)*time.Second, sampler.ErrSilent)
}

func (t *tracker) newLook() *look {
	at := float64(t.hunt.cycles.Load())
	if !t.hunt.inCycles.Load() {
		at = t.hunt.elapsed() - t.paused.Seconds()
	}
	return &look{at: at, levels: t.gauge.get(), live: map[string]tally{}}
}

func (t *tracker) startWarmUp(ctx context.Context) {
	t.restart(ctx, sampler.Config{Interval: warmUpInterval, Live: true})
}

// restart gives the sampler a new task, and returns what it had.
func (t *tracker) restart(caller context.Context, config sampler.Config) (had *sampler.Profile) {
	ctx, cancel := t.patient(caller)
	defer cancel()
	var err error
	if t.interval > 0 {
		// After a stop by another tool, or by a navigation, the new start still holds.
		if had, err = sampler.Rotate(ctx, t.isolate.Session, config); errors.Is(err, sampler.ErrStopped) {
			err = nil
		}
	} else {
		err = sampler.Start(ctx, t.isolate.Session, config)
	}
	t.interval = float64(config.Interval)
	t.lose(caller, err)
	return had
}

// lose gives up the sampler after an error, until the next restart.
func (t *tracker) lose(ctx context.Context, err error) {
	if err != nil && ctx.Err() == nil && t.alive() {
		t.interval = 0
		t.warn("the functions that allocate in %s may be unknown: %v", t.isolate.Name(), err)
	}
}

func (t *tracker) startChurn(ctx context.Context) {
	l := t.newLook()
	interval := int64(churnInterval)
	if !t.hunt.inCycles.Load() {
		interval = sampler.DefaultInterval
	}
	l.live[jsHeap] = tallyOf(t.digest(t.restart(ctx, sampler.Config{Interval: interval})))
	t.early, t.phase, t.churnFrom = append(t.early, l), churning, l.at
}

// startHunting samples as finely as the isolate's pace allows for the rest of the run.
func (t *tracker) startHunting(ctx context.Context, l *look, ahead float64) {
	// The pace is known only from the profile that ends the phase before, so this start is provisional.
	had := t.digest(t.restart(ctx, sampler.Config{Interval: churnInterval, Live: true}))
	interval := 1024.0
	if t.phase == churning && l.at > t.churnFrom {
		t.churn, t.churnSpan = tallyOf(had), l.at-t.churnFrom
		interval = t.fineInterval(l, ahead)
	}
	if t.phase = hunting; t.interval > 0 {
		t.restart(ctx, sampler.Config{Interval: cmp.Or(t.hunt.options.Interval, int64(interval)), Live: true})
	}
}

func (t *tracker) fineInterval(l *look, ahead float64) float64 {
	allocated := t.churn.total().bytes / t.churnSpan * ahead
	budget := samplesPerSecond * ahead
	if t.hunt.inCycles.Load() {
		budget = max(samplesInCycles, 1000*ahead)
	}
	// At worst all that the heap holds is replaced, and it goes on growing as it did.
	growth := max(0, l.heap-t.early[len(t.early)-1].heap) / t.churnSpan * ahead
	finest := float64(finestInterval)
	if t.isolate.Kind.HasDOM() {
		finest = finestInPage
	}
	return math.Ceil(max(finest, allocated/budget, min(allocated, l.heap+growth)/liveSamples))
}

// afterReading reads the sampler whenever the heap has grown much, since a target that dies of its
// leak takes its samples with it.
func (t *tracker) afterReading(ctx context.Context) {
	now, looks := t.gauge.get(), t.phaseLooks()
	if t.phase == churning || t.interval == 0 {
		return
	}
	if len(*looks) == 0 || now.total() > (*looks)[len(*looks)-1].total()*1.25+2<<20 {
		t.glance(ctx)
	}
	// Growth that nothing foretold must not make the samples a burden too.
	if t.phase == hunting && (now.heap-t.looks[0].heap)/t.interval > 5*liveSamples {
		t.restart(ctx, sampler.Config{Interval: int64(min(t.interval*32, sampler.MaxInterval)), Live: true})
		t.early = t.looks
		t.looks = []*look{t.newLook()}
		for _, l := range t.early {
			l.mark = 0
		}
	}
}

func (t *tracker) phaseLooks() *[]*look {
	if t.phase == hunting {
		return &t.looks
	}
	return &t.early
}

// glance is a look with no snapshot.
func (t *tracker) glance(ctx context.Context) {
	if t.phase == churning {
		return
	}
	l := t.newLook()
	if _, ok := t.readSampler(ctx, l, t.sendRead()); ok {
		t.readHeaps(ctx, l)
		t.keep(l)
	}
}

// keep adds a look. Of those at one moment, one with a snapshot wins, or else the last.
func (t *tracker) keep(l *look) {
	looks := t.phaseLooks()
	if n := len(*looks); n > 0 && (*looks)[n-1].at >= l.at {
		if (*looks)[n-1].survey == nil || l.survey != nil {
			(*looks)[n-1] = l
		}
		return
	}
	if len(*looks) == maxKept {
		spare := 1 + slices.IndexFunc((*looks)[1:], func(l *look) bool { return l.survey == nil })
		*looks = slices.Delete(*looks, spare, spare+1)
	}
	*looks = append(*looks, l)
}

// markElements sizes an array that the sampler all but never misses.
func (t *tracker) markElements() float64 {
	// The array is told from other samples by its size, so it must stay larger than common objects.
	const fewest, most = 192, 1 << 20
	return min(max(math.Ceil(3*t.interval), fewest), most)
}

// sendRead asks for the live samples. The array that it holds meanwhile is the newest of them, and so
// tells by its ordinal how much the program has allocated.
func (t *tracker) sendRead() func(context.Context, any) error {
	const group = "heapspy-mark"
	session := t.isolate.Session
	if t.interval == 0 {
		return nil
	}
	if t.phase == hunting {
		expression := fmt.Sprintf("new Array(%.0f)\n//# sourceURL=%smark", t.markElements(), scripts.OwnScheme)
		session.Send("Runtime.evaluate", map[string]any{"expression": expression, "objectGroup": group, "silent": true})
		defer session.Send("Runtime.releaseObjectGroup", map[string]string{"objectGroup": group})
	}
	return session.Send("HeapProfiler.getSamplingProfile", nil)
}

func (t *tracker) readSampler(caller context.Context, l *look, wait func(context.Context, any) error) (samples []sample, ok bool) {
	if wait == nil {
		return nil, true
	}
	ctx, cancel := t.patient(caller)
	defer cancel()
	var reply struct{ Profile sampler.Profile }
	if err := wait(ctx, &reply); err != nil || reply.Profile.Head == nil {
		t.lose(caller, err)
		return nil, false
	}
	samples = t.digest(&reply.Profile)
	if t.phase == hunting {
		// An element takes 4 bytes in Chrome, and 8 in Node.
		for i, s := range slices.Backward(samples) {
			if elements := t.markElements(); s.size >= 4*elements && s.size <= 8*elements+128 {
				l.mark, samples = s.ordinal, slices.Delete(samples, i, i+1)
				break
			}
		}
	}
	l.live[jsHeap] = tallyOf(samples)
	return samples, true
}

// digest lists a profile's samples, the oldest first.
func (t *tracker) digest(profile *sampler.Profile) (samples []sample) {
	if profile == nil {
		return nil
	}
	for _, ref := range profile.Scripts() {
		t.refs[ref] = true
	}
	stackOf := map[int]stacks.Stack{}
	byEngine := map[int]bool{}
	profile.Stacks(&t.hunt.stacks, t.isolate.Scripts, func(node *sampler.Node, stack stacks.Stack) {
		stackOf[node.ID], byEngine[node.ID] = stack, strings.HasPrefix(node.CallFrame.FunctionName, "(")
	})
	for _, s := range profile.Samples {
		if stack, ok := stackOf[s.NodeID]; ok {
			samples = append(samples, sample{stack, s.Size, s.Ordinal, byEngine[s.NodeID]})
		}
	}
	slices.SortFunc(samples, func(a, b sample) int { return cmp.Compare(a.ordinal, b.ordinal) })
	return samples
}

func tallyOf(samples []sample) tally {
	sums := tally{}
	for _, s := range samples {
		sums[s.stack] = sums[s.stack].plus(amount{count: 1, bytes: s.size})
	}
	return sums
}

func (t tally) total() (sum amount) {
	for _, a := range t {
		sum = sum.plus(a)
	}
	return sum
}
