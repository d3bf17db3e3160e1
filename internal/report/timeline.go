package report

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"

	"github.com/heapspy/heapspy/internal/heap"
	"github.com/heapspy/heapspy/internal/units"
)

const (
	timelineClassesShown = 5
	// maxBars bounds a chart, whatever seconds a file claims.
	maxBars = 600
)

// SecondJSON is what one second of a timeline left alive.
type SecondJSON struct {
	Second  int   `json:"second"`
	Bytes   int64 `json:"bytes"`
	Objects int64 `json:"objects"`
}

// AliveClassJSON is what is alive of one class in a timeline.
type AliveClassJSON struct {
	Name    string `json:"name"`
	Bytes   int64  `json:"bytes"`
	Objects int64  `json:"objects"`
}

// Burst ranks what the seconds from and to of a timeline, and those between them, left alive.
func Burst(profile *heap.Heap, from, to int, options ProfileOptions) *Document {
	part := *profile
	part.Samples = nil
	var bytes, objects int64
	for _, sample := range profile.Samples {
		if sample.Timed && from <= sample.Second && sample.Second <= to {
			// V8 does not tell when the objects that died were allocated.
			sample.AllocObjects, sample.AllocBytes = 0, 0
			part.Samples = append(part.Samples, sample)
			bytes += sample.LiveBytes
			objects += sample.LiveObjects
		}
	}
	when := fmt.Sprintf("seconds %d to %d", from, to)
	if to == math.MaxInt {
		when = fmt.Sprintf("second %d or later", from)
	} else if from == to {
		when = fmt.Sprintf("second %d", from)
	}
	if profile.Duration > 0 && float64(from) > profile.Duration.Seconds() {
		part.Warnings = append(slices.Clip(part.Warnings), "the timeline ends at "+units.Seconds(profile.Duration.Seconds()))
	}
	options.burst = true
	d := Profile(&part, options)
	d.Headline = fmt.Sprintf("%s in %s allocated in %s and still alive", units.Bytes(bytes), units.Plural(objects, "object"), when)
	return d
}

// addTimeline tells when the survivors of a timeline were allocated, and what they are.
func addTimeline(d *Document, result *ProfileJSON, profile *heap.Heap, options ProfileOptions) {
	seconds, classes := map[int]SecondJSON{}, map[string]AliveClassJSON{}
	for _, s := range profile.Samples {
		if s.LiveObjects == 0 {
			continue
		}
		classes[s.Class] = AliveClassJSON{s.Class, classes[s.Class].Bytes + s.LiveBytes, classes[s.Class].Objects + s.LiveObjects}
		if s.Timed && s.Second >= 0 {
			seconds[s.Second] = SecondJSON{s.Second, seconds[s.Second].Bytes + s.LiveBytes, seconds[s.Second].Objects + s.LiveObjects}
		}
	}
	result.Timeline = slices.SortedFunc(maps.Values(seconds), func(a, b SecondJSON) int { return cmp.Compare(a.Second, b.Second) })
	result.Classes = slices.SortedFunc(maps.Values(classes), func(a, b AliveClassJSON) int {
		return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), cmp.Compare(a.Name, b.Name))
	})

	table := Table{Title: "Still alive, by class:", Columns: figuresThenText(3, "bytes", "share", "objects", "class")}
	for _, c := range result.Classes[:min(len(result.Classes), cmp.Or(options.Top, timelineClassesShown))] {
		share := units.Share(c.Bytes, result.Bytes)
		table.Rows = append(table.Rows, []string{units.Bytes(c.Bytes), share, units.Count(c.Objects), shortName(c.Name)})
	}
	if len(table.Rows) > 0 {
		d.Blocks = append(d.Blocks, table)
	}
	if len(result.Timeline) == 0 || options.burst {
		return
	}
	d.Blocks = append(d.Blocks, survivorChart(result.Timeline, int(profile.Duration.Seconds())))
	if len(result.Timeline) > 1 && options.Path != "" {
		from, to := largestBurst(result.Timeline)
		command := []string{"heapspy", "report", options.Path, "--from", strconv.Itoa(from), "--to", strconv.Itoa(to)}
		d.Next = slices.Insert(d.Next, 0, Step{command, "what the largest burst left alive"})
	}
}

func survivorChart(seconds []SecondJSON, end int) Chart {
	end = max(end, seconds[len(seconds)-1].Second)
	width := end/maxBars + 1
	chart := Chart{Title: "Allocated over time, and still alive:", Bars: true, Format: units.Bytes[float64]}
	chart.Points = make([]Point, end/width+1)
	for i := range chart.Points {
		chart.Points[i].Second = float64(i * width)
	}
	for _, s := range seconds {
		chart.Points[s.Second/width].Value += float64(s.Bytes)
	}
	return chart
}

// largestBurst returns the second that left most alive, with those next to it that left a good part as much.
func largestBurst(seconds []SecondJSON) (from, to int) {
	peak := slices.MaxFunc(seconds, func(a, b SecondJSON) int { return cmp.Compare(a.Bytes, b.Bytes) })
	large := map[int]bool{}
	for _, s := range seconds {
		large[s.Second] = s.Bytes >= peak.Bytes/4
	}
	for from = peak.Second; large[from-1]; {
		from--
	}
	for to = peak.Second; large[to+1]; {
		to++
	}
	return from, to
}
