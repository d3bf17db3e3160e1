package leak

import (
	"regexp"
	"slices"
	"strings"
)

// Kind is the likely sort of a leak, judged from its chain.
type Kind string

// The kinds of leak.
const (
	Map          Kind = "map"
	Array        Kind = "array"
	Listener     Kind = "listener"
	Timer        Kind = "timer"
	Subscription Kind = "subscription"
	Closure      Kind = "closure"
	Promise      Kind = "promise"
	DetachedDOM  Kind = "detached-dom"
	AttachedDOM  Kind = "dom"
	Value        Kind = "value"
	Handle       Kind = "handle"
	Reference    Kind = "reference"
	Worker       Kind = "worker"
	ObjectURL    Kind = "object-url"
	CSSRule      Kind = "css-rule"
)

// MayBeCache reports whether a leak of this kind could be a cache that has yet to fill.
func (k Kind) MayBeCache() bool { return slices.Contains([]Kind{Map, Array, Reference, ""}, k) }

func (k Kind) isCallback() bool { return k == Listener || k == Timer || k == Subscription }

// kindByWord goes by the last word of a class or a field, such as "listeners" in _stateListeners. A kind only
// chooses the advice and makes a small leak count, so no name can hide a leak.
var kindByWord = map[string]Kind{
	"timeout": Timer, "domtimer": Timer,
	"observer": Subscription, "observers": Subscription, "subscribers": Subscription, "subscriptions": Subscription,
	"subs": Subscription, "watchers": Subscription, "finalizers": Subscription,
	"events": Listener, "listener": Listener, "listeners": Listener, "handlers": Listener, "callbacks": Listener,
	"reaction": Promise,
}

var lastWord = regexp.MustCompile(`(DOMTimer|[A-Z]?[a-z]+)[^A-Za-z]*$`)

// kind goes by the names near the entries: further up, nearly everything hangs from some timer or emitter.
func (g *Growth) kind() Kind {
	const near = 4
	steps := append(slices.Clone(g.Steps), Step{}, Step{})
	entry, container := steps[0], steps[1].Class
	isReplacedCollection := g.Measure == Size && (entry.Class == "Array" || entry.Class == "Map")
	if g.Measure == Capacity || isReplacedCollection {
		entry, container = Step{}, entry.Class
		steps = slices.Insert(steps, 0, entry)
	}
	isFunction := entry.Class == "Function"
	isCollection := container == "Map" || container == "Set" || container == "Array"
	names := []string{entry.Class, steps[1].Edge}
	if steps[2].Class == "Object" && entry.Class == "" {
		// An emitter has a list for each type of event.
		names = append(names, steps[2].Edge)
	}
	// A collection of data in a timer's or a listener's scope is that collection's fault.
	if isFunction || !isCollection {
		for _, step := range steps[:min(near, len(steps))] {
			names = append(names, step.Edge, step.Class)
		}
	}
	for _, name := range names {
		if word := lastWord.FindStringSubmatch(name); word != nil && kindByWord[strings.ToLower(word[1])] != "" {
			return kindByWord[strings.ToLower(word[1])]
		}
	}
	switch {
	case g.Detached:
		return DetachedDOM
	case entry.DOM:
		return AttachedDOM
	case container == "Array":
		return Array
	case isCollection, entry.Keyed:
		return Map
	case g.Measure == Size, entry.Class == "(concatenated string)":
		return Value
	case isFunction, entry.Captured:
		return Closure
	case !g.hasName():
		return Handle
	}
	return Reference
}

// hasName reports whether a variable or a property is near the entries, and not only native code.
func (g *Growth) hasName() bool {
	return slices.ContainsFunc(g.Steps, func(s Step) bool { return s.Edge != "" })
}

// isHeldByProgram reports whether the chain starts in the program, and not in Node or in native code.
func (g *Growth) isHeldByProgram() bool {
	start := g.RetainedBy[0]
	byRuntime := start == "native code" || strings.HasPrefix(start, "module node:") || strings.HasPrefix(start, "(")
	wasRegistered := g.DOMNodes > 0 || g.kind() == Listener || g.kind() == Timer
	isInProgram := !byRuntime && g.hasName()
	return wasRegistered || isInProgram
}
