package v8heap

import (
	"encoding/binary"
	"strings"

	"github.com/heapspy/heapspy/internal/format/memimage"
)

// Every page of V8's starts at a multiple of pageSize. A page for one large object is longer.
const (
	pageBits = 18
	pageSize = 1 << pageBits
)

// A Page is memory that holds V8's objects.
type Page struct {
	memimage.Range
	// Heap is the same as the Heap of the Isolate that owns the page. It is 0 for the read-only objects that all share.
	Heap uint64
}

// Pages finds V8's pages by their headers, among the mappings that are of no file. The Ranges are sorted, and can be read whole.
func Pages(image *memimage.Image) []Page {
	var pages []Page
	var last Page
	for _, mapping := range image.Mappings {
		if !isAnonymous(mapping) {
			continue
		}
		// A page has several mappings if parts of it are protected differently.
		if last.End > mapping.Start {
			pages = append(pages, last.within(mapping))
		}
		for start := alignUp(max(mapping.Start, last.End), pageSize); mapping.Contains(start); {
			page, ok := readPage(image, start)
			if !ok {
				start = nextPageStart(image, start)
				continue
			}
			last = page
			pages = append(pages, page.within(mapping))
			start = alignUp(page.End, pageSize)
		}
	}
	return pages
}

// nextPageStart passes over what an image lacks, which may be terabytes of reserved addresses.
func nextPageStart(image *memimage.Image, start uint64) uint64 {
	if image.Rest != nil {
		return start + pageSize
	}
	return alignUp(image.NextHeld(start+pageSize), pageSize)
}

func isAnonymous(mapping memimage.Mapping) bool {
	return mapping.Path == "" || strings.HasPrefix(mapping.Path, "[anon")
}

func (p Page) within(mapping memimage.Mapping) Page {
	p.Start = max(p.Start, mapping.Start)
	p.End = min(p.End, mapping.End)
	return p
}

func alignUp(address, unit uint64) uint64 { return (address + unit - 1) &^ (unit - 1) }

// readPage looks for the page's description, which has the heap and then the start of the objects, and near them their end.
// In V8 11 it is at the page's start, after the size. Later the second word points to it, at first to the page itself.
func readPage(image *memimage.Image, start uint64) (Page, bool) {
	const descriptionWords, maxHeader, maxPage = 10, 1 << 16, 1 << 36
	words := readWords(image, start, descriptionWords)
	if words == nil || words[0]|words[1] == 0 {
		return Page{}, false
	}
	const size, heap, objectsStart, objectsEnd = 0, 2, 3, 4
	// A page of a later version has an object's map in place of the heap, and no pointer is a multiple of 8.
	isOwnDescription := words[heap]%wordSize == 0 && max(words[objectsStart]-start, start+words[size]-words[objectsEnd]) < maxHeader
	first, end := objectsStart, objectsEnd
	switch {
	case words[1] == start:
		first, end = objectsStart+1, objectsEnd+1
	case !isOwnDescription:
		const describedStart, describedEnd = 9, 7
		words = readWords(image, words[1], descriptionWords)
		first, end = describedStart, describedEnd
	}
	if words == nil {
		return Page{}, false
	}
	startsAfterHeader := start < words[first] && words[first] < start+maxHeader
	endsLater := words[first] < words[end] && words[end] < start+maxPage
	return Page{memimage.Range{Start: start, End: words[end]}, words[first-1]}, startsAfterHeader && endsLater
}

// readWords returns nil if any of the words is missing.
func readWords(image *memimage.Image, address uint64, count int) []uint64 {
	data := image.Bytes(address, count*wordSize)
	if data == nil {
		return nil
	}
	words := make([]uint64, count)
	for i := range words {
		words[i] = binary.LittleEndian.Uint64(data[i*wordSize:])
	}
	return words
}
