package report

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/heapspy/heapspy/internal/analysis/ranking"
	"github.com/heapspy/heapspy/internal/heap"
	"github.com/heapspy/heapspy/internal/units"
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
	Mode        heap.Mode         `json:"mode"`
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
	Package      string   `json:"package,omitempty"`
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
func Profile(profile *heap.Heap, options ProfileOptions) *Document {
	ranked := ranking.Of(profile)
	top := cmp.Or(options.Top, DefaultTop)
	d := &Document{Headline: profileHeadline(profile, ranked.Total), Next: profileSteps(options)}
	d.Warnings = slices.Concat(profile.Warnings, sampleAdvice(profile, ranked))
	result := profileJSON(profile, ranked, d.Warnings)
	result.File = options.Path
	d.JSON = result
	for _, dead := range profile.OutOfMemory {
		block, entry := outOfMemory(profile, dead)
		d.Tone = Bad
		d.Blocks = append(d.Blocks, block)
		result.OutOfMemory = append(result.OutOfMemory, entry)
	}
	for _, table := range []Table{functionTable(profile, ranked, top), causeTable(profile, ranked)} {
		if len(table.Rows) > 0 {
			d.Blocks = append(d.Blocks, table)
		}
	}
	if len(ranked.Targets) > 1 {
		d.Blocks = append(d.Blocks, targetTable(ranked, top))
	}
	if chart := allocationChart(profile); len(chart.Points) > 1 {
		d.Blocks = append(d.Blocks, PageOnly{chart})
	}
	if profile.Mode == heap.Timeline {
		addTimeline(d, result, profile, options)
	}
	return d
}

func profileHeadline(profile *heap.Heap, total ranking.Amount) string {
	bytes := units.Bytes(total.Bytes)
	var during string
	if profile.Duration > 0 {
		during = " in " + units.Seconds(profile.Duration.Seconds())
	}
	var details []string
	if profile.Mode == heap.Alloc && profile.Duration > 0 {
		details = append(details, rate(total.Bytes, profile))
	}
	if total.Samples > 0 {
		details = append(details, units.Plural(total.Samples, "sample"))
	}
	var detail string
	if len(details) > 0 {
		detail = " (" + strings.Join(details, ", ") + ")"
	}
	switch profile.Mode {
	case heap.Snapshot:
		return fmt.Sprintf("%s in %s", bytes, units.Plural(total.LiveObjects, "object"))
	case heap.Timeline:
		return fmt.Sprintf("%s still alive in %s, of %s allocated in %s%s", bytes, units.Plural(total.LiveObjects, "object"),
			units.Bytes(total.AllocBytes), units.Plural(total.AllocObjects, "object"), during)
	case heap.Live:
		return fmt.Sprintf("%s allocated%s and still alive%s", bytes, during, detail)
	}
	return fmt.Sprintf("%s allocated%s%s", bytes, during, detail)
}

func rate(bytes int64, profile *heap.Heap) string {
	return units.Bytes(float64(bytes)/profile.Duration.Seconds()) + "/s"
}

// sampleAdvice warns of a heap, JavaScript's or Wasm's, that has too few samples to rank.
func sampleAdvice(profile *heap.Heap, ranked ranking.Ranking) []string {
	if profile.Mode != heap.Alloc && profile.Mode != heap.Live {
		return nil
	}
	total, what := ranked.Total, ""
	if wasm := ranking.Where(profile, func(l heap.Labels) bool { return l.Heap == "wasm" }).Total; wasm.Samples > 0 {
		total, what = wasm, " in WebAssembly"
	}
	isExact := total.Samples > 0 && total.Variance == 0
	isUncounted := total.Samples == 0 && total.Bytes > 0
	switch {
	case math.IsNaN(total.Variance):
		return []string{"this file does not say how it was sampled, so the errors are unknown"}
	case total.Samples >= fewSamples, isExact, isUncounted:
		return nil
	}
	interval := int64(finestAdvice)
	for interval*2 <= max(total.Bytes, profile.Interval)/wantedSamples {
		interval *= 2
	}
	remedy := "record for longer or under load, or with --interval " + strconv.FormatInt(interval, 10)
	if interval >= 1<<10 {
		remedy = fmt.Sprintf("record for longer or under load, or with --interval %dKiB", interval>>10)
	}
	return []string{fmt.Sprintf("too few samples to trust the ranking (%d%s); %s", total.Samples, what, remedy)}
}

func profileJSON(profile *heap.Heap, ranked ranking.Ranking, warnings []string) *ProfileJSON {
	result := &ProfileJSON{
		Envelope: NewEnvelope("profile", warnings), Mode: profile.Mode, Interval: profile.Interval, Seconds: profile.Duration.Seconds(),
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
			Name: f.Name, File: f.File, Line: f.Line, Package: f.Package, Heap: f.Heap,
			Bytes: f.Bytes, CumBytes: f.Cum.Bytes, Samples: f.Samples,
			Error: known(f.Error()), CumError: known(f.Cum.Error()), Objects: f.LiveObjects, AllocObjects: f.AllocObjects,
		}
		if profile.Mode == heap.Timeline {
			row.AllocBytes = f.AllocBytes
		}
		result.Functions = append(result.Functions, row)
	}
	for _, t := range ranked.Targets {
		result.Targets = append(result.Targets, TargetShareJSON{t.Name, t.PID, t.Heap, t.Bytes})
	}
	return result
}

func outOfMemory(profile *heap.Heap, dead heap.Labels) (Text, OutOfMemoryJSON) {
	block, entry := Text{Title: dead.Target + " ran out of memory."}, OutOfMemoryJSON{Target: dead.Target, PID: dead.PID}
	isDead := func(l heap.Labels) bool { return l.Target == dead.Target && l.PID == dead.PID }
	since := lastStretch(profile, isDead)
	ranked := ranking.Where(profile, func(l heap.Labels) bool { return isDead(l) && l.Second >= since })
	if len(ranked.Functions) == 0 {
		return block, entry
	}
	first := ranked.Functions[0]
	entry.Culprit = first.Name
	who := fmt.Sprintf("%s (%s)", first.Name, cmp.Or(Where(*first.Function), "place unknown"))
	if profile.Mode == heap.Alloc {
		block.Lines = []string{
			fmt.Sprintf("The likely culprit is %s: it allocated the most at the end, %s.", who, units.Bytes(first.Bytes)),
			"That counts garbage too; --mode live ranks only what filled the heap.",
		}
	} else {
		block.Lines = []string{fmt.Sprintf("The culprit is %s: it holds the most, %s.", who, units.Bytes(first.Bytes))}
	}
	return block, entry
}

// lastStretch is the second from which an isolate's last windows have enough samples to rank.
func lastStretch(profile *heap.Heap, keep func(heap.Labels) bool) int {
	const enough = 200
	counts := map[int]int64{}
	for _, sample := range profile.Samples {
		if keep(sample.Labels) {
			counts[sample.Second] += sample.Samples
		}
	}
	var sum int64
	for _, second := range slices.Backward(slices.Sorted(maps.Keys(counts))) {
		sum += counts[second]
		if sum >= enough {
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
