package watch

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/shirou/gopsutil/v4/process"

	"github.com/heapspy/heapspy/cdpclient"
	"github.com/heapspy/heapspy/internal/analysis/trend"
	"github.com/heapspy/heapspy/internal/capture/eventlog"
	"github.com/heapspy/heapspy/internal/target"
)

const (
	// Chrome hands a trace over only at its end, so it is taken in slices.
	traceSlice = 4 * time.Second
	// stampTimeout bounds a slice that finds threads, whose category is far more talkative.
	stampTimeout   = time.Second
	traceBufferKiB = 8 << 10
	stampTries     = 3
)

// forcedTypes are Chrome's reasons for the collections that heapspy causes.
var forcedTypes = []string{"low memory notification", "sampling profiler", "heap profiler", "debugger"}

// tracer learns from Chrome's trace what nothing else tells: each isolate's collections, and the
// process that it runs in. A browser has one trace, which one tab's session carries.
type tracer struct {
	recorder *eventlog.Recorder
	wake     chan struct{}

	mu       sync.Mutex
	carrier  *target.Isolate
	stop     context.CancelFunc
	stopped  chan struct{}
	subjects map[*target.Isolate]*subject
}

type thread struct{ PID, TID int32 }

// subject is what the tracer knows of one isolate. tracer.mu guards it.
type subject struct {
	name, stamp string
	thread      thread
	// tries is how many more slices may look for its thread.
	tries int
	// renderer is set if its process is on this machine.
	renderer *process.Process
}

type traceEvent struct {
	thread
	Name string
	Dur  float64
	Args struct {
		Type string
		Data struct{ Message string }
	}
}

func newTracer(recorder *eventlog.Recorder) *tracer {
	return &tracer{recorder: recorder, wake: make(chan struct{}, 1), subjects: map[*target.Isolate]*subject{}}
}

// find looks for an isolate's thread. That is due at first and after each navigation.
func (t *tracer) find(isolate *target.Isolate, name, stamp string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.subjects[isolate] == nil {
		t.subjects[isolate] = &subject{}
	}
	s := t.subjects[isolate]
	s.name = name
	s.stamp = stamp
	s.tries = stampTries
	if t.carrier == nil && isolate.Kind == target.Tab {
		var ctx context.Context
		ctx, t.stop = context.WithCancel(context.Background())
		t.carrier = isolate
		t.stopped = make(chan struct{})
		go t.run(ctx, isolate.Session, t.stopped)
	}
	select {
	case t.wake <- struct{}{}:
	default:
	}
}

// leave ends the trace, and waits for its last slice, if the isolate carries it.
func (t *tracer) leave(isolate *target.Isolate) {
	t.mu.Lock()
	carries := t.carrier == isolate
	stop, stopped := t.stop, t.stopped
	if s := t.subjects[isolate]; s != nil {
		s.tries = 0
	}
	t.mu.Unlock()
	if carries {
		stop()
		<-stopped
		t.mu.Lock()
		t.carrier = nil
		t.mu.Unlock()
	}
}

// rss is that of the isolate's renderer, or 0 if that is unknown.
func (t *tracer) rss(ctx context.Context, isolate *target.Isolate) float64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	if s := t.subjects[isolate]; s != nil && s.renderer != nil {
		if memory, err := s.renderer.MemoryInfoWithContext(ctx); err == nil {
			return float64(memory.RSS)
		}
	}
	return 0
}

func (t *tracer) run(ctx context.Context, session *cdpclient.Session, stopped chan<- struct{}) {
	defer close(stopped)
	for ctx.Err() == nil {
		if err := t.slice(ctx, session); err != nil {
			if session.Err() == nil {
				t.recorder.Warn(fmt.Sprintf("Chrome's own collections are not counted, since it cannot be traced: %v", err))
			}
			return
		}
	}
}

func (t *tracer) slice(ctx context.Context, session *cdpclient.Session) error {
	var events []traceEvent
	complete := make(chan struct{})
	defer session.On("Tracing.dataCollected", func(params json.RawMessage) {
		var batch struct{ Value []traceEvent }
		_ = json.Unmarshal(params, &batch) // Other events have other arguments, which are skipped.
		events = append(events, slices.DeleteFunc(batch.Value, func(e traceEvent) bool {
			return e.Name != "MinorGC" && e.Name != "MajorGC" && e.Name != "TimeStamp"
		})...)
	})()
	completed := sync.OnceFunc(func() { close(complete) })
	defer session.On("Tracing.tracingComplete", func(json.RawMessage) { completed() })()

	// A trace that has started must be ended, so these calls outlast ctx.
	calls, cancel := context.WithTimeout(context.WithoutCancel(ctx), traceSlice+readTimeout)
	defer cancel()
	sought := t.sought()
	category := "v8"
	if len(sought) > 0 {
		category = "devtools.timeline"
	}
	config := map[string]any{
		"includedCategories": []string{category}, "excludedCategories": []string{"*"}, "traceBufferSizeInKb": traceBufferKiB,
	}
	if err := session.Call(calls, "Tracing.start", map[string]any{"traceConfig": config}, nil); err != nil {
		return err
	}
	if len(sought) > 0 {
		stampAll(ctx, sought)
	} else {
		select {
		case <-time.After(traceSlice):
		case <-t.wake:
		case <-ctx.Done():
		}
	}
	if err := session.Call(calls, "Tracing.end", nil, nil); err != nil {
		return err
	}
	select {
	case <-complete:
		t.account(calls, events, ctx.Err() == nil)
		return nil
	case <-session.Done():
		return session.Err()
	case <-calls.Done():
		return calls.Err()
	}
}

// sought gives the stamp of each isolate whose thread is to be found.
func (t *tracer) sought() map[*target.Isolate]string {
	t.mu.Lock()
	defer t.mu.Unlock()
	select {
	case <-t.wake:
	default:
	}
	stamps := map[*target.Isolate]string{}
	for isolate, s := range t.subjects {
		if s.tries > 0 {
			s.tries--
			stamps[isolate] = s.stamp
		}
	}
	return stamps
}

// stampAll has each isolate write its stamp into the trace, where it stands beside its thread.
func stampAll(ctx context.Context, stamps map[*target.Isolate]string) {
	ctx, cancel := context.WithTimeout(ctx, stampTimeout)
	defer cancel()
	var all sync.WaitGroup
	for isolate, stamp := range stamps {
		all.Go(func() { _ = isolate.Eval(ctx, fmt.Sprintf("console.timeStamp(%q)", stamp), nil) })
	}
	all.Wait()
}

func (t *tracer) account(ctx context.Context, events []traceEvent, goesOn bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for isolate, s := range t.subjects {
		if i := slices.IndexFunc(events, func(e traceEvent) bool { return e.Args.Data.Message == s.stamp }); i >= 0 {
			s.thread = events[i].thread
			s.tries = 0
			s.renderer = localRenderer(ctx, events[i].PID)
		}
		minor, major := trend.GC{Kind: "minor"}, trend.GC{Kind: "major"}
		for _, e := range events {
			switch {
			case e.thread != s.thread:
			case e.Name == "MinorGC":
				minor.Add(e.Dur / 1000)
			case e.Name == "MajorGC" && !slices.Contains(forcedTypes, e.Args.Type):
				major.Add(e.Dur / 1000)
			}
		}
		recordGCs(t.recorder, s.name, t.recorder.Now(), minor, major)
		if isolate.Session.Err() != nil {
			delete(t.subjects, isolate)
		} else if goesOn && s.tries == 0 && s.thread == (thread{}) {
			t.recorder.Warn(s.name + " is not in the trace of the first tab, so its own collections are not counted")
		}
	}
}

// localRenderer is nil if the pid is that of another machine or container.
func localRenderer(ctx context.Context, pid int32) *process.Process {
	renderer := &process.Process{Pid: pid}
	if line, err := renderer.CmdlineWithContext(ctx); err != nil || !strings.Contains(line, "--type=renderer") {
		return nil
	}
	return renderer
}
