// Package report turns results into text, JSON and HTML.
//
// Each result builds one Document. The renderers alone write output, so they are the one place
// where text from a target is made harmless.
package report

import (
	"encoding/json"
	"io"

	"github.com/heapspy/heapspy/internal/analysis/trend"
)

// Document is a result, ready to be shown.
type Document struct {
	// Headline is the answer in one line. It comes first.
	Headline string
	Tone     Tone
	Blocks   []Block
	Warnings []string
	// Next are the commands to run next.
	Next []Step
	// Command is the command line that made the result, and Versions names what took part.
	Command  string
	Versions []string
	// JSON is the result under --json. It embeds Envelope.
	JSON any
}

// Tone says whether a headline is good news.
type Tone string

// The tones of a headline.
const (
	Neutral Tone = ""
	Good    Tone = "good"
	Unsure  Tone = "unsure"
	Bad     Tone = "bad"
)

// Step is a command to run next, and what it gives.
type Step struct {
	Command []string
	Purpose string
}

// Block is one part of a Document. One that is no htmlBlock appears on a page as its text.
type Block interface {
	writeText(t *textWriter)
}

// Text is a few lines under an optional title.
type Text struct {
	Title string
	Lines []string
	// Verbatim lines, such as source code, a command or a drawing, are never wrapped.
	Verbatim bool
}

// Table is a ranked list.
type Table struct {
	Title   string
	Columns []Column
	Rows    [][]string
	// Note stands under the table.
	Note string
}

// Column heads one column of a Table.
type Column struct {
	Name    string
	Numeric bool
	// TextOnly leaves the column off a page, which has something better, such as a chart.
	TextOnly bool
	// Optional leaves the column out of a text table that would be too wide with it.
	Optional bool
}

// Chain is a path of references, from a root to an object.
type Chain struct {
	Title string
	Links []string
}

// Chart is a quantity over time.
type Chart struct {
	Title  string
	Points []Point
	Marks  []Mark
	// Format writes a value with its unit.
	Format func(float64) string
	// Bars shows the points as amounts in a period, not as a level.
	Bars bool
	// Caption follows the title on a page, in the colour of Tone.
	Caption string
	Tone    Tone
	// Zoom, if set, fits a page's axis to the values instead of starting it at zero. The axis spans at
	// least this much, so that noise still looks flat.
	Zoom float64
	// InCycles is set if each Second is the number of a cycle instead. WarmUp, if set, is where a shaded start ends.
	InCycles bool
	WarmUp   float64
}

// PageOnly is a block that a page has room for and a terminal has not.
type PageOnly struct{ Block }

// Point is one value of a Chart.
type Point = trend.Point

// Mark is a named moment of a Chart.
type Mark struct {
	Second float64
	Name   string
}

// Envelope holds the fields that every JSON document has.
type Envelope struct {
	Kind     string   `json:"kind"`
	Warnings []string `json:"warnings"`
}

// NewEnvelope makes an Envelope whose warnings are a list even when there are none.
func NewEnvelope(kind string, warnings []string) Envelope {
	return Envelope{Kind: kind, Warnings: append([]string{}, warnings...)}
}

// WriteJSON writes the result as exactly one JSON document.
func (d *Document) WriteJSON(w io.Writer) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(d.JSON)
}
