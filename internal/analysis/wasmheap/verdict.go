package wasmheap

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/heapspy/heapspy/internal/analysis/trend"
)

// Verdict is what a Wasm heap does over time.
type Verdict string

// The verdicts, the gravest first.
const (
	Leak         Verdict = "leak"
	Fragmenting  Verdict = "fragmenting"
	Inconclusive Verdict = "inconclusive"
	Steady       Verdict = "steady"
)

// Judged is the last state of one memory, with the verdict on its whole run.
type Judged struct {
	Target string `json:"target"`
	Heap
	Verdict Verdict `json:"verdict"`
	Reason  string  `json:"reason"`
	// PerMinute is how fast the heap grows if it fragments, and otherwise what is in use.
	PerMinute float64 `json:"per_minute"`
	// Checkpoints are the readings at which the heap was walked.
	Checkpoints []Checkpoint `json:"-"`
}

// Checkpoint is a heap at one reading.
type Checkpoint struct {
	Second float64
	Memory int64
	Allocator
}

// Judge gives a verdict on each memory of a recording, the gravest and then the largest first.
func Judge(history *trend.History) []Judged {
	type memory struct{ target, instance string }
	checkpoints := map[memory][]Checkpoint{}
	events, _ := history.Events(TypeHeap)
	for _, event := range events {
		var h Heap
		if event.Decode(&h) == nil && h.Allocator != nil {
			key := memory{event.Target, h.Instance}
			checkpoints[key] = append(checkpoints[key], Checkpoint{event.Second, h.Memory, *h.Allocator})
		}
	}
	inUse := map[memory]trend.Series{}
	for _, s := range history.Series() {
		if s.Metric == trend.WasmInUse {
			inUse[memory{s.Target, s.Instance}] = s
		}
	}
	all := []Judged{}
	for _, event := range history.Latest(TypeHeap) {
		j := Judged{Target: event.Target}
		if event.Decode(&j.Heap) == nil {
			key := memory{j.Target, j.Instance}
			j.Checkpoints = checkpoints[key]
			j.judge(inUse[key])
			all = append(all, j)
		}
	}
	order := []Verdict{Leak, Fragmenting, Inconclusive, Steady}
	slices.SortStableFunc(all, func(a, b Judged) int {
		return cmp.Or(cmp.Compare(slices.Index(order, a.Verdict), slices.Index(order, b.Verdict)), cmp.Compare(b.Memory, a.Memory))
	})
	return all
}

func (j *Judged) judge(inUse trend.Series) {
	if j.Allocator == nil {
		j.Verdict, j.Reason = Inconclusive, "only its size is known"
		return
	}
	// The allocator's heap grows smoothly, where the memory around it grows in rare jumps.
	size := j.trendOf(func(c Checkpoint) int64 { return c.InUse + c.Free }, trend.Material(trend.WasmMemory, float64(j.Memory)))
	used := j.trendOf(func(c Checkpoint) int64 { return c.InUse }, trend.Material(trend.WasmInUse, 0))
	if inUse.Verdict == trend.Inconclusive && used.Verdict == trend.Growing {
		inUse.Verdict = trend.Growing
		inUse.PerMinute = perMinute(used)
	}
	// What pins the free blocks apart is a few bytes more in use, so "level" is relative to the heap's growth.
	const levelShare = 0.1
	useIsLevel := inUse.PerMinute < levelShare*perMinute(size)
	freeIsScattered := j.LargestFree < j.Free/2
	j.PerMinute = inUse.PerMinute
	switch {
	case size.Verdict == trend.Growing && useIsLevel && freeIsScattered:
		j.Verdict, j.Reason = Fragmenting, "the heap grows while what is in use stays level"
		j.PerMinute = perMinute(size)
	case inUse.Verdict == trend.Growing:
		j.Verdict, j.Reason = Leak, "what is in use keeps rising"
	case inUse.Verdict != trend.Plateau:
		j.Verdict, j.Reason = Inconclusive, inUse.Reason
	case size.Verdict == trend.Inconclusive:
		j.Verdict, j.Reason = Inconclusive, "what is in use is level, but the heap "+size.Reason
	case size.Verdict == trend.Growing:
		j.Verdict, j.Reason = Steady, "the heap grows for ever larger peaks, and all of it comes back"
	default:
		j.Verdict, j.Reason = Steady, "what is in use is level, and so is the heap"
	}
}

func perMinute(j trend.Judgement) float64 { return math.Trunc(j.Slope * time.Minute.Seconds()) }

// trendOf judges a figure of the checkpoints. If that is inconclusive by the clock, it takes them as evenly
// spaced: each cycle does the same work, however long a snapshot held one up.
func (j *Judged) trendOf(figure func(Checkpoint) int64, material float64) trend.Judgement {
	points := make([]trend.Point, len(j.Checkpoints))
	for i, c := range j.Checkpoints {
		points[i] = trend.Point{Second: c.Second, Value: float64(figure(c))}
	}
	byClock := trend.Judge(points, material)
	if byClock.Verdict != trend.Inconclusive || len(points) < trend.MinReadings {
		return byClock
	}
	step := (points[len(points)-1].Second - points[0].Second) / float64(len(points)-1)
	for i := range points {
		points[i].Second = float64(i) * step
	}
	return trend.Judge(points, material)
}
