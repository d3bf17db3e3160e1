// Package nativeheap says where a Node process's resident memory goes, and whether malloc leaks or fragments.
package nativeheap

import (
	"cmp"
	"slices"

	"github.com/heapspy/heapspy/internal/analysis/trend"
)

// TypeUnknown is the event that says why a process's malloc could not be read. Its body is Unknown.
const TypeUnknown = "malloc_unknown"

// Unknown is the body of TypeUnknown.
type Unknown struct {
	Reason string `json:"reason"`
}

// The events whose body is a Tally.
const (
	// TypeHoles counts malloc's free blocks of over a page. A snapshot leaves much free space, which a program that
	// fragments then cuts up without the heap growing. The count still rises.
	TypeHoles = "malloc_holes"
	// TypeMappedFiles counts the bytes of all mappings of files. Their pages come in as they are used, up to that bound.
	TypeMappedFiles = "mapped_files"
)

// Tally is a figure that goes with a reading, and is no series of its own.
type Tally struct {
	Count int64 `json:"count"`
}

// TalliesOf gives a target's events of one type over time.
func TalliesOf(history *trend.History, eventType, target string) (points []trend.Point) {
	events, _ := history.Events(eventType)
	for _, event := range events {
		var tally Tally
		if event.Target == target && event.Decode(&tally) == nil {
			points = append(points, trend.Point{Second: event.Second, Value: float64(tally.Count)})
		}
	}
	return points
}

// Verdict is what malloc's heap does over time.
type Verdict string

// The verdicts, the gravest first.
const (
	Leak         Verdict = "leak"
	Fragmenting  Verdict = "fragmenting"
	Inconclusive Verdict = "inconclusive"
	Steady       Verdict = "steady"
)

// pinningShare is the most of a fragmenting heap's growth that is in use. The small blocks that keep the
// free ones apart must stay, so use rises a little too.
const pinningShare = 0.1

// Judged is the last state of one process's malloc, with the verdict on the whole run.
type Judged struct {
	Target string `json:"target"`
	// InUse is what malloc has handed out, other than for Buffers, and Free what it has got back and
	// keeps resident. Both are nil if it could not be read.
	InUse   *float64 `json:"in_use,omitempty"`
	Free    *float64 `json:"free,omitempty"`
	Verdict Verdict  `json:"verdict"`
	Reason  string   `json:"reason"`
	// PerMinute is how fast the free space grows if it fragments, and otherwise what is in use.
	PerMinute float64 `json:"per_minute"`
}

var reasons = map[Verdict]string{
	Leak:        "what is in use keeps rising",
	Fragmenting: "the free space that malloc keeps rises, and what is in use does not",
	Steady:      "what is in use is level",
}

// Become sets any verdict but Inconclusive, with its reason.
func (j *Judged) Become(verdict Verdict) {
	j.Verdict = verdict
	j.Reason = reasons[verdict]
}

// Judge gives a verdict on each Node process of a recording, the gravest first.
func Judge(history *trend.History) []Judged {
	series := history.Series()
	find := func(target, metric string) trend.Series {
		i := slices.IndexFunc(series, func(s trend.Series) bool { return s.Target == target && s.Metric == metric })
		if i < 0 {
			return trend.Series{}
		}
		return series[i]
	}
	all := []Judged{}
	for _, s := range series {
		if s.Metric == trend.MallocInUse {
			all = append(all, judge(s, find(s.Target, trend.MallocFree)))
		}
	}
	for _, event := range history.Latest(TypeUnknown) {
		var unknown Unknown
		if event.Decode(&unknown) == nil && find(event.Target, trend.MallocInUse).Readings == 0 {
			all = append(all, Judged{Target: event.Target, Verdict: Inconclusive, Reason: unknown.Reason})
		}
	}
	order := []Verdict{Leak, Fragmenting, Inconclusive, Steady}
	slices.SortStableFunc(all, func(a, b Judged) int {
		return cmp.Or(cmp.Compare(slices.Index(order, a.Verdict), slices.Index(order, b.Verdict)), cmp.Compare(b.PerMinute, a.PerMinute))
	})
	return all
}

func judge(inUse, free trend.Series) Judged {
	j := Judged{Target: inUse.Target, InUse: &inUse.Last, Free: &free.Last, PerMinute: inUse.PerMinute}
	// Free space also rises when the program lets go of memory, and the heap is then no larger.
	heapGrows := free.Verdict == trend.Growing && inUse.PerMinute > -free.PerMinute/2
	switch {
	case heapGrows && (inUse.Verdict != trend.Growing || inUse.PerMinute < pinningShare*free.PerMinute):
		j.Become(Fragmenting)
		j.PerMinute = free.PerMinute
	case inUse.Verdict == trend.Growing:
		j.Become(Leak)
	case inUse.Verdict == trend.Inconclusive:
		j.Verdict = Inconclusive
		j.Reason = inUse.Reason
	default:
		j.Become(Steady)
	}
	return j
}

// Part is one part of a process's resident memory. Those of one target sum to its last RSS.
type Part struct {
	Target    string        `json:"target"`
	Name      string        `json:"name"`
	Bytes     float64       `json:"bytes"`
	PerMinute float64       `json:"per_minute"`
	Verdict   trend.Verdict `json:"verdict"`
	// Series is the part over time.
	Series trend.Series `json:"-"`
}

// Parts lists the parts of each Node process's RSS.
func Parts(history *trend.History) []Part {
	all := []Part{}
	for _, s := range history.Series() {
		for i, over := range s.PartSeries {
			all = append(all, Part{s.Target, s.Parts[i].Name, s.Parts[i].Bytes, over.PerMinute, over.Verdict, over})
		}
	}
	return all
}

// Fastest is the part of a target that grows the fastest, if any grows.
func Fastest(parts []Part, target string) (fastest Part, found bool) {
	for _, part := range parts {
		grows := part.Target == target && part.Verdict == trend.Growing
		if grows && (!found || part.PerMinute > fastest.PerMinute) {
			fastest = part
			found = true
		}
	}
	return fastest, found
}
