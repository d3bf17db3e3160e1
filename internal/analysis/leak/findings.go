// Package leak says whether a program leaks, in which function, and what holds the leak.
//
// Snapshots say whether and what holds it: a leak is a place in the heap whose number of objects keeps
// rising. V8's sampler says who allocated them. Where snapshots cannot be had, the level of the heap
// after collection decides, and the sampler alone names the function. docs/leaks.md has the method.
package leak

import (
	"cmp"

	"github.com/heapspy/heapspy/internal/analysis/trend"
)

// Verdict is the answer of a whole run.
type Verdict string

// The verdicts of a run.
const (
	Leak         Verdict = "leak"
	NoLeak       Verdict = "no-leak"
	Inconclusive Verdict = "inconclusive"
)

// Shape is the verdict of a site.
type Shape string

// The verdicts of a site.
const (
	Growing    Shape = "growing"
	Plateau    Shape = "plateau"
	ShortLived Shape = "short-lived"
)

// Findings is the result of a hunt, as the recording stores it.
type Findings struct {
	Verdict Verdict `json:"verdict"`
	// Reason gives the grounds of the verdict in a sentence.
	Reason string `json:"reason"`
	// Advice says what to run instead, if the verdict is Inconclusive.
	Advice string `json:"advice,omitempty"`
	// Cycles is how many ran, and 0 if the program was observed by the clock.
	Cycles    int `json:"cycles,omitempty"`
	Snapshots int `json:"snapshots"`
	// LongestPause is the seconds that the slowest snapshot took.
	LongestPause float64 `json:"longest_pause_seconds,omitempty"`
	// LeastRate, for NoLeak, is the bytes a cycle or a minute under which a leak would not have shown.
	LeastRate float64 `json:"least_rate,omitempty"`
	// Sites has the leaks first, then the doubts, the plateaus and the churn.
	Sites []Site `json:"sites"`
}

// Site is a function that allocates, and what became of its objects.
type Site struct {
	Name    string `json:"name"`
	File    string `json:"file"`
	Line    int    `json:"line"`
	Heap    string `json:"heap"`
	Target  string `json:"target"`
	Verdict Shape  `json:"verdict"`
	// Bytes is what a growing site gained after the warm-up, what a plateau holds of the objects that
	// it made during the run, and what a short-lived site allocated while churn was measured.
	Bytes int64 `json:"bytes"`
	// One of the rates is set: of growth, or for a short-lived site of allocation.
	PerCycle  *float64 `json:"per_cycle,omitempty"`
	PerMinute *float64 `json:"per_minute,omitempty"`
	// Leak numbers the leaks from 1. Sites whose objects have one holder share a number.
	Leak int `json:"leak,omitempty"`
	// Doubt is set for growth that is not proved to be a leak, and says why not.
	Doubt string `json:"doubt,omitempty"`
	Note  string `json:"note,omitempty"`
	Holding
}

// Holding is what snapshots add to a Site.
type Holding struct {
	// Class is that of the objects which weigh most.
	Class string `json:"class,omitempty"`
	// Entries is how many more things the holder has, and DOMNodes how many nodes came with them.
	Entries    int      `json:"entries,omitempty"`
	DOMNodes   int      `json:"dom_nodes,omitempty"`
	RetainedBy []string `json:"retained_by"`
	Kind       Kind     `json:"kind,omitempty"`
	Fix        string   `json:"fix,omitempty"`
	// AddedBy is the function that puts the objects into their holder, if that is not the one that made them.
	AddedBy *Function `json:"added_by,omitempty"`
	// Callback is the function that a listener, a timer or a subscription would call.
	Callback *Function `json:"callback,omitempty"`
	// OriginalNames gives the source's names for minified ones in Class and RetainedBy.
	OriginalNames map[string]string `json:"original_names,omitempty"`
}

// Function is a place in the source.
type Function struct {
	Name string `json:"name"`
	File string `json:"file"`
	Line int    `json:"line"`
}

// Rate is PerCycle or PerMinute, whichever is set.
func (s Site) Rate() float64 { return *cmp.Or(s.PerCycle, s.PerMinute, new(0.0)) }

// IsLeak reports whether the site's growth is beyond doubt.
func (s Site) IsLeak() bool { return s.Verdict == Growing && s.Doubt == "" }

// Culprit is the site of the largest leak, or nil if no site leaks beyond doubt.
func (f *Findings) Culprit() *Site {
	if len(f.Sites) == 0 || !f.Sites[0].IsLeak() {
		return nil
	}
	return &f.Sites[0]
}

// RecordingKind is in the header of a recording that has findings.
const RecordingKind = "leaks"

const findingsEvent = "findings"

// Of returns the findings of a recording. If it was cut short before them, its series decide.
func Of(history *trend.History) (*Findings, error) {
	events := history.Latest(findingsEvent)
	if len(events) == 0 {
		return unfinished(history), nil
	}
	findings := &Findings{Sites: []Site{}}
	return findings, events[len(events)-1].Decode(findings)
}
