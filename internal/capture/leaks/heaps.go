package leaks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/heapspy/heapspy/internal/analysis/leak"
	"github.com/heapspy/heapspy/internal/analysis/trend"
	"github.com/heapspy/heapspy/internal/capture/snapshot"
	"github.com/heapspy/heapspy/internal/symbol"
)

const (
	// maxWithHeaps bounds the isolates whose heaps are taken. Others are judged by their readings.
	maxWithHeaps = 24
	// smallHeap is one whose collection takes a tenth of a second, and whose snapshot takes a few seconds.
	smallHeap = 48 << 20
	// slowestSnapshot, in bytes a second, is far below any real pace. It only ends the wait for a target that hangs.
	slowestSnapshot = 256 << 10
)

// chooseWay decides between V8's snapshots and copies. Heaps that were taken in different ways are not compared,
// so it picks copies for a heap that may outgrow its snapshots within the run.
func (r *Run) chooseWay(ctx context.Context) {
	main := r.target.Main()
	keepsToV8 := r.warmedUp.Load() && !r.copies
	if main == nil || r.options.NoSnapshot || keepsToV8 {
		return
	}
	options := snapshot.Options{Via: r.options.Via, MaxStall: snapshot.StallBudget, MayOverrun: true}
	switch {
	case r.schedule.open, r.copies, r.mayFragment():
		options.MaxStall = time.Nanosecond
	case !r.inCycles.Load():
		// The heaps may grow, and those of a cluster are taken at once, on cores that they share.
		options.MaxStall /= time.Duration(2 * max(len(r.allTrackers()), 1))
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	cost, err := snapshot.Choose(ctx, main, options)
	r.copies = err == nil && cost.Via == snapshot.Copy
	isLarge := cost.Heap > smallHeap || r.sparing.Load()
	r.sparing.Store(r.copies && !r.inCycles.Load() && isLarge)
}

// mayFragment reports free space in malloc that has risen so far. V8's snapshot would leave so much more
// of it that the rise could not be followed, and a copy leaves none.
func (r *Run) mayFragment() bool {
	const notable = 4 << 20
	return slices.ContainsFunc(r.recorder.Series(), func(s trend.Series) bool {
		return s.Metric == trend.MallocFree && s.Last-s.First > notable
	})
}

// heapOptions hold a program that heapspy neither launched nor drives to the budget of a stall.
func (r *Run) heapOptions(via snapshot.Via) snapshot.Options {
	options := snapshot.Options{Via: via, Force: r.options.ForceSnapshot}
	if !r.options.Launched && !r.options.Plan.HasAction() {
		options.MaxStall = snapshot.StallBudget
	}
	return options
}

// checkpoint takes the heap of every isolate that can afford it, reads the samplers, and writes the evidence.
func (r *Run) checkpoint(ctx context.Context, ahead float64) {
	r.chooseWay(ctx)
	defer r.watcher.Pause()()
	via := r.options.Via
	if r.copies {
		via = snapshot.Copy
	}
	if r.sparing.Load() {
		// heapspy may share the service's memory, and its next heap may be hours away.
		defer debug.FreeOSMemory()
	}
	round := snapshot.NewRound(r.heapOptions(via))
	defer round.Close()
	r.warmedUp.Store(true)
	r.eachAlive(func(t *tracker) { t.checkpoint(ctx, round, ahead) })
	r.publish(leak.Unfinished)
}

func (t *tracker) checkpoint(ctx context.Context, round *snapshot.Round, ahead float64) {
	now := t.now()
	sendRead := sync.OnceValue(t.sendRead)
	var taken *snapshot.Heap
	if t.wantsHeap() {
		// A call that is sent once V8 is under way is answered before the program runs again.
		taken = t.takeHeap(ctx, round, func(snapshot.Progress) {
			if t.phase == fine {
				sendRead()
			}
		})
	}
	isLost := taken == nil && !t.alive()
	if ctx.Err() != nil || isLost {
		return
	}
	var heap *leak.Heap
	if taken != nil {
		taken.Graph.Mask = t.run.options.Mask
		heap = leak.Summarize(taken.Graph, t.runtime())
	}
	if heap != nil && t.run.sparing.Load() {
		now.Heap = heap.Bytes()
		now.Buffers = 0
	}
	samples := t.samplesOf(ctx, taken, sendRead, &now)
	if t.phase != fine {
		t.startFine(ctx, now, ahead)
		samples = leak.Samples{Interval: t.interval, Start: t.starts}
		// What the warm-up left in other heaps is no part of their growth.
		clear(t.others)
	}
	t.readOthers(ctx, now)
	if heap != nil {
		heap.Checkpoint = now
		heap.SetSamples(samples)
		t.compare(ctx, heap, taken)
		t.heapSamples = samples
	}
	if len(t.readings) > 1 && (t.hasSlot || !t.late) {
		t.publish(ctx, false)
	}
}

// samplesOf gives the live samples of a checkpoint: from the copy, which ties them to their objects, or else from V8.
func (t *tracker) samplesOf(ctx context.Context, taken *snapshot.Heap, sendRead func() pendingRead, now *leak.Checkpoint) leak.Samples {
	isCopy := taken != nil && taken.Via == snapshot.Copy
	canBeRead := isCopy || !t.run.sparing.Load()
	if t.phase != fine || !canBeRead {
		return leak.Samples{}
	}
	var samples leak.Samples
	ok := true
	if !t.run.sparing.Load() {
		samples, ok = sendRead()(ctx, now)
	}
	if isCopy && taken.Profile != nil {
		samples = t.digest(taken.Profile)
		ok = true
		samples.Objects = taken.Sampled
	}
	if ok {
		t.keep(*now, samples)
	}
	return samples
}

func (t *tracker) wantsHeap() bool {
	r, now := t.run, t.levels()
	had, left := len(t.summaries), len(r.schedule.heapsAt)
	tooFewLeft := !r.schedule.open && left+1 < leak.MinHeaps
	isLastButOne := left == 1 && !r.schedule.open && had >= leak.MinHeaps-1
	switch {
	case r.options.NoSnapshot:
		t.whyNoHeap = "--no-snapshot was given"
	case had == 0 && (now.readings == 0 || tooFewLeft):
		t.whyNoHeap = cmp.Or(t.whyNoHeap, "it was not there for long enough")
	case isLastButOne && now.heap > smallHeap && t.via == snapshot.V8:
		// A large heap is spared the snapshot just before the end.
	case !t.hasSlot && r.slots.Add(1) > maxWithHeaps:
		t.whyNoHeap = fmt.Sprintf("only %d isolates get them; choose with --only", maxWithHeaps)
	default:
		t.hasSlot, t.whyNoHeap = true, ""
		return true
	}
	return false
}

// takeHeap returns nil, and notes why, if no heap could be had.
func (t *tracker) takeHeap(caller context.Context, round *snapshot.Round, underWay func(snapshot.Progress)) *snapshot.Heap {
	r, size := t.run, t.levels().heap
	lock := r.large.RLocker()
	if size > smallHeap/4 {
		lock = &r.large
	}
	lock.Lock()
	defer lock.Unlock()
	limit := 3*callTimeout + time.Duration(size/slowestSnapshot)*time.Second
	ctx, cancel := context.WithTimeoutCause(caller, limit, errors.New("it took too long"))
	defer cancel()
	r.setStatus("taking the heap of " + t.isolate.Name())
	t.peakAtHeap = t.levels().peak
	request := snapshot.Request{Progress: underWay, KeepDOMIDs: t.isolate.Kind.HasDOM()}
	taken, err := round.Take(ctx, t.isolate, request)
	mayFallBack := r.copies && r.options.Via != snapshot.Copy && t.via != snapshot.Copy
	if err != nil && mayFallBack {
		copyErr := err
		taken, err = snapshot.Take(ctx, t.isolate, r.heapOptions(snapshot.V8), request)
		if err != nil {
			err = fmt.Errorf("%w, and %w", copyErr, err)
		}
	}
	if err != nil {
		if caller.Err() == nil && (t.alive() || t.isolate.Parent == nil) {
			t.whyNoHeap = err.Error()
		}
		return nil
	}
	if taken.Via == snapshot.V8 {
		r.recorder.Add(trend.TypeDisturbance, "", nil)
	}
	if taken.Via != t.via {
		t.via, t.summaries = taken.Via, nil
	}
	t.lastStall = taken.Stall
	t.stalled += taken.Stall
	t.longestStall = max(t.longestStall, taken.Stall)
	t.heapEnded = r.recorder.Now()
	return taken
}

// compare turns the latest heaps into evidence, while the last one still has its graph.
func (t *tracker) compare(ctx context.Context, heap *leak.Heap, taken *snapshot.Heap) {
	earlier := t.earlierSummaries(heap.At)
	t.summaries = append(slices.Clone(earlier), heap.Summary)
	if len(earlier) == 0 {
		return
	}
	t.run.setStatus("comparing the heaps of " + t.isolate.Name())
	isRising := slices.ContainsFunc(t.run.recorder.Series(), func(s trend.Series) bool {
		isJavaScripts := s.Metric == trend.JSHeap || s.Metric == trend.ArrayBuffers
		return s.Target == t.isolate.Name() && s.Verdict == trend.Growing && isJavaScripts
	})
	comparison := leak.Compare(earlier, heap, t.run.clock(), isRising)
	// The verdict may come from this comparison, or it is only kept in case the run is cut short.
	mayDecideEarly := len(t.summaries) >= leak.MinHeaps && t.run.mayEnd()
	decides := t.run.schedule.done() || mayDecideEarly
	script := func(id uint32) *symbol.Script {
		return t.isolate.Scripts.Script(symbol.ScriptRef{ID: strconv.FormatUint(uint64(id), 10), URL: heap.Graph.ScriptNames()[id]})
	}
	if decides {
		t.loadScripts(ctx)
	}
	if decides && len(comparison.Growths) > 0 {
		heap.Graph.RestoreNames(ctx, t.run.options.Names, script)
	}
	comparison.Describe(leak.Scripts{Stacks: &t.stacks, ByID: func(id uint32) *symbol.Script {
		t.scripts[symbol.ScriptRef{ID: strconv.FormatUint(uint64(id), 10), URL: heap.Graph.ScriptNames()[id]}] = true
		return script(id)
	}})
	onlyLengths := !decides && taken.Via == snapshot.V8 && len(t.summaries) < leak.MinHeaps
	comparison.Answer(t.ask(ctx, taken, comparison.Questions(onlyLengths)), float64(time.Now().UnixMilli()))
	if decides {
		t.loadScripts(ctx)
	}
	comparison.ReadSources(t.ownSources())
	var tied *leak.Heap
	if decides && len(comparison.Growths) > 0 {
		tied = t.copyForBlame(ctx)
	}
	t.names = nil
	comparison.Blame(t.resolve(ctx), tied)
	t.heaps = comparison.Heaps
	t.canFindObjects = taken.Via == snapshot.V8 && (t.runtime() == leak.Node || !hasWasmTable(heap.Graph))
	if t.run.options.OnHeap == nil {
		return
	}
	if taken.Via == snapshot.Copy {
		heap.Graph.SetStacks(heap.SampledStacks(t.resolve(ctx)))
	}
	t.run.options.OnHeap(t.isolate.Name(), heap.Graph)
}

// copyForBlame adds a copy to V8's snapshots, since only that says which object each sample is. It is nil if none can be had.
func (t *tracker) copyForBlame(ctx context.Context) *leak.Heap {
	mayCopy := t.run.options.Via != snapshot.V8 && t.runtime() == leak.Node
	if t.via != snapshot.V8 || !mayCopy || t.interval == 0 {
		return nil
	}
	taken, err := snapshot.Take(ctx, t.isolate, snapshot.Options{Via: snapshot.Copy}, snapshot.Request{})
	if err != nil || taken.Profile == nil {
		return nil
	}
	heap, samples := leak.Summarize(taken.Graph, leak.Node), t.digest(taken.Profile)
	samples.Objects = taken.Sampled
	heap.SetSamples(samples)
	return heap
}

// mayEnd reports whether the run may have no later checkpoint than this one.
func (r *Run) mayEnd() bool {
	isAtEarlyEnd := r.inCycles.Load() && r.options.Plan.Cycles == 0 && r.cycles.Load() == earlyEnd
	return r.schedule.open || isAtEarlyEnd
}

// earlierSummaries picks those to compare a new heap with.
func (t *tracker) earlierSummaries(at float64) []*leak.Summary {
	// An interrupt can come just after a heap, and an open run's first heaps lie in its warm-up.
	const shortestStretch, warmUpShare = 0.05, 1.0 / 6
	earlier := slices.DeleteFunc(slices.Clone(t.summaries), func(s *leak.Summary) bool {
		isTooClose := t.run.cutShort != "" && !t.run.inCycles.Load() && at-s.At < shortestStretch*(at-t.summaries[0].At)
		return s.At >= at || isTooClose
	})
	earlier = earlier[max(0, len(earlier)+1-leak.MaxHeaps):]
	if len(earlier) >= leak.MinHeaps && earlier[0].At < warmUpShare*at {
		return earlier[1:]
	}
	return earlier
}
