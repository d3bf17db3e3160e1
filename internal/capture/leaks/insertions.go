package leaks

import (
	"context"
	"time"

	"github.com/heapspy/heapspy/internal/analysis/leak"
	"github.com/heapspy/heapspy/internal/capture/insertions"
)

const (
	// idleWatch is how long a page's counts are watched where there is no action to repeat.
	idleWatch = 3 * time.Second
	// longestWatch ends the wait for an action that hangs.
	longestWatch = time.Minute
)

// watchInsertions runs the action again with each leak's holder watched, to find the code that adds to it.
// A program that heapspy does not drive has none of its own objects touched.
func (r *Run) watchInsertions(ctx context.Context) {
	evidence, err := leak.ReadEvidence(r.recorder.History)
	if err != nil || r.cutShort != "" {
		return
	}
	findings := leak.Judge(evidence)
	watches := map[*tracker]*insertions.Watch{}
	cycles := 0
	for _, t := range r.allTrackers() {
		subjects, needed := findings.ToWatch(t.isolate.Name())
		var watched []leak.Watched
		t.locked(func() { watched = t.toWatch(subjects) })
		if len(watched) > 0 && t.alive() {
			watches[t] = insertions.Start(ctx, t.isolate, watched)
			cycles = max(cycles, needed)
		}
	}
	if len(watches) == 0 {
		return
	}
	r.setStatus("watching what adds to the leak")
	r.work(ctx, cycles)
	for t, watch := range watches {
		traces := watch.Stop(ctx, r.options.Names)
		r.recorder.Add(leak.TypeInsertions, t.isolate.Name(), leak.SummarizeTraces(traces, r.options.Mask))
	}
}

func (t *tracker) toWatch(subjects []leak.Subject) (all []leak.Watched) {
	for _, subject := range subjects {
		var watched leak.Watched
		switch {
		case subject.Metric != "" && t.runtime() == leak.Browser:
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
