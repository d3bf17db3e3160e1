package watch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/heapspy/heapspy/internal/analysis/trend"
	"github.com/heapspy/heapspy/internal/target"
)

// The methods of the built-in series.
const (
	byHeapUsage   = "Runtime.getHeapUsage"
	byMemoryUsage = "process.memoryUsage"
	byDOMCounters = "Memory.getDOMCounters"
	byRenderer    = "renderer process"
)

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

// replies are calls that have been sent, and whose answers are still to be taken.
type replies []func() error

func (r *replies) expect(ctx context.Context, wait func(context.Context, any) error, result any) {
	*r = append(*r, func() error { return wait(ctx, result) })
}

// wait takes every answer, even after a failure, or the session would keep its place.
func (r replies) wait() (first error) {
	for _, wait := range r {
		first = cmp.Or(first, wait())
	}
	return first
}

func (m *meter) measure(ctx context.Context, collection Collection) (*measurement, error) {
	if err := m.ensureProbe(ctx); err != nil {
		return nil, err
	}
	session := m.isolate.Session
	if m.heap == 0 {
		var usage heapUsage
		if err := session.Call(ctx, byHeapUsage, nil, &usage); err != nil {
			return nil, err
		}
		m.heap = usage.UsedSize
	}
	found := &measurement{collected: m.mayCollect(collection)}
	began := time.Now()
	beganInIsolate := math.NaN()
	var sent replies
	if found.collected {
		sent.expect(ctx, m.probe.send("now"), &beganInIsolate)
		collected, err := m.collect(ctx)
		switch {
		case errors.Is(err, errNoRoom):
			found.collected = false
		case err != nil:
			return nil, err
		default:
			sent = append(sent, collected)
		}
	}
	// These travel with the collection, so that the program makes no new garbage in between.
	sent.expect(ctx, session.Send(byHeapUsage, nil), &found.usage)
	sent.expect(ctx, m.probe.send("read"), &found.state)
	if m.isolate.Kind.HasDOM() {
		sent.expect(ctx, session.Send(byDOMCounters, nil), &found.dom)
	}
	err := sent.wait()
	found.second = m.recorder.Now()
	found.pause = time.Since(began)
	m.probe.installed = found.state != nil
	if err == nil {
		m.heap = found.usage.UsedSize
		m.fullness.note(found)
	}
	if found.collected {
		m.chargePause(found, beganInIsolate)
	}
	return found, err
}

// ensureProbe fails only if the isolate cannot be reached. One that refuses the probe still gives its heap's size.
func (m *meter) ensureProbe(ctx context.Context) error {
	err := m.probe.install(ctx, m.options)
	if _, thrown := errors.AsType[*target.Exception](err); !thrown {
		return err
	}
	// No JavaScript runs in a worker that has stopped.
	if err.Error() != `"illegal access"` {
		m.recorder.Warn(fmt.Sprintf("%s gives only the size of its heap: %v", m.name, err))
	}
	return nil
}

func (m *meter) mayCollect(collection Collection) bool {
	if collection != BudgetedGC {
		return collection == ForcedGC
	}
	// A heap that fills fast never earns a pause before it dies, and only a collection names the function.
	isEarned := m.budget.allows(time.Now(), m.heap)
	mayBorrow := m.fullness.isRunningOut() && !m.budget.isInDebt()
	return isEarned || mayBorrow
}

// chargePause prefers the isolate's own clock, which leaves out the way there and back.
func (m *meter) chargePause(found *measurement, beganInIsolate float64) {
	if found.state != nil && found.state.Now >= beganInIsolate {
		m.probe.noteForced(span{beganInIsolate, found.state.Now})
		found.pause = time.Duration((found.state.Now - beganInIsolate) * float64(time.Millisecond))
	}
	m.budget.spend(time.Now(), found.pause, m.heap)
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
	usage := found.usage
	if !kind.InNode() && usage.EmbedderHeapUsedSize != nil && usage.BackingStorageSize != nil {
		add(trend.External, byHeapUsage, *usage.EmbedderHeapUsedSize)
		add(trend.ArrayBuffers, byHeapUsage, *usage.BackingStorageSize)
	}
	if found.dom != nil {
		add(trend.DOMNodes, byDOMCounters, found.dom.Nodes)
		add(trend.Listeners, byDOMCounters, found.dom.JSEventListeners)
	}
	return reading
}
