package trend

import (
	"math"
	"slices"
)

// maxBuckets bounds a series. When it is reached, neighbours merge and the resolution halves.
const maxBuckets = 512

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
	// Floor has every reading of a short run, and the lowest of each stretch of a long one. The
	// verdict rests on it.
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
	parts    []Part
	// updated is the second of the last value, whether or not it was kept.
	updated float64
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
	switch {
	case a.count == 0 || a.beforeGC && !value.BeforeGC:
		a.track, a.beforeGC = track{}, value.BeforeGC
	case value.BeforeGC && !a.beforeGC:
		return
	}
	a.parts = value.Parts
	a.track.add(Point{second, value.Value})
}

func (a *accumulator) series() Series {
	s := Series{
		Target: a.target, Metric: a.metric, Instance: a.instance, Method: a.method,
		First: a.first.Value, Last: a.last.Value, Peak: a.first.Value, Limit: a.limit,
		Readings: a.count, Seconds: roundSecond(a.last.Second - a.first.Second), BeforeGC: a.beforeGC, Parts: a.parts,
		Floor: a.floor(),
	}
	for _, b := range a.buckets {
		s.Peak = max(s.Peak, b.high.Value)
		if b.high.Second < b.low.Second {
			s.Outline = append(s.Outline, b.high, b.low)
		} else {
			s.Outline = append(s.Outline, b.low, b.high)
		}
	}
	s.Outline = slices.Compact(append(s.Outline, a.last))
	judged := Judge(s.Floor, Material(s.Metric, s.Last))
	if !s.BeforeGC && s.Readings < MinReadings {
		judged = judgeSparse(s.Floor, a.every.floor(), Material(s.Metric, s.Last))
	}
	if s.Metric == JSHeap && judged.Verdict == Growing && curve(s.Floor).regains(Material(s.Metric, s.Last)) {
		judged = Judgement{Plateau, "level", curve(s.Floor).slope()}
	}
	if s.BeforeGC && judged.Verdict == Growing {
		judged.Verdict, judged.Reason = Inconclusive, "rising, but read with its garbage"
	}
	s.Verdict, s.Reason = judged.Verdict, judged.Reason
	s.PerMinute = math.Round(judged.Slope*60*100)/100 + 0 // Adding zero turns -0 into 0.
	if s.Verdict == Growing && s.Limit > 0 && judged.Slope > 0 {
		s.SecondsToLimit = new(math.Round(max(s.Limit-s.Last, 0)/judged.Slope*10) / 10)
	}
	return s
}

// Material is the least rise that counts as growth in a metric at that level. Healthy programs
// creep by less: compiled code and type feedback in the heap, and the allocator's slack in RSS.
func Material(metric string, level float64) float64 {
	switch {
	case IsCount(metric):
		return 5
	case metric == RSS || metric == JSHeapTotal:
		return max(4<<20, level/50)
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

func roundSecond(second float64) float64 { return math.Round(second*1e4) / 1e4 }
