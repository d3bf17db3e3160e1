package leak

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/heapspy/heapspy/internal/format/heapgraph"
	"github.com/heapspy/heapspy/internal/symbol/stacks"
	"github.com/heapspy/heapspy/internal/target/scripts"
)

// caseFile is all that is known of one suspect.
type caseFile struct {
	suspect
	Holding
	// span is the cycles or seconds in which it gained, and total its bytes at the end.
	span, total float64
	// makers are the stacks that allocated it, and purity the share of each one's samples that it has.
	makers tally
	purity map[stacks.Stack]float64
	// keeper is the function whose source adds to the holder, and closure one that is among the leaked.
	keeper, closure stacks.Stack
	// minified are the functions and classes of its chain that have very short names.
	minified map[string]stacks.Stack

	// holders are the objects above an entry, the nearest first, and names the labels that lead to them.
	holders []holder
	names   []string
	// rawChain has V8's names of all nodes and edges down to an entry.
	rawChain []string
	// isKeyed is set if its entries are the values of a dictionary, and isCaptured if they are variables of closures.
	isKeyed, isCaptured bool
	// timer is the id of a Timeout that is an entry, or holds one.
	timer uint32
	// allNative is set if none of its objects is JavaScript's, a DOM node or a listener.
	allNative bool
	// isFaint is set if it gains many entries, but too few bytes for a verdict.
	isFaint bool
	// excuse says why it is no leak, and doubt why it may be none.
	excuse, doubt, note string
	// needs is how long a run, in cycles or seconds, would settle the doubt. needsSeconds is by the clock alone.
	needs, needsSeconds float64
}

// holder is an object of the program that can be inspected.
type holder struct {
	id      uint32
	class   string
	isSmall bool
	// script is that of its constructor.
	script scripts.Ref
}

// window picks the snapshots to compare. Of an open run's, the first may lie in the warm-up, and the
// last two may be too close together.
func (t *tracker) window() []*look {
	looks := t.surveyedLooks()
	for n := len(looks); n > 1 && !t.hunt.inCycles.Load() && looks[n-1].at-looks[n-2].at < looks[n-1].at/20; n-- {
		looks = slices.Delete(looks, n-2, n-1)
	}
	if len(looks) > minSurveys && looks[0].at < looks[len(looks)-1].at/6 {
		looks = looks[1:]
	}
	return looks
}

func (t *tracker) frameOf(looks []*look) frame {
	f := frame{inCycles: t.hunt.inCycles.Load()}
	for k, l := range looks {
		f.at = append(f.at, l.at)
		if l.mark > 0 || k == 0 && len(t.looks) > 0 && l == t.looks[0] {
			f.work = append(f.work, l.mark)
		}
	}
	if t.growing(heapMetrics...) != nil {
		f.heapGain = looks[len(looks)-1].total() - looks[0].total()
	}
	return f
}

// examine compares the snapshots, and opens a case for each suspect.
func (t *tracker) examine(ctx context.Context) {
	looks := t.window()
	if len(looks) < 2 {
		return
	}
	var surveys []*survey
	for _, l := range looks {
		surveys = append(surveys, l.survey)
	}
	f, a := t.frameOf(looks), newAtlas(surveys)
	suspects := a.suspects(f)
	member := a.members(suspects)
	t.engineGain = a.engineGain()

	streams := map[stream]float64{}
	for _, s := range t.samples {
		cohort := 0
		for a.knowsAges && cohort < a.last() && s.ordinal > looks[cohort].mark {
			cohort++
		}
		streams[stream{s.stack, trait{uint8(cohort), s.size}}]++
	}
	linked, live := make([]tally, len(suspects)+1), tallyOf(t.samples)
	if len(suspects) > 0 && len(streams) > 0 {
		linked = link(sampledObjects(t.view, a, suspects, member, t.viewInterval), streams, len(linked), t.viewInterval)
	}
	for i, s := range suspects {
		c := &caseFile{suspect: s, span: f.span(), total: a.places[s.place].below[a.last()], makers: linked[i+1], purity: map[stacks.Stack]float64{}}
		for stack, made := range c.makers {
			c.purity[stack] = made.count / live[stack].count
		}
		t.describe(c, a, func(index int) bool { return int(member[a.placeOf[index]]) == i+1 })
		if c.course == stopped && !c.evicts && comesInBursts(t.births(c), looks[a.last()].mark) {
			c.course = steady
		}
		if c.isFaint = !c.isMaterial(f); !c.isRuntimes() && (!c.isFaint || c.hoards()) {
			t.countEntries(ctx, c)
			t.cases = append(t.cases, c)
		}
	}
}

// engineGain is what V8 gained for its own ends, mostly compiled code.
func (a *atlas) engineGain() (gain float64) {
	for i := range a.places {
		if p := &a.places[i]; p.isEngines {
			gain += p.bytes[a.last()] - p.bytes[0]
		}
	}
	return gain
}

// isRuntimes reports the buffers that Blink and Node fill up to a bound of their own, and heapspy's traces.
func (c *caseFile) isRuntimes() bool {
	return c.allNative || c.mentions("resourceTimingBuffer", "PerformanceResourceTiming", "NavigationHistoryEntry", "UndoStack", "FreeList", "fastTimers", "heapspy")
}

func (c *caseFile) isMaterial(f frame) bool {
	// Nothing registers a listener or a timer in every cycle in order to keep it.
	registers := (c.Kind.isCallback() || c.DOMNodes > 0) && c.entries >= 6 && (!f.inCycles || float64(c.entries) >= f.span()/2)
	return c.bytes >= f.material() || registers
}

func (c *caseFile) hoards() bool {
	const manyEntries = 50
	return c.course == steady && !c.evicts && c.entries >= manyEntries && c.isHeldByProgram()
}

func (c *caseFile) mentions(parts ...string) bool {
	return slices.ContainsFunc(c.rawChain, func(name string) bool {
		return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(name, part) })
	})
}

// births are the ordinals of the samples that are a case's, in their order.
func (t *tracker) births(c *caseFile) (ordinals []float64) {
	for _, s := range t.samples {
		if c.purity[s.stack] > 0.7 {
			ordinals = append(ordinals, s.ordinal)
		}
	}
	return ordinals
}

// countEntries corrects the count of a Map, whose keys may be objects too.
func (t *tracker) countEntries(ctx context.Context, c *caseFile) {
	if len(c.holders) > 0 && c.holders[0].class == "Map" && c.course != stopped {
		if length := t.inspect(ctx, c.holders[0].id, false).length; length > 0 && length < c.held && c.held <= 2*length {
			c.entries, c.held = c.entries*length/c.held, length
		}
	}
	c.Entries = c.entries
}

// describe finds the class that weighs most among a suspect's new objects, and the chain to the nearest.
func (t *tracker) describe(c *caseFile, a *atlas, isMember func(index int) bool) {
	v, g := t.view, t.view.graph
	bytes, nearest := map[string]float64{}, map[string]uint32{}
	entry, nodes, detached := a.places[c.place].example, 0, 0
	c.allNative = true
	for i, o := range v.objects {
		if !isMember(i) || a.bornIn[i] == 0 {
			continue
		}
		n := v.node(uint32(i))
		if a.placeOf[i] == c.place && a.bornIn[entry] == 0 {
			entry = uint32(i)
		}
		if isDOM(g, n) {
			if nodes++; g.Detached(n) {
				detached++
			}
		}
		if location, ok := g.Location(n); ok && g.Type(n) == heapgraph.Closure && c.closure == 0 {
			c.closure = t.stackAt(scriptRef(location), g.Name(n), int(location.Line), int(location.Column))
		}
		owner := v.ownerOf(uint32(i))
		class := g.Class(v.node(owner))
		if _, seen := nearest[class]; !seen {
			nearest[class] = owner
		}
		bytes[class] += float64(o.size)
		c.allNative = c.allNative && (g.Type(n) == heapgraph.Native && !isDOM(g, n) && !strings.HasSuffix(class, "Listener") && o.role != blob &&
			v.objects[owner].role != blob && g.Type(v.node(owner)) == heapgraph.Native || o.role.isPlumbing() && g.Type(v.node(owner)) == heapgraph.Native)
	}
	example := v.ownerOf(entry)
	for class, index := range nearest {
		if cmp.Or(cmp.Compare(bytes[class], bytes[c.Class]), cmp.Compare(class, c.Class)) > 0 {
			c.Class, example = class, index
		}
	}
	// The way down a tree of leaked nodes says nothing new.
	for i := example; i != nobody && isMember(int(i)); i = v.objects[i].holder {
		if isDOM(g, v.node(i)) && a.bornIn[i] > 0 {
			example = i
		}
	}
	c.RetainedBy = v.paths.Words(v.node(example))
	for i, step := range c.RetainedBy {
		c.RetainedBy[i] = strings.Clone(step)
	}
	t.noteMinified(c, v.paths.Path(v.node(example)))
	if p := &a.places[c.place]; p.newBytes > 0 && nodes > 0 {
		// Some of the new objects only replace others.
		c.DOMNodes = int(float64(nodes) * min(1, float64(c.entries)/float64(p.newCount)))
	}
	v.traceHolders(c, entry)
	label := a.places[c.place].label
	c.isKeyed = (label == anyKey || label == unnamed) && len(c.holders) > 0 && c.holders[0].class == "Object"
	c.Kind = kindOf(c, g, v.node(v.ownerOf(entry)), detached > 0)
	c.Fix = fixes[c.Kind]
}

func (t *tracker) noteMinified(c *caseFile, path []heapgraph.Edge) {
	const longest = 3
	g := t.view.graph
	c.minified = map[string]stacks.Stack{}
	for _, e := range path {
		name := g.Name(g.To(e))
		if location, ok := g.Location(g.To(e)); ok && name != "" && len(name) <= longest {
			stack := t.stackAt(scriptRef(location), name, int(location.Line), int(location.Column))
			// A minifier gives one name to many functions.
			if other, seen := c.minified[name]; seen && other != stack {
				stack = 0
			}
			c.minified[strings.Clone(name)] = stack
		}
	}
}

// ownerOf is the object that a programmer would say the bytes belong to.
func (v *view) ownerOf(index uint32) uint32 {
	for o := v.objects[index]; o.holder != nobody && (o.role.isPlumbing() || o.role == blob && o.label == wordOf("buffer")); o = v.objects[index] {
		index = o.holder
	}
	return index
}

func (v *view) traceHolders(c *caseFile, entry uint32) {
	const longest = 200
	g := v.graph
	path := v.paths.Path(v.node(entry))
	for i, e := range slices.Backward(path) {
		from := g.From(e)
		// The middle of a long list says nothing new.
		if i >= longest/2 && i < len(path)-longest/2 {
			continue
		}
		if kind := g.EdgeType(e); kind == heapgraph.PropertyEdge || kind == heapgraph.ContextEdge {
			c.names, c.rawChain = append(c.names, g.EdgeName(e)), append(c.rawChain, g.EdgeName(e))
		}
		c.rawChain = append(c.rawChain, g.Name(from))
		if g.Type(from) == heapgraph.Object && g.Visible(from) {
			location, _ := g.Location(from)
			c.holders = append(c.holders, holder{g.ID(from), g.Name(from), hasFewFields(g, from), scriptRef(location)})
		}
	}
	c.isCaptured = len(path) > 0 && g.EdgeType(path[len(path)-1]) == heapgraph.ContextEdge
	if n := v.node(entry); g.Type(n) == heapgraph.Object || g.Type(n) == heapgraph.Native {
		c.rawChain = slices.Insert(c.rawChain, 0, g.Name(n))
		if g.Name(n) == "Timeout" {
			c.timer = g.ID(n)
		}
	}
	if i := slices.IndexFunc(c.holders, func(h holder) bool { return h.class == "Timeout" }); i >= 0 && c.timer == 0 {
		c.timer = c.holders[i].id
	}
}

// hasFewFields also weighs an object's stores, since small numbers have no edges.
func hasFewFields(g *heapgraph.Graph, n heapgraph.Node) bool {
	const mostFields, largestStore = 64, 16 << 10
	first, end := g.EdgeRange(n)
	if end-first > mostFields {
		return false
	}
	for e := first; e < end; e++ {
		if g.EdgeType(e) == heapgraph.InternalEdge && g.Type(g.To(e)) == heapgraph.Array && g.SelfSize(g.To(e)) > largestStore {
			return false
		}
	}
	return true
}

// isHeldByProgram reports whether the chain starts in the program, and not in Node or in native code.
func (c *caseFile) isHeldByProgram() bool {
	start := c.RetainedBy[0]
	return c.DOMNodes > 0 || c.Kind == Listener || c.Kind == Timer ||
		start != "native code" && !strings.HasPrefix(start, "module node:") && !strings.HasPrefix(start, "(") && len(c.names) > 0
}
