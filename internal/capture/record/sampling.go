package record

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/heapspy/heapspy/cdpclient"
	"github.com/heapspy/heapspy/internal/capture/sampler"
	"github.com/heapspy/heapspy/internal/heap"
	"github.com/heapspy/heapspy/internal/target"
	"github.com/heapspy/heapspy/internal/units"
)

// signalGap is how soon after a signal an end is taken to be the signal's doing, with nothing lost.
const signalGap = time.Second

// Sampling is the Source that runs V8's sampler in every isolate.
type Sampling struct {
	run      *Run
	adaptive bool
	// interval is set where it is not the run's.
	interval int64

	mu     sync.Mutex
	active map[*target.Isolate]*sampled
	// The rest is about the isolates that are done.
	bytes   int64
	windows int
	failure error
}

type sampled struct {
	*sampler.Recording
	// saved is when it was last read for fear of its end.
	saved time.Time
	marks *marker
	// leftBehind is what it had at its last navigation.
	leftBehind int64
}

// NewSampling samples at the run's interval. If adaptive, that widens while an isolate allocates fast.
func NewSampling(run *Run, adaptive bool) *Sampling {
	return &Sampling{run: run, adaptive: adaptive, active: map[*target.Isolate]*sampled{}}
}

// NewSamplingBeside is for a run whose interval is another source's. V8's sampler keeps its own.
func NewSamplingBeside(run *Run) *Sampling {
	s := NewSampling(run, true)
	s.interval = sampler.DefaultInterval
	return s
}

// Hooks implements Source.
func (s *Sampling) Hooks() target.Hooks {
	return target.Hooks{Attached: s.begin, Ending: s.ending, Gone: func(i *target.Isolate) { s.finish(context.Background(), i) }}
}

// Bytes implements Source.
func (s *Sampling) Bytes() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	total := s.bytes
	for _, recording := range s.active {
		total += recording.Bytes()
	}
	return total
}

// Collect implements Source.
func (s *Sampling) Collect(context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.windows > 0:
		return nil
	case errors.Is(s.failure, cdpclient.ErrClosed):
		return errors.New("the target ended before anything was read; it was killed, or the connection was cut")
	case s.failure != nil:
		return fmt.Errorf("nothing could be read: %w", s.failure)
	}
	return errors.New("no isolate was recorded")
}

// Mark labels what the isolate allocates from now on. It costs the isolate a collection.
func (s *Sampling) Mark(ctx context.Context, i *target.Isolate, name string) {
	if recording := s.of(i); recording != nil {
		recording.Mark(ctx, i.Masked(name))
	}
}

func (s *Sampling) of(i *target.Isolate) *sampled {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.active[i]
}

func (s *Sampling) begin(ctx context.Context, i *target.Isolate) error {
	var marks *marker
	if s.run.Mode == heap.Alloc {
		marks = followMarks(ctx, i, func(ctx context.Context, name string) { s.Mark(ctx, i, name) })
	}
	recording, err := sampler.Begin(ctx, sampler.Job{
		Session: i.Session, Scripts: i.Scripts, Set: &s.run.Set, Origin: s.run.Start(), Adaptive: s.adaptive,
		Config: sampler.Config{Interval: cmp.Or(s.interval, s.run.Interval), Live: s.run.Mode == heap.Live},
		Labels: func() heap.Labels {
			labels := LabelsOf(i)
			labels.Interval = s.interval
			return labels
		},
	})
	if err != nil {
		marks.leave()
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.active[i] = &sampled{Recording: recording, marks: marks}
	return nil
}

func (s *Sampling) ending(ctx context.Context, i *target.Isolate, ending target.Ending) {
	switch recording := s.of(i); {
	case recording == nil:
	case ending.Final():
		s.finish(ctx, i)
	case ending == target.Signalled:
		recording.Save(ctx)
		recording.saved = time.Now()
	case ending == target.Filling:
		recording.Save(ctx)
	case ending == target.Navigating:
		recording.Restart(ctx)
		recording.saved = time.Now()
		recording.leftBehind = recording.Bytes()
	}
}

func (s *Sampling) finish(ctx context.Context, i *target.Isolate) {
	recording := s.of(i)
	if recording == nil {
		return
	}
	recording.marks.leave()
	outcome := recording.Finish(ctx)
	switch missing := outcome.Missing.Seconds(); {
	case outcome.Err == nil:
	case !errors.Is(outcome.Err, cdpclient.ErrClosed):
		i.Warn("%.1fs of %s is missing: %v", missing, i, outcome.Err)
	case time.Since(recording.saved) > signalGap:
		i.Warn("%s ended before it could be read once more, so its last %.1fs is missing", i, missing)
	}
	const notableShare = 20
	if s.run.Mode == heap.Live && recording.leftBehind > recording.Bytes()/notableShare {
		i.Warn("%s of %s was alive when it left a document, and has probably been freed since: "+
			"V8 follows no sample across a navigation. heapspy watch shows what stays", units.Bytes(recording.leftBehind), i)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.active, i)
	s.bytes += recording.Bytes()
	s.windows += outcome.Windows
	s.failure = cmp.Or(s.failure, outcome.Err)
}
