package v8heap

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/heapspy/heapspy/internal/format/memimage"
)

// An Isolate is the JavaScript of one thread: the main one, or a worker.
type Isolate struct {
	Address uint64
	Heap    uint64 // see Page
	Bytes   uint64 // of its pages, when Read found it
	Main    bool
	Stack   memimage.Range

	image  *memimage.Image
	layout *layout

	// Addresses that stay the same for as long as the isolate lives.
	threadState, globalHandles, globalHandlesAt, eternalHandles, handleScopes, microtasks uint64
}

// isolateWords covers V8's Isolate up to the last field that is needed.
const isolateWords = 72 << 10 / wordSize

// Read finds the isolates of a process, the main one first. The image may be of a process that is running, with Rest alone.
func Read(image *memimage.Image, symbols Symbols) ([]*Isolate, error) {
	l, err := newLayout(symbols)
	if err != nil {
		return nil, err
	}
	var isolates []*Isolate
	heapBytes := map[uint64]uint64{}
	// Searching the hundreds of megabytes that V8 reserves for machine code would show no further isolate.
	withoutCode := *image
	withoutCode.Mappings = slices.DeleteFunc(slices.Clone(image.Mappings), func(m memimage.Mapping) bool { return m.IsCode })
	for _, page := range Pages(&withoutCode) {
		heapBytes[page.Heap] += page.End - page.Start
	}
	for heap, bytes := range heapBytes {
		isolate := &Isolate{Heap: heap, Bytes: bytes, image: image, layout: l}
		if heap != 0 && isolate.locate() {
			isolates = append(isolates, isolate)
		}
	}
	if len(isolates) == 0 {
		return nil, fmt.Errorf("%w: no isolate of V8's was found in its memory", ErrLayout)
	}
	// Linux puts the main thread's stack above those that the process makes itself.
	slices.SortFunc(isolates, func(a, b *Isolate) int { return cmp.Compare(b.Stack.End, a.Stack.End) })
	isolates[0].Main = true
	return isolates, nil
}

// In returns the same isolate in another image of its process.
func (i *Isolate) In(image *memimage.Image) *Isolate {
	moved := *i
	moved.image = image
	return &moved
}

// Native returns the memory outside the pages that Graph and Profile need, as it is at this moment. It reads all of that memory.
func (i *Isolate) Native() ([]memimage.Range, error) {
	recorder := &recordingReader{image: i.image}
	recorded := &memimage.Image{Mappings: i.image.Mappings, Threads: i.image.Threads, Rest: recorder}
	found, err := i.In(recorded).readRoots()
	if err != nil {
		return recorder.ranges, err
	}
	samples := make([]Sample, len(found.samples))
	for at, record := range found.samples {
		samples[at] = record.Sample
	}
	readCalls(recorded, samples)
	return recorder.ranges, nil
}

// A recordingReader notes what is read from an image.
type recordingReader struct {
	image  *memimage.Image
	ranges []memimage.Range
}

func (r *recordingReader) ReadAt(buffer []byte, address int64) (int, error) {
	data := r.image.Bytes(uint64(address), len(buffer))
	if data == nil {
		return 0, ErrTorn
	}
	r.ranges = append(r.ranges, memimage.Range{Start: uint64(address), End: uint64(address) + uint64(len(data))})
	return copy(buffer, data), nil
}

// locate finds the parts of the isolate by how they point at each other, since no symbol gives their offsets.
func (i *Isolate) locate() bool {
	i.Address = i.findStart()
	words := readWords(i.image, i.Address, isolateWords)
	if words == nil {
		return false
	}
	const stackLimitWord, afterStackGuard = 2, 8
	above := slices.IndexFunc(i.image.Mappings, func(m memimage.Mapping) bool { return m.End > words[stackLimitWord] })
	repeat := slices.Index(words[afterStackGuard:], i.Address)
	if above < 0 || repeat < 0 {
		return false
	}
	i.Stack = i.image.Mappings[above].Range
	i.threadState = i.Address + uint64(afterStackGuard+repeat)*wordSize

	for _, address := range words[(i.Heap-i.Address)/wordSize:] {
		i.recognize(address)
	}
	i.globalHandlesAt = i.Address + uint64(slices.Index(words, i.globalHandles))*wordSize
	return min(i.globalHandles, i.eternalHandles, i.handleScopes, i.microtasks) != 0
}

// findStart searches back from the heap, which is a field of the isolate. The isolate's second word is its own address.
func (i *Isolate) findStart() uint64 {
	const chunk = 4096
	for start := i.Heap &^ (chunk - 1); i.Heap-start < isolateWords*wordSize; start -= chunk {
		for at, word := range slices.Backward(readWords(i.image, start, chunk/wordSize)) {
			isWithin := word <= i.Heap && i.Heap-word < isolateWords*wordSize
			if isWithin && word+wordSize == start+uint64(at)*wordSize && i.image.Word(word) == 0 {
				return word
			}
		}
	}
	return 0
}

// recognize tests whether address, a field of the isolate, leads to one of the lists of roots.
func (i *Isolate) recognize(address uint64) {
	const wordsCompared = 8
	if _, isMapped := i.image.MappingAt(address); !isMapped || address%wordSize != 0 || address == i.Address {
		return
	}
	words := readWords(i.image, address, wordsCompared)
	switch {
	case words == nil:
	case i.handleScopes == 0 && words[0] == i.Address && isHandleScopes(words):
		i.handleScopes = address
	case i.globalHandles == 0 && words[0] == i.Address && i.isGlobalHandles(address, words):
		i.globalHandles = address
	case i.globalHandles != 0 && i.eternalHandles == 0 && isEternalHandles(words):
		i.eternalHandles = address
	case i.microtasks == 0 && i.isMicrotaskQueue(address, words):
		i.microtasks = address
	}
}
