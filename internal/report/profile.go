package report

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"

	"github.com/heapspy/heapspy/internal/analysis/ranking"
	"github.com/heapspy/heapspy/profile"
)

const (
	// DefaultTop is how many rows a ranking shows unless more are asked for.
	DefaultTop = 15
	// fewSamples in all leave even the first function's error at 20% or more.
	fewSamples = 100
	// wantedSamples is what a suggested interval aims for.
	wantedSamples = 2000
	finestAdvice  = 64
)

// ProfileOptions adjust the report of a profile.
type ProfileOptions struct {
	// Path is the profile's file, and Pprof says whether go tool pprof reads it.
	Path  string
	Pprof bool
	Top   int
	// burst is set for a part of a timeline.
	burst bool
}

// ProfileJSON is the document of kind "profile".
type ProfileJSON struct {
	Envelope
	File        string            `json:"file,omitempty"`
	Mode        profile.Mode      `json:"mode"`
	Interval    int64             `json:"interval"`
	Seconds     float64           `json:"seconds"`
	Bytes       int64             `json:"bytes"`
	Samples     int64             `json:"samples"`
	OutOfMemory []OutOfMemoryJSON `json:"out_of_memory,omitempty"`
	Targets     []TargetShareJSON `json:"targets"`
	Functions   []FunctionJSON    `json:"functions"`
	Timeline    []SecondJSON      `json:"timeline,omitempty"`
	Classes     []AliveClassJSON  `json:"classes,omitempty"`
}

// FunctionJSON is one row of a ranking. An error is null where the file does not tell.
type FunctionJSON struct {
	Name         string   `json:"name"`
	File         string   `json:"file"`
	Line         int      `json:"line"`
	Heap         string   `json:"heap,omitempty"`
	Bytes        int64    `json:"bytes"`
	CumBytes     int64    `json:"cum_bytes"`
	Samples      int64    `json:"samples"`
	Error        *float64 `json:"error"`
	CumError     *float64 `json:"cum_error"`
	Objects      int64    `json:"objects,omitempty"`
	AllocObjects int64    `json:"alloc_objects,omitempty"`
	AllocBytes   int64    `json:"alloc_bytes,omitempty"`
}

// TargetShareJSON is one isolate's part of the total.
type TargetShareJSON struct {
	Target string `json:"target"`
	PID    int    `json:"pid,omitempty"`
	Heap   string `json:"heap,omitempty"`
	Bytes  int64  `json:"bytes"`
}

// OutOfMemoryJSON is an isolate that ran out of heap, and the function that ranks first in it.
type OutOfMemoryJSON struct {
	Target  string `json:"target"`
	PID     int    `json:"pid,omitempty"`
	Culprit string `json:"culprit"`
}

// Profile ranks the functions of a heap.
func Profile(heap *profile.Heap, options ProfileOptions) *Document {
	ranked, top := ranking.Of(heap), cmp.Or(options.Top, DefaultTop)
	d := &Document{Headline: profileHeadline(heap, ranked.Total), Warnings: slices.Concat(heap.Warnings, sampleAdvice(heap, ranked))}
	result := profileJSON(heap, ranked, d.Warnings)
	result.File = options.Path
	for _, dead := range heap.OutOfMemory {
		d.Tone = Bad
		block, entry := outOfMemory(heap, dead)
		d.Blocks, result.OutOfMemory = append(d.Blocks, block), append(result.OutOfMemory, entry)
	}
	for _, table := range []Table{functionTable(heap, ranked, top), causeTable(heap, ranked)} {
		if len(table.Rows) > 0 {
			d.Blocks = append(d.Blocks, table)
		}
	}
	if len(ranked.Targets) > 1 {
		d.Blocks = append(d.Blocks, targetTable(ranked, top))
	}
	if chart := allocationChart(heap); len(chart.Points) > 1 {
		d.Blocks = append(d.Blocks, PageOnly{chart})
	}
	d.Next, d.JSON = profileSteps(options), result
	if heap.Mode == profile.Timeline {
		addTimeline(d, result, heap, options)
	}
	return d
}

func profileHeadline(heap *profile.Heap, total ranking.Amount) string {
	var during string
	if heap.Duration > 0 {
		during = " in " + Seconds(heap.Duration.Seconds())
	}
	samples := Plural(total.Samples, "sample")
	switch {
	case heap.Mode == profile.Snapshot:
		return fmt.Sprintf("%s in %s", Bytes(total.Bytes), Plural(total.LiveObjects, "object"))
	case heap.Mode == profile.Timeline:
		return fmt.Sprintf("%s still alive in %s, of %s allocated in %s%s", Bytes(total.LiveBytes), Plural(total.LiveObjects, "object"),
			Bytes(total.AllocBytes), Plural(total.AllocObjects, "object"), during)
	case heap.Mode == profile.Live && total.Samples == 0:
		return fmt.Sprintf("%s allocated%s and still alive", Bytes(total.Bytes), during)
	case heap.Mode == profile.Live:
		return fmt.Sprintf("%s allocated%s and still alive (%s)", Bytes(total.Bytes), during, samples)
	case heap.Duration > 0:
		return fmt.Sprintf("%s allocated%s (%s, %s)", Bytes(total.Bytes), during, rate(total.Bytes, heap), samples)
	}
	return fmt.Sprintf("%s allocated (%s)", Bytes(total.Bytes), samples)
}

func rate(bytes int64, heap *profile.Heap) string {
	return Bytes(float64(bytes)/heap.Duration.Seconds()) + "/s"
}

// sampleAdvice warns of a heap, JavaScript's or Wasm's, that has too few samples to rank.
func sampleAdvice(heap *profile.Heap, ranked ranking.Ranking) []string {
	if heap.Mode != profile.Alloc && heap.Mode != profile.Live {
		return nil
	}
	total, what := ranked.Total, ""
	if wasm := ranking.Where(heap, func(l profile.Labels) bool { return l.Heap == "wasm" }).Total; wasm.Samples > 0 {
		total, what = wasm, " in WebAssembly"
	}
	switch {
	case math.IsNaN(total.Variance):
		return []string{"this file does not say how it was sampled, so the errors are unknown"}
	case total.Samples >= fewSamples || (total.Samples > 0 && total.Variance == 0):
		return nil
	}
	interval := int64(finestAdvice)
	for interval*2 <= max(total.Bytes, heap.Interval)/wantedSamples {
		interval *= 2
	}
	remedy := "record for longer or under load, or with --interval " + strconv.FormatInt(interval, 10)
	if interval >= 1<<10 {
		remedy = fmt.Sprintf("record for longer or under load, or with --interval %dKiB", interval>>10)
	}
	return []string{fmt.Sprintf("too few samples to trust the ranking (%d%s); %s", total.Samples, what, remedy)}
}

func profileJSON(heap *profile.Heap, ranked ranking.Ranking, warnings []string) *ProfileJSON {
	result := &ProfileJSON{
		Envelope: NewEnvelope("profile", warnings), Mode: heap.Mode, Interval: heap.Interval, Seconds: heap.Duration.Seconds(),
		Bytes: ranked.Total.Bytes, Samples: ranked.Total.Samples, Targets: []TargetShareJSON{}, Functions: []FunctionJSON{},
	}
	known := func(value float64) *float64 {
		if math.IsNaN(value) {
			return nil
		}
		return &value
	}
	for _, f := range ranked.Functions {
		row := FunctionJSON{
			Name: f.Name, File: f.File, Line: f.Line, Heap: f.Heap, Bytes: f.Bytes, CumBytes: f.Cum.Bytes, Samples: f.Samples,
			Error: known(f.Error()), CumError: known(f.Cum.Error()), Objects: f.LiveObjects, AllocObjects: f.AllocObjects,
		}
		if heap.Mode == profile.Timeline {
			row.AllocBytes = f.AllocBytes
		}
		result.Functions = append(result.Functions, row)
	}
	for _, t := range ranked.Targets {
		result.Targets = append(result.Targets, TargetShareJSON{t.Name, t.PID, t.Heap, t.Bytes})
	}
	return result
}

func outOfMemory(heap *profile.Heap, dead profile.Labels) (Text, OutOfMemoryJSON) {
	block, entry := Text{Title: dead.Target + " ran out of memory."}, OutOfMemoryJSON{Target: dead.Target, PID: dead.PID}
	isDead := func(l profile.Labels) bool { return l.Target == dead.Target && l.PID == dead.PID }
	since := lastStretch(heap, isDead)
	ranked := ranking.Where(heap, func(l profile.Labels) bool { return isDead(l) && l.Second >= since })
	if len(ranked.Functions) == 0 {
		return block, entry
	}
	first := ranked.Functions[0]
	entry.Culprit = first.Name
	who := fmt.Sprintf("%s (%s)", first.Name, cmp.Or(Place(first.File, first.Line), "place unknown"))
	if heap.Mode == profile.Alloc {
		block.Lines = []string{
			fmt.Sprintf("The likely culprit is %s: it allocated the most at the end, %s.", who, Bytes(first.Bytes)),
			"That counts garbage too; --mode live ranks only what filled the heap.",
		}
	} else {
		block.Lines = []string{fmt.Sprintf("The culprit is %s: it holds the most, %s.", who, Bytes(first.Bytes))}
	}
	return block, entry
}

// lastStretch is the second from which an isolate's last windows have enough samples to rank.
func lastStretch(heap *profile.Heap, keep func(profile.Labels) bool) int {
	const enough = 200
	counts := map[int]int64{}
	for _, sample := range heap.Samples {
		if keep(sample.Labels) {
			counts[sample.Second] += sample.Samples
		}
	}
	var sum int64
	for _, second := range slices.Backward(slices.Sorted(maps.Keys(counts))) {
		if sum += counts[second]; sum >= enough {
			return second
		}
	}
	return 0
}

func profileSteps(options ProfileOptions) []Step {
	if options.Path == "" {
		return nil
	}
	steps := []Step{{[]string{"heapspy", "view", options.Path}, "flame graph and source"}}
	if options.Pprof {
		return append(steps, Step{[]string{"go", "tool", "pprof", "-http=:", options.Path}, "the same, in Go's own tool"})
	}
	return append(steps, Step{[]string{"heapspy", "convert", options.Path}, "save it as pprof"})
}
