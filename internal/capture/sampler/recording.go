package sampler

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/heapspy/heapspy/cdpclient"
	"github.com/heapspy/heapspy/internal/heap"
	"github.com/heapspy/heapspy/internal/symbol/stacks"
	"github.com/heapspy/heapspy/internal/target/scripts"
)

const (
	// answerTimeout is how long a target may take to answer, plus a second for each slowestCollection of heap.
	answerTimeout     = 8 * time.Second
	slowestCollection = 30 << 20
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

	// checkpoint is the last read, until it is in the job's Set.
	checkpointMu sync.Mutex
	checkpoint   *Profile

	// Only the goroutine of run touches these until done is closed.
	current Config
	mark    string
	opened  time.Time
	second  int
	pace    pace
	saved   int64
	outcome Outcome
}

// A reason says why a window ends.
type reason int

const (
	// routine ends a window that has lasted long enough, or at a mark.
	routine reason = iota
	// mayDie ends one because the target may be about to die.
	mayDie
	// restart ends one in live mode too, because V8 is about to drop the samples.
	restart
	last
)

// A request ends the current window.
type request struct {
	reason reason
	// mark, if set, labels the windows that follow.
	mark *string
	// done, if set, is closed once the window has been read.
	done chan struct{}
}

// Begin starts sampling. The recording runs until Finish is called or the session ends.
func Begin(ctx context.Context, job Job) (*Recording, error) {
	r := &Recording{job: job, current: job.Config, requests: make(chan request), done: make(chan struct{})}
	starting, cancel := context.WithTimeoutCause(ctx, answerTimeout, ErrSilent)
	defer cancel()
	r.readHeapSize(starting)
	if err := Start(starting, job.Session, job.Config); err != nil {
		return nil, err
	}
	r.opened = time.Now()
	r.second = int(r.opened.Sub(job.Origin).Seconds())
	r.pace.cost = expectedCost(r.heapSize.Load())
	ctx, r.cancel = context.WithCancelCause(context.WithoutCancel(ctx))
	go r.run(ctx)
	return r, nil
}

// Bytes is the total of what has been read so far.
func (r *Recording) Bytes() int64 { return r.bytes.Load() }

// Save reads what there is, in case the target dies now.
func (r *Recording) Save(ctx context.Context) { r.ask(ctx, request{reason: mayDie}) }

// Restart keeps what there is and starts afresh, as is needed before a navigation.
func (r *Recording) Restart(ctx context.Context) { r.ask(ctx, request{reason: restart}) }

// Mark ends the window, and labels the windows that follow. Live mode has no windows to label.
func (r *Recording) Mark(ctx context.Context, name string) {
	if !r.job.Live {
		r.ask(ctx, request{reason: routine, mark: &name})
	}
}

// Finish reads the last window and stops the sampler. It may be called more than once.
func (r *Recording) Finish(ctx context.Context) Outcome {
	r.ask(ctx, request{reason: last})
	r.cancel(ErrSilent)
	<-r.done
	return r.outcome
}

// AddCheckpoint adds to a copy of the job's Set what has been read and is not in that Set yet.
// It asks nothing of the target.
func (r *Recording) AddCheckpoint(copied *stacks.Set) {
	r.checkpointMu.Lock()
	defer r.checkpointMu.Unlock()
	if r.checkpoint != nil && r.job.Live {
		r.checkpoint.AddTo(copied, r.job.Scripts, r.job.Labels(), true)
	}
}

// ask gives up on a silent target, but the read goes on, so that a late answer is still kept.
func (r *Recording) ask(ctx context.Context, req request) {
	collection := time.Duration(r.heapSize.Load()/slowestCollection) * time.Second
	ctx, cancel := context.WithTimeout(ctx, answerTimeout+collection)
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
	for length := r.pace.firstWindow(r.current); ; length = r.nextWindow() {
		req, err := r.awaitEnd(ctx, length)
		if err == nil {
			err = r.closeWindow(ctx, req)
		}
		if err != nil {
			r.noteLoss(err)
		}
		if req.reason == last || !r.survives(err) {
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

func (r *Recording) noteLoss(err error) {
	r.outcome.Missing += time.Since(r.opened)
	r.outcome.Err = cmp.Or(r.outcome.Err, err)
	r.opened = time.Now()
	if errors.Is(err, ErrSilent) {
		// A target that wakes up later must not go on sampling.
		r.job.Session.Send("HeapProfiler.stopSampling", nil)
	}
}

// survives reports whether sampling goes on after a window's error. If another tool stopped the
// sampler, the start of a rotation has got it going again.
func (r *Recording) survives(err error) bool {
	restarted := !r.job.Live && errors.Is(err, ErrStopped)
	return err == nil || restarted
}

func (r *Recording) closeWindow(ctx context.Context, req request) error {
	next := r.current
	if r.adapts() {
		next.Interval = r.nextInterval(ctx, req)
	}
	asked := time.Now()
	profile, err := r.read(ctx, req.reason, next)
	if err != nil {
		return err
	}
	bytes := profile.Bytes()
	r.pace.noteRead(bytes, r.opened, asked)
	r.pace.elapsed = time.Since(r.job.Origin)
	r.outcome.Windows++
	r.checkpointMu.Lock()
	r.checkpoint = profile
	r.checkpointMu.Unlock()
	total := r.saved + bytes
	if !r.job.Live || req.reason == restart {
		r.keepCheckpoint()
		r.saved = total
	}
	r.bytes.Store(total)
	r.openWindow(next)

	// Sources on this disk outlive the target, so it is spared reading them until the end.
	if req.reason != routine || r.job.Scripts.Remote() {
		r.job.Scripts.Load(ctx, profile.Scripts())
	}
	if req.reason == routine {
		r.pollHeapSize(ctx)
	}
	return nil
}

func (r *Recording) read(ctx context.Context, why reason, next Config) (*Profile, error) {
	switch {
	case why == last:
		return Stop(ctx, r.job.Session)
	case r.job.Live && why != restart:
		return Read(ctx, r.job.Session)
	}
	return Rotate(ctx, r.job.Session, next)
}

func (r *Recording) openWindow(config Config) {
	// A label of its own for each window would make a long recording at a fine interval huge.
	// So a label stands for at least a hundredth of the time so far.
	const finestShare = 100
	r.current = config
	r.opened = time.Now()
	if now := int(r.pace.elapsed.Seconds()); now-r.second > now/finestShare {
		r.second = now
	}
}

// keepCheckpoint moves the last read into the job's Set.
func (r *Recording) keepCheckpoint() {
	r.checkpointMu.Lock()
	defer r.checkpointMu.Unlock()
	if r.checkpoint == nil {
		return
	}
	labels := r.job.Labels()
	if !r.job.Live {
		labels.Mark = r.mark
		labels.Second = r.second
		labels.Timed = true
	}
	if r.current.Interval != r.job.Interval {
		labels.Interval = r.current.Interval
	}
	r.checkpoint.AddTo(r.job.Set, r.job.Scripts, labels, r.job.Live)
	r.checkpoint = nil
}
