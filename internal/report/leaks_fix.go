package report

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/heapspy/heapspy/internal/analysis/leak"
	"github.com/heapspy/heapspy/internal/symbol"
)

// fixOf says what to change. The advice for a kind of holder is given only if the program owns the holder.
func fixOf(s leak.Site) string {
	owner := s.HolderOwner
	switch {
	case fixesByHeap[s.Heap] != "":
		return fixesByHeap[s.Heap]
	case s.Counted != nil && s.Counted.Kind() == leak.CSSRule:
		return ownedBy(owner) + fixes[leak.CSSRule]
	case s.Release != nil:
		return ownedBy(owner) + wordRelease(*s.Release)
	case owner == "" && s.Counted != nil:
		return fixes[s.Counted.Kind()]
	case owner == "":
		return fixes[s.Kind]
	case owner == leak.NodeOwner:
		return "Node owns the holder: see in its documentation how to release what " + calledFunction(s) + " makes"
	case s.Adder() != nil && slices.Contains([]leak.Kind{leak.Listener, leak.Subscription}, s.Kind):
		return owner + " keeps a callback for each such call. End it when its owner is done, with what the call returns or " +
			"with its counterpart. If you do that already, try a later version"
	case s.Adder() != nil:
		return owner + " adds to the holder for this call. End or reuse what the call makes, or give it fewer distinct values. " +
			"If you do that already, try a later version"
	case len(s.AddedAt) > 0:
		return owner + " adds to the holder by itself, with no call of yours on the stack. " +
			"Try a later version, or end sooner what your code starts with it"
	}
	return owner + " adds to the holder. End or reuse what this function starts with it. If you do that already, try a later version"
}

func ownedBy(owner string) string {
	if owner == "" {
		return ""
	}
	return owner + " owns the holder: "
}

// calledFunction is the one that the program's call leads into.
func calledFunction(s leak.Site) string {
	for i, call := range s.AddedAt {
		if i > 0 && call.Origin() == symbol.Own {
			return withoutPackage(s.AddedAt[i-1].Function)
		}
	}
	return "this function"
}

func wordRelease(r leak.Release) string {
	method := r.Method + "()"
	switch {
	case r.Undoes != "":
		return fmt.Sprintf("undo each %s() with %s once it has served", r.Undoes, method)
	case r.Variable != "":
		return fmt.Sprintf("call %s.%s once it is no longer needed", r.Variable, method)
	}
	return fmt.Sprintf("call %s on each %s once it is no longer needed", method, cmp.Or(r.Class, "object that is made here"))
}

var fixesByHeap = map[string]string{
	leak.NativeHeap: "free each block when its work is over; an object from an addon may need its close(), destroy() or free()",
	leak.WasmHeap: "free each block when its work is over; " +
		"an object that JavaScript got from Wasm needs its free(), delete() or destroy()",
}

var kindTitles = map[leak.Kind]string{
	leak.Map:          "a Map, Set or dictionary without eviction",
	leak.Array:        "an array that only grows",
	leak.Listener:     "a listener that is never removed",
	leak.Timer:        "a timer that is never cleared",
	leak.Subscription: "a subscription that is never ended",
	leak.Closure:      "a closure that keeps what came before it",
	leak.Promise:      "a promise that never settles",
	leak.DetachedDOM:  "detached DOM",
	leak.AttachedDOM:  "DOM nodes that are added and never removed",
	leak.Value:        "a string or buffer that only grows",
	leak.Handle:       "a handle that is never closed",
	leak.Worker:       "a worker that is never terminated",
	leak.ObjectURL:    "an object URL that is never revoked",
	leak.CSSRule:      "CSS rules that are never removed",
}

// fixes has none for a plain reference, since nothing general would help.
var fixes = map[leak.Kind]string{
	leak.Map:          "delete each entry when its work is over, or bound the number of entries",
	leak.Array:        "remove items once they are handled, or keep only the newest",
	leak.Listener:     "remove it when its owner is done (off, removeEventListener, an AbortSignal), or add it only once",
	leak.Timer:        "keep the timer's id, and call clearInterval or clearTimeout when its owner is done",
	leak.Subscription: "unsubscribe when its owner is done, in a teardown or an effect's cleanup",
	leak.Closure: "closures of one scope share its variables: clear the one that has the old value, " +
		"or make the closure elsewhere. If it wraps a function, put the original back",
	leak.Promise:     "do not race against, or chain onto, a promise that outlives the work; use an AbortSignal",
	leak.DetachedDOM: "drop the reference when the element leaves the document",
	leak.AttachedDOM: "remove old elements, or show a long list through a window",
	leak.Value:       "write it out and start afresh, or keep only its end",
	leak.Handle:      "close, destroy or terminate it when its work is over",
	leak.Worker:      "call terminate() on each worker once it is no longer needed, or share one",
	leak.ObjectURL:   "call URL.revokeObjectURL() on each URL once it is no longer shown",
	leak.CSSRule:     "each new value makes a CSS rule that stays, so put one that keeps changing in a style attribute",
}
