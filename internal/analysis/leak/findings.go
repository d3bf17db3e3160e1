// Package leak says whether a program leaks, in which function, and what holds the leak.
//
// It is pure, and works in two halves. The first turns heaps and samples into Evidence, which is small enough to
// store: Summarize, Compare, and a Comparison's Questions and Blame. The second, Judge, turns Evidence into
// Findings, during a run or long after it. docs/leaks.md has the method.
package leak

import (
	"cmp"

	"github.com/heapspy/heapspy/internal/symbol"
)

// Verdict is the answer of a whole run.
type Verdict string

// The verdicts of a run.
const (
	Leak          Verdict = "leak"
	Fragmentation Verdict = "fragmentation"
	Inconclusive  Verdict = "inconclusive"
	NoLeak        Verdict = "no-leak"
)

// Shape is the verdict of a site.
type Shape string

// The verdicts of a site.
const (
	Growing    Shape = "growing"
	Plateau    Shape = "plateau"
	ShortLived Shape = "short-lived"
)

// Findings is the result of a run. Judge gives reasons as codes. Package report words them, and so fills
// in Reason and Advice, and a site's Doubt, Note and Fix.
type Findings struct {
	Verdict Verdict `json:"verdict"`
	Reason  string  `json:"reason"`
	Grounds *Reason `json:"grounds,omitempty"`
	// Advice says what to run instead, and Needs how long that run should be.
	Advice string `json:"advice,omitempty"`
	Needs  *Span  `json:"needs,omitempty"`
	// CutShort says why the run did not go as planned.
	CutShort Code `json:"cut_short,omitempty"`
	// Cycles is how many ran, and 0 if the program was observed by the clock.
	Cycles int `json:"cycles,omitempty"`
	// TestSuite is set if the program is Jest or Vitest. Its cycles are then test files.
	TestSuite bool `json:"test_suite,omitempty"`
	// Files is set if the heaps came from files. Rates are then from one file to the next, under PerCycle.
	Files     []string `json:"files,omitempty"`
	Snapshots int      `json:"snapshots"`
	// Via is how the heaps were taken: "copy", "v8" or "none".
	Via string `json:"via"`
	// LongestPause is the seconds for which the slowest heap stopped the target.
	LongestPause float64 `json:"longest_pause_seconds,omitempty"`
	// LeastRate, for NoLeak, is the bytes a cycle or a minute under which a leak of JavaScript objects would not have shown.
	LeastRate float64 `json:"least_rate,omitempty"`
	// Unseen lists what could not be looked at. It rules out NoLeak.
	Unseen []string `json:"unseen"`
	// Sites has the leaks first, then the uncertain growth, the plateaus and the churn.
	Sites []Site `json:"sites"`
	// Dismissed is the growth that is no leak, each with the rule or the reason that says so.
	Dismissed []Dismissed `json:"dismissed,omitempty"`
	// Explained lists the series that rise for a harmless reason.
	Explained []Reason `json:"explained,omitempty"`
}

// Site is a function that allocates, and what became of its objects.
type Site struct {
	Function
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
	// Uncertain is set for growth that is not proved to be a leak, and Doubt is that in words.
	Uncertain *Reason `json:"uncertain,omitempty"`
	Doubt     string  `json:"doubt,omitempty"`
	// Remark is worth knowing but does not change the verdict, and Note is that in words.
	Remark *Reason `json:"remark,omitempty"`
	Note   string  `json:"note,omitempty"`
	// NativeBytes is the part of a JavaScript site's Bytes that its objects keep in malloc.
	NativeBytes int64 `json:"native_bytes,omitempty"`
	// CalledBy is the JavaScript function under which a native site allocates.
	CalledBy *Function `json:"called_by,omitempty"`
	// Stack is where most of its bytes were allocated, the innermost frame first.
	Stack []Function `json:"stack,omitempty"`
	Holding
	Cause
}

// Holding is what heaps add to a Site.
type Holding struct {
	// Class is that of the objects which weigh most.
	Class string `json:"class,omitempty"`
	// Entries is how many more things the holder has, and DOMNodes how many nodes came with them.
	Entries    int      `json:"entries,omitempty"`
	DOMNodes   int      `json:"dom_nodes,omitempty"`
	RetainedBy []string `json:"retained_by"`
	// Holder is the step of RetainedBy that grows.
	Holder string `json:"holder,omitempty"`
	// OtherChains lead to the same objects. All must let go before the memory is freed.
	OtherChains [][]string `json:"other_chains,omitempty"`
	// HolderID and ObjectID are the ids, in the last heap, of the holder and of the object that RetainedBy ends in.
	HolderID uint32 `json:"holder_id,omitempty"`
	ObjectID uint32 `json:"object_id,omitempty"`
	Kind     Kind   `json:"kind,omitempty"`
	Fix      string `json:"fix,omitempty"`
	// AddedBy is the function that puts the objects into their holder, if that is not the one that made them.
	AddedBy *Function `json:"added_by,omitempty"`
	// Callback is the function that a listener, a timer or a subscription would call.
	Callback *Function `json:"callback,omitempty"`
	// OriginalNames gives the source's names for minified ones. Only recordings of format 1 have it.
	OriginalNames map[string]string `json:"original_names,omitempty"`
}

// Dismissed is growth that was set aside.
type Dismissed struct {
	Reason
	Entries    int      `json:"entries"`
	Gain       int64    `json:"gain"`
	RetainedBy []string `json:"retained_by"`
}

// Function is a place in the source.
type Function struct {
	Name    string `json:"name"`
	File    string `json:"file"`
	Line    int    `json:"line"`
	Package string `json:"package,omitempty"`
}

// UnknownName is that of a site for which no function was found.
const UnknownName = "unknown"

var unknownFunction = Function{Name: UnknownName}

// Origin tells whose code it is.
func (f Function) Origin() symbol.Origin { return symbol.OriginOf(symbol.Function(f)) }

func (f *Function) isOwn() bool { return f != nil && f.Origin() == symbol.Own }

// Rate is PerCycle or PerMinute, whichever is set.
func (s Site) Rate() float64 { return *cmp.Or(s.PerCycle, s.PerMinute, new(0.0)) }

// IsLeak reports whether the site's growth is beyond doubt.
func (s Site) IsLeak() bool { return s.Verdict == Growing && s.Uncertain == nil && s.Doubt == "" }

// Culprit is the site of the largest leak, or nil if no site leaks beyond doubt.
func (f *Findings) Culprit() *Site {
	if len(f.Sites) == 0 || !f.Sites[0].IsLeak() {
		return nil
	}
	return &f.Sites[0]
}
