package leak

import (
	"regexp"
	"slices"
	"strings"

	"github.com/heapspy/heapspy/internal/format/heapgraph"
	"github.com/heapspy/heapspy/internal/symbol"
)

// Release is how the program can let go of what it added. Each method exists: it was found in the source or the heap.
type Release struct {
	Methods []string `json:"methods"`
	// Variable or Class has them, if that is known.
	Variable string `json:"variable,omitempty"`
	Class    string `json:"class,omitempty"`
	// Undoes is the function whose call they undo. Without it, they end an object.
	Undoes string `json:"undoes,omitempty"`
}

// endingWords are what programmers call a method that ends an object, the most final first.
var endingWords = []string{
	"dispose", "destroy", "terminate", "close", "shutdown", "unsubscribe", "disconnect", "clear", "unmount", "remove", "stop",
}

// constructorWords include those of the libraries that are older than classes.
var constructorWords = []string{"constructor", "initialize"}

// nearFrames is how deep inside a library's function an object may be made, and still be the one that it returns.
const nearFrames = 3

func endingsAmong(methods []string) []string {
	const most = 2
	found := slices.DeleteFunc(slices.Clone(endingWords), func(word string) bool { return !slices.Contains(methods, word) })
	return found[:min(len(found), most)]
}

// release looks at the function that the program called. It is nil where the source gives no answer.
func (t Trace) release() *Release {
	own := t.ownFrame()
	if own < 1 {
		return nil
	}
	line := t.Frames[own].line()
	variable := ""
	if match := assignment.FindStringSubmatch(line); match != nil {
		variable = match[1]
	}
	keepsResult := variable != "" || strings.Contains(line, "new ") || strings.Contains(line, "return ")
	for i := own - 1; keepsResult && i >= max(own-nearFrames, 0); i-- {
		made := t.Frames[i].Call
		if methods := endingsAmong(made.Siblings); slices.Contains(constructorWords, made.Member) && len(methods) > 0 {
			return &Release{Methods: methods, Variable: variable}
		}
	}
	called := t.Frames[own-1].Call
	if inverse := inverseOf(called.Member, called.Siblings); inverse != "" {
		return &Release{Methods: []string{inverse}, Undoes: called.Member}
	}
	// A method of an object that the function has just made, as in root.render().
	receiver := regexp.MustCompile(`(\w+)\s*\.` + regexp.QuoteMeta(called.Member) + `\(`).FindStringSubmatch(line)
	if receiver == nil || !regexp.MustCompile(`\b(const|let|var)\s+`+receiver[1]+`\b`).MatchString(t.Frames[own].Call.Earlier) {
		return nil
	}
	if methods := endingsAmong(called.Siblings); len(methods) > 0 {
		return &Release{Methods: methods, Variable: receiver[1]}
	}
	return nil
}

// assignment finds the variable in const chart = new Chart(…).
var assignment = regexp.MustCompile(`^\s*(?:(?:const|let|var)\s+)?([\w$.#]+)\s*(?::[^=]+)?=[^=>]`)

func (f TracedFrame) line() string {
	if at := f.Call.Line - f.Call.FirstLine; at >= 0 && at < len(f.Call.Lines) {
		return f.Call.Lines[at]
	}
	return ""
}

// inverseOf finds the sibling whose name undoes a function's: removeListener for addListener, clearMarks for mark.
func inverseOf(name string, siblings []string) string {
	if name == "" {
		return ""
	}
	names := []string{"un" + name, "clear" + strings.ToUpper(name[:1]) + name[1:] + "s"}
	for _, verbs := range [][2]string{{"add", "remove"}, {"set", "clear"}, {"on", "off"}, {"attach", "detach"}} {
		// A bare set is undone by delete, and clear would empty the whole.
		if noun, has := strings.CutPrefix(name, verbs[0]); has && name != "set" {
			names = append(names, verbs[1]+noun)
		}
	}
	if i := slices.IndexFunc(names, func(inverse string) bool { return slices.Contains(siblings, inverse) }); i >= 0 {
		return names[i]
	}
	return ""
}

// releaseOfObject finds the methods that end an object, if its class is the program's or a library's.
func releaseOfObject(g *heapgraph.Graph, object heapgraph.Node) *Release {
	const mostPrototypes = 8
	class := strings.Clone(g.Class(object))
	var methods []string
	if at, located := g.Location(object); !located || symbol.IsRuntime(g.ScriptNames()[at.ScriptID]) {
		return nil
	}
	for range mostPrototypes {
		for e := range g.Edges(object) {
			if g.EdgeType(e) == heapgraph.PropertyEdge && g.Type(g.To(e)) == heapgraph.Closure {
				methods = append(methods, g.EdgeName(e))
			}
		}
		prototype, has := g.Child(object, heapgraph.PropertyEdge, "__proto__")
		if !has {
			break
		}
		object = prototype
	}
	// A collection has clear and remove for its contents.
	methods = slices.DeleteFunc(endingsAmong(methods), func(word string) bool { return word == "clear" || word == "remove" })
	if len(methods) == 0 {
		return nil
	}
	return &Release{Methods: methods, Class: class}
}
