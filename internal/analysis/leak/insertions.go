package leak

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/heapspy/heapspy/internal/analysis/trend"
	"github.com/heapspy/heapspy/internal/mask"
	"github.com/heapspy/heapspy/internal/symbol"
)

// TypeInsertions is the event that has an isolate's Insertions. It follows the last evidence, whose growths it refers to.
const TypeInsertions = "insertions"

// Insertions is what was seen when an isolate's leaks were watched.
type Insertions struct {
	Insertions []Insertion `json:"insertions"`
}

// Subject says what an Insertion added to: the count Metric if that is set, and else the Growth of that index.
type Subject struct {
	Growth int    `json:"growth"`
	Metric string `json:"metric,omitempty"`
}

// Insertion is one place that added entries which stayed.
type Insertion struct {
	Subject
	Count int `json:"count"`
	// What names an entry of the browser's, such as "resize listener of window".
	What string `json:"what,omitempty"`
	// Calls has the innermost first.
	Calls   []Call   `json:"calls"`
	Release *Release `json:"release,omitempty"`
	// Recent are the program's functions that ran just before, the latest first. Only a watch that samples has them.
	Recent []Function `json:"recent,omitempty"`
}

// Call is a frame of an insertion's stack. Its Line is that of the call.
type Call struct {
	Function
	// FunctionLine is where the function starts, and Role what a person would call one that has no name.
	FunctionLine int    `json:"function_line,omitempty"`
	Role         string `json:"role,omitempty"`
	// Earlier is set if the call was in an earlier task, which scheduled the insertion.
	Earlier bool `json:"async,omitempty"`
	// Skipped is the number of frames left out between this one and the one before.
	Skipped int `json:"skipped,omitempty"`
	// Source is the masked text around the call, from SourceLine on.
	Source     []string `json:"source,omitempty"`
	SourceLine int      `json:"source_line,omitempty"`
}

// Trace is the whole stack of one insertion whose entry stayed.
type Trace struct {
	Subject
	What   string
	Frames []TracedFrame
	Recent []Function
}

// TracedFrame is a frame with all that its source tells.
type TracedFrame struct {
	Function
	Call      *symbol.Call
	IsEarlier bool
}

// SummarizeTraces keeps, for each holder, the few places that added most.
func SummarizeTraces(traces []Trace, policy mask.Policy) Insertions {
	const mostPlaces = 3
	type place struct {
		Subject
		what, call string
	}
	var found []Insertion
	indexOf := map[place]int{}
	for _, trace := range traces {
		if len(trace.Frames) == 0 {
			continue
		}
		frame := trace.Frames[max(trace.ownFrame(), 0)]
		key := place{trace.Subject, trace.What, fmt.Sprint(frame.File, frame.Call.Line)}
		if len(trace.Recent) > 0 {
			key.call = trace.Recent[0].Name
		}
		if _, known := indexOf[key]; !known {
			indexOf[key] = len(found)
			found = append(found, Insertion{
				Subject: trace.Subject, What: policy.Text(trace.What),
				Calls: trace.excerpt(policy), Release: trace.release(), Recent: trace.Recent,
			})
		}
		found[indexOf[key]].Count++
	}
	slices.SortStableFunc(found, func(a, b Insertion) int { return cmp.Compare(b.Count, a.Count) })
	places := map[Subject]int{}
	return Insertions{slices.DeleteFunc(found, func(i Insertion) bool {
		places[i.Subject]++
		return places[i.Subject] > mostPlaces
	})}
}

// ownFrame is the index of the program's innermost frame, or -1.
func (t Trace) ownFrame() int {
	return slices.IndexFunc(t.Frames, func(f TracedFrame) bool { return f.isOwn() })
}

// excerpt keeps the insertion itself, the way from the program's code into the library, and the program's callers.
func (t Trace) excerpt(policy mask.Policy) (calls []Call) {
	const innermost, calledByOwn, ownCalls, withoutOwn = 4, 3, 4, 8
	own := t.ownFrame()
	var ownKept, skipped int
	for i, f := range t.Frames {
		isOnTheWay := i <= own && (i < innermost || i >= own-calledByOwn)
		switch {
		case own < 0 && (i >= withoutOwn || f.IsEarlier), ownKept == ownCalls:
			return calls
		case own >= 0 && f.IsEarlier && !t.Frames[own].IsEarlier:
			// What scheduled the program's own function is beside the point.
			return calls
		case own >= 0 && !isOnTheWay && !f.isOwn():
			skipped++
			continue
		}
		call := Call{Function: f.Function, FunctionLine: f.Line, Earlier: f.IsEarlier, Skipped: skipped}
		call.Line = f.Call.Line
		skipped = 0
		isFirstOfLibrary := f.Package != "" && !slices.ContainsFunc(calls, func(c Call) bool { return c.Source != nil })
		if f.isOwn() || isFirstOfLibrary {
			call.quote(f.Call, policy)
		}
		if f.isOwn() {
			call.Role = policy.Text(roleOfFunction(f.Call.Lead))
			ownKept++
		}
		calls = append(calls, call)
	}
	return calls
}

// stringLiteral also takes one that its line leaves open.
var stringLiteral = regexp.MustCompile("\"(?:[^\"\\\\]|\\\\.)*\"?|'(?:[^'\\\\]|\\\\.)*'?|`[^`]*`?")

func (c *Call) quote(source *symbol.Call, policy mask.Policy) {
	for _, line := range source.Lines {
		c.Source = append(c.Source, stringLiteral.ReplaceAllStringFunc(policy.Text(line), policy.Key))
		c.SourceLine = source.FirstLine
	}
}

var (
	// argumentOf matches what stands before the function in useEffect(() => …) or app.get('/items', (req) => …).
	argumentOf = regexp.MustCompile(`([\w$.]+)\(\s*(?:(['"` + "`" + `][^'"` + "`" + `]*.)\s*,\s*)?$`)
	// attributeOf matches what stands before it in <Button onClick={() => …}>.
	attributeOf = regexp.MustCompile(`([\w$]+)=\{\s*$`)
)

func roleOfFunction(lead string) string {
	if match := attributeOf.FindStringSubmatch(lead); match != nil {
		return "the " + match[1] + " handler"
	}
	match := argumentOf.FindStringSubmatch(lead)
	switch {
	case match == nil:
		return ""
	case match[2] != "":
		return fmt.Sprintf("the callback of %s(%s)", strings.TrimPrefix(match[1], "."), match[2])
	}
	return "the callback of " + strings.TrimPrefix(match[1], ".")
}

// insertionsOf gives an isolate's, each from the latest watch of its subject. Those that cannot be read only leave the report plainer.
func insertionsOf(history *trend.History, isolate string) (all []Insertion) {
	for _, event := range history.Latest(TypeInsertions) {
		var stored Insertions
		if event.Target != isolate || event.Decode(&stored) != nil {
			continue
		}
		all = slices.DeleteFunc(all, func(earlier Insertion) bool {
			return slices.ContainsFunc(stored.Insertions, func(later Insertion) bool { return later.Subject == earlier.Subject })
		})
		all = append(all, stored.Insertions...)
	}
	return slices.DeleteFunc(all, func(i Insertion) bool { return len(i.Calls) == 0 })
}
