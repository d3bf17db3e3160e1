package report

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/heapspy/heapspy/internal/format/heapgraph"
	"github.com/heapspy/heapspy/internal/units"
)

type whyJSON struct {
	RetainedBy []string         `json:"retained_by"`
	Chains     []chainGroupJSON `json:"chains"`
	Unheld     int              `json:"unheld"`
}

type chainGroupJSON struct {
	ID         uint32   `json:"id"`
	Count      int      `json:"count"`
	Retained   uint64   `json:"retained"`
	RetainedBy []string `json:"retained_by"`
}

func newWhyJSON(a *heapgraph.Analysis, chains heapgraph.Chains) *whyJSON {
	why := &whyJSON{RetainedBy: []string{}, Chains: []chainGroupJSON{}, Unheld: chains.Unheld}
	for _, c := range chains.Commonest {
		why.Chains = append(why.Chains, chainGroupJSON{a.Graph().ID(c.Example), c.Count, c.Retained, c.Words})
	}
	if len(why.Chains) > 0 {
		why.RetainedBy = why.Chains[0].RetainedBy
	}
	return why
}

func explainWhy(d *Document, result *snapshotJSON, a *heapgraph.Analysis, options SnapshotOptions) error {
	nodes, subject, err := findObjects(a, options.Why)
	if err != nil {
		return err
	}
	chains := a.Why(nodes, cmp.Or(options.Top, chainsShown))
	result.whyJSON = newWhyJSON(a, chains)
	if chains.Total == 0 {
		d.Headline = fmt.Sprintf("The program does not hold %s: only weak references or the inspector do.", subject)
		d.Blocks = append(d.Blocks, Text{Lines: []string{"The inspector keeps what was logged to the console or evaluated in it, until the console is cleared."}})
		return nil
	}
	top := chains.Commonest[0]
	switch {
	case len(nodes) == 1:
		d.Headline = fmt.Sprintf("%s is held by %s.", subject, lastSteps(top.Words))
	case top.Count == len(nodes):
		d.Headline = fmt.Sprintf("All %s are held by %s.", subject, lastSteps(top.Words))
	default:
		d.Headline = fmt.Sprintf("Of %s, %s held by %s.", subject, countAre(top.Count), lastSteps(top.Words))
	}

	rest := len(nodes) - chains.Unheld
	for _, c := range chains.Commonest {
		rest -= c.Count
		d.Blocks = append(d.Blocks, Chain{Title: chainTitle(a, c), Links: c.Words})
	}
	var notes []string
	if rest > 0 {
		notes = append(notes, fmt.Sprintf("%s held by %s.", countAre(rest), units.Plural(chains.Total-len(chains.Commonest), "other chain")))
	}
	if chains.Unheld > 0 {
		notes = append(notes, countAre(chains.Unheld)+" held only by weak references or the inspector.")
	}
	d.Blocks = append(d.Blocks, Text{Lines: append(notes, "Each chain is the shortest. An object that has others lives until all are cut.")})
	d.Next = []Step{{[]string{"heapspy", "view", options.File}, "who holds the memory, as a flame graph"}}
	return nil
}

func countAre(n int) string {
	if n == 1 {
		return "1 is"
	}
	return units.Count(n) + " are"
}

func chainTitle(a *heapgraph.Analysis, c heapgraph.Chain) string {
	id := objectID(a.Graph().ID(c.Example))
	if c.Count == 1 {
		return fmt.Sprintf("1 object, %s, retains %s", id, units.Bytes(c.Retained))
	}
	title := fmt.Sprintf("%s, such as %s, retain %s", units.Plural(c.Count, "object"), id, units.Bytes(c.Retained))
	if c.Nested {
		title += "; they lie along a list or a tree that starts here"
	}
	return title
}

// findObjects returns what --why names, and a phrase for it.
func findObjects(a *heapgraph.Analysis, query string) (nodes []heapgraph.Node, subject string, err error) {
	if id, err := strconv.ParseUint(strings.TrimPrefix(query, "@"), 10, 32); err == nil {
		n, ok := a.Graph().NodeByID(uint32(id))
		if !ok {
			return nil, "", fmt.Errorf("no object has the id @%d; an id is valid only for the snapshot whose report showed it", id)
		}
		return []heapgraph.Node{n}, fmt.Sprintf("%s @%d", shortName(a.Class(n)), id), nil
	}

	// What people type, from the exact to the loose: Object for {a, b}, string for (string), div for <div>.
	bare := func(name string) string {
		return strings.ToLower(strings.Trim(strings.TrimPrefix(name, "Detached "), "()<>"))
	}
	for _, match := range []func(string) bool{
		func(name string) bool { return name == query || query == "Object" && strings.HasPrefix(name, "{") },
		func(name string) bool { return name == "("+query+")" },
		func(name string) bool { return strings.EqualFold(name, query) },
		func(name string) bool {
			return strings.EqualFold(query, "detached") && strings.HasPrefix(name, "Detached ")
		},
		func(name string) bool {
			return bare(name) == bare(query) && (strings.HasPrefix(name, "Detached ") || !strings.HasPrefix(query, "Detached "))
		},
		func(name string) bool { return shortName(name) == query },
	} {
		if nodes = a.Members(match); len(nodes) == 1 {
			return nodes, "The one " + shortName(a.Class(nodes[0])), nil
		} else if len(nodes) > 1 {
			return nodes, fmt.Sprintf("%s %s objects", units.Count(len(nodes)), shortName(query)), nil
		}
	}
	return nil, "", fmt.Errorf("no object is of the class %q; %s", query, suggestClasses(a.Classes, query))
}

func suggestClasses(classes []heapgraph.Class, query string) string {
	var similar []string
	query = strings.ToLower(query)
	for _, c := range classes {
		name, quoted := strings.ToLower(c.Name), strconv.Quote(c.Name)
		alike := strings.Contains(name, query) || len(name) > 3 && strings.Contains(query, name)
		if alike && len(similar) < 5 && !slices.Contains(similar, quoted) {
			similar = append(similar, quoted)
		}
	}
	if len(similar) == 0 {
		return "without --why, --json lists every class"
	}
	return "try " + strings.Join(similar, " or ")
}
