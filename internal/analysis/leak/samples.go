package leak

import (
	"iter"
	"math"
	"slices"
	"strings"

	"github.com/heapspy/heapspy/internal/format/heapgraph"
	"github.com/heapspy/heapspy/internal/symbol"
	"github.com/heapspy/heapspy/internal/symbol/stacks"
)

// Sample is one live object that V8's sampler knows.
type Sample struct {
	Stack stacks.Stack
	// Size is the bytes that it stands for. Ordinal counts all samples since the sampler's start, dead or alive.
	Size    float64
	Ordinal uint64
	// ByEngine is set if no JavaScript was running, as when V8 serves heapspy's calls.
	ByEngine bool
}

// Samples are those that are alive at one moment, the oldest first.
type Samples struct {
	Live     []Sample
	Interval float64
	// Start numbers the sampler's starts, each of which begins the ordinals afresh.
	Start int
	// Objects ties each sample to its object, by ordinal. Only a copy of the heap can.
	Objects map[uint64]heapgraph.Node
}

// amount is a number of sampled objects, the bytes that they stand for, and how many of them are near a holder.
type amount struct{ count, bytes, near float64 }

func (a amount) plus(b amount) amount {
	return amount{a.count + b.count, a.bytes + b.bytes, a.near + b.near}
}

// tally is an amount for each stack.
type tally map[stacks.Stack]amount

func tallyOf(samples []Sample) tally {
	sums := tally{}
	for _, s := range samples {
		sums[s.Stack] = sums[s.Stack].plus(amount{count: 1, bytes: s.Size})
	}
	return sums
}

func (t tally) bytes() (sum float64) {
	for _, a := range t {
		sum += a.bytes
	}
	return sum
}

// sampledObject is the bytes that one sampled object stands for, with the variance of that estimate.
type sampledObject struct {
	path            path
	bytes, variance float64
}

// SetSamples gives the heap the samples of its moment.
func (h *Heap) SetSamples(samples Samples) {
	h.samples, h.sampling = samples, samples.Start
	if samples.Objects == nil {
		return
	}
	h.sampled = map[uint64]sampledObject{}
	for _, s := range samples.Live {
		if n, tied := samples.Objects[s.Ordinal]; tied {
			h.sampled[s.Ordinal] = sampledObject{h.objects[n].path, s.Size, s.Size * samples.Interval}
		}
	}
}

// SampledStacks lists the objects that are tied to a sample, each with the stack that allocated it.
func (h *Heap) SampledStacks(names *Names) iter.Seq2[heapgraph.Node, []symbol.Function] {
	return func(yield func(heapgraph.Node, []symbol.Function) bool) {
		for _, s := range h.samples.Live {
			n, tied := h.samples.Objects[s.Ordinal]
			var stack []symbol.Function
			for _, f := range names.frames(s.Stack) {
				stack = append(stack, symbol.Function(f))
			}
			if tied && !yield(n, stack) {
				return
			}
		}
	}
}

// sampledLike returns the newest sampled object that has n's chain, since its stack can be shown. It is n if there is none.
func (h *Heap) sampledLike(n heapgraph.Node) heapgraph.Node {
	for _, s := range slices.Backward(h.samples.Live) {
		other, tied := h.samples.Objects[s.Ordinal]
		if !tied || h.objects[other].path != h.objects[n].path {
			continue
		}
		if slices.Equal(h.paths.Words(other), h.paths.Words(n)) {
			return other
		}
		break
	}
	return n
}

// chance is that of an allocation of size bytes to be sampled.
func chance(size, interval float64) float64 {
	const word = 8
	return -math.Expm1(-max(size, word) / interval)
}

// Names gives the functions of stacks.
type Names struct {
	of    func(stacks.Stack) []*symbol.Function
	sites map[stacks.Stack][]Function
}

// NewNames takes a function such as stacks.Names.Of, which lists a stack's innermost frame first.
func NewNames(of func(stacks.Stack) []*symbol.Function) *Names {
	return &Names{of: of, sites: map[stacks.Stack][]Function{}}
}

// frames leaves out heapspy's own.
func (n *Names) frames(stack stacks.Stack) []Function {
	frames, known := n.sites[stack]
	if known {
		return frames
	}
	for _, f := range n.of(stack) {
		if symbol.OriginOf(*f) != symbol.Heapspy {
			frames = append(frames, Function(*f))
		} else if siteOf(frames).Origin() > symbol.Library {
			// heapspy allocated it, by itself or through the runtime.
			frames = nil
			break
		}
	}
	n.sites[stack] = frames
	return frames
}

// function names a stack of one frame.
func (n *Names) function(stack stacks.Stack) *Function {
	if frames := n.frames(stack); len(frames) > 0 {
		return &frames[0]
	}
	return nil
}

// siteOf is the function that a stack is charged to: its innermost frame of the best origin.
func siteOf(frames []Function) Function {
	best := unknownFunction
	for _, f := range frames {
		// Small Buffers share a slab, whoever happened to ask for the next one.
		if f.File == "node:buffer" && strings.HasSuffix(f.Name, ".createPool") {
			return f
		}
		if f.Origin() < best.Origin() {
			best = f
		}
	}
	return best
}

// excerpt is the part of a stack that tells how its site came to allocate.
func excerpt(frames []Function) []Function {
	const innermost, calledBySite, callers = 3, 5, 3
	at := max(0, slices.Index(frames, siteOf(frames)))
	frames = slices.Clone(frames[:min(len(frames), at+1+callers)])
	if at > innermost+calledBySite {
		frames = slices.Delete(frames, innermost, at-calledBySite)
	}
	return frames
}
