package v8heap

import "github.com/heapspy/heapspy/internal/format/heapgraph"

// A Sample is an allocation that V8's sampling heap profiler recorded, and whose object is alive.
type Sample struct {
	Ordinal  uint64 // as in HeapProfiler.getSamplingProfile
	Node     heapgraph.Node
	Size     uint64 // the bytes that were allocated
	Call     uint64 // the address of the profiler's AllocationNode, the innermost frame of the allocation's stack
	Profiler uint64 // the address of the SamplingHeapProfiler
}

type sampleRecord struct {
	Sample
	object uint64
}

// A sampleFinder picks the profiler's handles from the weak global ones. The parameter of such a handle is the profiler's
// record, which points back at the handle.
type sampleFinder struct {
	isolate   *Isolate
	isSampler map[uint64]bool // by the handle's callback, so that only one of each other kind is read
	found     []sampleRecord
}

func (f *sampleFinder) consider(handle uint64, node []uint64) {
	const size, call, backPointer, profiler, ordinal, recordWords = 0, 1, 2, 3, 4, 5
	const object, parameter, callback = 0, 2, 3 // of the handle
	isSampler, known := f.isSampler[node[callback]]
	if known && !isSampler {
		return
	}
	image := f.isolate.image
	record := readWords(image, node[parameter], recordWords)
	matches := record != nil && record[backPointer] == handle
	if !known {
		matches = matches && image.Word(record[profiler]) == f.isolate.Address
		f.isSampler[node[callback]] = matches
	}
	if matches {
		sample := Sample{Ordinal: record[ordinal], Size: record[size], Call: record[call], Profiler: record[profiler]}
		f.found = append(f.found, sampleRecord{sample, node[object]})
	}
}
