// Package trend holds memory over time: the events of a recording, the series that they add up to,
// and each series' verdict.
//
// A live run and a later report go the same way, from a line of the recording into a History, so
// they cannot disagree. A History's size is bounded however long the run.
package trend

import (
	"slices"

	"github.com/heapspy/heapspy/internal/format/recording"
)

// Header and Event are the lines of a recording.
type (
	Header = recording.Header
	Event  = recording.Event
)

// The types of event that this package gives a meaning to. Other packages may add their own.
const (
	TypeReading   = "reading"
	TypeMark      = "mark"
	TypeGC        = "gc"
	TypeTarget    = "target"
	TypeGone      = "gone"
	TypeFunctions = "functions"
	TypeWarning   = "warning"
	TypeEnd       = "end"
	// TypeDisturbance says that heapspy did something that moves a process's native memory, such as a
	// snapshot. The step from the reading before it to the one after is not the program's.
	TypeDisturbance = "disturbance"
	// TypeRestart says that the readings so far were of a test runner's start. Each series begins anew with its next value.
	TypeRestart = "restart"
)

// The metrics of a series.
const (
	JSHeap       = "js_heap"
	JSHeapTotal  = "js_heap_total"
	RSS          = "rss"
	External     = "external"
	ArrayBuffers = "array_buffers"
	DOMNodes     = "dom_nodes"
	Listeners    = "listeners"
	WasmMemory   = "wasm_memory"
	WasmInUse    = "wasm_in_use"
	WasmCounter  = "wasm_counter"
	PageTotal    = "page_total"
	PageMeasured = "page_measured"
	MallocInUse  = "malloc_in_use"
	MallocFree   = "malloc_free"
	Workers      = "workers"
	ObjectURLs   = "object_urls"
	CSSRules     = "css_rules"
)

// PartBlobs is the one part of ObjectURLs: the bytes that they keep in the browser's process.
const PartBlobs = "blobs"

// The parts of a Node process's RSS. MallocInUse and MallocFree are two more.
const (
	PartHeapUsed  = "js_heap_used"
	PartHeapSpare = "js_heap_spare"
	PartBuffers   = "buffers"
	PartWasm      = "wasm"
	PartStacks    = "thread_stacks"
	PartFiles     = "code_and_files"
	// PartOther is what native code mapped by itself and, where malloc cannot be read, malloc's memory too.
	PartOther = "other"
)

// IsCount reports whether a metric counts things. All others are in bytes.
func IsCount(metric string) bool {
	return slices.Contains([]string{DOMNodes, Listeners, WasmCounter, Workers, ObjectURLs, CSSRules}, metric)
}

// Reading is what one target measured at one moment.
type Reading struct {
	Values []Value `json:"values"`
	// ForcedMS is how long the target paused for a collection that was forced for this reading.
	ForcedMS float64 `json:"forced_ms,omitempty"`
}

// HasGarbage reports whether the reading was taken without a collection.
func (r Reading) HasGarbage() bool {
	return slices.ContainsFunc(r.Values, func(v Value) bool { return v.Metric == JSHeap && v.BeforeGC })
}

// Value is one point of a series. Its target, Metric, Instance and Method say of which.
type Value struct {
	Metric string `json:"metric"`
	// Instance tells apart several series of one metric in one target, such as Wasm memories.
	Instance string  `json:"instance,omitempty"`
	Method   string  `json:"method"`
	Value    float64 `json:"value"`
	// BeforeGC marks a value that includes garbage. Growth in such values proves nothing, so a series
	// shows them only as long as it has no others.
	BeforeGC bool    `json:"before_gc,omitempty"`
	Limit    float64 `json:"limit,omitempty"`
	Parts    []Part  `json:"parts,omitempty"`
}

// Part is one term of a Value that is a sum.
type Part struct {
	Name  string  `json:"name"`
	Kind  string  `json:"kind,omitempty"`
	Bytes float64 `json:"bytes"`
}

// Mark is a moment that the program named.
type Mark struct {
	Name string `json:"name"`
}

// GC sums the program's own collections of one kind since the reading before.
type GC struct {
	// Kind is "minor" or "major".
	Kind      string  `json:"kind"`
	Count     int     `json:"count"`
	PauseMS   float64 `json:"pause_ms"`
	LongestMS float64 `json:"longest_ms"`
}

// Add counts one more collection.
func (gc *GC) Add(pauseMS float64) {
	gc.Count++
	gc.PauseMS += pauseMS
	gc.LongestMS = max(gc.LongestMS, pauseMS)
}

// TargetInfo introduces a target.
type TargetInfo struct {
	Kind    string `json:"kind,omitempty"`
	PID     int    `json:"pid,omitempty"`
	Runtime string `json:"runtime,omitempty"`
}

// Functions ranks a target's functions by what they allocated since the start and is still alive.
type Functions struct {
	Interval  int64      `json:"interval"`
	Functions []Function `json:"functions"`
}

// Function is one row of Functions.
type Function struct {
	Name    string `json:"name"`
	File    string `json:"file"`
	Line    int    `json:"line"`
	Bytes   int64  `json:"bytes"`
	Samples int64  `json:"samples"`
}

// Gone says that a target ended.
type Gone struct {
	// OutOfMemory is set if it died of a full heap.
	OutOfMemory bool `json:"out_of_memory,omitempty"`
}

// Warning is something that the user should know about the run.
type Warning struct {
	Text string `json:"text"`
}
