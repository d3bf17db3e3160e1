package watch

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/heapspy/heapspy/cdpclient"
	"github.com/heapspy/heapspy/internal/analysis/trend"
	"github.com/heapspy/heapspy/internal/capture/rss"
	"github.com/heapspy/heapspy/internal/capture/sampler"
	"github.com/heapspy/heapspy/internal/target"
)

const (
	// readTimeout is how long an isolate may take over a reading, plus a second for each gcBytesPerSecond.
	readTimeout      = 8 * time.Second
	gcBytesPerSecond = 20 << 20
	// lastReadTimeout is shorter, since the user or an ending program waits.
	lastReadTimeout = 2 * time.Second
	// leastForcedMS makes a collection that the clock could not time count as one.
	leastForcedMS = 0.01
)

// meter reads one isolate.
type meter struct {
	*Watcher
	isolate   *target.Isolate
	since     time.Time
	clock     sync.WaitGroup
	stopClock context.CancelFunc
	// signalled is set once the isolate has had a signal that can end it.
	signalled atomic.Bool
	// collectionQueued is set while a collection waits for the event loop.
	collectionQueued atomic.Bool
	// share is what the isolate last reported of its process's memory.
	share atomic.Pointer[rss.Known]

	// turn keeps readings from overlapping, and guards the rest.
	turn   sync.Mutex
	name   string
	probe  *probe
	budget budget
	counts counts
	// holders is nil unless the meter has the isolate's sampler.
	holders *holders
	// heap is the latest size, garbage and all.
	heap     float64
	fullness fullness
	// splitDue is when the process may next be looked into, and mallocUnknown the last reason why that fell short.
	splitDue      time.Time
	mallocUnknown string
	// exited is set once a Node has ended, so that its event loop turns no more.
	exited bool
	// over is set once a pause costs the program nothing.
	over bool
	// asked is set once ReadAll has read the isolate.
	asked bool
	// afterGC and withGarbage count the readings of each kind.
	afterGC, withGarbage int
}

func newMeter(w *Watcher, isolate *target.Isolate) *meter {
	now := time.Now()
	return &meter{
		Watcher: w, isolate: isolate, since: now, probe: newProbe(isolate),
		budget: budget{share: w.options.Budget, updated: now},
	}
}

// prepare does what must come before the isolate's first line.
func (m *meter) prepare(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, readTimeout, sampler.ErrSilent)
	defer cancel()
	if m.isolate.Kind.InNode() {
		_ = m.probe.install(ctx, m.options) // Each reading tries again, and warns.
	}
	if m.options.Interval > 0 {
		err := sampler.Start(ctx, m.isolate.Session, sampler.Config{Interval: m.options.Interval, Live: true})
		switch {
		case errors.Is(err, sampler.ErrBusy):
			m.recorder.Warn(fmt.Sprintf("the functions of %s are not ranked: %v", m.isolate.Name(), err))
		case err != nil:
			return err
		default:
			m.holders = &holders{isolate: m.isolate, recorder: m.recorder, options: m.options}
		}
	}
	m.introduce()
	// A program can fill its heap and die before the first reading is due.
	if m.isolate.Kind == target.Process && m.isolate.Held && !m.options.Manual {
		m.read(ctx, NoGC, due)
	}
	return nil
}

// introduce records the isolate under its name, which changes when a blank tab gets a document.
func (m *meter) introduce() {
	name := m.isolate.Name()
	if name == m.name {
		return
	}
	if m.name != "" {
		m.recorder.Add(trend.TypeGone, m.name, nil)
	}
	m.name = name
	info := trend.TargetInfo{Kind: string(m.isolate.Kind), PID: m.isolate.PID, Runtime: m.isolate.Version}
	m.recorder.Add(trend.TypeTarget, name, info)
}

// occasion is why a reading is taken.
type occasion int

const (
	due occasion = iota
	requested
	// opening is the clock's early reading of an isolate that heapspy saw start. It is dropped once a
	// reading has been requested, since it would fall in the middle of a cycle.
	opening
)

func (m *meter) read(ctx context.Context, collection Collection, why occasion) Result {
	m.reading.RLock()
	defer m.reading.RUnlock()
	m.turn.Lock()
	defer m.turn.Unlock()
	if why == opening && m.asked {
		return Result{Isolate: m.isolate}
	}
	m.asked = m.asked || why == requested
	result := m.readWithin(ctx, readTimeout, collection)
	if result.Err == nil && m.holders != nil {
		m.holders.recordIfDue(ctx, m.name)
	}
	return result
}

func (m *meter) readWithin(caller context.Context, timeout time.Duration, collection Collection) Result {
	timeout += time.Duration(m.heap/gcBytesPerSecond) * time.Second
	ctx, cancel := context.WithTimeoutCause(caller, timeout, sampler.ErrSilent)
	defer cancel()
	m.introduce()
	found, err := m.measure(ctx, collection)
	if errors.Is(err, sampler.ErrStopped) {
		m.recorder.Warn(fmt.Sprintf("the functions of %s are no longer ranked: %v", m.name, err))
		m.holders = nil
		found, err = m.measure(ctx, collection)
	}
	if err != nil {
		if caller.Err() == nil && !m.isRoutine(err) {
			m.recorder.Warn(fmt.Sprintf("some readings of %s are missing: %v", m.name, err))
		}
		return Result{Isolate: m.isolate, Err: err}
	}
	return m.record(ctx, found)
}

// isRoutine reports a failed reading that is no news: the isolate has ended, its document is being
// replaced and refuses calls, or it is a service worker, which Chrome lets sleep.
func (m *meter) isRoutine(err error) bool {
	_, refused := errors.AsType[*cdpclient.Error](err)
	navigating := refused && m.isolate.Kind.HasDOM()
	return m.isolate.Session.Err() != nil || navigating || m.isolate.Kind == target.ServiceWorker
}

// record completes a measurement with what the trace, the kernel and the sources know, and adds it to the recording.
func (m *meter) record(ctx context.Context, found *measurement) Result {
	result := Result{Isolate: m.isolate, Reading: found.reading(m.isolate.Kind), Collected: found.collected}
	if found.collected && !m.over {
		result.ForcedMS = max(roundMS(found.pause.Seconds()*1000), leastForcedMS)
	}
	if found.state != nil {
		m.recordProbed(found)
	}
	if m.isolate.Kind.InNode() {
		m.addRSSParts(ctx, found, &result.Reading)
	} else if m.isolate.Kind.HasDOM() {
		if resident := m.tracer.rss(ctx, m.isolate); resident > 0 {
			result.Values = append(result.Values, trend.Value{Metric: trend.RSS, Method: byRenderer, Value: resident})
		}
	}
	m.addCounts(ctx, found, &result.Reading)
	for _, source := range m.options.Sources {
		source(ctx, m.isolate, &result.Reading, found.collected)
	}
	m.recorder.AddEvent(trend.Event{Type: trend.TypeReading, Second: found.second, Target: m.name}, result.Reading)
	if found.collected {
		m.afterGC++
	} else {
		m.withGarbage++
	}
	return result
}

func (m *meter) recordProbed(found *measurement) {
	isNewDocument := found.state.Origin != m.probe.origin
	traced := !m.isolate.Kind.InNode() && !m.options.NoEvents && !m.options.NoTrace
	if isNewDocument && traced {
		m.tracer.find(m.isolate, m.name, m.probe.id)
	}
	m.probe.recordEvents(m.recorder, m.name, found.state, found.second)
}

// finish takes the last reading, and leaves the isolate as it was.
func (m *meter) finish(ctx context.Context, ending target.Ending) {
	m.turn.Lock()
	defer m.turn.Unlock()
	outOfMemory := ending == target.OutOfMemory
	if !outOfMemory {
		answered := m.isolate.Session.Err() == nil && m.readLast(ctx, ending)
		if ending == target.Leaving && !answered && m.isolate.Session.Err() != nil {
			// heapspy can learn of a command's death, and begin to leave, before it sees the socket close.
			ending = target.Exited
		}
		diedAbruptly := ending == target.Exited && !answered && !m.signalled.Load()
		outOfMemory = diedAbruptly && m.isolate.Kind.InNode() && m.fullness.isFull()
	}
	m.tracer.leave(m.isolate)
	if m.holders != nil {
		m.holders.finish(ctx, m.name)
	}
	if !outOfMemory && m.lackedCollections() {
		m.recorder.Warn(fmt.Sprintf("%s was collected for only %d of %d readings, to keep the pauses under 2%% of its time; "+
			"for a verdict, watch for longer, or give --every to collect at each reading", m.name, m.afterGC, m.afterGC+m.withGarbage))
	}
	if ending != target.Leaving {
		m.recorder.Add(trend.TypeGone, m.name, trend.Gone{OutOfMemory: outOfMemory})
	}
}

// readLast takes the last reading and removes the probe. It reports whether JavaScript still ran.
func (m *meter) readLast(ctx context.Context, ending target.Ending) (answered bool) {
	collection := m.Collection()
	m.splitDue = time.Time{}
	if m.options.Manual {
		collection = NoGC
	} else if ending != target.Leaving || m.isolate.Top().Held {
		// The program has ended, or heapspy launched it and is about to end it.
		collection = ForcedGC
		m.over = true
		m.exited = ending != target.Leaving && m.isolate.Kind.InNode()
	}
	if !m.options.Manual || !m.options.NoEvents {
		m.readWithin(ctx, lastReadTimeout, collection)
	}
	ctx, cancel := context.WithTimeout(ctx, lastReadTimeout/2)
	defer cancel()
	// A mark can be on its way to the probe during the last reading.
	var rest *probed
	if m.probe.send("leave")(ctx, &rest) != nil || rest == nil {
		return false
	}
	m.probe.recordEvents(m.recorder, m.name, rest, m.recorder.Now())
	return true
}

// lackedCollections reports a heap that had enough readings for a verdict, but too few after a collection.
func (m *meter) lackedCollections() bool {
	if m.options.Manual || m.afterGC >= trend.MinReadings || m.withGarbage+m.afterGC < trend.MinReadings {
		return false
	}
	return !slices.ContainsFunc(m.recorder.Series(), func(s trend.Series) bool {
		isOwnHeap := s.Target == m.name && s.Metric == trend.JSHeap
		return isOwnHeap && !s.BeforeGC && s.Verdict != trend.Inconclusive
	})
}

func roundMS(ms float64) float64 { return math.Round(ms*100) / 100 }
