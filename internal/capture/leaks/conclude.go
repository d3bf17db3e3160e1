package leaks

import (
	"context"
	"maps"
	"time"

	"github.com/heapspy/heapspy/internal/analysis/leak"
	"github.com/heapspy/heapspy/internal/analysis/trend"
)

const (
	// quickHeap is one that is worth waiting for after Ctrl-C.
	quickHeap = 5 * time.Second
	// idleBytes a second is what a program allocates when it does nothing but answer heapspy.
	idleBytes = 16 << 10
	// statusAborted is 128 plus SIGABRT, which is how Node ends when it runs out of heap.
	statusAborted = 134
)

// Conclude takes a last checkpoint if the run was cut short, and completes the evidence. The target must not be
// finished yet. If ctx ends, the evidence is what there is. It returns the text of the files that are not on disk.
func (r *Run) Conclude(ctx context.Context) (sources map[string][]byte) {
	wasOpen := r.schedule.open
	if !r.schedule.done() {
		r.lastCheckpoint(ctx)
	}
	if r.inCycles.Load() {
		r.eachAlive(func(t *tracker) { t.rest(ctx) })
	}
	r.noteAbort(ctx)
	r.noteKill()
	r.each(func(t *tracker) { t.publish(ctx, true) })
	if wasOpen && r.cutShort == leak.Interrupted {
		// That is how such a run is meant to end.
		r.cutShort = ""
	}
	r.publish(r.cutShort)
	r.watchInsertions(ctx)
	sources = map[string][]byte{}
	for _, t := range r.allTrackers() {
		t.locked(func() {
			t.warnOfGaps()
			maps.Copy(sources, t.resolved.Sources)
		})
	}
	return sources
}

// IsOpen reports a run that had no planned end.
func (r *Run) IsOpen() bool { return r.schedule.open }

func (r *Run) lastCheckpoint(ctx context.Context) {
	r.schedule.heapsAt = nil
	isWorthIt := false
	for _, t := range r.allTrackers() {
		t.locked(func() {
			isNewer := len(t.summaries) > 0 && t.now().At > t.summaries[len(t.summaries)-1].At
			canWait := t.longestStall < quickHeap || r.schedule.open
			if t.alive() && isNewer && canWait {
				isWorthIt = true
			}
		})
	}
	if isWorthIt {
		r.checkpoint(ctx, 0)
	} else {
		r.eachAlive(func(t *tracker) { t.readSamplers(ctx) })
	}
}

// rest lets the program idle, and notes which of the growing objects die meanwhile.
func (t *tracker) rest(ctx context.Context) {
	seconds := (&leak.Isolate{Heaps: t.heaps, Limit: t.levels().limit}).Rest()
	if seconds == 0 || t.interval == 0 || t.starts != t.heapSamples.Start {
		return
	}
	t.run.setStatus("waiting for pending work to end")
	select {
	case <-time.After(time.Duration((seconds - t.run.recorder.Now() + t.heapEnded) * float64(time.Second))):
	case <-ctx.Done():
		return
	}
	if after, ok := t.sendRead()(ctx, &leak.Checkpoint{}); ok {
		t.heaps.NoteRest(t.heapSamples.Live, after.Live)
	}
}

// noteAbort takes a launched Node that aborted after it had filled much of its heap to have run out of it.
// V8's limit includes a young generation that a leak cannot use, and that may be larger than the rest.
func (r *Run) noteAbort(ctx context.Context) {
	const filledShare, exitTime = 0.2, 2 * time.Second
	if r.cutShort != leak.TargetEnded {
		return
	}
	select {
	case <-r.target.Done():
	case <-time.After(exitTime):
	case <-ctx.Done():
	}
	if status, own := r.target.ExitStatus(); own && status == statusAborted {
		r.each(func(t *tracker) {
			now := t.levels()
			t.outOfMemory = now.limit > 0 && now.heap-now.first > filledShare*now.limit
		})
	}
}

// noteKill takes a main process that vanished with little of its memory left to have been killed for that.
func (r *Run) noteKill() {
	const usedUp, littleRoom = 4, 256 << 20
	if r.cutShort != leak.TargetEnded || r.room.first == 0 || r.room.last >= min(r.room.first/usedUp, littleRoom) {
		return
	}
	r.each(func(t *tracker) {
		if t.number == 0 && !t.alive() && !t.gaveNotice.Load() {
			t.outOfMemory = true
		}
	})
}

func (t *tracker) warnOfGaps() {
	name, hasEnough := t.isolate.Name(), t.heaps != nil && len(t.heaps.Checkpoints) >= leak.MinHeaps
	switch {
	case t.whyNoHeap == "":
	case hasEnough:
		t.warn("the last snapshots of %s were left out, because %s", name, t.whyNoHeap)
	case t.number == 0 || t.levels().readings >= trend.MinReadings:
		t.warn("%s was judged without snapshots, because %s. Retainer chains and classes are missing, and a small leak can be missed",
			name, t.whyNoHeap)
	}
	if t.isIdle() {
		t.warn("%s was all but idle, and a leak shows only while the code that has it runs; "+
			"put it under load, or give --eval or --exec", name)
	}
	for _, warning := range t.resolved.Warnings {
		t.run.recorder.Warn(warning)
	}
}

func (t *tracker) isIdle() bool {
	isObservedAlone := !t.run.inCycles.Load() && t.run.numbers.Load() == 1
	if !isObservedAlone || len(t.readings) < 2 || len(t.churned) > 0 {
		return false
	}
	first, last := t.readings[0], t.readings[len(t.readings)-1]
	return last.Work > 0 && last.Work*t.interval < idleBytes*(last.At-first.At)
}
