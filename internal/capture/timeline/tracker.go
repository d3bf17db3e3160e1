package timeline

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/heapspy/heapspy/internal/capture/sampler"
	"github.com/heapspy/heapspy/internal/capture/snapshot"
	"github.com/heapspy/heapspy/internal/format/heapgraph"
	"github.com/heapspy/heapspy/internal/target"
)

const (
	// startTimeout is generous, since V8 first collects and numbers the whole heap.
	startTimeout = 2 * time.Minute
	// answerTimeout bounds a call that costs the target nothing.
	answerTimeout = 8 * time.Second
	// tickTimeout is how long an idle target takes to tick, besides what the start took.
	tickTimeout = time.Second
	// checkInterval is that of the sampler which runs alongside, only to tell gigabytes apart.
	checkInterval = 8 << 20
)

var errNoTraces = errors.New("V8's timeline is empty: it wipes the traces when any other client of the inspector disconnects, " +
	"so keep DevTools and other tools away while recording")

// tracker follows the allocations of one isolate, from one start to one read.
type tracker struct {
	isolate *target.Isolate
	began   time.Time
	sampled bool
	unhook  []func()

	ticked    chan struct{}
	firstTick atomic.Pointer[time.Time]
	// alive is the bytes of the new objects, as of the last tick.
	alive atomic.Int64
	// turned is set at each tick, and still if nothing was allocated since the one before.
	turned, still atomic.Bool
}

func track(ctx context.Context, i *target.Isolate) (*tracker, error) {
	t := &tracker{isolate: i, ticked: make(chan struct{})}
	onFirstTick := sync.OnceFunc(func() {
		t.firstTick.Store(new(time.Now()))
		close(t.ticked)
	})
	bytesOf, lastID := map[int64]int64{}, int64(0)
	t.unhook = []func(){
		i.Session.On("HeapProfiler.lastSeenObjectId", func(params json.RawMessage) {
			onFirstTick()
			var tick struct{ LastSeenObjectID int64 }
			t.still.Store(json.Unmarshal(params, &tick) == nil && tick.LastSeenObjectID == lastID)
			lastID = tick.LastSeenObjectID
			t.turned.Store(true)
		}),
		i.Session.On("HeapProfiler.heapStatsUpdate", func(params json.RawMessage) { t.noteStats(params, bytesOf) }),
	}
	ctx, cancel := context.WithTimeoutCause(ctx, startTimeout, sampler.ErrSilent)
	defer cancel()
	t.sampled = sampler.Start(ctx, i.Session, sampler.Config{Interval: checkInterval}) == nil
	i.Session.Send("HeapProfiler.enable", nil)
	err := i.Session.Call(ctx, "HeapProfiler.startTrackingHeapObjects", map[string]bool{"trackAllocations": true}, nil)
	t.began = time.Now()
	if err != nil {
		t.close()
		return nil, err
	}
	return t, nil
}

// noteStats takes triples of a tick, and the objects and bytes from it that are alive now.
func (t *tracker) noteStats(params json.RawMessage, bytesOf map[int64]int64) {
	var event struct{ StatsUpdate []int64 }
	_ = json.Unmarshal(params, &event) // it feeds only the progress line
	for rest := event.StatsUpdate; len(rest) >= 3; rest = rest[3:] {
		if tick, bytes := rest[0], rest[2]; tick > 0 { // tick 0 has all that was there before
			t.alive.Add(bytes - bytesOf[tick])
			bytesOf[tick] = bytes
		}
	}
}

// awaitTick waits for the tick that tells old objects from new ones. A busy target has none.
func (t *tracker) awaitTick(ctx context.Context, limit time.Duration) {
	select {
	case <-t.ticked:
	case <-time.After(limit):
	case <-t.isolate.Session.Done():
	case <-ctx.Done():
	}
}

func (t *tracker) close() {
	for _, unhook := range t.unhook {
		unhook()
	}
}

// read ends the tracking. raw takes V8's own bytes, and allocated is the sampler's estimate, or 0.
func (t *tracker) read(ctx context.Context, raw io.Writer) (g *heapgraph.Graph, allocated int64, err error) {
	defer t.close()
	session := t.isolate.Session
	taken, err := snapshot.AskV8(ctx, session, snapshot.Request{File: raw})
	if err != nil {
		return nil, 0, err
	}
	g = taken.Graph
	if len(g.Trace().Calls) == 0 {
		return nil, 0, errNoTraces
	}
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	if t.sampled {
		if profile, err := sampler.Stop(ctx, session); err == nil {
			allocated = max(profile.Bytes(), 1)
		}
	}
	return g, allocated, nil
}
