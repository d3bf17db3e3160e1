package heapgraph

import (
	"cmp"
	"slices"
	"unicode/utf8"
)

// A Duplicate is a string that the heap holds more than once.
type Duplicate struct {
	Text   string
	Copies int
	// Wasted is the bytes of all copies but one.
	Wasted uint64
	// Cut is set if V8 gave only the start of the text. The copies then have that start and
	// their size in common, and may differ later on.
	Cut bool
	// Words is the commonest chain that holds a copy.
	Words []string
}

// v8StringLimit is how many characters of a string V8 writes by default.
const v8StringLimit = 1024

// Duplicates returns up to limit duplicated strings, the most wasteful first,
// and the bytes that all of them waste. A concatenation that V8 has not yet
// flattened has no text in a snapshot, and is not compared.
func (a *Analysis) Duplicates(limit int) (worst []Duplicate, wasted uint64) {
	g := a.g
	// V8 writes each text once, so equal strings have the same name.
	once, twice := newBitset(g.strings.count()), newBitset(g.strings.count())
	for n := range g.nodesOfType(String) {
		if once.has(g.nodeName[n]) {
			twice.add(g.nodeName[n])
		}
		once.add(g.nodeName[n])
	}
	type text struct {
		name uint32
		size uint64
	}
	copies := map[text][]Node{}
	for n := range g.nodesOfType(String) {
		if twice.has(g.nodeName[n]) && g.Name(n) != "" && a.Shallow(n) > 0 {
			key := text{g.nodeName[n], a.Shallow(n)}
			copies[key] = append(copies[key], n)
		}
	}
	var texts []text
	waste := func(t text) uint64 { return t.size * uint64(len(copies[t])-1) }
	for t := range copies {
		if waste(t) > 0 {
			texts = append(texts, t)
			wasted += waste(t)
		}
	}
	slices.SortFunc(texts, func(a, b text) int {
		return cmp.Or(cmp.Compare(waste(b), waste(a)), cmp.Compare(a.name, b.name), cmp.Compare(a.size, b.size))
	})
	for _, t := range texts[:min(limit, len(texts))] {
		found := Duplicate{Text: g.ShownText(copies[t][0], maxStringKept), Copies: len(copies[t]), Wasted: waste(t)}
		found.Cut = utf8.RuneCountInString(g.strings.at(t.name)) >= v8StringLimit
		if chains := a.Why(copies[t], 1); chains.Total > 0 {
			found.Words = chains.Commonest[0].Words
		}
		worst = append(worst, found)
	}
	return worst, wasted
}
