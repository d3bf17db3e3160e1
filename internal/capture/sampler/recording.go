package sampler

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/heapspy/heapspy/cdpclient"
	"github.com/heapspy/heapspy/internal/heap"
	"github.com/heapspy/heapspy/internal/symbol/stacks"
	"github.com/heapspy/heapspy/internal/target/scripts"
)

const (
	// patience is how long a target may take to answer, plus a second for each gcBytesPerSecond of heap.
	patience         = 8 * time.Second
	gcBytesPerSecond = 30 << 20
	// burstBytes of movement in the heap's size end a window that was planned for a quiet target.
	burstBytes = 16 << 20
	burstPoll  = 500 * time.Millisecond
)

// ErrSilent means that the target did not answer in time.
var ErrSilent = errors.New("the target did not answer; it may be stopped, or in a loop that V8 cannot interrupt")

// Job is one isolate to record.
type Job struct {
	Session *cdpclient.Session
	Scripts *scripts.Catalog
	Config
	// Adaptive lets the interval widen while the target allocates fast.
	Adaptive bool
	// Set receives the samples, under Labels as they are when a window ends.
	Set    *stacks.Set
	Labels func() heap.Labels
	// Origin is second 0.
	Origin time.Time
}

// Outcome says how much of a Recording was saved.
type Outcome struct {
	// Windows counts the successful reads.
	Windows int
	// Missing is the time whose samples are lost, and Err is why.
	Missing time.Duration
	Err     error
}

// Recording samples one isolate in windows. V8 keeps every sample of a collected object until it
// is stopped, so windows bound the target's memory. They also bound what is lost if it is killed.
// In live mode a window is only a checkpoint, since stopping would forget the older survivors.
type Recording struct {
	job      Job
	requests chan request
	cancel   context.CancelCauseFunc
	done     chan struct{}
	bytes    atomic.Int64
	heapSize atomic.Int64

	// Only the goroutine of run touches these until done is closed.
	current    Config
	mark       string
	opened     time.Time
	second     int
	pace       pace
	checkpoint *Profile
	saved      int64
	outcome    Outcome
}

type edge int

const (
	// routine ends a window that has lasted long enough.
	routine edge = iota
	// risky ends one because the target may be about to die.
	risky
	// restart ends one in live mode too, because V8 is about to drop the samples.
	restart
	last
)

type request struct {
	edge edge
	// mark, if set, labels the windows that follow.
	mark *string
	done chan struct{}
}

// Begin starts sampling. The recording runs until Finish is called or the session ends.
func Begin(ctx context.Context, job Job) (*Recording, error) {
	r := &Recording{job: job, current: job.Config, requests: make(chan request), done: make(chan struct{})}
	usage := job.Session.Send("Runtime.getHeapUsage", nil)
	starting, cancel := context.WithTimeoutCause(ctx, patience, ErrSilent)
	defer cancel()
	if err := Start(starting, job.Session, job.Config); err != nil {
		return nil, err
	}
	r.noteHeapSize(starting, usage)
	r.opened = time.Now()
	r.second = int(r.opened.Sub(job.Origin).Seconds())
	ctx, r.cancel = context.WithCancelCause(context.WithoutCancel(ctx))
	go r.run(ctx)
	return r, nil
}

// Bytes is the total of what has been read so far.
func (r *Recording) Bytes() int64 { return r.bytes.Load() }

// Save reads what there is, in case the target dies now.
func (r *Recording) Save(ctx context.Context) { r.ask(ctx, request{edge: risky}) }

// Restart keeps what there is and starts afresh, as is needed before a navigation.
func (r *Recording) Restart(ctx context.Context) { r.ask(ctx, request{edge: restart}) }

// Mark ends the window, and labels the windows that follow. Live mode has no windows to label.
func (r *Recording) Mark(ctx context.Context, name string) {
	if !r.job.Live {
		r.ask(ctx, request{edge: routine, mark: &name})
	}
}

// Finish reads the last window and stops the sampler. It may be called more than once.
func (r *Recording) Finish(ctx context.Context) Outcome {
	r.ask(ctx, request{edge: last})
	r.cancel(ErrSilent)
	<-r.done
	return r.outcome
}

// ask gives up on a silent target, but the read goes on, so that a late answer is still kept.
func (r *Recording) ask(ctx context.Context, req request) {
	ctx, cancel := context.WithTimeout(ctx, patience+time.Duration(r.heapSize.Load()/gcBytesPerSecond)*time.Second)
	defer cancel()
	req.done = make(chan struct{})
	select {
	case r.requests <- req:
	case <-r.done:
	case <-ctx.Done():
	}
	select {
	case <-req.done:
	case <-r.done:
	case <-ctx.Done():
	}
}

func (r *Recording) run(ctx context.Context) {
	defer close(r.done)
	defer r.keepCheckpoint()
	for length := firstWindowOf(r.current); ; length = r.nextWindow() {
		req, err := r.awaitEdge(ctx, length)
		if err == nil {
			err = r.closeWindow(ctx, req.edge)
		}
		if err != nil {
			r.outcome.Missing += time.Since(r.opened)
			r.outcome.Err, r.opened = cmp.Or(r.outcome.Err, err), time.Now()
		}
		// After another tool's stop, the start of a rotation has got the sampler going again.
		if req.edge == last || (err != nil && (r.job.Live || !errors.Is(err, ErrStopped))) {
			if errors.Is(err, ErrSilent) {
				r.job.Session.Send("HeapProfiler.stopSampling", nil)
			}
			return
		}
		if req.mark != nil {
			r.mark = *req.mark
		}
		if req.done != nil {
			close(req.done)
		}
	}
}

// nextWindow is over at once if the interval has turned out too fine: a window starts before the last one
// is read, so only the one after it can have the right interval. With a large heap that is not worth a pause.
func (r *Recording) nextWindow() time.Duration {
	if r.adapts() && r.pace.interval(r.job.Interval) > 2*r.current.Interval && r.pace.cost < quickRead {
		return 0
	}
	return r.pace.window(r.current)
}

func (r *Recording) adapts() bool { return r.job.Adaptive && !r.job.Live }

// awaitEdge waits for the window's end. V8 tells no rate of allocation without a costly read, but a
// heap whose size jumps about has left the quiet that a long window was planned for.
func (r *Recording) awaitEdge(ctx context.Context, length time.Duration) (request, error) {
	end := time.After(length)
	var polls <-chan time.Time
	if !r.job.Live && length > usualWindow && r.pace.bytesPerSecond < burstBytes/2 {
		polls = time.Tick(burstPoll)
	}
	for movement := 0.0; movement < burstBytes; {
		select {
		case req := <-r.requests:
			return req, nil
		case <-end:
			return request{}, nil
		case <-polls:
			before := r.heapSize.Load()
			polling, cancel := context.WithTimeout(ctx, burstPoll)
			r.noteHeapSize(polling, r.job.Session.Send("Runtime.getHeapUsage", nil))
			cancel()
			change := float64(r.heapSize.Load() - before)
			// Old movement fades, so that only a burst adds up. Waiting for cost keeps the budget of a big heap.
			if movement = movement*0.8 + max(change, -change); time.Since(r.opened) < r.pace.cost*10 {
				movement = min(movement, burstBytes-1)
			}
		case <-r.job.Session.Done():
			return request{}, r.job.Session.Err()
		case <-ctx.Done():
			return request{}, context.Cause(ctx)
		}
	}
	return request{}, nil
}

func (r *Recording) closeWindow(ctx context.Context, at edge) error {
	next := r.current
	if r.adapts() {
		next.Interval = r.pace.interval(r.job.Interval)
	}
	asked := time.Now()
	var profile *Profile
	var err error
	switch {
	case at == last:
		profile, err = Stop(ctx, r.job.Session)
	case r.job.Live && at != restart:
		profile, err = Read(ctx, r.job.Session)
	default:
		profile, err = Rotate(ctx, r.job.Session, next)
	}
	if err != nil {
		return err
	}
	bytes := profile.Bytes()
	r.pace.cost, r.pace.elapsed = time.Since(asked), time.Since(r.job.Origin)
	// A mere moment says nothing of the rate.
	if asked.Sub(r.opened) > shortestWindow/2 {
		r.pace.bytesPerSecond = float64(bytes) / time.Since(r.opened).Seconds()
	}
	r.outcome.Windows++
	r.bytes.Store(r.saved + bytes)
	if r.checkpoint = profile; !r.job.Live || at == restart {
		r.keepCheckpoint()
		r.saved += bytes
	}
	r.current, r.opened = next, time.Now()
	// A label of its own for each window would make a long recording at a fine interval huge.
	if now := int(r.pace.elapsed.Seconds()); now-r.second > now/100 {
		r.second = now
	}
	// Sources on this disk outlive the target, so it is spared reading them until the end.
	if at != routine || r.job.Scripts.Remote() {
		r.job.Scripts.Load(ctx, profile.Scripts())
	}
	if at == routine {
		sizing, cancel := context.WithTimeout(ctx, burstPoll)
		defer cancel()
		r.noteHeapSize(sizing, r.job.Session.Send("Runtime.getHeapUsage", nil))
	}
	return nil
}

func (r *Recording) keepCheckpoint() {
	if r.checkpoint == nil {
		return
	}
	labels := r.job.Labels()
	if !r.job.Live {
		labels.Mark, labels.Second, labels.Timed = r.mark, r.second, true
	}
	if r.current.Interval != r.job.Interval {
		labels.Interval = r.current.Interval
	}
	r.checkpoint.AddTo(r.job.Set, r.job.Scripts, labels, r.job.Live)
	r.checkpoint = nil
}

func (r *Recording) noteHeapSize(ctx context.Context, wait func(context.Context, any) error) {
	var usage struct{ UsedSize float64 }
	if wait(ctx, &usage) == nil {
		r.heapSize.Store(int64(usage.UsedSize))
	}
}
