package leak

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/heapspy/heapspy/internal/format/heapgraph"
	"github.com/heapspy/heapspy/internal/symbol"
	"github.com/heapspy/heapspy/internal/symbol/stacks"
)

// Release is how the program can let go of what it added. The method exists: it was found in the source or the heap.
type Release struct {
	Method string `json:"method"`
	// Variable or Class has it, if that is known.
	Variable string `json:"variable,omitempty"`
	Class    string `json:"class,omitempty"`
	// Undoes is the function whose call it undoes. Without that, it ends an object.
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

// endingAmong is the most final of them, or "".
func endingAmong(methods []string) string {
	if i := slices.IndexFunc(endingWords, func(word string) bool { return slices.Contains(methods, word) }); i >= 0 {
		return endingWords[i]
	}
	return ""
}

// release looks at the function that the program called. It is nil where the source gives no answer.
func (t Trace) release() *Release {
	own := t.ownFrame()
	if own < 1 {
		return nil
	}
	line := t.Frames[own].line()
	variable := assignedVariable(line)
	keepsResult := variable != "" || strings.Contains(line, "new ") || strings.Contains(line, "return ")
	for i := own - 1; keepsResult && i >= max(own-nearFrames, 0); i-- {
		made := t.Frames[i].Call
		if method := endingAmong(made.Siblings); slices.Contains(constructorWords, made.Member) && method != "" {
			return &Release{Method: method, Variable: variable}
		}
	}
	called := t.Frames[own-1].Call
	if inverse := inverseOf(called.Member, called.Siblings); inverse != "" {
		return &Release{Method: inverse, Undoes: called.Member}
	}
	// A method of an object that the function has just made, as in root.render().
	receiver := regexp.MustCompile(`(\w+)\s*\.` + regexp.QuoteMeta(called.Member) + `\(`).FindStringSubmatch(line)
	if receiver == nil || !regexp.MustCompile(`\b(const|let|var)\s+`+receiver[1]+`\b`).MatchString(t.Frames[own].Call.Earlier) {
		return nil
	}
	if method := endingAmong(called.Siblings); method != "" {
		return &Release{Method: method, Variable: receiver[1]}
	}
	return nil
}

var (
	assignment    = regexp.MustCompile(`^\s*(?:(?:const|let|var)\s+)?([\w$.#]+)\s*(?::[^=]+)?=([^=>].*)`)
	functionStart = regexp.MustCompile(`^\s*(?:async\b|function\b|(?:\([^)]*\)|[\w$]+)\s*(?::[^=]+)?=>)`)
)

// assignedVariable finds chart in const chart = new Chart(…), and nothing in const draw = () => new Chart(…).
func assignedVariable(line string) string {
	match := assignment.FindStringSubmatch(line)
	if match == nil || functionStart.MatchString(match[2]) {
		return ""
	}
	return match[1]
}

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

// releaseOfObject finds the method that ends an object, if its class is the program's or a library's.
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
	method := endingAmong(slices.DeleteFunc(methods, func(name string) bool { return name == "clear" || name == "remove" }))
	if method == "" {
		return nil
	}
	return &Release{Method: method, Class: class}
}

// Kept is a leaked object that has a method to end it, and that a variable of a closure holds.
type Kept struct {
	Release
	// In is the closure. If it is the program's, then the program can call the method.
	In *Function `json:"in,omitempty"`

	in stacks.Stack
}

// noteKept looks at the first leaked object of each class that is held by a variable.
func (c *Comparison) noteKept(n heapgraph.Node, g *Growth, sum *census) {
	const mostKept = 8
	h, graph := c.heap, c.heap.Graph
	e, held := h.paths.Via(n)
	isInVariable := held && graph.EdgeType(e) == heapgraph.ContextEdge && graph.Type(n) == heapgraph.Object
	if !isInVariable || len(g.Kept) == mostKept || sum.searched[graph.Name(n)] {
		return
	}
	sum.searched[graph.Name(n)] = true
	if release := releaseOfObject(graph, n); release != nil {
		release.Variable = strings.Clone(graph.ShownEdge(e))
		g.Kept = append(g.Kept, Kept{Release: *release, in: c.functionOf(h.ownerOf(h.objects[n].holder))})
	}
}

// keeperOf is a function of the code that has a holder: the class of the holder or of its owner, the closure
// whose variable it is, or a function of its module. It is 0 if the heap does not tell.
func (c *Comparison) keeperOf(holder heapgraph.Node) stacks.Stack {
	h, graph := c.heap, c.heap.Graph
	owner := h.ownerOf(h.objects[holder].holder)
	if keeper := cmp.Or(c.functionOf(holder), c.functionOf(owner)); keeper != 0 || !graph.IsScope(owner) {
		return keeper
	}
	for e := range graph.Edges(owner) {
		scope, _ := graph.Child(graph.To(e), heapgraph.InternalEdge, "context")
		at, located := graph.Location(graph.To(e))
		// A bundle's scope has the functions of many packages, so only a library's own file tells.
		if located && scope == owner && symbol.PackageOfURL(graph.ScriptNames()[at.ScriptID]) != "" {
			return c.functionOf(graph.To(e))
		}
	}
	return 0
}
