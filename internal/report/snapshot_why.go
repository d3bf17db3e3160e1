package report

import (
	"cmp"
	"fmt"

	"github.com/heapspy/heapspy/internal/analysis/query"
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
	nodes, err := query.Select(a, options.Why)
	if err != nil {
		return err
	}
	subject := subjectOf(a, nodes, options.Why)
	chains := a.Why(nodes, cmp.Or(options.Top, chainsShown))
	result.whyJSON = newWhyJSON(a, chains)
	if chains.Total == 0 {
		d.Headline = fmt.Sprintf("The program does not hold %s: only weak references or the inspector do.", subject)
		const reason = "The inspector keeps what was logged to the console or evaluated in it, until the console is cleared."
		d.Blocks = append(d.Blocks, Text{Lines: []string{reason}})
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
		others := units.Plural(chains.Total-len(chains.Commonest), "other chain")
		notes = append(notes, fmt.Sprintf("%s held by %s.", countAre(rest), others))
	}
	if chains.Unheld > 0 {
		notes = append(notes, countAre(chains.Unheld)+" held only by weak references or the inspector.")
	}
	notes = append(notes, "Each chain is the shortest. An object that has others lives until all are cut.")
	d.Blocks = append(d.Blocks, Text{Lines: notes})
	d.Next = []Step{objectStep(options.File, a.Graph().ID(top.Example), "one of them, with all its retainers"), viewStep(options.File)}
	return nil
}

// subjectOf is a phrase for what --why named.
func subjectOf(a *heapgraph.Analysis, nodes []heapgraph.Node, asked string) string {
	if len(nodes) > 1 {
		return fmt.Sprintf("%s %s objects", units.Count(len(nodes)), shortName(asked))
	}
	class := shortName(a.Class(nodes[0]))
	if id, err := query.ParseID(asked); err == nil {
		return class + " " + objectID(id)
	}
	return "The one " + class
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
