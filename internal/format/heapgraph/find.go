package heapgraph

import (
	"slices"
	"sort"
	"strings"
	"sync"
)

// Members returns the objects of the classes whose name satisfies match. As in
// Classes, an object with no bytes is in none.
func (a *Analysis) Members(match func(class string) bool) (members []Node) {
	wanted := make([]bool, len(a.classes.keys))
	count := 0
	for i, key := range a.classes.keys {
		wanted[i] = match(key.name)
		count += oneIf(wanted[i]) * a.memberCounts[i]
	}
	if count == 0 {
		return nil
	}
	members = make([]Node, 0, count)
	for n, class := range a.classOf {
		if wanted[class] && a.sized.has(uint32(n)) {
			members = append(members, Node(n))
		}
	}
	return members
}

// NodeByID returns the object that DevTools shows as @id.
func (g *Graph) NodeByID(id uint32) (Node, bool) {
	n := slices.Index(g.nodeID, id)
	return Node(n), n >= 0
}

// A Match says why a search found an object. A higher one is a better reason.
type Match uint8

// The matches.
const (
	NotFound Match = iota
	InString
	InProperty
	InFunction
	InClass
	IsProperty
	IsVariable
	IsFunction
	IsClass
)

func (m Match) String() string {
	return [...]string{"", "string", "property", "function", "class", "property", "variable", "function", "class"}[m]
}

// Search returns each node's Match. It finds the objects of a class, functions, the objects that have a property,
// the values of a variable, and strings. Only classes are found in any case of letters.
func (a *Analysis) Search(text string) []Match {
	g := a.g
	matches := make([]Match, g.NodeCount())
	containing := g.strings.containing(text)
	var byEdges []Match
	var edges sync.WaitGroup
	edges.Go(func() { byEdges = a.searchEdges(text, containing) })
	ofClass := make([]Match, len(a.classes.keys))
	for i, key := range a.classes.keys {
		if strings.EqualFold(key.name, text) {
			ofClass[i] = IsClass
		} else if !strings.HasPrefix(key.name, "{") && strings.Contains(strings.ToLower(key.name), strings.ToLower(text)) {
			ofClass[i] = InClass
		}
	}
	for n, class := range a.classOf {
		if ofClass[class] != NotFound && a.sized.has(uint32(n)) {
			matches[n] = ofClass[class]
		} else if containing.has(g.nodeName[n]) && g.nodeType[n] == String {
			matches[n] = InString
		}
	}
	g.searchFunctions(text, containing, matches)
	edges.Wait()
	for n, match := range byEdges {
		matches[n] = max(matches[n], match)
	}
	return matches
}

func (g *Graph) searchFunctions(text string, containing bitset, matches []Match) {
	for n := range g.nodesOfType(Closure) {
		if len(g.originals.functions) == 0 && !containing.has(g.nodeName[n]) {
			continue
		}
		if name := g.ShownName(n); name == text {
			matches[n] = max(matches[n], IsFunction)
		} else if strings.Contains(name, text) {
			matches[n] = max(matches[n], InFunction)
		}
	}
}

func (a *Analysis) searchEdges(text string, containing bitset) []Match {
	g := a.g
	matches := make([]Match, g.NodeCount())
	candidates := slices.Clone(containing)
	for key, original := range g.originals.edges {
		if strings.Contains(original, text) {
			candidates.add(key.name)
		}
	}
	from, stringCount := Root, uint32(g.strings.count())
	for i, index := range g.edgeName {
		if index >= stringCount || !candidates.has(index) {
			continue
		}
		e := Edge(i)
		if kind := g.edgeType[e]; kind == ContextEdge && g.originalEdge(e) == text {
			value := g.edgeTo[e]
			if inCell, ok := g.cellValue(Reference{To: value, Kind: Variable}); ok {
				value = inCell
			}
			matches[value] = max(matches[value], IsVariable)
		} else if kind == PropertyEdge {
			from = g.sourceFrom(from, e)
			matches[from] = max(matches[from], propertyMatch(g.originalEdge(e), text))
		}
	}
	return matches
}

func propertyMatch(name, text string) Match {
	switch {
	case name == text:
		return IsProperty
	case strings.Contains(name, text):
		return InProperty
	}
	return NotFound
}

// containing marks the strings that have text in them. It searches whole chunks, since most strings are short.
func (t *stringTable) containing(text string) bitset {
	found := newBitset(t.count())
	next := 0
	for number, chunk := range t.chunks {
		for start := 0; start < len(chunk); {
			skipped := strings.Index(chunk[start:], text)
			if skipped < 0 {
				break
			}
			start += skipped
			next = t.stringAt(next, number, start)
			ref := t.refs[next]
			end := int(ref>>chunkBits&chunkMask + ref&chunkMask)
			if start+len(text) <= end {
				found.add(uint32(next))
			}
			start = max(end, start+1)
		}
	}
	return found
}

// stringAt returns the string, from first on, that has the byte at an offset of a chunk.
func (t *stringTable) stringAt(first, chunk, offset int) int {
	place := uint64(chunk)<<chunkBits | uint64(offset)
	startsLater := func(i int) bool { return first+i >= len(t.refs) || t.refs[first+i]>>chunkBits > place }
	span := 1
	for !startsLater(span) {
		span *= 2
	}
	return first + sort.Search(span, startsLater) - 1
}
