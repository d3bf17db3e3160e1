package sidecar

import (
	"bytes"
	"fmt"
	"hash/fnv"
	"time"

	pprof "github.com/google/pprof/profile"

	"github.com/heapspy/heapspy/convert"
	"github.com/heapspy/heapspy/internal/heap"
)

// addressBits keeps made-up addresses clear of what tools take for the kernel's.
const addressBits = 47

// encoded is a profile as it goes over the wire.
type encoded struct {
	taken time.Time
	data  []byte
}

// encode writes a cumulative profile as Go does: stamped with the moment of reading, and with no
// duration, since Parca takes a profile that has one for a delta.
func encode(profile *heap.Heap) (encoded, error) {
	var plain bytes.Buffer
	if err := convert.WritePprof(&plain, profile); err != nil {
		return encoded{}, err
	}
	p, err := pprof.Parse(&plain)
	if err != nil {
		return encoded{}, err
	}
	// Pyroscope's scraper matches the stacks of two profiles by their addresses alone. Without any,
	// it would add up all stacks of one depth.
	for _, location := range p.Location {
		function, hash := location.Line[0].Function, fnv.New64a()
		_, _ = fmt.Fprintln(hash, function.Name, function.Filename, function.StartLine)
		location.Address = hash.Sum64()>>(64-addressBits) | 1
	}
	for _, mapping := range p.Mapping {
		mapping.Limit = 1 << addressBits
	}
	if profile.Mode == heap.Alloc {
		dropSampleCounts(p)
	}
	return pack(p, profile.Start)
}

// dropSampleCounts leaves alloc_space alone. Grafana Alloy subtracts one scrape from the next only in the
// columns alloc_space and alloc_objects, so it would add up a cumulative count again at every scrape.
func dropSampleCounts(p *pprof.Profile) {
	p.SampleType = p.SampleType[1:]
	for _, sample := range p.Sample {
		sample.Value = sample.Value[1:]
	}
}

// subtract gives the change between two cumulative profiles. As in Go, what was freed is negative.
func subtract(earlier, latest encoded) (encoded, error) {
	before, err := pprof.ParseData(earlier.data)
	if err != nil {
		return encoded{}, err
	}
	after, err := pprof.ParseData(latest.data)
	if err != nil {
		return encoded{}, err
	}
	before.Scale(-1)
	delta, err := pprof.Merge([]*pprof.Profile{before, after})
	if err != nil {
		return encoded{}, err
	}
	delta.TimeNanos = after.TimeNanos
	delta.DurationNanos = latest.taken.Sub(earlier.taken).Nanoseconds()
	return pack(delta, latest.taken)
}

func pack(p *pprof.Profile, taken time.Time) (encoded, error) {
	var data bytes.Buffer
	err := p.Write(&data)
	return encoded{taken, data.Bytes()}, err
}
