package watch

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/heapspy/heapspy/cdpclient"
	"github.com/heapspy/heapspy/internal/analysis/trend"
	"github.com/heapspy/heapspy/internal/capture/sampler"
	"github.com/heapspy/heapspy/internal/target"
)

// The methods of the built-in series.
const (
	byHeapUsage   = "Runtime.getHeapUsage"
	byMemoryUsage = "process.memoryUsage"
	byDOMCounters = "Memory.getDOMCounters"
	byRenderer    = "renderer process"
)

const (
	// patience is how long an isolate may take over a reading, plus a second for each gcBytesPerSecond.
	patience         = 8 * time.Second
	gcBytesPerSecond = 20 << 20
	// lastPatience is shorter, since the user or an ending program waits.
	lastPatience = 2 * time.Second
)

// meter reads one isolate.
type meter struct {
	*Watcher
	isolate   *target.Isolate
	since     time.Time
	clock     sync.WaitGroup
	stopClock context.CancelFunc

	// turn keeps readings from overlapping, and guards the rest.
	turn   sync.Mutex
	name   string
	probe  *probe
	budget budget
	// holders is nil unless the meter has the isolate's sampler.
	holders *holders
	// heap is the latest size, garbage and all.
	heap float64
	// busy is set while collections cannot wait for the event loop.
	busy bool
	// over is set once a pause costs the program nothing.
	over bool
	// asked is set once ReadAll has read the isolate.
	asked bool
	// afterGC and withGarbage count the readings of each kind.
	afterGC, withGarbage int
}

type heapUsage struct {
	UsedSize, TotalSize                      float64
	EmbedderHeapUsedSize, BackingStorageSize *float64
}

// measurement is what one round of calls found.
type measurement struct {
	usage heapUsage
	state *probed
	dom   *struct{ Nodes, JSEventListeners float64 }
	// second is when the probe was read.
	second    float64
	collected bool
	pause     time.Duration
}

func newMeter(w *Watcher, isolate *target.Isolate) *meter {
	now := time.Now()
	return &meter{Watcher: w, isolate: isolate, since: now, probe: newProbe(isolate), budget: budget{share: w.options.Budget, updated: now}}
}

// prepare does what must come before the isolate's first line.
func (m *meter) prepare(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, patience, sampler.ErrSilent)
	defer cancel()
	if m.isolate.Kind.InNode() {
		_ = m.probe.install(ctx, m.options) // Each reading tries again, and warns.
	}
	if m.options.Interval > 0 {
		switch err := sampler.Start(ctx, m.isolate.Session, sampler.Config{Interval: m.options.Interval, Live: true}); {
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
	if name := m.isolate.Name(); name != m.name {
		if m.name != "" {
			m.recorder.Add(trend.TypeGone, m.name, nil)
		}
		m.name = name
		m.recorder.Add(trend.TypeTarget, name, trend.TargetInfo{Kind: string(m.isolate.Kind), PID: m.isolate.PID, Runtime: m.isolate.Version})
	}
}

// occasion is why a reading is taken.
type occasion int

const (
	due occasion = iota
	requested
	// opening is the clock's early look at an isolate that heapspy saw start. It is dropped once a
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
	result := m.readWithin(ctx, patience, collection)
	if result.Err == nil && m.holders != nil {
		m.holders.recordIfDue(ctx, m.name)
	}
	return result
}

func (m *meter) readWithin(caller context.Context, limit time.Duration, collection Collection) Result {
	ctx, cancel := context.WithTimeoutCause(caller, limit+time.Duration(m.heap/gcBytesPerSecond)*time.Second, sampler.ErrSilent)
	defer cancel()
	m.introduce()
	found, err := m.measure(ctx, collection)
	if errors.Is(err, sampler.ErrStopped) {
		m.recorder.Warn(fmt.Sprintf("the functions of %s are no longer ranked: %v", m.name, err))
		m.holders = nil
		found, err = m.measure(ctx, collection)
	}
	if err != nil {
		// A document that is being replaced refuses calls, and Chrome lets a service worker sleep.
		_, refused := errors.AsType[*cdpclient.Error](err)
		routine := refused && m.isolate.Kind.HasDOM() || m.isolate.Kind == target.ServiceWorker
		if caller.Err() == nil && m.isolate.Session.Err() == nil && !routine {
			m.recorder.Warn(fmt.Sprintf("some readings of %s are missing: %v", m.name, err))
		}
		return Result{Isolate: m.isolate, Err: err}
	}
	result := Result{Isolate: m.isolate, Reading: found.reading(m.isolate.Kind), Collected: found.collected}
	if found.collected && !m.over {
		result.ForcedMS = max(roundMS(found.pause.Seconds()*1000), 0.01)
	}
	if found.state != nil {
		if isNew := found.state.Origin != m.probe.origin; isNew && !m.isolate.Kind.InNode() && !m.options.NoEvents && !m.options.NoTrace {
			m.tracer.find(m.isolate, m.name, m.probe.id)
		}
		m.probe.recordEvents(m.recorder, m.name, found.state, found.second)
	}
	if m.isolate.Kind.HasDOM() {
		if rss := m.tracer.rss(ctx, m.isolate); rss > 0 {
			result.Values = append(result.Values, trend.Value{Metric: trend.RSS, Method: byRenderer, Value: rss})
		}
	}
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

func (m *meter) measure(ctx context.Context, collection Collection) (*measurement, error) {
	session := m.isolate.Session
	if err := m.probe.install(ctx, m.options); err != nil {
		if _, thrown := errors.AsType[*target.Exception](err); !thrown {
			return nil, err
		}
		// No JavaScript runs in a worker that has stopped.
		if err.Error() != `"illegal access"` {
			m.recorder.Warn(fmt.Sprintf("%s gives only the size of its heap: %v", m.name, err))
		}
	}
	if m.heap == 0 {
		var usage heapUsage
		if err := session.Call(ctx, byHeapUsage, nil, &usage); err != nil {
			return nil, err
		}
		m.heap = usage.UsedSize
	}
	found := &measurement{collected: collection == ForcedGC || collection == BudgetedGC && m.budget.allows(time.Now(), m.heap)}
	began, from := time.Now(), math.NaN()
	var waits []func() error
	expect := func(wait func(context.Context, any) error, result any) {
		waits = append(waits, func() error { return wait(ctx, result) })
	}
	if found.collected {
		expect(m.probe.send("now"), &from)
		wait, err := m.collect(ctx)
		if err != nil {
			return nil, err
		}
		waits = append(waits, wait)
	}
	// These travel with the collection, so that the program makes no new garbage in between.
	expect(session.Send(byHeapUsage, nil), &found.usage)
	expect(m.probe.send("read"), &found.state)
	if m.isolate.Kind.HasDOM() {
		expect(session.Send(byDOMCounters, nil), &found.dom)
	}
	var err error
	for _, wait := range waits {
		// Each reply is claimed even after a failure, or the session would keep its place.
		if failed := wait(); err == nil {
			err = failed
		}
	}
	found.second, found.pause = m.recorder.Now(), time.Since(began)
	m.probe.installed = found.state != nil
	if err == nil {
		m.heap = found.usage.UsedSize
	}
	if found.collected {
		// The isolate's own clock leaves out the way there and back.
		if found.state != nil && found.state.Now >= from {
			m.probe.noteForced(span{from, found.state.Now})
			found.pause = time.Duration((found.state.Now - from) * float64(time.Millisecond))
		}
		m.budget.spend(time.Now(), found.pause, m.heap)
	}
	return found, err
}

func (found *measurement) reading(kind target.Kind) trend.Reading {
	var reading trend.Reading
	add := func(metric, method string, value float64) {
		hasGarbage := !found.collected && metric != trend.RSS && metric != trend.JSHeapTotal
		reading.Values = append(reading.Values, trend.Value{Metric: metric, Method: method, Value: value, BeforeGC: hasGarbage})
	}
	add(trend.JSHeap, byHeapUsage, found.usage.UsedSize)
	add(trend.JSHeapTotal, byHeapUsage, found.usage.TotalSize)
	if found.state != nil {
		reading.Values[0].Limit = found.state.Limit
		if memory := found.state.Memory; memory != nil {
			if kind == target.Process {
				add(trend.RSS, byMemoryUsage, memory.RSS)
			}
			add(trend.External, byMemoryUsage, memory.External)
			add(trend.ArrayBuffers, byMemoryUsage, memory.ArrayBuffers)
		}
	}
	if usage := found.usage; !kind.InNode() && usage.EmbedderHeapUsedSize != nil && usage.BackingStorageSize != nil {
		add(trend.External, byHeapUsage, *usage.EmbedderHeapUsedSize)
		add(trend.ArrayBuffers, byHeapUsage, *usage.BackingStorageSize)
	}
	if found.dom != nil {
		add(trend.DOMNodes, byDOMCounters, found.dom.Nodes)
		add(trend.Listeners, byDOMCounters, found.dom.JSEventListeners)
	}
	return reading
}

// finish takes the last reading, and leaves the isolate as it was.
func (m *meter) finish(ctx context.Context, ending target.Ending) {
	m.turn.Lock()
	defer m.turn.Unlock()
	if m.isolate.Session.Err() == nil && ending != target.OutOfMemory {
		collection := m.Collection()
		if m.options.Manual {
			collection = NoGC
		} else if ending != target.Leaving || m.isolate.Top().Held {
			// The program has ended, or heapspy launched it and is about to end it.
			collection, m.over, m.busy = ForcedGC, true, m.busy || ending != target.Leaving && m.isolate.Kind.InNode()
		}
		if !m.options.Manual || !m.options.NoEvents {
			m.readWithin(ctx, lastPatience, collection)
		}
		leaving, cancel := context.WithTimeout(ctx, lastPatience/2)
		defer cancel()
		// A mark can be on its way to the probe during the last reading.
		var rest *probed
		if m.probe.send("leave")(leaving, &rest) == nil && rest != nil {
			m.probe.recordEvents(m.recorder, m.name, rest, m.recorder.Now())
		}
	}
	m.tracer.leave(m.isolate)
	if m.holders != nil {
		m.holders.finish(ctx, m.name)
	}
	if !m.options.Manual && m.afterGC < trend.MinReadings && m.withGarbage+m.afterGC >= trend.MinReadings && !m.hasVerdict() {
		m.recorder.Warn(fmt.Sprintf("%s was collected for only %d of %d readings, to keep the pauses under 2%% of its time; "+
			"for a verdict, watch for longer, or give --every to collect at each reading", m.name, m.afterGC, m.afterGC+m.withGarbage))
	}
	if ending != target.Leaving {
		m.recorder.Add(trend.TypeGone, m.name, trend.Gone{OutOfMemory: ending == target.OutOfMemory})
	}
}

func (m *meter) hasVerdict() bool {
	return slices.ContainsFunc(m.recorder.Series(), func(s trend.Series) bool {
		return s.Target == m.name && s.Metric == trend.JSHeap && !s.BeforeGC && s.Verdict != trend.Inconclusive
	})
}

func roundMS(ms float64) float64 { return math.Round(ms*100) / 100 }
