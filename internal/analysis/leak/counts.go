package leak

import (
	"math"
	"slices"
	"strings"

	"github.com/heapspy/heapspy/internal/analysis/trend"
)

// BrowserHeap is the heap of a leak that lies in the browser, and not in the page's JavaScript.
const BrowserHeap = "browser"

// Counted is a rise in things that the JavaScript heap does not show the cost of.
type Counted struct {
	Metric string `json:"metric"`
	// Rate is for each cycle if the run had cycles, and else for each minute.
	Rate float64 `json:"rate"`
}

func (c *Counted) isOfWorkers() bool { return c != nil && c.Metric == trend.Workers }

// countedThings says, for each count, what holds the things and what one of them is.
var countedThings = []struct {
	metric, holder, class string
	kind                  Kind
}{
	{trend.Workers, "running workers", "Worker", Worker},
	{trend.ObjectURLs, "object URLs of the document", "Blob", ObjectURL},
	{trend.CSSRules, "style sheets of the document (CSSStyleSheet)", "CSSRule", CSSRule},
}

// Kind is that of the things counted. The leak that they come with may have another.
func (c *Counted) Kind() Kind {
	for _, thing := range countedThings {
		if thing.metric == c.Metric {
			return thing.kind
		}
	}
	return ""
}

// examineCounts finds the workers, object URLs and CSS rules that pile up. They count at any size.
func examineCounts(j *judgement) {
	checkpoints := j.checkpoints()
	if len(checkpoints) < 2 {
		return
	}
	w := window{j.clock, checkpoints}
	for _, thing := range countedThings {
		i := slices.IndexFunc(j.series, func(s trend.Series) bool { return s.Metric == thing.metric })
		if i < 0 {
			continue
		}
		series := j.series[i]
		counts := w.column(func(c Checkpoint) float64 { return valueAt(series, c.Second) })
		gained := gainOf(counts)
		// Between cycles a count is exact. By the clock it also has what is in use at that moment.
		risesByCycle := j.clock == Cycles && keepsItsPace(checkpoints, counts)
		isSteady := risesByCycle || series.Verdict == trend.Growing
		if !isSteady || gained < minGain {
			continue
		}
		// The last reading comes after the program has rested. Many pages revoke a URL from a short timeout.
		freed := (lastOf(counts) - series.Last) / gained
		if freed >= freedShare {
			j.explain(Freed, thing.metric)
			continue
		}
		s := j.newSite(unknownFunction, BrowserHeap, Growing, gained*j.bytesOfOne(series), w.span())
		if j.Runtime == Node {
			s.Heap = JSHeap
		}
		s.Holding = Holding{Class: thing.class, Entries: int(gained), Kind: thing.kind, Holder: thing.holder}
		s.RetainedBy = []string{thing.holder, thing.class}
		s.Counted = &Counted{thing.metric, j.rate(100*gained, w.span()) / 100}
		s.subjects = []Subject{{Metric: thing.metric}}
		if gained < minCallbacks {
			s.Uncertain = &Reason{Code: TooSmall, Amount: gained, Bytes: float64(s.Bytes)}
		}
		j.leaks = append(j.leaks, []Site{s})
	}
}

// checkpoints are those of the heaps, or else those at which the sampler was read.
func (i *Isolate) checkpoints() []Checkpoint {
	if i.heapCount() >= MinHeaps {
		return i.Heaps.Checkpoints
	}
	if p := i.profile(JSHeap); p != nil {
		return p.Checkpoints
	}
	return nil
}

// valueAt is 0 before a series begins, since a count has none until it is above that.
func valueAt(s trend.Series, second float64) (value float64) {
	const rounding = 0.001
	for _, point := range s.Floor {
		if point.Second <= second+rounding {
			value = point.Value
		}
	}
	return value
}

func keepsItsPace(checkpoints []Checkpoint, counts []float64) bool {
	middle, last := len(counts)/2, len(counts)-1
	pace := func(from, to int) float64 {
		return (counts[to] - counts[from]) / (checkpoints[to].At - checkpoints[from].At)
	}
	return len(counts) >= MinHeaps && pace(0, middle) > 0 && pace(middle, last) >= slowingPace*pace(0, middle)
}

// bytesOfOne is what one more thing keeps alive. That of a CSS rule is not known.
func (j *judgement) bytesOfOne(count trend.Series) float64 {
	if len(count.Parts) > 0 && count.Last > 0 {
		return math.Round(count.Parts[0].Bytes / count.Last)
	}
	if count.Metric != trend.Workers {
		return 0
	}
	sizes := map[string]float64{}
	for _, s := range j.history.Series() {
		if s.Metric == trend.JSHeap || s.Metric == trend.ArrayBuffers {
			sizes[s.Target] += s.Last
		}
	}
	var running []float64
	for _, target := range j.history.Targets() {
		if !target.Gone && IsWorker(target) && sizes[target.Name] > 0 {
			running = append(running, sizes[target.Name])
		}
	}
	if len(running) == 0 {
		return 0
	}
	slices.Sort(running)
	return running[len(running)/2]
}

// IsWorker reports a target that the metric workers counts.
func IsWorker(t trend.Target) bool { return t.Kind == "worker" || t.Kind == "thread" }

// holdsWorker reports a leak of the objects that stand for workers in the isolate that started them.
func (s *Site) holdsWorker() bool {
	return s.Counted == nil && slices.ContainsFunc(s.RetainedBy, func(step string) bool {
		return step == "Worker" || strings.HasSuffix(step, "(Worker)")
	})
}

// leaksWorkers reports whether the isolates that came late are themselves the leak.
func (j *judgement) leaksWorkers() bool {
	return slices.ContainsFunc(j.leaks, func(sites []Site) bool { return sites[0].Counted.isOfWorkers() })
}
