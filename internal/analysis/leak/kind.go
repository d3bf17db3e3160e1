package leak

import (
	"regexp"
	"slices"

	"github.com/heapspy/heapspy/internal/format/heapgraph"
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
)

var titles = map[Kind]string{
	Map:          "a Map, Set or dictionary without eviction",
	Array:        "an array that only grows",
	Listener:     "a listener that is never removed",
	Timer:        "a timer that is never cleared",
	Subscription: "a subscription that is never ended",
	Closure:      "a closure that keeps what came before it",
	Promise:      "a promise that never settles",
	DetachedDOM:  "detached DOM",
	AttachedDOM:  "DOM nodes that are added and never removed",
	Value:        "a string or buffer that only grows",
	Handle:       "a handle that is never closed",
	Reference:    "a reference that is never dropped",
}

var fixes = map[Kind]string{
	Map:          "delete each entry when its work is over, bound it (an LRU), or key it weakly (a WeakMap)",
	Array:        "remove items once they are handled, or keep only the newest",
	Listener:     "remove it when its owner is done (off, removeEventListener, an AbortSignal), or add it only once",
	Timer:        "keep the timer's id, and call clearInterval or clearTimeout when its owner is done",
	Subscription: "unsubscribe when its owner is done, in a teardown or an effect's cleanup",
	Closure:      "closures of one scope share its variables: clear the one that points to the old value, or make the closure elsewhere",
	Promise:      "do not race against, or chain onto, a promise that outlives the work; use an AbortSignal",
	DetachedDOM:  "drop the reference when the element leaves the document",
	AttachedDOM:  "remove old elements, or show a long list through a window",
	Value:        "write it out and start afresh, or keep only its end",
	Handle:       "close, destroy or terminate it when its work is over",
	Reference:    "clear the last link of the chain that should not outlive the work",
}

// Title says what the kind means.
func (k Kind) Title() string { return titles[k] }

// MayBeCache reports whether a leak of this kind could be a cache that has yet to fill.
func (k Kind) MayBeCache() bool { return k == Map || k == Array || k == Reference || k == "" }

func (k Kind) isCallback() bool { return k == Listener || k == Timer || k == Subscription }

var (
	timerNames        = regexp.MustCompile(`^(Timeout|TimersList|timerListMap)$|DOMTimer|ScheduledAction`)
	subscriptionNames = regexp.MustCompile(`(?i)^[_#]*(\w*observers|\w*subscri(bers?|ptions?)|subs|watchers|finalizers)$|Observer(Registration)?$`)
	listenerNames     = regexp.MustCompile(`(?i)^[_#]*(events|\w*listeners|\w*handlers|callbacks)$|EventListener|kEvents|^Listener$`)
	promiseNames      = regexp.MustCompile(`PromiseReaction`)
)

// kindOf goes by the names near the entries: further up, nearly everything hangs from some timer or emitter.
func kindOf(c *caseFile, g *heapgraph.Graph, entry heapgraph.Node, hasDetached bool) Kind {
	const near = 8
	names := c.rawChain[:min(near, len(c.rawChain))]
	container := ""
	if len(c.holders) > 0 {
		container = c.holders[0].class
	}
	// A collection of data in a timer's or a listener's scope is that collection's fault.
	isCallback := g.Type(entry) == heapgraph.Closure
	if !isCallback && (container == "Map" || container == "Set" || container == "Array") && len(c.names) > 0 {
		names = []string{c.names[0], c.rawChain[0]}
	}
	matches := func(pattern *regexp.Regexp) bool { return slices.ContainsFunc(names, pattern.MatchString) }
	switch {
	case matches(timerNames):
		return Timer
	case matches(subscriptionNames):
		return Subscription
	case matches(listenerNames):
		return Listener
	case matches(promiseNames):
		return Promise
	case hasDetached:
		return DetachedDOM
	case isDOM(g, entry):
		return AttachedDOM
	case g.Type(entry) == heapgraph.ConsString && container != "Array" && container != "Map", c.entries == 0 && container != "Array" && container != "Map":
		return Value
	case container == "Array":
		return Array
	case container == "Map", container == "Set", c.isKeyed:
		return Map
	case isCallback, c.isCaptured:
		return Closure
	case len(c.names) == 0:
		return Handle
	}
	return Reference
}
