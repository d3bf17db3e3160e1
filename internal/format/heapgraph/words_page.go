package heapgraph

import "strings"

// inPageWords says steps through Blink's objects as the author of a page would.
func (g *Graph) inPageWords(steps []step) (plain []step) {
	for _, s := range steps {
		isNative := g.nodeType[s.node] == Native
		switch {
		case isNative && strings.HasSuffix(s.noun, "EventListener"):
			// One listener is three objects in Blink.
			s.noun = "EventListener"
			if len(plain) > 0 && plain[len(plain)-1].noun == s.noun {
				continue
			}
		case s.label == "<symbol Window#DocumentCachedAccessor>":
			s.label = "document"
		case strings.HasPrefix(s.noun, "Window / "), strings.HasPrefix(s.noun, "Window [JSGlobal"):
			s.noun = "Window"
		}
		plain = append(plain, s)
	}
	return plain
}

// isOwnWindow reports a first step that only leads to the window again, as Blink or a script's "this" knows it.
func (s step) isOwnWindow() bool {
	return s.label == "globalThis" || s.label == "this" && s.noun == "Window"
}
