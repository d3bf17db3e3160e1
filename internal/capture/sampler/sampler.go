// Package sampler drives V8's sampling heap profiler in one isolate.
package sampler

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/heapspy/heapspy/cdpclient"
	"github.com/heapspy/heapspy/internal/format/heapprofile"
)

const (
	// DefaultInterval keeps the overhead under 5% on a program that does little but allocate.
	DefaultInterval = 128 << 10
	// MaxInterval is well inside what V8 can count.
	MaxInterval = 1 << 30
)

var (
	// ErrBusy means that another tool has the isolate's one sampler.
	ErrBusy = errors.New("something else is already sampling this target (DevTools, --heap-prof or another heapspy), " +
		"and V8 has only one sampler; stop that first")
	// ErrStopped means that another tool ended the sampling, and took the samples.
	ErrStopped = errors.New("another tool stopped V8's sampler and took its samples")
)

// The parts of what V8 returns.
type (
	Profile   = heapprofile.Profile
	Node      = heapprofile.Node
	CallFrame = heapprofile.CallFrame
	Sample    = heapprofile.Sample
)

// Config is what to sample.
type Config struct {
	// Interval is the mean number of bytes between samples.
	Interval int64
	// Live forgets objects once they are collected.
	Live bool
}

// Start starts sampling. It returns ErrBusy, and disturbs nothing, if the sampler is taken.
func Start(ctx context.Context, session *cdpclient.Session, config Config) error {
	if config.Interval < 1 || config.Interval > MaxInterval {
		return fmt.Errorf("the interval must be from 1 byte to 1 GiB, not %d", config.Interval)
	}
	err := checkFree(ctx, session)
	for _, delay := range releaseDelays {
		if !errors.Is(err, ErrBusy) {
			break
		}
		select {
		case <-time.After(delay):
			err = checkFree(ctx, session)
		case <-ctx.Done():
			return err
		}
	}
	if err != nil {
		return err
	}
	return sendStart(session, config)(ctx, nil)
}

// releaseDelays are the waits for a sampler that is taken. A heapspy that was killed holds it for up to
// a second, while its socket is drained and its workers are let go. Each look costs a collection, so they are few.
var releaseDelays = []time.Duration{300 * time.Millisecond, 1200 * time.Millisecond}

// checkFree must come before a start, which would succeed anyway. Our stop would then take the other tool's profile.
func checkFree(ctx context.Context, session *cdpclient.Session) error {
	err := explain(session.Call(ctx, "HeapProfiler.getSamplingProfile", nil, nil))
	switch {
	case err == nil:
		return ErrBusy
	case errors.Is(err, ErrStopped):
		return nil
	}
	return err
}

// Read returns the samples so far. Like Stop, it makes the target collect garbage.
func Read(ctx context.Context, session *cdpclient.Session) (*Profile, error) {
	return SendRead(session)(ctx)
}

// SendRead is Read for a caller that sends more before it waits.
func SendRead(session *cdpclient.Session) func(context.Context) (*Profile, error) {
	wait := session.Send("HeapProfiler.getSamplingProfile", nil)
	return func(ctx context.Context) (*Profile, error) { return await(ctx, wait) }
}

// Stop ends sampling and returns the samples.
func Stop(ctx context.Context, session *cdpclient.Session) (*Profile, error) {
	return await(ctx, session.Send("HeapProfiler.stopSampling", nil))
}

// Rotate returns the samples and starts afresh. The two calls travel together, so that the target
// allocates next to nothing between them.
func Rotate(ctx context.Context, session *cdpclient.Session, next Config) (*Profile, error) {
	return SendRotate(session, next)(ctx)
}

// SendRotate is Rotate for a caller that sends more before it waits.
func SendRotate(session *cdpclient.Session, next Config) func(context.Context) (*Profile, error) {
	stopped := session.Send("HeapProfiler.stopSampling", nil)
	sendStart(session, next)
	return func(ctx context.Context) (*Profile, error) { return await(ctx, stopped) }
}

// sendStart leaves the depth of stacks at V8's 128: Node 26 aborts when it is given 148 or more.
func sendStart(session *cdpclient.Session, config Config) func(context.Context, any) error {
	return session.Send("HeapProfiler.startSampling", map[string]any{
		"samplingInterval":                 config.Interval,
		"includeObjectsCollectedByMajorGC": !config.Live,
		"includeObjectsCollectedByMinorGC": !config.Live,
	})
}

func await(ctx context.Context, wait func(context.Context, any) error) (*Profile, error) {
	var reply struct{ Profile Profile }
	if err := wait(ctx, &reply); err != nil {
		return nil, explain(err)
	}
	if reply.Profile.Head == nil {
		return nil, errors.New("the target answered with no profile")
	}
	return &reply.Profile, nil
}

func explain(err error) error {
	if refusal, ok := errors.AsType[*cdpclient.Error](err); ok && strings.Contains(refusal.Message, "not started") {
		return ErrStopped
	}
	return err
}
