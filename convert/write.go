// Package convert writes a profile.Heap as pprof, and reads it back.
package convert

import (
	"bufio"
	"cmp"
	"compress/gzip"
	"fmt"
	"io"
	"strconv"

	"github.com/heapspy/heapspy/internal/heap"
)

// column is one sample type of a pprof file.
type column struct {
	name, unit string
	of         func(*heap.Values) *int64
}

var (
	samples      = column{"samples", "count", func(v *heap.Values) *int64 { return &v.Samples }}
	allocObjects = column{"alloc_objects", "count", func(v *heap.Values) *int64 { return &v.AllocObjects }}
	allocSpace   = column{"alloc_space", "bytes", func(v *heap.Values) *int64 { return &v.AllocBytes }}
	inuseObjects = column{"inuse_objects", "count", func(v *heap.Values) *int64 { return &v.LiveObjects }}
	inuseSpace   = column{"inuse_space", "bytes", func(v *heap.Values) *int64 { return &v.LiveBytes }}
)

// columns lists each mode's sample types. The last is the default.
var columns = map[heap.Mode][]column{
	heap.Alloc:    {samples, allocSpace},
	heap.Live:     {samples, inuseSpace},
	heap.Timeline: {allocObjects, allocSpace, inuseObjects, inuseSpace},
	heap.Snapshot: {inuseObjects, inuseSpace},
}

// The comments of a pprof file carry what its fields cannot.
const (
	warningComment     = "warning: "
	outOfMemoryComment = "out of memory: pid %d, target %q"
	mappingName        = "heapspy"
)

// WritePprof writes heap as gzipped profile.proto, which go tool pprof reads.
func WritePprof(w io.Writer, heap *heap.Heap) error {
	if err := heap.Validate(); err != nil {
		return err
	}
	packed := gzip.NewWriter(w)
	e := newEncoder(packed)
	e.header(heap)
	for _, sample := range heap.Samples {
		e.sample(sample, columns[heap.Mode])
	}
	if err := e.out.Flush(); err != nil {
		return err
	}
	return packed.Close()
}

// An encoder writes each part of a profile as it comes, since protobuf takes fields in any order.
// The writer in pprof's own package holds three more copies of every stack.
type encoder struct {
	// out keeps its first error for Flush.
	out *bufio.Writer
	// These give the ids of what has been written. A function's id is also that of its one location.
	strings, mappings map[string]int64
	functions         map[*heap.Function]int64
	// scratch and list are reused from sample to sample.
	scratch, list message
}

func newEncoder(w io.Writer) *encoder {
	e := &encoder{out: bufio.NewWriter(w), strings: map[string]int64{}, mappings: map[string]int64{}, functions: map[*heap.Function]int64{}}
	// pprof wants the empty string first, and takes the first mapping for the program's.
	e.text("")
	e.mapping(mappingName)
	return e
}

func (e *encoder) writeNumber(field, value int64) {
	_, _ = e.out.Write(message(e.out.AvailableBuffer()).number(field, value))
}

func (e *encoder) writeBytes(field int64, value []byte) {
	_, _ = e.out.Write(message(e.out.AvailableBuffer()).bytes(field, value))
}

func (e *encoder) header(profile *heap.Heap) {
	types := columns[profile.Mode]
	for _, c := range types {
		e.writeBytes(profileSampleType, e.valueType(c.name, c.unit))
	}
	e.writeNumber(profileDefaultSampleType, e.text(types[len(types)-1].name))
	e.writeBytes(profilePeriodType, e.valueType("space", "bytes"))
	e.writeNumber(profilePeriod, profile.Interval)
	e.writeNumber(profileDurationNanos, profile.Duration.Nanoseconds())
	if !profile.Start.IsZero() {
		e.writeNumber(profileTimeNanos, profile.Start.UnixNano())
	}
	for _, target := range profile.OutOfMemory {
		e.writeNumber(profileComment, e.text(fmt.Sprintf(outOfMemoryComment, target.PID, target.Target)))
	}
	for _, warning := range profile.Warnings {
		e.writeNumber(profileComment, e.text(warningComment+warning))
	}
}

func (e *encoder) valueType(name, unit string) message {
	return message{}.number(valueTypeType, e.text(name)).number(valueTypeUnit, e.text(unit))
}

func (e *encoder) sample(sample heap.Sample, types []column) {
	e.list = e.list[:0]
	for _, function := range sample.Stack {
		e.list = e.list.varint(e.function(function))
	}
	e.scratch = e.scratch[:0].bytes(sampleLocationID, e.list)
	for _, c := range types {
		e.scratch = e.scratch.number(sampleValue, *c.of(&sample.Values))
	}
	e.labels(sample.Labels)
	e.writeBytes(profileSample, e.scratch)
}

func (e *encoder) labels(labels heap.Labels) {
	for _, label := range textLabels {
		e.textLabel(label.key, *label.of(&labels))
	}
	if labels.PID != 0 {
		e.textLabel("pid", strconv.Itoa(labels.PID))
	}
	if labels.Timed {
		e.numberLabel("second", int64(labels.Second), "seconds")
	}
	if labels.Interval != 0 {
		e.numberLabel("interval", labels.Interval, "bytes")
	}
}

func (e *encoder) textLabel(key, value string) {
	if value != "" {
		e.list = e.list[:0].number(labelKey, e.text(key)).number(labelText, e.text(value))
		e.scratch = e.scratch.bytes(sampleLabel, e.list)
	}
}

// numberLabel needs a unit: without one, pprof loses a label of 0.
func (e *encoder) numberLabel(key string, value int64, unit string) {
	e.list = e.list[:0].number(labelKey, e.text(key)).number(labelNumber, value).number(labelNumUnit, e.text(unit))
	e.scratch = e.scratch.bytes(sampleLabel, e.list)
}

// text returns a string's index in the table, to which it adds a new one.
func (e *encoder) text(text string) int64 {
	index, known := e.strings[text]
	if !known {
		index = int64(len(e.strings))
		e.strings[text] = index
		e.writeBytes(profileStringTable, []byte(text))
	}
	return index
}

// function gives no system name, or pprof would take a name with brackets for C++ and shorten it.
func (e *encoder) function(f *heap.Function) int64 {
	if id, known := e.functions[f]; known {
		return id
	}
	id := int64(len(e.functions) + 1)
	e.functions[f] = id
	function := message{}.number(functionID, id).number(functionName, e.text(f.Name))
	function = function.number(functionFilename, e.text(f.File)).number(functionStartLine, int64(f.Line))
	e.writeBytes(profileFunction, function)

	mapping := e.mapping(cmp.Or(f.Package, mappingName))
	line := message{}.number(lineFunctionID, id).number(lineLine, int64(f.Line))
	e.writeBytes(profileLocation, message{}.number(locationID, id).number(locationMappingID, mapping).bytes(locationLine, line))
	return id
}

// mapping keeps a package where pprof keeps a native function's library, so that -focus and -hide match it.
func (e *encoder) mapping(name string) int64 {
	if id, known := e.mappings[name]; known {
		return id
	}
	id := int64(len(e.mappings) + 1)
	e.mappings[name] = id
	mapping := message{}.number(mappingID, id).number(mappingFilename, e.text(name))
	// With any of these unset, pprof goes looking for a binary.
	for _, field := range []int64{mappingHasFunctions, mappingHasFilenames, mappingHasLineNumbers, mappingHasInlineFrames} {
		mapping = mapping.number(field, 1)
	}
	e.writeBytes(profileMapping, mapping)
	return id
}

// textLabels are the labels whose value is text.
var textLabels = []struct {
	key string
	of  func(*heap.Labels) *string
}{
	{"target", func(l *heap.Labels) *string { return &l.Target }},
	{"heap", func(l *heap.Labels) *string { return &l.Heap }},
	{"mark", func(l *heap.Labels) *string { return &l.Mark }},
	{"class", func(l *heap.Labels) *string { return &l.Class }},
}
