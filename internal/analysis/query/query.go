// Package query answers questions about one heap, for the command line, the explorer and the MCP server.
// Its answers are plain data, with original names and masked keys, and every list is paged.
package query

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/heapspy/heapspy/internal/format/heapgraph"
)

// A Heap takes questions. It is safe for concurrent use.
type Heap struct {
	Analysis *heapgraph.Analysis

	g      *heapgraph.Graph
	folded func() *foldedTree
}

// New makes a Heap. What only some questions need is computed when first asked for.
func New(a *heapgraph.Analysis) *Heap {
	return &Heap{Analysis: a, g: a.Graph(), folded: sync.OnceValue(func() *foldedTree { return fold(a.Flame()) })}
}

// Prepare computes all that any question needs, so that none has to wait.
func (h *Heap) Prepare() {
	var folding sync.WaitGroup
	folding.Go(func() { h.folded() })
	h.Analysis.Chains()
	h.g.FindSecrets()
	folding.Wait()
}

// A Page is a part of a list.
type Page struct {
	Offset, Limit int
	// Sort is a column's name, as in the JSON. The default is retained.
	Sort string
	// List, in an answer that has several, names the one that Offset and Sort are for. The others start at their top.
	List string
}

func (p Page) of(list string) Page {
	if p.List == "" || p.List == list {
		return p
	}
	return Page{Limit: p.Limit}
}

// A List is one Page of the answer.
type List[T any] struct {
	Items  []T `json:"items"`
	Offset int `json:"offset"`
	Total  int `json:"total"`
}

func (p Page) bounds(total int) (start, end int) {
	start = min(max(p.Offset, 0), total)
	return start, start + min(max(p.Limit, 0), total-start)
}

// ranked returns the indexes of a page of items, the highest score first and equal ones in their order.
func ranked(count int, score func(i int) uint64, page Page) []int {
	start, end := page.bounds(count)
	if start == end {
		return nil
	}
	// A list may have millions. No item under the score that a sample of them has at the page's end is on the page.
	const sampleEvery = 64
	var floor uint64
	if count/sampleEvery >= end {
		var sample []uint64
		for i := 0; i < count; i += sampleEvery {
			sample = append(sample, score(i))
		}
		slices.Sort(sample)
		floor = sample[len(sample)-end]
	}
	type scored struct {
		index int
		score uint64
	}
	var best []scored
	atFloor := 0
	for i := range count {
		value := score(i)
		isTie := value == floor && atFloor < end
		if isTie {
			atFloor++
		}
		if value > floor || isTie {
			best = append(best, scored{i, value})
		}
	}
	slices.SortFunc(best, func(a, b scored) int { return cmp.Or(cmp.Compare(b.score, a.score), cmp.Compare(a.index, b.index)) })
	var indexes []int
	for _, item := range best[start:end] {
		indexes = append(indexes, item.index)
	}
	return indexes
}

// pageOf ranks items, and describes those on the page.
func pageOf[T, D any](items []T, page Page, score func(T) uint64, describe func(T) D) List[D] {
	start, _ := page.bounds(len(items))
	list := List[D]{Items: []D{}, Offset: start, Total: len(items)}
	for _, i := range ranked(len(items), func(i int) uint64 { return score(items[i]) }, page) {
		list.Items = append(list.Items, describe(items[i]))
	}
	return list
}

// measure gives the figure that a page is sorted by.
func (h *Heap) measure(page Page) func(heapgraph.Node) uint64 {
	switch page.Sort {
	case "shallow":
		return h.Analysis.Shallow
	case "id":
		return func(n heapgraph.Node) uint64 { return uint64(h.g.ID(n)) }
	}
	return h.Analysis.Retained
}

// inTier makes a score that ranks by tier first. No size in a heap reaches 2⁵⁶.
func inTier[T ~uint8](tier T, size uint64) uint64 { return uint64(tier)<<56 | size }

// ParseID reads @4242 or 4242.
func ParseID(text string) (uint32, error) {
	id, err := strconv.ParseUint(strings.TrimPrefix(text, "@"), 10, 32)
	if err != nil {
		return 0, fmt.Errorf("%q is no object's id, such as @4242", text)
	}
	return uint32(id), nil
}

func nodeOf(g *heapgraph.Graph, text string) (heapgraph.Node, error) {
	id, err := ParseID(text)
	if err != nil {
		return 0, err
	}
	n, found := g.NodeByID(id)
	if !found {
		return 0, fmt.Errorf("no object has the id @%d; an id is valid only for the snapshot whose report showed it", id)
	}
	return n, nil
}
