package wasm

import (
	"context"
	"maps"
	"math"
	"slices"

	"github.com/heapspy/heapspy/internal/heap"
	"github.com/heapspy/heapspy/internal/symbol"
	"github.com/heapspy/heapspy/internal/symbol/stacks"
	"github.com/heapspy/heapspy/internal/target"
	"github.com/heapspy/heapspy/internal/target/scripts"
	"github.com/heapspy/heapspy/internal/units"
)

// stackDepth is the most frames that the agent takes, of which up to agentFrames are its own.
const stackDepth, agentFrames = 200, 8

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

func (c call) isInAllocator() bool {
	return c.module != nil && c.module.parsed != nil && c.module.parsed.PassesOn(c.Index)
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

// push puts a stack into a set.
func (t *Tracker) push(set *stacks.Set, calls []call, i *target.Isolate) (stack stacks.Stack) {
	if len(calls) > stackDepth-agentFrames {
		stack = set.Push(stack, stacks.Cut)
	}
	for _, c := range slices.Backward(calls) {
		frame := symbol.Frame{Name: c.Name, Line: c.Line, Column: c.Column}
		if c.Wasm {
			frame = t.names.frame(c)
		} else {
			frame.Script = i.Scripts.Script(scripts.Ref{URL: c.URL})
		}
		stack = set.Push(stack, stacks.Frame{Frame: frame})
	}
	return stack
}

func (s siteTotals) values(live bool) heap.Values {
	if live {
		return heap.Values{Samples: s.LiveSamples, LiveBytes: int64(math.Round(max(s.LiveBytes, 0)))}
	}
	return heap.Values{Samples: s.Samples, AllocBytes: int64(math.Round(s.Bytes))}
}

// stackOf puts a site's stack into set. Its innermost frame is the allocator's caller.
func (t *Tracker) stackOf(s *site, set *stacks.Set) (siteTotals, stacks.Stack) {
	t.mu.Lock()
	totals, calls := s.siteTotals, withoutAllocator(t.callsOf(s.realm, s.Stack))
	t.mu.Unlock()
	return totals, t.push(set, calls, s.isolate)
}

func withoutAllocator(calls []call) []call {
	for len(calls) > 1 && calls[0].isInAllocator() {
		calls = calls[1:]
	}
	return calls
}

// Bytes is the total of the samples so far.
func (t *Tracker) Bytes() (total int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, s := range t.profiled {
		values := s.values(t.options.Live)
		total += values.AllocBytes + values.LiveBytes
	}
	return total
}

// AddTo adds the samples of every isolate to a profile's set.
func (t *Tracker) AddTo(set *stacks.Set) {
	t.mu.Lock()
	sites := slices.DeleteFunc(slices.Clone(t.profiled), func(s *site) bool { return s.values(t.options.Live).Samples == 0 })
	t.mu.Unlock()
	for _, s := range sites {
		totals, stack := t.stackOf(s, set)
		set.Add(stack, heap.Labels{Target: s.isolate.Name(), PID: s.isolate.PID, Heap: HeapLabel}, totals.values(t.options.Live))
	}
}

// Usage is the bytes of one stack, as estimated from its samples.
type Usage struct {
	// Variance is that of Live, and 0 if every call was recorded.
	Live, Variance, Allocated float64
}

// Samples reports whether modules are rewritten to sample malloc. A nil Tracker does not.
func (t *Tracker) Samples() bool { return t != nil && t.options.Interval > 0 }

// SamplesCustomAllocator reports whether the samples may be of another allocator than the one that is walked.
func (t *Tracker) SamplesCustomAllocator() bool { return t.Samples() && len(t.options.Malloc) > 0 }

// Usage gives what an isolate's modules have allocated, by stack. It is nil if none of them has been sampled.
func (t *Tracker) Usage(ctx context.Context, i *target.Isolate, set *stacks.Set) (map[stacks.Stack]Usage, error) {
	var sites []*site
	for _, f := range t.followersIn(i) {
		realms := f.refresh(ctx, false)
		t.mu.Lock()
		for _, r := range realms {
			sites = slices.AppendSeq(sites, maps.Values(r.sites))
		}
		t.mu.Unlock()
	}
	if len(sites) == 0 {
		return nil, ctx.Err()
	}
	usage := map[stacks.Stack]Usage{}
	for _, s := range sites {
		totals, stack := t.stackOf(s, set)
		u := usage[stack]
		usage[stack] = Usage{u.Live + max(totals.LiveBytes, 0), u.Variance + max(totals.LiveVariance, 0), u.Allocated + totals.Bytes}
	}
	return usage, nil
}

// checkSamples warns where the live samples do not add up to what the allocator has in use, since
// then some way into it has been missed.
func (f *follower) checkSamples(r *realm) {
	if len(f.options.Malloc) > 0 {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	sampled := map[int]float64{}
	for _, s := range r.sites {
		sampled[s.Heap] += s.LiveBytes
	}
	for number, h := range r.heaps {
		if m := f.moduleOf(h); m == nil || !m.sampled() || h.Walk == nil {
			continue
		}
		if estimate := sampled[number]; !h.Walk.agreesWith(estimate, f.options.Interval) {
			f.advise("the samples of %s add up to %s, but its allocator has %s in use: "+
				"the compiler has probably inlined a way into it, so treat the ranking with care",
				f.nameOf(h), units.Bytes(max(estimate, 0)), units.Bytes(h.Walk.InUse))
		}
	}
}

// agreesWith tells whether sampling and the allocator's own bookkeeping can explain the gap between an estimate and the walk.
func (w *walk) agreesWith(estimate float64, interval int64) bool {
	const (
		standardErrors = 5
		slackShare     = 0.05
		// A block costs up to blockOverhead more than was asked for, and start-up allocates before the agent can sample.
		blockOverhead = 32
		unsampled     = 256 << 10
	)
	inUse := float64(w.InUse)
	slack := standardErrors*math.Sqrt(max(inUse, estimate)*float64(interval)) + slackShare*inUse + unsampled
	return estimate <= inUse+slack && estimate >= inUse-slack-float64(w.Blocks*blockOverhead)
}
