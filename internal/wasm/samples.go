package wasm

import (
	"context"
	"math"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/heapspy/heapspy/internal/scripts"
	"github.com/heapspy/heapspy/internal/stacks"
	"github.com/heapspy/heapspy/internal/symbol"
	"github.com/heapspy/heapspy/internal/target"
)

// stackDepth is the most frames that the agent takes, with a few of its own.
const stackDepth = 200

// siteTotals is the agent's WasmSite.
type siteTotals struct {
	ID, Heap                       int
	Module                         string
	Stack                          []int
	Samples, LiveSamples           int64
	Bytes, LiveBytes, LiveVariance float64
}

// site is one stack that allocates in one memory.
type site struct {
	siteTotals
	realm   *realm
	isolate *target.Isolate
}

// Sample is what one stack has allocated in one memory.
type Sample struct {
	Stack  stacks.Stack
	Labels stacks.Labels
	// Samples and Bytes are of what is alive if the Tracker is Live, and otherwise of all.
	Samples int64
	Bytes   float64
	// Ended is set once the memory has gone with its thread or document.
	Ended bool
	// Instance is the memory's name in series, if it has been read.
	Instance string
}

// takeSite needs f.mu.
func (f *follower) takeSite(r *realm, totals siteTotals) {
	if s := r.sites[totals.ID]; s != nil {
		totals.Stack = s.Stack
		s.siteTotals = totals
		return
	}
	r.noteModule(totals.Stack, totals.Module)
	r.sites[totals.ID] = &site{totals, r, f.isolate}
	f.profiled = append(f.profiled, r.sites[totals.ID])
}

// noteModule learns V8's URL of a module from a stack whose innermost Wasm frame is that module's.
func (r *realm) noteModule(stack []int, module string) {
	for _, frame := range r.framesOf(stack) {
		if frame.Wasm {
			if r.moduleAt[frame.URL] == "" {
				r.moduleAt[frame.URL] = module
			}
			return
		}
	}
}

func (r *realm) framesOf(stack []int) (frames []frame) {
	for _, id := range stack {
		if id >= 0 && id < len(r.frames) {
			frames = append(frames, r.frames[id])
		}
	}
	return frames
}

// call is a frame with its module, if that is known.
type call struct {
	frame
	module *loadedModule
}

// callsOf gives a stack as the original module would have had it, innermost first. It needs t.mu.
func (t *Tracker) callsOf(r *realm, stack []int) (calls []call) {
	for _, frame := range r.framesOf(stack) {
		c := call{frame: frame}
		if frame.Wasm {
			c.module = t.modules[r.moduleAt[frame.URL]]
		}
		original := true
		if c.module != nil && c.module.rewritten != nil {
			c.Index, original = c.module.rewritten.Original(frame.Index)
		}
		if original {
			calls = append(calls, c)
		}
	}
	return calls
}

// push puts a stack into a set. root is as in symbol.Options.
func (t *Tracker) push(ctx context.Context, set *stacks.Set, calls []call, i *target.Isolate, root string) (stack stacks.Stack) {
	if len(calls) > stackDepth-8 {
		stack = set.Push(stack, stacks.Cut)
	}
	for _, c := range slices.Backward(calls) {
		if c.Wasm {
			stack = set.Push(stack, stacks.Frame{Named: t.names.function(ctx, c, root, t.lockAndWarn)})
		} else {
			script := i.Scripts.Script(scripts.Ref{URL: c.URL})
			stack = set.Push(stack, stacks.Frame{Frame: symbol.Frame{Script: script, Name: c.Name, Line: c.Line, Column: c.Column}})
		}
	}
	return stack
}

// Samples lists what the agents have sent so far, with its stacks put into set. The innermost
// frame of each is the allocator's caller. root is as in symbol.Options.
func (t *Tracker) Samples(ctx context.Context, set *stacks.Set, root string) []Sample {
	t.mu.Lock()
	sites := slices.Clone(t.profiled)
	samples, calls := make([]Sample, len(sites)), make([][]call, len(sites))
	for n, s := range sites {
		samples[n] = Sample{Samples: s.Samples, Bytes: s.Bytes, Ended: s.realm.ended}
		if t.options.Live {
			samples[n].Samples, samples[n].Bytes = s.LiveSamples, max(s.LiveBytes, 0)
		}
		if h := s.realm.heaps[s.Heap]; h != nil {
			samples[n].Instance = h.label
		}
		calls[n] = withoutAllocator(t.callsOf(s.realm, s.Stack))
	}
	t.mu.Unlock()
	for n, s := range sites {
		samples[n].Stack = t.push(ctx, set, calls[n], s.isolate, root)
		samples[n].Labels = stacks.Labels{Target: s.isolate.Name(), PID: s.isolate.PID, Heap: "wasm", Interval: t.options.Interval}
	}
	return samples
}

func withoutAllocator(calls []call) []call {
	for len(calls) > 1 && calls[0].module != nil && calls[0].module.parsed != nil && calls[0].module.parsed.PassesOn(calls[0].Index) {
		calls = calls[1:]
	}
	return calls
}

// AddTo adds the samples to a profile's set. root is as in symbol.Options.
func (t *Tracker) AddTo(ctx context.Context, set *stacks.Set, root string) {
	for _, s := range t.Samples(ctx, set, root) {
		values := stacks.Values{Samples: s.Samples, AllocBytes: int64(math.Round(s.Bytes))}
		if t.options.Live {
			values.AllocBytes, values.LiveBytes = 0, values.AllocBytes
		}
		if s.Samples > 0 {
			set.Add(s.Stack, s.Labels, values)
		}
	}
}

// checkSamples warns where the live samples do not add up to what the allocator has in use, since
// then some way into it has been missed.
func (f *follower) checkSamples(r *realm) {
	// A block costs up to this much more than was asked for, and start-up allocates before the agent can sample.
	const blockOverhead, unsampled = 32, 256 << 10
	f.mu.Lock()
	defer f.mu.Unlock()
	sampled := map[int]float64{}
	for _, s := range r.sites {
		sampled[s.Heap] += s.LiveBytes
	}
	for number, h := range r.heaps {
		if m := f.moduleOf(h); m == nil || !m.sampled() || h.Walk == nil || len(f.options.Malloc) > 0 {
			continue
		}
		inUse, estimate := float64(h.Walk.InUse), sampled[number]
		slack := 5*math.Sqrt(max(inUse, estimate)*float64(f.options.Interval)) + inUse/20 + unsampled
		if estimate > inUse+slack || estimate < inUse-slack-float64(h.Walk.Blocks*blockOverhead) {
			f.warn("the samples of %s add up to %s, but its allocator has %s in use: the compiler has probably inlined a way into it, "+
				"so treat the ranking with care", f.nameOf(h), humanize.IBytes(uint64(max(estimate, 0))), humanize.IBytes(uint64(inUse)))
		}
	}
}
