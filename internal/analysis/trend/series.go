package trend

import (
	"maps"
	"math"
	"slices"
)

// maxBuckets bounds a series. When it is reached, neighbours merge and the resolution halves.
const maxBuckets = 512

// maxParts is more than RSS has.
const maxParts = 16

// Point is a value at a moment.
type Point struct{ Second, Value float64 }

// Series is one metric of one target over the whole run, with its verdict.
type Series struct {
	Target   string  `json:"target"`
	Metric   string  `json:"metric"`
	Instance string  `json:"instance,omitempty"`
	Method   string  `json:"method"`
	Verdict  Verdict `json:"verdict"`
	// Reason says in a few words why the verdict is what it is.
	Reason    string  `json:"reason"`
	First     float64 `json:"first"`
	Last      float64 `json:"last"`
	Peak      float64 `json:"peak"`
	PerMinute float64 `json:"per_minute"`
	Limit     float64 `json:"limit,omitempty"`
	// SecondsToLimit is set for a growing series that has a limit.
	SecondsToLimit *float64 `json:"seconds_to_limit,omitempty"`
	// Readings and Seconds say how long the verdict looked.
	Readings int     `json:"readings"`
	Seconds  float64 `json:"seconds"`
	// BeforeGC is set if no value was read after a collection.
	BeforeGC bool `json:"before_gc,omitempty"`
	// Parts is the breakdown of the last value.
	Parts []Part `json:"parts,omitempty"`
	// PartSeries has each of the Parts of RSS over time, with the part's name as its Instance.
	PartSeries []Series `json:"-"`
	// Floor has every reading of a short run, and the lowest of each stretch of a long one, without
	// the steps that heapspy caused. The verdict rests on it.
	Floor []Point `json:"-"`
	// Outline has the highest of each stretch as well, for charts.
	Outline []Point `json:"-"`
}

type seriesKey struct{ target, metric, instance, method string }

// accumulator gathers one series. Values with garbage in them are never mixed with those without.
type accumulator struct {
	seriesKey
	track
	// every has the values with garbage too, while those without are too few to be judged alone.
	every    track
	beforeGC bool
	limit    float64
	// updated is the second of the last value, whether or not it was kept.
	updated float64
	// outdated is set from a restart to the next value.
	outdated bool

	parts []Part
	// byPart follows each part of RSS, by its name.
	byPart map[string]*accumulator
	// disturbed is set from a disturbance to the next value, and steps are the changes across each.
	disturbed bool
	steps     []Point
}

func (a *accumulator) add(second float64, value Value) {
	a.updated = second
	if value.Limit > 0 {
		a.limit = value.Limit
	}
	if a.beforeGC || a.count < MinReadings {
		a.every.add(Point{second, value.Value})
	} else {
		a.every = track{}
	}
	isFirstWithoutGarbage := a.beforeGC && !value.BeforeGC
	switch {
	case a.count == 0 || isFirstWithoutGarbage:
		a.track = track{}
		a.beforeGC = value.BeforeGC
		a.steps = nil
	case value.BeforeGC && !a.beforeGC:
		return
	case a.disturbed && len(a.steps) < maxBuckets:
		a.steps = append(a.steps, Point{second, value.Value - a.last.Value})
	}
	a.disturbed = false
	// A large process is not looked into at every reading.
	if value.Parts != nil || a.metric != RSS {
		a.parts = value.Parts
	}
	a.track.add(Point{second, value.Value})
}

func (a *accumulator) addParts(second float64, parts []Part, hasGarbage bool) {
	if a.byPart == nil {
		a.byPart = map[string]*accumulator{}
	}
	a.parts = a.parts[:min(len(a.parts), maxParts)]
	for _, part := range parts[:min(len(parts), maxParts)] {
		if a.byPart[part.Name] == nil {
			if len(a.byPart) > maxParts {
				maps.DeleteFunc(a.byPart, func(name string, _ *accumulator) bool { return !hasPart(a.parts, name) })
			}
			a.byPart[part.Name] = &accumulator{seriesKey: seriesKey{a.target, RSS, part.Name, a.method}}
		}
		a.byPart[part.Name].add(second, Value{Value: part.Bytes, BeforeGC: hasGarbage})
	}
}

func hasPart(parts []Part, name string) bool {
	return slices.ContainsFunc(parts, func(part Part) bool { return part.Name == name })
}

func (a *accumulator) disturb() {
	a.disturbed = slices.Contains([]string{RSS, JSHeapTotal, MallocInUse, MallocFree}, a.metric)
	for _, part := range a.byPart {
		part.disturb()
	}
}

// withoutSteps puts a usual step in the place of each that heapspy caused.
func (a *accumulator) withoutSteps(points []Point) []Point {
	if len(a.steps) == 0 {
		return points
	}
	usual := curve(points).medianChange()
	for _, step := range a.steps {
		for i := range points {
			if points[i].Second >= step.Second {
				points[i].Value -= step.Value - usual
			}
		}
	}
	return points
}

func (a *accumulator) series() Series {
	s := Series{
		Target: a.target, Metric: a.metric, Instance: a.instance, Method: a.method,
		First: a.first.Value, Last: a.last.Value, Limit: a.limit,
		Readings: a.count, Seconds: roundSecond(a.last.Second - a.first.Second), BeforeGC: a.beforeGC, Parts: a.parts,
		Floor: a.withoutSteps(a.floor()), Outline: a.outline(),
	}
	s.Peak = slices.MaxFunc(s.Outline, byValue).Value
	judged := a.judge(s.Floor)
	s.Verdict = judged.Verdict
	s.Reason = judged.Reason
	s.PerMinute = math.Round(judged.Slope*60*100)/100 + 0 // Adding zero turns -0 into 0.
	if s.Verdict == Growing && s.Limit > 0 && judged.Slope > 0 {
		s.SecondsToLimit = new(math.Round(max(s.Limit-s.Last, 0)/judged.Slope*10) / 10)
	}
	if a.byPart != nil {
		for _, part := range a.parts {
			s.PartSeries = append(s.PartSeries, a.byPart[part.Name].series())
		}
	}
	return s
}

func (a *accumulator) judge(floor curve) Judgement {
	material := Material(a.metric, a.last.Value)
	judged := Judge(floor, material)
	if !a.beforeGC && a.count < MinReadings {
		judged = judgeSparse(floor, a.withoutSteps(a.every.floor()), material)
	}
	switch {
	case judged.Verdict != Growing:
		return judged
	case a.metric == JSHeap && floor.regains(material):
		return Judgement{Plateau, Level, floor.slope()}
	case a.beforeGC:
		return Judgement{Inconclusive, "rising, but read with its garbage", judged.Slope}
	}
	return judged
}

// Material is the least rise that counts as growth in a metric at that level. Healthy programs
// creep by less: compiled code and type feedback in the heap, V8's own tables in malloc, and the allocator's slack in RSS.
func Material(metric string, level float64) float64 {
	switch {
	case IsCount(metric):
		return 5
	case metric == RSS || metric == JSHeapTotal || metric == MallocFree:
		return max(4<<20, level/50)
	case metric == MallocInUse:
		return max(1<<20, level/200)
	case metric == WasmInUse:
		return 4 << 10
	}
	return 96 << 10
}

// track is a sequence of points at a resolution that falls as it gets longer.
type track struct {
	buckets     []bucket
	count       int
	halvings    int
	first, last Point
}

type bucket struct{ low, high Point }

func (b bucket) merge(next bucket) bucket {
	if next.low.Value < b.low.Value {
		b.low = next.low
	}
	if next.high.Value > b.high.Value {
		b.high = next.high
	}
	return b
}

func (t *track) add(p Point) {
	if t.count == 0 {
		t.first = p
	} else {
		p.Second = max(p.Second, t.last.Second)
	}
	if t.count>>t.halvings == maxBuckets {
		for i := range maxBuckets / 2 {
			t.buckets[i] = t.buckets[2*i].merge(t.buckets[2*i+1])
		}
		t.buckets = t.buckets[:maxBuckets/2]
		t.halvings++
	}
	if i := t.count >> t.halvings; i < len(t.buckets) {
		t.buckets[i] = t.buckets[i].merge(bucket{p, p})
	} else {
		t.buckets = append(t.buckets, bucket{p, p})
	}
	t.last = p
	t.count++
}

func (t *track) floor() []Point {
	points := make([]Point, len(t.buckets))
	for i, b := range t.buckets {
		points[i] = b.low
	}
	return points
}

// outline has the lowest and the highest point of each stretch, in the order of time.
func (t *track) outline() (points []Point) {
	for _, b := range t.buckets {
		if b.high.Second < b.low.Second {
			points = append(points, b.high, b.low)
		} else {
			points = append(points, b.low, b.high)
		}
	}
	return slices.Compact(append(points, t.last))
}

func roundSecond(second float64) float64 { return math.Round(second*1e4) / 1e4 }
