package heapgraph

import (
	"cmp"
	"slices"
)

// A Holder is one object that keeps much of the heap alive.
type Holder struct {
	Node     Node
	Retained uint64
	// Objects counts what it retains, itself included.
	Objects int
	Words   []string
	Links   []Link
	// Alike counts the further large holders with the same Words. The figures leave them out.
	Alike int
}

// Holders returns up to limit objects at which memory piles up, the largest
// first. The objects that retain most are no answer: they are the global object
// and each step from there to the one big Map. So an object gives way to those
// below it if a few of them explain its size.
func (a *Analysis) Holders(limit int) []Holder {
	const large, explained = 0.005, 0.75 // parts of the heap, and of a holder
	floor := max(uint64(large*float64(a.retained(0))), 1)
	var found []slot
	for pending := a.largeBelow(0, floor); len(pending) > 0; {
		s := pending[len(pending)-1]
		pending = pending[:len(pending)-1]
		if a.startsList(s) {
			found = append(found, s)
			continue
		}
		below := a.largeBelow(s, floor)
		var bytes uint64
		for _, part := range below {
			bytes += a.retained(part)
		}
		if len(below) > limit && a.g.Anchors()[a.nodeAt[s]] == "" {
			found = append(found, s)
			continue
		}
		if float64(bytes) < explained*float64(a.retained(s)) && !a.isBareGlobal(s, below) {
			found = append(found, s)
		}
		pending = append(pending, below...)
	}
	slices.SortFunc(found, func(x, y slot) int { return cmp.Or(cmp.Compare(a.retained(y), a.retained(x)), cmp.Compare(x, y)) })

	nodes := make([]Node, len(found))
	for i, s := range found {
		nodes[i] = a.nodeAt[s]
	}
	paths := a.g.pathsTo(nodes)
	var holders []Holder
	for i, s := range found {
		links := paths.links(nodes[i])
		words := wordsOf(links)
		if same := slices.IndexFunc(holders, func(h Holder) bool { return slices.Equal(h.Words, words) }); same >= 0 {
			holders[same].Alike++
		} else if len(holders) < limit {
			holders = append(holders, Holder{
				Node: nodes[i], Retained: a.retained(s), Objects: int(a.end[s] - s), Words: words, Links: links,
			})
		}
	}
	return holders
}

// isBareGlobal reports whether s is a global object whose own properties, besides the holders below it, have no more
// than the runtime's. In a copied heap it also dominates every module, since Node's C++ objects are not there to share them.
func (a *Analysis) isBareGlobal(s slot, below []slot) bool {
	const runtimeBytes = 4 << 20
	n := a.nodeAt[s]
	if isGlobal := a.g.Anchors()[n] != "" && !a.g.IsScope(n); !isGlobal || len(below) == 0 {
		return false
	}
	values := map[Node]bool{}
	for e := range a.g.Edges(n) {
		values[a.g.edgeTo[e]] = a.g.edgeType[e] == PropertyEdge || a.g.edgeType[e] == ElementEdge
	}
	var bytes uint64
	for child := range a.children(s) {
		if values[a.nodeAt[child]] && !slices.Contains(below, child) {
			bytes += a.retained(child)
		}
	}
	return bytes < runtimeBytes
}

// largeBelow returns the nearest objects under top that a program can see and
// that retain at least floor.
func (a *Analysis) largeBelow(top slot, floor uint64) (large []slot) {
	for s := top + 1; s < a.end[top]; {
		switch n := a.nodeAt[s]; {
		case a.retained(s) < floor:
			s = a.end[s]
		case a.g.nodeType[n] == Synthetic || a.g.isPlumbing(n):
			s++
		default:
			large = append(large, s)
			s = a.end[s]
		}
	}
	return large
}

// startsList reports whether most of what s retains hangs from a run of objects
// of its own class, as in a linked list.
func (a *Analysis) startsList(s slot) bool {
	const steps, repeats = 64, 5
	class := a.classOf[a.nodeAt[s]]
	half := a.retained(s) / 2
	seen := 0
	for range steps {
		above := s
		for child := range a.children(above) {
			if a.retained(child) > half {
				s = child
				break
			}
		}
		if s == above {
			break
		}
		seen += oneIf(a.classOf[a.nodeAt[s]] == class)
	}
	return seen >= repeats
}
