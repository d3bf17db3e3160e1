package heapgraph

import "strings"

const (
	chunkBits = 20
	chunkMask = 1<<chunkBits - 1

	// maxStringKept is far above the 1,024 characters at which V8 cuts strings by default.
	maxStringKept = 1 << 16
)

// stringTable packs strings into chunks, so that it grows without copying and
// gives the garbage collector no pointer per string to follow.
type stringTable struct {
	chunks []string
	open   *strings.Builder // holds the last chunk
	refs   []uint64         // chunk, offset and length, chunkBits each
}

func (t *stringTable) add(text []byte) {
	if t.open == nil || t.open.Len()+len(text) > chunkMask {
		t.open = new(strings.Builder)
		t.open.Grow(chunkMask)
		t.chunks = append(t.chunks, "")
	}
	last := len(t.chunks) - 1
	t.refs = append(t.refs, uint64(last)<<(2*chunkBits)|uint64(t.open.Len())<<chunkBits|uint64(len(text)))
	t.open.Write(text)
	t.chunks[last] = t.open.String()
}

func (t *stringTable) at(i uint32) string {
	ref := t.refs[i]
	start := ref >> chunkBits & chunkMask
	return t.chunks[ref>>(2*chunkBits)][start : start+ref&chunkMask]
}

func (t *stringTable) count() int { return len(t.refs) }
