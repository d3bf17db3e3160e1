package report

import (
	"fmt"

	"github.com/heapspy/heapspy/internal/units"
)

// Attachable is something that heapspy can attach to.
type Attachable struct {
	ID    string `json:"id"`
	Type  string `json:"type"`
	Title string `json:"title"`
	URL   string `json:"url"`
	// PID and RSS are set for the type "process".
	PID int    `json:"pid,omitempty"`
	RSS uint64 `json:"rss,omitempty"`
	// What are the arguments that choose it.
	What []string `json:"what"`
}

// TargetsJSON is the document of kind "targets".
type TargetsJSON struct {
	Envelope
	Targets []Attachable `json:"targets"`
}

// Targets lists what can be attached to.
func Targets(found []Attachable) *Document {
	d := &Document{JSON: TargetsJSON{NewEnvelope("targets", nil), append([]Attachable{}, found...)}}
	if len(found) == 0 {
		d.Headline = "Nothing to attach to."
		d.Next = []Step{
			{[]string{"heapspy", "record", "--", "node", "app.js"}, "launch a program"},
			{[]string{"heapspy", "record", "--open", "http://localhost:3000"}, "launch Chrome"},
		}
		return d
	}
	table := Table{Columns: []Column{{Name: "what"}, {Name: "type"}, {Name: "title"}, {Name: "url or memory"}}}
	for _, t := range found {
		detail := fmt.Sprintf("%.200s", t.URL)
		if t.RSS > 0 {
			detail = units.Bytes(t.RSS)
		}
		table.Rows = append(table.Rows, []string{ShellLine(t.What), t.Type, fmt.Sprintf("%.100s", t.Title), detail})
	}
	d.Headline, d.Blocks = units.Plural(len(found), "target"), []Block{table}
	d.Next = []Step{{append(append([]string{"heapspy", "record"}, found[0].What...), "-d", "10s"), "who allocates?"}}
	return d
}
