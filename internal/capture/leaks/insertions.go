package leaks

import (
	"context"
	"slices"
	"time"

	"github.com/heapspy/heapspy/internal/analysis/leak"
	"github.com/heapspy/heapspy/internal/analysis/trend"
	"github.com/heapspy/heapspy/internal/capture/insertions"
	"github.com/heapspy/heapspy/internal/capture/snapshot"
)

const (
	// idleWatch is how long a page's counts are watched where there is no action to repeat.
	idleWatch = 3 * time.Second
	// longestWatch ends the wait for an action that hangs.
	longestWatch = time.Minute
	// longestStallForIDs is what the line that adds to a leak is worth, in a program that heapspy drives.
	longestStallForIDs = 10 * time.Second
)

// watchInsertions runs the action again with each leak's holder watched, to find the code that adds to it.
// A program that heapspy does not drive has none of its own objects touched.
func (r *Run) watchInsertions(ctx context.Context) {
	if r.cutShort != "" {
		return
	}
	// The second look samples too. That costs more, and is only for the leaks whose stacks have no code of the program's.
	for _, withSampler := range []bool{false, true} {
		evidence, err := leak.ReadEvidence(r.recorder.History)
		if err != nil || ctx.Err() != nil {
			return
		}
		r.watchOnce(ctx, leak.Judge(evidence), withSampler)
	}
}

func (r *Run) watchOnce(ctx context.Context, findings *leak.Findings, withSampler bool) {
	watches := map[*tracker]*insertions.Watch{}
	cycles := 0
	for _, t := range r.allTrackers() {
		subjects, needed := findings.ToWatch(t.isolate.Name(), withSampler)
		t.locked(func() {
			t.findHolders(ctx, subjects)
			watched := t.toWatch(subjects)
			interval := int64(0)
			if withSampler {
				interval = t.watchInterval(needed)
			}
			lacksSampler := withSampler && interval == 0
			if len(watched) > 0 && t.alive() && !lacksSampler {
				watches[t] = insertions.Start(ctx, t.isolate, watched, interval)
				cycles = max(cycles, needed)
			}
		})
	}
	if len(watches) == 0 {
		return
	}
	r.setStatus("watching what adds to the leak")
	r.work(ctx, cycles)
	for t, watch := range watches {
		found := leak.SummarizeTraces(watch.Stop(ctx, r.options.Names), r.options.Mask)
		event := trend.Event{Type: leak.TypeInsertions, Second: r.recorder.Now(), Target: t.isolate.Name()}
		if withSampler {
			event.Key = "sampled"
		}
		r.recorder.AddEvent(event, found)
	}
}

// watchInterval keeps the samples of so many cycles few, since V8 holds them all. It is 0 if the sampler is not ours.
func (t *tracker) watchInterval(cycles int) int64 {
	const finest, coarsest, mostSamples = 256, 16 << 10, 100_000
	if t.interval == 0 || t.heaps == nil || !t.run.inCycles.Load() {
		return 0
	}
	first, last := t.heaps.Checkpoints[0], t.heaps.Checkpoints[len(t.heaps.Checkpoints)-1]
	bytesPerCycle := (last.Work - first.Work) * t.interval / (last.At - first.At)
	interval := max(finest, int64(bytesPerCycle)*int64(cycles)/mostSamples)
	if interval > coarsest {
		// Few small functions would be seen.
		return 0
	}
	return interval
}

// findHolders takes one of V8's snapshots after a run of copies, if that is brief, since only it gives ids that the isolate knows.
func (t *tracker) findHolders(ctx context.Context, subjects []leak.Subject) {
	r := t.run
	hasGrowth := slices.ContainsFunc(subjects, func(s leak.Subject) bool { return s.Metric == "" })
	mayAskV8 := r.action != nil && r.options.Via != snapshot.Copy && t.alive()
	lacksIDs := t.via == snapshot.Copy && !t.canFindObjects
	if !hasGrowth || !mayAskV8 || !lacksIDs {
		return
	}
	r.setStatus("looking for the leak's holder in " + t.isolate.Name())
	ctx, cancel := context.WithTimeout(ctx, longestWatch)
	defer cancel()
	taken, err := snapshot.Take(ctx, t.isolate, snapshot.Options{Via: snapshot.V8, MaxStall: longestStallForIDs}, snapshot.Request{})
	if err != nil {
		return
	}
	t.longestStall = max(t.longestStall, taken.Stall)
	t.publish(ctx, true)
	heap := leak.Summarize(taken.Graph, t.runtime())
	for _, g := range t.heaps.Growths {
		g.Watched = heap.Find(g)
	}
	t.canFindObjects = true
}

func (t *tracker) toWatch(subjects []leak.Subject) (all []leak.Watched) {
	for _, subject := range subjects {
		var watched leak.Watched
		switch {
		case subject.Metric != "":
		case subject.Metric == "" && t.run.action != nil && t.canFindObjects:
			watched = t.heaps.Growths[subject.Growth].Watched
		default:
			continue
		}
		watched.Subject = subject
		all = append(all, watched)
	}
	return all
}

// work lets the program add to its leaks. The verdict stands whatever comes of it.
func (r *Run) work(ctx context.Context, cycles int) {
	ctx, cancel := context.WithTimeout(ctx, longestWatch)
	defer cancel()
	if r.action == nil {
		select {
		case <-time.After(idleWatch):
		case <-ctx.Done():
		}
		return
	}
	for range cycles {
		if err := r.action(ctx); err != nil {
			r.recorder.Warn("the line that adds to the leak may be missing, because one more cycle failed: " + err.Error())
			return
		}
	}
}
