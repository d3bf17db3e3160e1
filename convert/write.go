// Package convert writes a profile.Heap as pprof, and reads it back.
package convert

import (
	"cmp"
	"fmt"
	"io"

	pprof "github.com/google/pprof/profile"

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
	out := &pprof.Profile{
		PeriodType: &pprof.ValueType{Type: "space", Unit: "bytes"}, Period: heap.Interval,
		DurationNanos: heap.Duration.Nanoseconds(),
	}
	mappingFor(out, "")
	if !heap.Start.IsZero() {
		out.TimeNanos = heap.Start.UnixNano()
	}
	for _, c := range columns[heap.Mode] {
		out.SampleType, out.DefaultSampleType = append(out.SampleType, &pprof.ValueType{Type: c.name, Unit: c.unit}), c.name
	}
	for _, target := range heap.OutOfMemory {
		out.Comments = append(out.Comments, fmt.Sprintf(outOfMemoryComment, target.PID, target.Target))
	}
	for _, warning := range heap.Warnings {
		out.Comments = append(out.Comments, warningComment+warning)
	}

	locations := locationTable{}
	for _, sample := range heap.Samples {
		converted := &pprof.Sample{Location: make([]*pprof.Location, len(sample.Stack))}
		for i, function := range sample.Stack {
			if locations[function] == nil {
				locations[function] = addLocation(out, function)
			}
			converted.Location[i] = locations[function]
		}
		for _, c := range columns[heap.Mode] {
			converted.Value = append(converted.Value, *c.of(&sample.Values))
		}
		setLabels(converted, sample.Labels)
		out.Sample = append(out.Sample, converted)
	}
	return out.Write(w)
}

// locationTable gives each function one location.
type locationTable map[*heap.Function]*pprof.Location

func addLocation(out *pprof.Profile, f *heap.Function) *pprof.Location {
	id := uint64(len(out.Location) + 1)
	// SystemName stays empty, or pprof would take a name with brackets for C++ and shorten it.
	function := &pprof.Function{ID: id, Name: f.Name, Filename: f.File, StartLine: int64(f.Line)}
	location := &pprof.Location{ID: id, Mapping: mappingFor(out, f.Package), Line: []pprof.Line{{Function: function, Line: int64(f.Line)}}}
	out.Function, out.Location = append(out.Function, function), append(out.Location, location)
	return location
}

// mappingFor keeps a function's package where pprof keeps a native function's library, so -focus and -hide match it.
func mappingFor(out *pprof.Profile, pkg string) *pprof.Mapping {
	name := cmp.Or(pkg, mappingName)
	for _, mapping := range out.Mapping {
		if mapping.File == name {
			return mapping
		}
	}
	// With any of these unset, pprof goes looking for a binary.
	mapping := &pprof.Mapping{HasFunctions: true, HasFilenames: true, HasLineNumbers: true, HasInlineFrames: true}
	mapping.ID = uint64(len(out.Mapping) + 1)
	mapping.File = name
	out.Mapping = append(out.Mapping, mapping)
	return mapping
}

func setLabels(sample *pprof.Sample, labels heap.Labels) {
	sample.Label, sample.NumLabel, sample.NumUnit = map[string][]string{}, map[string][]int64{}, map[string][]string{}
	for key, field := range textLabels(&labels) {
		if *field != "" {
			sample.Label[key] = []string{*field}
		}
	}
	if labels.PID != 0 {
		sample.Label["pid"] = []string{fmt.Sprint(labels.PID)}
	}
	// Without a unit, a numeric label of 0 is lost on the way through the file.
	if labels.Timed {
		sample.NumLabel["second"], sample.NumUnit["second"] = []int64{int64(labels.Second)}, []string{"seconds"}
	}
	if labels.Interval != 0 {
		sample.NumLabel["interval"], sample.NumUnit["interval"] = []int64{labels.Interval}, []string{"bytes"}
	}
}

func textLabels(l *heap.Labels) map[string]*string {
	return map[string]*string{"target": &l.Target, "heap": &l.Heap, "mark": &l.Mark, "class": &l.Class}
}
