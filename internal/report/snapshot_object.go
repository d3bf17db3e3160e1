package report

import (
	"fmt"
	"slices"

	"github.com/heapspy/heapspy/internal/analysis/query"
	"github.com/heapspy/heapspy/internal/units"
)

const previewWidth = 32

type objectJSON struct {
	Envelope
	*query.Object
	RetainedBy []string `json:"retained_by"`
	// These take the place of the object's paged lists.
	Edges         []query.Reference `json:"edges"`
	EdgeCount     int               `json:"edge_count"`
	Retainers     []query.Reference `json:"retainers"`
	RetainerCount int               `json:"retainer_count"`
	Variables     []query.Reference `json:"variables"`
	Dominated     []query.Item      `json:"dominated"`
}

type objectsJSON struct {
	Envelope
	Count   int           `json:"count"`
	Objects []query.Found `json:"objects"`
}

// Object tells what one object holds, and all that holds it. If a list is named, the text has only that one.
func Object(o *query.Object, list string, options SnapshotOptions) *Document {
	d := &Document{Warnings: options.Warnings, JSON: objectJSON{
		Envelope: NewEnvelope("object", options.Warnings), Object: o, RetainedBy: query.Words(o.Chain),
		Edges: o.Edges.Items, EdgeCount: o.Edges.Total, Retainers: o.Retainers.Items, RetainerCount: o.Retainers.Total,
		Variables: o.Variables.Items, Dominated: o.Dominated.Items,
	}}
	d.Headline = fmt.Sprintf("%s %s retains %s in %s; its own size is %s.",
		shortName(o.Class), objectID(o.ID), units.Bytes(o.Retained), units.Plural(o.Objects, "object"), units.Bytes(o.Shallow))
	d.Blocks = []Block{objectFacts(o)}
	if len(o.Stack) > 0 {
		stack := Table{Title: "Allocated by", Columns: make([]Column, 2)}
		for _, f := range o.Stack {
			stack.Rows = append(stack.Rows, []string{f.Name, Place(f.File, f.Line)})
		}
		d.Blocks = append(d.Blocks, stack)
	}
	lists := map[string][]Block{
		"retainers": retainersTable(o.Retainers),
		"variables": referencesTable("Variables that it keeps", o.Variables),
		"edges":     referencesTable("Holds", o.Edges),
		"dominated": dominatedTable(o.Dominated),
	}
	if list != "" {
		d.Blocks = lists[list]
	} else {
		d.Blocks = slices.Concat(d.Blocks, lists["retainers"], lists["variables"], lists["edges"])
	}
	if list == "" && edgesExplainLittle(o) {
		d.Blocks = append(d.Blocks, lists["dominated"]...)
	}
	d.Next = objectSteps(o, options.File)
	return d
}

func objectFacts(o *query.Object) Table {
	facts := Table{Columns: make([]Column, 2)}
	add := func(name, value string) {
		if value != "" {
			facts.Rows = append(facts.Rows, []string{name, value})
		}
	}
	add("preview", o.Preview)
	add("source", Place(o.File, o.Line))
	add("held by", joinChain(query.Words(o.Chain)))
	if o.Dominator != nil {
		add("freed with", objectID(o.Dominator.ID)+" "+itemName(*o.Dominator))
	}
	return facts
}

func itemName(item query.Item) string {
	if item.Preview == "" {
		return shortName(item.Class)
	}
	return shortName(item.Class) + "  " + Clip(Printable(item.Preview), previewWidth)
}

func referenceName(r query.Reference) string {
	if r.Type == "weak" || r.Type == "internal" {
		return shortName(r.Name) + " (" + r.Type + ")"
	}
	return shortName(r.Name)
}

func freesCell(r query.Reference) string {
	if r.Frees == 0 {
		return "-"
	}
	return units.Bytes(r.Frees)
}

func moreNote[T any](list query.List[T]) string {
	if len(list.Items) == list.Total {
		return ""
	}
	return fmt.Sprintf("Rows %s to %s of %s.",
		units.Count(list.Offset+1), units.Count(list.Offset+len(list.Items)), units.Count(list.Total))
}

func retainersTable(list query.List[query.Reference]) []Block {
	if len(list.Items) == 0 {
		return nil
	}
	table := Table{
		Title:   units.Plural(list.Total, "retainer") + ", and what is freed if only that reference goes",
		Columns: figuresThenText(2, "frees", "id", "reference", "from"), Note: moreNote(list),
	}
	for _, r := range list.Items {
		from := itemName(r.Item)
		if len(r.RetainedBy) > 0 {
			from = lastSteps(r.RetainedBy)
		}
		table.Rows = append(table.Rows, []string{freesCell(r), objectID(r.ID), referenceName(r), from})
	}
	return []Block{table}
}

func referencesTable(title string, list query.List[query.Reference]) []Block {
	if len(list.Items) == 0 {
		return nil
	}
	table := Table{Title: title, Columns: figuresThenText(3, "retained", "frees", "id", "reference", "object"), Note: moreNote(list)}
	for _, r := range list.Items {
		table.Rows = append(table.Rows, []string{units.Bytes(r.Retained), freesCell(r), objectID(r.ID), referenceName(r), itemName(r.Item)})
	}
	return []Block{table}
}

// edgesExplainLittle reports that the largest object which o keeps is not one that it refers to itself.
func edgesExplainLittle(o *query.Object) bool {
	if len(o.Dominated.Items) == 0 {
		return false
	}
	var largest uint64
	for _, edge := range o.Edges.Items {
		largest = max(largest, edge.Frees)
	}
	return o.Dominated.Items[0].Retained > largest
}

func dominatedTable(list query.List[query.Item]) []Block {
	table := Table{Title: "Freed with it", Columns: figuresThenText(2, "retained", "id", "object"), Note: moreNote(list)}
	for _, item := range list.Items {
		table.Rows = append(table.Rows, []string{units.Bytes(item.Retained), objectID(item.ID), itemName(item)})
	}
	return []Block{table}
}

func objectSteps(o *query.Object, file string) (steps []Step) {
	if len(o.Retainers.Items) > 0 {
		steps = append(steps, objectStep(file, o.Retainers.Items[0].ID, "up, to its first retainer"))
	}
	if len(o.Dominated.Items) > 0 {
		steps = append(steps, objectStep(file, o.Dominated.Items[0].ID, "down, to the largest object that it keeps"))
	}
	return append(steps, viewStep(file))
}

// Objects lists what a search found.
func Objects(text string, found query.List[query.Found], options SnapshotOptions) *Document {
	d := &Document{Warnings: options.Warnings, JSON: objectsJSON{NewEnvelope("objects", options.Warnings), found.Total, found.Items}}
	d.Headline = fmt.Sprintf("Found %s with %q in a class, a property, a variable or a string.", units.Plural(found.Total, "object"), text)
	if len(found.Items) == 0 {
		d.Next = []Step{{[]string{"heapspy", "report", options.File}, "the classes and the largest holders"}}
		return d
	}
	table := Table{Columns: figuresThenText(2, "retained", "id", "match", "object", "held by"), Note: moreNote(found)}
	for _, f := range found.Items {
		table.Rows = append(table.Rows, []string{
			units.Bytes(f.Retained), objectID(f.ID), f.Match, itemName(f.Item), lastSteps(f.RetainedBy),
		})
	}
	d.Blocks = []Block{table}
	first := found.Items[0]
	d.Next = []Step{objectStep(options.File, first.ID, "the first of them, with all its retainers")}
	if first.Match == "class" {
		d.Next = append(d.Next, Step{[]string{"heapspy", "report", options.File, "--why", first.Class}, "what holds the whole class"})
	}
	return d
}
