package convert

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	pprof "github.com/google/pprof/profile"

	"github.com/heapspy/heapspy/profile"
)

// ReadPprof reads a heap profile in pprof's format, gzipped or not.
func ReadPprof(r io.Reader) (*profile.Heap, error) {
	data, err := io.ReadAll(r)
	if err != nil {
		return nil, err
	}
	in, err := pprof.ParseData(data)
	if err != nil {
		return nil, fmt.Errorf("the pprof data is truncated or damaged (%w); copy or record it again", err)
	}
	heap := &profile.Heap{Interval: in.Period, Duration: time.Duration(in.DurationNanos)}
	if in.TimeNanos != 0 {
		heap.Start = time.Unix(0, in.TimeNanos)
	}
	var positions []int
	if heap.Mode, positions = modeOf(in); positions == nil {
		return nil, errors.New("this pprof file is not a heap profile of heapspy's kinds; open it with heapspy view or go tool pprof")
	}
	readComments(heap, in.Comments)

	functions := map[*pprof.Function]*profile.Function{}
	for _, f := range in.Function {
		functions[f] = &profile.Function{Name: f.Name, File: f.Filename, Line: int(f.StartLine)}
	}
	for _, s := range in.Sample {
		sample := profile.Sample{Labels: labelsOf(s)}
		for _, location := range s.Location {
			for _, line := range location.Line {
				sample.Stack = append(sample.Stack, functions[line.Function])
			}
		}
		for i, c := range columns[heap.Mode] {
			*c.of(&sample.Values) = s.Value[positions[i]]
		}
		heap.Samples = append(heap.Samples, sample)
	}
	if err := heap.Validate(); err != nil {
		return nil, fmt.Errorf("%w; open a difference of profiles with heapspy view or go tool pprof", err)
	}
	return heap, nil
}

// modeOf finds the richest mode whose sample types the file has, and where they stand.
func modeOf(in *pprof.Profile) (profile.Mode, []int) {
	// Go's profiles have a timeline's types, but are not exact.
	sampledElsewhere := in.Period > 1 && (len(in.Mapping) == 0 || in.Mapping[0].File != mappingName)
	for _, mode := range []profile.Mode{profile.Timeline, profile.Alloc, profile.Live, profile.Snapshot} {
		var positions []int
		for _, c := range columns[mode] {
			positions = append(positions, slices.IndexFunc(in.SampleType, func(t *pprof.ValueType) bool { return t.Type == c.name }))
		}
		if exact := mode == profile.Timeline || mode == profile.Snapshot; !slices.Contains(positions, -1) && (!exact || !sampledElsewhere) {
			return mode, positions
		}
	}
	return "", nil
}

func readComments(heap *profile.Heap, comments []string) {
	for _, comment := range comments {
		var target profile.Labels
		if warning, ok := strings.CutPrefix(comment, warningComment); ok {
			heap.Warnings = append(heap.Warnings, warning)
		} else if _, err := fmt.Sscanf(comment, outOfMemoryComment, &target.PID, &target.Target); err == nil {
			heap.OutOfMemory = append(heap.OutOfMemory, target)
		}
	}
}

func labelsOf(sample *pprof.Sample) (labels profile.Labels) {
	for key, field := range textLabels(&labels) {
		if values := sample.Label[key]; len(values) > 0 {
			*field = values[0]
		}
	}
	if pid := sample.Label["pid"]; len(pid) > 0 {
		labels.PID, _ = strconv.Atoi(pid[0])
	}
	if second := sample.NumLabel["second"]; len(second) > 0 {
		labels.Second, labels.Timed = int(second[0]), true
	}
	if interval := sample.NumLabel["interval"]; len(interval) > 0 {
		labels.Interval = interval[0]
	}
	return labels
}
