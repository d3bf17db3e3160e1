package query

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/heapspy/heapspy/internal/format/heapgraph"
)

// A Class is one row of DevTools' Summary view.
type Class struct {
	Name     string `json:"name"`
	File     string `json:"file,omitempty"`
	Line     int    `json:"line,omitempty"`
	Count    int    `json:"count"`
	Shallow  uint64 `json:"shallow"`
	Retained uint64 `json:"retained"`
	Distance int    `json:"distance"`
}

// ClassOf gives a row its JSON form.
func ClassOf(c heapgraph.Class) Class {
	return Class{c.Name, c.Script, c.Line, c.Count, c.Shallow, c.Retained, c.Distance}
}

// Classes lists those whose name has a text in it, in any case of letters.
func (h *Heap) Classes(text string, page Page) List[Class] {
	classes := slices.DeleteFunc(slices.Clone(h.Analysis.Classes), func(c heapgraph.Class) bool {
		return !strings.Contains(strings.ToLower(c.Name), strings.ToLower(text))
	})
	if page.Sort == "name" {
		slices.SortStableFunc(classes, func(a, b heapgraph.Class) int {
			return strings.Compare(strings.ToLower(a.Name), strings.ToLower(b.Name))
		})
	}
	return pageOf(classes, page, func(c heapgraph.Class) uint64 {
		switch page.Sort {
		case "name":
			return 0
		case "count":
			return uint64(c.Count)
		case "shallow":
			return c.Shallow
		}
		return c.Retained
	}, ClassOf)
}

// A Group is objects that one chain holds.
type Group struct {
	// ID is that of one of them.
	ID       uint32 `json:"id"`
	Count    int    `json:"count"`
	Retained uint64 `json:"retained"`
	Chain    []Link `json:"chain"`
}

// Instances are the objects of one class.
type Instances struct {
	// Rows has more than one if several constructors have that name.
	Rows    []Class    `json:"rows"`
	Objects List[Item] `json:"objects"`
	// Groups has the commonest chains.
	Groups List[Group] `json:"groups"`
}

// Instances lists the objects of the classes with exactly this name, and what holds them.
func (h *Heap) Instances(class string, page Page) (*Instances, error) {
	const commonest = 8
	a, result := h.Analysis, &Instances{}
	for _, c := range a.Classes {
		if c.Name == class {
			result.Rows = append(result.Rows, ClassOf(c))
		}
	}
	if len(result.Rows) == 0 {
		return nil, fmt.Errorf("no object is of the class %q", class)
	}
	members := a.Members(func(name string) bool { return name == class })
	var listing sync.WaitGroup
	listing.Go(func() { result.Objects = pageOf(members, page, h.measure(page), h.item) })
	chains := a.Why(members, commonest)
	result.Groups = List[Group]{Items: []Group{}, Total: chains.Total}
	for _, c := range chains.Commonest {
		result.Groups.Items = append(result.Groups.Items, Group{h.g.ID(c.Example), c.Count, c.Retained, h.links(c.Links)})
	}
	listing.Wait()
	return result, nil
}

// An Overview is the answer to where a heap's memory is.
type Overview struct {
	Bytes   uint64 `json:"bytes"`
	Objects int    `json:"objects"`
	// Holders are the objects at which memory piles up. Count is how many objects each retains.
	Holders []Group `json:"holders"`
	// Detached are the trees of elements that are in no document. Count is how many trees a chain holds.
	Detached []Group `json:"detached"`
}

// Overview lists up to limit holders, and as many chains that hold detached DOM.
func (h *Heap) Overview(limit int) Overview {
	a := h.Analysis
	overview := Overview{Bytes: a.Bytes, Objects: h.g.NodeCount(), Holders: []Group{}, Detached: []Group{}}
	for _, holder := range a.Holders(limit) {
		overview.Holders = append(overview.Holders, Group{h.g.ID(holder.Node), holder.Objects, holder.Retained, h.links(holder.Links)})
	}
	for _, trees := range a.DetachedDOM(limit).Largest {
		overview.Detached = append(overview.Detached, Group{h.g.ID(trees.Example), trees.Trees, trees.Retained, h.chain(trees.Example)})
	}
	return overview
}
