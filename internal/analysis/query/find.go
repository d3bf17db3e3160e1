package query

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/heapspy/heapspy/internal/format/heapgraph"
)

// A Found is an object that a search found.
type Found struct {
	Item
	// Match says where the text is: in its class, a property, a variable that holds it, its name as a function, or its string.
	Match      string   `json:"match"`
	RetainedBy []string `json:"retained_by"`
}

// Find searches classes, properties, variables, functions and strings. Whole names come before parts of names.
func (h *Heap) Find(text string, page Page) List[Found] {
	matches := h.Analysis.Search(text)
	count := 0
	for _, match := range matches {
		count += int(min(match, 1))
	}
	nodes := make([]heapgraph.Node, 0, count)
	for n, match := range matches {
		if match != heapgraph.NotFound {
			nodes = append(nodes, heapgraph.Node(n))
		}
	}
	measure := h.measure(page)
	score := func(n heapgraph.Node) uint64 { return inTier(matches[n], measure(n)) }
	return pageOf(nodes, page, score, func(n heapgraph.Node) Found {
		return Found{Item: h.item(n), Match: matches[n].String(), RetainedBy: Words(h.chain(n))}
	})
}

// Select returns the object with an id, or the objects of a class. It takes what people type, from the exact to
// the loose: Object for {a, b}, string for (string), div for <div>, and a long name as a table has cut it.
func Select(a *heapgraph.Analysis, asked string) ([]heapgraph.Node, error) {
	if _, err := ParseID(asked); err == nil {
		n, err := nodeOf(a.Graph(), asked)
		return []heapgraph.Node{n}, err
	}
	const detached = "Detached "
	bare := func(name string) string {
		return strings.ToLower(strings.Trim(strings.TrimPrefix(name, detached), "()<>"))
	}
	start, end, isCut := strings.Cut(asked, "…")
	for _, match := range []func(string) bool{
		func(name string) bool { return name == asked || withoutShape(name) == asked },
		func(name string) bool { return name == "("+asked+")" },
		func(name string) bool { return strings.EqualFold(name, asked) },
		func(name string) bool {
			return strings.EqualFold(asked, "detached") && strings.HasPrefix(name, detached)
		},
		func(name string) bool {
			return bare(name) == bare(asked) && (strings.HasPrefix(name, detached) || !strings.HasPrefix(asked, detached))
		},
		func(name string) bool { return isCut && strings.HasPrefix(name, start) && strings.HasSuffix(name, end) },
	} {
		if nodes := a.Members(match); len(nodes) > 0 {
			return nodes, nil
		}
	}
	return nil, fmt.Errorf("no object is of the class %q; %s", asked, suggestClasses(a.Classes, asked))
}

func withoutShape(class string) string {
	if strings.HasPrefix(class, "{") {
		return "Object"
	}
	return class
}

func suggestClasses(classes []heapgraph.Class, asked string) string {
	const shortestPart, mostSuggested = 4, 5
	var similar []string
	asked = strings.ToLower(asked)
	for _, c := range classes {
		name, quoted := strings.ToLower(c.Name), strconv.Quote(c.Name)
		isPart := len(name) >= shortestPart && strings.Contains(asked, name)
		alike := isPart || strings.Contains(name, asked)
		if alike && len(similar) < mostSuggested && !slices.Contains(similar, quoted) {
			similar = append(similar, quoted)
		}
	}
	if len(similar) == 0 {
		return "--find searches properties and strings too"
	}
	return "try " + strings.Join(similar, " or ")
}
