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

	"github.com/heapspy/heapspy/internal/heap"
)

// ReadPprof reads a heap profile in pprof's format, gzipped or not.
func ReadPprof(r io.Reader) (*heap.Heap, error) {
	data, err := io.ReadAll(r)
	if err != nil {
		return nil, err
	}
	in, err := pprof.ParseData(data)
	if err != nil {
		return nil, fmt.Errorf("the pprof data is truncated or damaged (%w); copy or record it again", err)
	}
	profile := &heap.Heap{Interval: in.Period, Duration: time.Duration(in.DurationNanos)}
	if in.TimeNanos != 0 {
		profile.Start = time.Unix(0, in.TimeNanos)
	}
	mode, positions := modeOf(in)
	if positions == nil {
		return nil, errors.New("this pprof file is not a heap profile of heapspy's kinds; open it with heapspy view or go tool pprof")
	}
	profile.Mode = mode
	readComments(profile, in.Comments)

	functions := map[*pprof.Function]*heap.Function{}
	for _, f := range in.Function {
		functions[f] = &heap.Function{Name: f.Name, File: f.Filename, Line: int(f.StartLine)}
	}
	if isOurs(in) {
		readPackages(in, functions)
	}
	for _, s := range in.Sample {
		sample := heap.Sample{Labels: labelsOf(s)}
		for _, location := range s.Location {
			for _, line := range location.Line {
				sample.Stack = append(sample.Stack, functions[line.Function])
			}
		}
		for i, c := range columns[profile.Mode] {
			if positions[i] >= 0 {
				*c.of(&sample.Values) = s.Value[positions[i]]
			}
		}
		profile.Samples = append(profile.Samples, sample)
	}
	if err := profile.Validate(); err != nil {
		return nil, fmt.Errorf("%w; open a difference of profiles with heapspy view or go tool pprof", err)
	}
	return profile, nil
}

func isOurs(in *pprof.Profile) bool {
	return slices.ContainsFunc(in.Mapping, func(m *pprof.Mapping) bool { return m.File == mappingName })
}

func readPackages(in *pprof.Profile, functions map[*pprof.Function]*heap.Function) {
	for _, location := range in.Location {
		if location.Mapping == nil || location.Mapping.File == mappingName {
			continue
		}
		for _, line := range location.Line {
			functions[line.Function].Package = location.Mapping.File
		}
	}
}

// modeOf finds the richest mode whose sample types the file has, and where they stand, or -1.
func modeOf(in *pprof.Profile) (heap.Mode, []int) {
	// Go's profiles have a timeline's types, but are not exact.
	sampledElsewhere := in.Period > 1 && !isOurs(in)
	for _, mode := range []heap.Mode{heap.Timeline, heap.Alloc, heap.Live, heap.Snapshot} {
		var positions []int
		for _, c := range columns[mode] {
			positions = append(positions, slices.IndexFunc(in.SampleType, func(t *pprof.ValueType) bool { return t.Type == c.name }))
		}
		needed := positions
		if mode == heap.Alloc && isOurs(in) {
			needed = positions[1:] // serve leaves the count of samples out.
		}
		isExact := mode == heap.Timeline || mode == heap.Snapshot
		onlyLooksExact := isExact && sampledElsewhere
		if !slices.Contains(needed, -1) && !onlyLooksExact {
			return mode, positions
		}
	}
	return "", nil
}

func readComments(profile *heap.Heap, comments []string) {
	for _, comment := range comments {
		var target heap.Labels
		if warning, ok := strings.CutPrefix(comment, warningComment); ok {
			profile.Warnings = append(profile.Warnings, warning)
		} else if _, err := fmt.Sscanf(comment, outOfMemoryComment, &target.PID, &target.Target); err == nil {
			profile.OutOfMemory = append(profile.OutOfMemory, target)
		}
	}
}

func labelsOf(sample *pprof.Sample) (labels heap.Labels) {
	for _, label := range textLabels {
		if values := sample.Label[label.key]; len(values) > 0 {
			*label.of(&labels) = values[0]
		}
	}
	if pid := sample.Label["pid"]; len(pid) > 0 {
		labels.PID, _ = strconv.Atoi(pid[0])
	}
	if second := sample.NumLabel["second"]; len(second) > 0 {
		labels.Second = int(second[0])
		labels.Timed = true
	}
	if interval := sample.NumLabel["interval"]; len(interval) > 0 {
		labels.Interval = interval[0]
	}
	return labels
}
