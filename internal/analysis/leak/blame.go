package leak

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"sync"

	"github.com/heapspy/heapspy/internal/format/heapgraph"
	"github.com/heapspy/heapspy/internal/symbol"
	"github.com/heapspy/heapspy/internal/symbol/stacks"
)

// Blame is what samples and sources show of a Growth.
type Blame struct {
	// Makers are the functions that allocated its objects, and Sampled the bytes that all its samples stand for.
	Makers  []Maker `json:"makers,omitempty"`
	Sampled float64 `json:"sampled,omitempty"`
	// Exact is set if a copy tied the samples to their objects. Otherwise they were matched by size and age.
	Exact bool `json:"exact,omitempty"`
	// Adder is the one function whose source adds to the holder. Closure is a function among its objects,
	// and Constructor that of an entry.
	Adder       *Function `json:"adder,omitempty"`
	Closure     *Function `json:"closure,omitempty"`
	Constructor *Function `json:"constructor,omitempty"`
	// Realms counts the global scopes that it keeps, such as those of vm contexts.
	Realms int `json:"realms,omitempty"`
	// LongestGap between the births of its objects is a share of the time since the last ones.
	LongestGap float64 `json:"longest_gap,omitempty"`
	// Freed is the share of its samples that died while the program rested.
	Freed float64 `json:"freed,omitempty"`

	// purity is the share of each stack's samples that it has.
	purity map[stacks.Stack]float64
}

// Maker is a function's part in a Growth.
type Maker struct {
	Function
	// Stack is the one that allocated most.
	Stack   []Function `json:"stack"`
	Samples float64    `json:"samples"`
	Bytes   float64    `json:"bytes"`
	// Near counts the samples that are the holder's own entries or store, as against what hangs from them.
	Near float64 `json:"near,omitempty"`
}

// innermost is the program's or a library's function that is nearest to the allocation.
func (m Maker) innermost() Function {
	for _, f := range m.Stack {
		if f.Origin() <= symbol.Library {
			return f
		}
	}
	return unknownFunction
}

// Blame finds the functions that made each growth. It is the last step, and leaves Heaps complete. If the heaps are
// V8's snapshots, tied may be a copy of the last one, whose samples are tied to their objects.
func (c *Comparison) Blame(names *Names, tied *Heap) {
	byTies := c
	if tied != nil {
		byTies = c.seenIn(tied)
	}
	exactly, guessed := byTies.madeByTies(), sync.OnceValue(c.madeByLinks)
	liveInCopy, liveInHeap := tallyOf(byTies.heap.samples.Live), tallyOf(c.heap.samples.Live)
	for i, g := range c.Growths {
		made, live := exactly[i+1], liveInCopy
		// A copy lacks Node's native objects, and so has some chains otherwise.
		g.Exact = len(made) > 0 || c.heap.samples.Objects != nil
		if !g.Exact && (tied == nil || c.gainOf(c.clock, g).course != level) {
			made = guessed()[i+1]
			live = liveInHeap
		}
		g.purity = map[stacks.Stack]float64{}
		for stack, a := range made {
			g.purity[stack] = a.count / live[stack].count
			g.Sampled += a.bytes
		}
		maps.DeleteFunc(made, func(stack stacks.Stack, a amount) bool {
			return !g.Exact && g.purity[stack] < minPurity && a.bytes <= minorShare*g.Sampled
		})
		g.Sampled = math.Round(g.Sampled)
		g.Makers = makersOf(made, names)
		g.LongestGap = c.longestGap(g)
		found := c.examples[i]
		g.Adder = names.function(found.adder)
		g.Closure = names.function(found.closure)
		g.Constructor = names.function(found.constructor)
		if keeper := names.function(found.keeper); keeper != nil {
			g.Package = keeper.Package
		}
		for k, kept := range g.Kept {
			g.Kept[k].In = names.function(kept.in)
		}
		if g.Bound != nil {
			g.Bound.Constructor = names.function(found.boundOwner)
		}
	}
}

// seenIn is the comparison with another reading of its last heap in place of that one.
func (c *Comparison) seenIn(other *Heap) *Comparison {
	common := slices.Clone(c.common)
	common[c.last()] = c.mapPaths(other.Summary, lastingProperties(c.summaries[0], c.heap.Summary), nil)
	owner := slices.Clone(c.owner)
	for _, node := range c.tree.nodes[len(owner):] {
		owner = append(owner, owner[node.parent])
	}
	aligned := &alignment{summaries: c.summaries, tree: c.tree, common: common}
	return &Comparison{Heaps: c.Heaps, alignment: aligned, heap: other, owner: owner}
}

// madeByTies is exact. It is by growth, from 1.
func (c *Comparison) madeByTies() []tally {
	made := make([]tally, len(c.Growths)+1)
	for i := range made {
		made[i] = tally{}
	}
	for _, s := range c.heap.samples.Live {
		if n, tied := c.heap.samples.Objects[s.Ordinal]; tied {
			b, one := c.binOf(n, nil)
			one.bytes = max(one.bytes, s.Size)
			made[b.growth][s.Stack] = made[b.growth][s.Stack].plus(one)
		}
	}
	return made
}

// madeByLinks matches the objects that the sampler holds to its samples, by size and age.
func (c *Comparison) madeByLinks() []tally {
	samples := c.heap.samples
	if len(c.Growths) == 0 || len(samples.Live) == 0 {
		return make([]tally, len(c.Growths)+1)
	}
	streams := map[stream]float64{}
	for _, s := range samples.Live {
		cohort := 0
		for c.bornIn != nil && cohort < c.last() && !c.wasSampledBy(cohort, s) {
			cohort++
		}
		streams[stream{s.Stack, trait{uint8(cohort), s.Size}}]++
	}
	bins, sampled := map[bin]amount{}, weakHandles(c.heap.Graph)
	for n := range sampled {
		b, one := c.binOf(n, sampled)
		bins[b] = bins[b].plus(one)
	}
	return link(bins, streams, len(c.Growths)+1, samples.Interval)
}

func (c *Comparison) wasSampledBy(k int, s Sample) bool {
	return c.summaries[k].sampling == c.heap.sampling && float64(s.Ordinal) <= c.summaries[k].Work
}

// binOf says where a sampled object lies, and what it stands for.
func (c *Comparison) binOf(n heapgraph.Node, sampled map[heapgraph.Node]bool) (bin, amount) {
	const wrapperSize = 32
	g, at := c.heap.Graph, c.pathOf(n)
	b := bin{growth: c.owner[at], size: uint32(min(g.SelfSize(n), math.MaxUint32/2))}
	if c.bornIn != nil {
		b.cohort = c.bornIn[n]
	}
	if elements, ok := g.Child(n, heapgraph.InternalEdge, "elements"); ok && !sampled[elements] && g.SelfSize(elements) > 0 {
		b.joint = b.size + uint32(min(g.SelfSize(elements), math.MaxUint32/4))
	}
	allocated := float64(max(b.size, b.joint))
	bytes := allocated + bufferBytes(g, n)
	if g.Type(n) == heapgraph.Native {
		allocated = wrapperSize
	}
	one := amount{count: 1, bytes: bytes / chance(allocated, c.heap.samples.Interval)}
	if b.growth > 0 {
		entries, node := c.Growths[b.growth-1].path, c.tree.nodes[at]
		isHoldersStore := node.label == inStore && node.parent <= entries
		b.near = at == entries || isHoldersStore
	}
	if b.near {
		one.near = 1
	}
	return b, one
}

// weakHandles lists the sampled objects of V8's snapshot, with a dozen others.
func weakHandles(g *heapgraph.Graph) map[heapgraph.Node]bool {
	named := func(from heapgraph.Node, name string) heapgraph.Node {
		for e := range g.Edges(from) {
			if g.Name(g.To(e)) == name {
				return g.To(e)
			}
		}
		return heapgraph.Root
	}
	targets := map[heapgraph.Node]bool{}
	for e := range g.Edges(named(named(heapgraph.Root, "(GC roots)"), "(Global handles)")) {
		if g.EdgeType(e) == heapgraph.WeakEdge {
			targets[g.To(e)] = true
		}
	}
	return targets
}

// bufferBytes is the share of a buffer's contents, which are never sampled, that one of its two wrappers stands for.
func bufferBytes(g *heapgraph.Graph, n heapgraph.Node) float64 {
	const mostEdges = 32
	if first, end := g.EdgeRange(n); g.Type(n) != heapgraph.Object || end-first > mostEdges {
		return 0
	}
	if buffer, ok := g.Child(n, heapgraph.InternalEdge, "buffer"); ok {
		n = buffer
	}
	if contents, ok := g.Child(n, heapgraph.InternalEdge, "backing_store"); ok {
		return float64(g.SelfSize(contents)) / 2
	}
	return 0
}

// makersOf sums a tally by site, the program's own first.
func makersOf(made tally, names *Names) []Maker {
	const mostMakers, leastSamples = 6, 0.7
	var makers []Maker
	heaviestFirst := func(a, b stacks.Stack) int {
		return cmp.Or(cmp.Compare(made[b].bytes, made[a].bytes), cmp.Compare(a, b))
	}
	for _, stack := range slices.SortedFunc(maps.Keys(made), heaviestFirst) {
		if frames, a := names.frames(stack), made[stack]; len(frames) > 0 {
			makers = addMaker(makers, Maker{siteOf(frames), frames, a.count, a.bytes, a.near})
		}
	}
	makers = slices.DeleteFunc(makers, func(m Maker) bool { return m.Samples < leastSamples })
	sortMakers(makers)
	makers = makers[:min(len(makers), mostMakers)]
	for i, m := range makers {
		makers[i] = Maker{m.Function, excerpt(m.Stack), math.Round(m.Samples), math.Round(m.Bytes), math.Round(m.Near)}
	}
	return makers
}

func addMaker(makers []Maker, m Maker) []Maker {
	i := slices.IndexFunc(makers, func(known Maker) bool { return known.Function == m.Function })
	if i < 0 {
		return append(makers, m)
	}
	makers[i].Samples += m.Samples
	makers[i].Bytes += m.Bytes
	makers[i].Near += m.Near
	return makers
}

func sortMakers(makers []Maker) {
	slices.SortStableFunc(makers, func(a, b Maker) int {
		return cmp.Or(cmp.Compare(a.Origin(), b.Origin()), cmp.Compare(b.Bytes, a.Bytes))
	})
}

// longestGap counts the latest births as part of the final pause, since the last keys of a memo trickle in.
func (c *Comparison) longestGap(g *Growth) float64 {
	const leastBirths, trickle, leastPurity = 8, 5, 0.7
	var births []float64
	for _, s := range c.heap.samples.Live {
		if g.purity[s.Stack] > leastPurity {
			births = append(births, float64(s.Ordinal))
		}
	}
	if len(births) < leastBirths || c.heap.Work == 0 {
		return 0
	}
	last, longest := len(births)-len(births)/trickle, 0.0
	for i := 1; i <= last; i++ {
		longest = max(longest, births[i]-births[i-1])
	}
	return hundredths(longest / max(c.heap.Work-births[last], 1))
}

func hundredths(share float64) float64 { return math.Round(share*100) / 100 }

// NoteRest compares the samples of the last heap with those after the program has rested.
func (h *Heaps) NoteRest(before, after []Sample) {
	// Fewer samples than this die by chance, unless nearly all of them do.
	const fewSamples, nearlyAll = 8, 0.8
	ofProgram := func(samples []Sample) tally {
		return tallyOf(slices.DeleteFunc(slices.Clone(samples), func(s Sample) bool { return s.ByEngine }))
	}
	had, has := ofProgram(before), ofProgram(after)
	// A timer that renews itself dies too, but another takes its place.
	freed := had.bytes() - has.bytes()
	for _, g := range h.Growths {
		var count, bytes, lost float64
		for stack, purity := range g.purity {
			count += purity * had[stack].count
			bytes += purity * had[stack].bytes
			lost += purity * max(0, had[stack].bytes-has[stack].bytes)
		}
		share := min(lost, 2*freed) / max(bytes, 1)
		nearlyAllDied := count >= minGain && share >= nearlyAll
		if count >= fewSamples || nearlyAllDied {
			g.Freed = hundredths(max(share, 0))
		}
	}
}
