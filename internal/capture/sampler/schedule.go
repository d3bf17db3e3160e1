package sampler

import (
	"context"
	"time"
)

// V8 tells no rate of allocation without a costly read. The heap's size costs nothing, and hints at it.
const (
	// burstBytes of movement in the heap's size end a window that was planned for a quiet target.
	burstBytes = 16 << 20
	burstPoll  = 500 * time.Millisecond
	// burstFade is the part of earlier movement that still counts at the next poll, so that only a burst adds up.
	burstFade = 0.8
	// A burst ends no window before it has lasted this many times the cost of reading it.
	burstCostShare = 10

	// The rate is guessed from the heap's growth over a few short steps, each too short for a scavenge as a rule.
	guessSteps = 4
	guessStep  = 4 * time.Millisecond
)

func (r *Recording) adapts() bool { return r.job.Adaptive && !r.job.Live }

// nextInterval is that of the window which starts before the current one is read. At the first read no rate is
// known, so it guesses one where a wrong guess is cheap to correct. A right guess saves the target a collection.
func (r *Recording) nextInterval(ctx context.Context, req request) int64 {
	expected := r.pace
	isWaitedFor := req.done != nil
	if r.outcome.Windows == 0 && !isWaitedFor && r.pace.cost < quickRead {
		expected.bytesPerSecond = r.guessRate(ctx)
	}
	return expected.interval(r.job.Interval)
}

func (r *Recording) guessRate(ctx context.Context) float64 {
	var grown int64
	var growing time.Duration
	r.pollHeapSize(ctx)
	for range guessSteps {
		began := time.Now()
		time.Sleep(guessStep)
		if change := r.pollHeapSize(ctx); change >= 0 {
			grown += change
			growing += time.Since(began)
		}
	}
	return float64(grown) / max(growing, guessStep).Seconds()
}

// nextWindow is over at once if its interval has turned out far from the right one, unless that takes a long pause.
func (r *Recording) nextWindow() time.Duration {
	if !r.adapts() || r.pace.cost >= quickRead {
		return r.pace.window(r.current)
	}
	right := r.pace.interval(r.job.Interval)
	tooFine := right > 2*r.current.Interval
	guessedTooWide := r.outcome.Windows == 1 && r.current.Interval > 2*right
	if tooFine || guessedTooWide {
		return 0
	}
	return r.pace.window(r.current)
}

// awaitEnd waits until the window has lasted its length, a request ends it, or a quiet target starts to allocate fast.
func (r *Recording) awaitEnd(ctx context.Context, length time.Duration) (request, error) {
	end := time.After(length)
	var polls <-chan time.Time
	wasQuiet := r.pace.bytesPerSecond < burstBytes/2
	if !r.job.Live && length > usualWindow && wasQuiet {
		polls = time.Tick(burstPoll)
	}
	movement := 0.0
	for {
		select {
		case req := <-r.requests:
			return req, nil
		case <-end:
			return request{}, nil
		case <-polls:
			change := float64(r.pollHeapSize(ctx))
			movement = movement*burstFade + max(change, -change)
			affordable := time.Since(r.opened) >= r.pace.cost*burstCostShare
			if movement >= burstBytes && affordable {
				return request{}, nil
			}
			movement = min(movement, burstBytes)
		case <-r.job.Session.Done():
			return request{}, r.job.Session.Err()
		case <-ctx.Done():
			return request{}, context.Cause(ctx)
		}
	}
}

// pollHeapSize returns the change since the last poll, or 0 if the target is slow to answer.
func (r *Recording) pollHeapSize(ctx context.Context) (change int64) {
	ctx, cancel := context.WithTimeout(ctx, burstPoll)
	defer cancel()
	before := r.heapSize.Load()
	r.readHeapSize(ctx)
	return r.heapSize.Load() - before
}

func (r *Recording) readHeapSize(ctx context.Context) {
	var usage struct{ UsedSize float64 }
	if err := r.job.Session.Call(ctx, "Runtime.getHeapUsage", nil, &usage); err == nil {
		r.heapSize.Store(int64(usage.UsedSize))
	}
}
