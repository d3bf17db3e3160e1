package trend

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"sync"

	"github.com/heapspy/heapspy/internal/format/recording"
)

// The bounds of a History. The file has everything.
const (
	maxSeries   = 1000
	maxTargets  = 1000
	maxWarnings = 100
	maxTypes    = 32
	// Nothing real comes near this, and sums and slopes of such numbers stay finite.
	maxNumber = 1e18
)

// History is what a recording adds up to. It is safe for concurrent use.
type History struct {
	Header Header

	mu       sync.Mutex
	seconds  float64
	ended    bool
	series   []*accumulator
	byKey    map[seriesKey]*accumulator
	targets  []*Target
	marks    markBook
	logs     map[string]*eventLog
	warnings []string
}

// Target is one isolate's totals.
type Target struct {
	Name string `json:"target"`
	TargetInfo
	Gone bool `json:"gone,omitempty"`
	// OutOfMemory is set if it died of a full heap.
	OutOfMemory bool `json:"out_of_memory,omitempty"`
	// Seconds is how long it was watched.
	Seconds float64 `json:"seconds"`
	// GCs and GCPauseMS are the program's own collections. Forced and ForcedMS are heapspy's.
	GCs       int     `json:"gc_count"`
	GCPauseMS float64 `json:"gc_pause_ms"`
	LongestMS float64 `json:"gc_longest_ms"`
	Forced    int     `json:"forced_count"`
	ForcedMS  float64 `json:"forced_ms"`
	// LongestForcedMS can exceed the pause of a copy of the heap.
	LongestForcedMS float64 `json:"forced_longest_ms"`

	since float64
}

// NewHistory is that of a recording with no events yet.
func NewHistory(header Header) *History {
	return &History{Header: header, byKey: map[seriesKey]*accumulator{}, logs: map[string]*eventLog{}}
}

// Read adds up a recording. One that was cut short is read to its last whole line, with a warning.
func Read(file io.Reader) (*History, error) {
	events, err := recording.NewReader(file)
	if err != nil {
		return nil, err
	}
	h := NewHistory(events.Header)
	cut, err := events.Each(h.apply)
	if err != nil {
		return nil, err
	}
	if cut || !h.ended {
		h.warn(fmt.Sprintf("the recording stops at second %.1f with no end: it is still being written, or was cut short", h.seconds))
	}
	return h, nil
}

// Append adds an event whose own fields are in body, and returns it with its line for the file.
func (h *History) Append(event Event, body any) (Event, error) {
	event.Second = roundSecond(max(event.Second, 0))
	event, err := recording.Encode(event, body)
	if err != nil {
		return event, err
	}
	return event, h.apply(event)
}

// NoteWarning adds a warning, and reports whether it is new.
func (h *History) NoteWarning(text string) (isNew bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.warn(text)
}

// Seconds is the time of the latest event.
func (h *History) Seconds() float64 {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.seconds
}

// Series judges every series, and lists them in the order in which they began.
func (h *History) Series() []Series {
	h.mu.Lock()
	defer h.mu.Unlock()
	all := make([]Series, len(h.series))
	for i, a := range h.series {
		all[i] = a.series()
	}
	return all
}

// Targets lists the targets in the order in which they came.
func (h *History) Targets() []Target {
	h.mu.Lock()
	defer h.mu.Unlock()
	all := make([]Target, len(h.targets))
	for i, target := range h.targets {
		all[i] = *target
	}
	return all
}

// Warnings lists each warning once.
func (h *History) Warnings() []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.warnings)
}

// Events gives the events of one type in order, other than readings. Of a great many it gives the
// first and the last, and how many it left out between them.
func (h *History) Events(eventType string) (events []Event, omitted int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if log := h.logs[eventType]; log != nil {
		return slices.Concat(log.head, log.tail), log.omitted
	}
	return nil, 0
}

// Latest gives the last event of one type for each target and key.
func (h *History) Latest(eventType string) []Event {
	h.mu.Lock()
	defer h.mu.Unlock()
	if log := h.logs[eventType]; log != nil {
		return slices.Clone(log.latest)
	}
	return nil
}

func (h *History) apply(event Event) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if event.Second < 0 || event.Second > maxNumber {
		return errOutOfRange
	}
	h.seconds = max(h.seconds, event.Second)
	switch event.Type {
	case TypeReading:
		return decodeAnd(event, h.addReading)
	case TypeMark:
		return decodeAnd(event, h.marks.add)
	case TypeTarget:
		return decodeAnd(event, h.addTarget)
	case TypeWarning:
		return decodeAnd(event, func(_ Event, w Warning) error { h.warn(w.Text); return nil })
	case TypeGone:
		return decodeAnd(event, h.addGone)
	case TypeDisturbance:
		for _, a := range h.series {
			a.disturb()
		}
	case TypeRestart:
		for _, a := range h.series {
			a.outdated = true
		}
	case TypeEnd:
		h.ended = true
		return nil
	case TypeGC:
		if err := decodeAnd(event, h.addGC); err != nil {
			return err
		}
	case TypeFunctions:
		if err := event.Decode(&Functions{}); err != nil {
			return err
		}
	}
	if h.logs[event.Type] == nil && len(h.logs) < maxTypes {
		h.logs[event.Type] = &eventLog{}
	}
	if log := h.logs[event.Type]; log != nil {
		log.add(event)
	}
	return nil
}

var errOutOfRange = errors.New("a number is out of range")

func decodeAnd[Body any](event Event, use func(Event, Body) error) error {
	var body Body
	if err := event.Decode(&body); err != nil {
		return err
	}
	return use(event, body)
}

func (h *History) addTarget(event Event, info TargetInfo) error {
	target := h.target(event)
	target.TargetInfo = info
	target.Gone = false
	return nil
}

func (h *History) addGone(event Event, gone Gone) error {
	target := h.target(event)
	target.Gone = true
	target.OutOfMemory = target.OutOfMemory || gone.OutOfMemory
	return nil
}

func (h *History) addGC(event Event, gc GC) error {
	if math.Abs(gc.PauseMS) > maxNumber {
		return errOutOfRange
	}
	target := h.target(event)
	target.GCs += gc.Count
	target.GCPauseMS = roundSecond(target.GCPauseMS + gc.PauseMS)
	target.LongestMS = max(target.LongestMS, gc.LongestMS)
	return nil
}

func (h *History) addReading(event Event, reading Reading) error {
	if reading.ForcedMS > maxNumber {
		return errOutOfRange
	}
	if target := h.target(event); reading.ForcedMS > 0 {
		target.Forced++
		target.ForcedMS = roundSecond(target.ForcedMS + reading.ForcedMS)
		target.LongestForcedMS = max(target.LongestForcedMS, reading.ForcedMS)
	}
	for _, value := range reading.Values {
		hugePart := slices.ContainsFunc(value.Parts, func(part Part) bool { return math.Abs(part.Bytes) > maxNumber })
		if math.Abs(value.Value) > maxNumber || value.Limit > maxNumber || hugePart {
			return errOutOfRange
		}
		a := h.accumulator(seriesKey{event.Target, value.Metric, value.Instance, value.Method})
		a.add(event.Second, value)
		if value.Metric == RSS {
			a.addParts(event.Second, value.Parts, reading.HasGarbage())
		}
		if value.Metric == JSHeap && !value.BeforeGC {
			h.marks.heapIs(event.Target, value.Value)
		}
	}
	return nil
}

func (h *History) accumulator(key seriesKey) *accumulator {
	if a := h.byKey[key]; a != nil {
		if a.outdated {
			*a = accumulator{seriesKey: key}
		}
		return a
	}
	if len(h.series) == maxSeries {
		stalest := slices.MinFunc(h.series, func(a, b *accumulator) int { return cmp.Compare(a.updated, b.updated) })
		h.series = slices.DeleteFunc(h.series, func(a *accumulator) bool { return a == stalest })
		delete(h.byKey, stalest.seriesKey)
		h.warn(fmt.Sprintf("there were over %d series, so those that ended first are left out; the recording has them all", maxSeries))
	}
	a := &accumulator{seriesKey: key}
	h.series = append(h.series, a)
	h.byKey[key] = a
	return a
}

// target finds or adds the event's target, and notes that it was still there.
func (h *History) target(event Event) *Target {
	i := slices.IndexFunc(h.targets, func(t *Target) bool { return t.Name == event.Target })
	if i < 0 {
		if len(h.targets) == maxTargets {
			old := max(0, slices.IndexFunc(h.targets, func(t *Target) bool { return t.Gone }))
			delete(h.marks.targets, h.targets[old].Name)
			h.targets = slices.Delete(h.targets, old, old+1)
		}
		i = len(h.targets)
		h.targets = append(h.targets, &Target{Name: event.Target, since: event.Second})
	}
	target := h.targets[i]
	target.Seconds = max(target.Seconds, roundSecond(event.Second-target.since))
	return target
}

func (h *History) warn(text string) (isNew bool) {
	isNew = len(h.warnings) < maxWarnings && !slices.Contains(h.warnings, text)
	if isNew {
		h.warnings = append(h.warnings, text)
	}
	return isNew
}

// An eventLog keeps this many events from each end of the run, as long as they fit in as many bytes.
const (
	keptEvents = 500
	keptBytes  = 2 << 20
)

type eventLog struct {
	head, tail, latest   []Event
	headBytes, tailBytes int
	omitted              int
}

// tailIsOverfull always leaves room for the last event.
func (l *eventLog) tailIsOverfull() bool {
	return len(l.tail) > 1 && (len(l.tail) > keptEvents || l.tailBytes > keptBytes)
}

func (l *eventLog) add(event Event) {
	if i := slices.IndexFunc(l.latest, func(e Event) bool { return e.Target == event.Target && e.Key == event.Key }); i >= 0 {
		l.latest[i] = event
	} else {
		l.latest = append(l.latest, event)
	}
	if len(l.latest) > maxTargets {
		stalest := slices.MinFunc(l.latest, func(a, b Event) int { return cmp.Compare(a.Second, b.Second) })
		l.latest = slices.DeleteFunc(l.latest, func(e Event) bool { return e.Target == stalest.Target && e.Key == stalest.Key })
	}
	if len(l.head) < keptEvents && l.headBytes < keptBytes {
		l.head = append(l.head, event)
		l.headBytes += len(event.Line)
		return
	}
	l.tail = append(l.tail, event)
	l.tailBytes += len(event.Line)
	for l.tailIsOverfull() {
		l.tailBytes -= len(l.tail[0].Line)
		l.tail = l.tail[1:]
		l.omitted++
	}
}
