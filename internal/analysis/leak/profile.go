package leak

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/heapspy/heapspy/internal/symbol"
	"github.com/heapspy/heapspy/internal/symbol/stacks"
)

// JSHeap is the Heap of V8's own Profile, and of the sites in it.
const JSHeap = "js"

// Profile is the evidence from sampling one kind of heap: JavaScript's, Wasm's or malloc's.
type Profile struct {
	Heap        string       `json:"heap"`
	Checkpoints []Checkpoint `json:"checkpoints"`
	// AllocatedIn is the cycles or seconds in which the sites' Allocated was measured.
	AllocatedIn float64        `json:"allocated_in,omitempty"`
	Sites       []*SampledSite `json:"sites"`
}

// SampledSite is one function's estimated bytes. Its lists are by checkpoint.
type SampledSite struct {
	Function
	// CalledBy is the JavaScript function under which a native site allocates.
	CalledBy *Function  `json:"called_by,omitempty"`
	Stack    []Function `json:"stack"`
	Live     []float64  `json:"live"`
	Variance []float64  `json:"variance"`
	// WarmUp is what it held before the first checkpoint.
	WarmUp    float64 `json:"warm_up,omitempty"`
	Allocated float64 `json:"allocated,omitempty"`
	// MakesBuffers is set if it allocates buffers, whose bytes V8's sampler does not see.
	MakesBuffers bool  `json:"makes_buffers,omitempty"`
	Habit        Habit `json:"habit,omitempty"`
}

func (p *Profile) isWhole() bool {
	n := len(p.Checkpoints)
	isDamaged := func(s *SampledSite) bool { return s == nil || len(s.Live) != n || len(s.Variance) != n }
	return areInOrder(p.Checkpoints) && !slices.ContainsFunc(p.Sites, isDamaged)
}

// Usage is one stack's estimated bytes. Allocated counts from the sampler's start.
type Usage struct{ Live, Variance, Allocated float64 }

// Reading is what a sampler had at a checkpoint.
type Reading struct {
	Checkpoint
	Usage map[stacks.Stack]Usage
}

// UsageOf sums V8's samples by stack.
func UsageOf(samples Samples) map[stacks.Stack]Usage {
	usage := map[stacks.Stack]Usage{}
	for stack, a := range tallyOf(samples.Live) {
		usage[stack] = Usage{Live: a.bytes, Variance: a.bytes * samples.Interval}
	}
	return usage
}

// Sampling is all that one sampler gave.
type Sampling struct {
	Heap     string
	Readings []Reading
	// WarmUp and Churn are for V8's sampler, which cannot tell what stays and what is allocated at once.
	WarmUp, Churn map[stacks.Stack]Usage
	ChurnSpan     float64
}

// Profile sums by site. It needs at least one reading, and keeps the sites that may come to be listed.
func (s Sampling) Profile(names *Names, sources []*Source) *Profile {
	const mostSites, leastBytes = 40, 4 << 10
	readings := spacedReadings(s.Readings)
	p := &Profile{Heap: s.Heap, AllocatedIn: cmp.Or(s.ChurnSpan, lastOf(readings).At-readings[0].At)}
	sites, heaviest := map[siteKey]*SampledSite{}, map[siteKey]float64{}
	each := func(usage map[stacks.Stack]Usage, add func(*SampledSite, Usage)) {
		for _, stack := range slices.Sorted(maps.Keys(usage)) {
			frames := names.frames(stack)
			key := keyOf(s.Heap, frames)
			if sites[key] == nil {
				sites[key] = &SampledSite{Function: key.site, CalledBy: key.calledBy(),
					Live: make([]float64, len(readings)), Variance: make([]float64, len(readings))}
			}
			site := sites[key]
			if site.Stack == nil || usage[stack].Live > heaviest[key] {
				site.Stack, heaviest[key] = frames, usage[stack].Live
			}
			site.MakesBuffers = site.MakesBuffers || makesBuffer(frames)
			if len(frames) > 0 {
				add(site, usage[stack])
			}
		}
	}
	for k, reading := range readings {
		p.Checkpoints = append(p.Checkpoints, reading.Checkpoint)
		each(reading.Usage, func(site *SampledSite, u Usage) {
			site.Live[k] += math.Round(u.Live)
			site.Variance[k] += math.Round(u.Variance)
		})
	}
	each(lastOf(readings).Usage, func(site *SampledSite, u Usage) { site.Allocated += math.Round(u.Allocated) })
	each(readings[0].Usage, func(site *SampledSite, u Usage) { site.Allocated -= math.Round(u.Allocated) })
	each(s.Churn, func(site *SampledSite, u Usage) { site.Allocated += u.Live })
	each(s.WarmUp, func(site *SampledSite, u Usage) { site.WarmUp += u.Live })

	// Weighed so that each list is cut at about the size from which it is shown.
	weight := func(s *SampledSite) float64 {
		return max(lastOf(s.Live), s.WarmUp/3, s.Allocated*largePlateau/heavyChurn/4)
	}
	p.Sites = slices.SortedFunc(maps.Values(sites), func(a, b *SampledSite) int {
		return cmp.Or(cmp.Compare(weight(b), weight(a)), cmp.Compare(a.Name, b.Name))
	})
	p.Sites = slices.DeleteFunc(p.Sites[:min(len(p.Sites), mostSites)], func(s *SampledSite) bool {
		return weight(s) < leastBytes && !s.MakesBuffers
	})
	for _, site := range p.Sites {
		site.Stack = excerpt(site.Stack)
		if s.Heap == JSHeap && gainOf(site.Live) > 0 {
			site.Habit = habitOf(site.Stack, sources)
		}
	}
	return p
}

// HeapShares are the points of a run at which heaps are taken. The one just before the end tells a cache that
// has filled from one that has not.
var HeapShares = [MaxHeaps]float64{WarmUpShare, 0.7, 0.9, 1}

// spacedReadings picks up to MaxHeaps readings, spaced as heaps are.
func spacedReadings(readings []Reading) []Reading {
	if len(readings) <= MaxHeaps {
		return readings
	}
	var picked []Reading
	for _, share := range HeapShares {
		at := share * lastOf(readings).At
		picked = append(picked, slices.MinFunc(readings, func(a, b Reading) int {
			return cmp.Compare(math.Abs(a.At-at), math.Abs(b.At-at))
		}))
	}
	return slices.CompactFunc(picked, func(a, b Reading) bool { return a.At == b.At })
}

// makesBuffer reports a stack that ends in Node's buffer module, or in the constructor of a typed array.
func makesBuffer(frames []Function) bool {
	for _, f := range frames {
		isTypedArray := f.Origin() == symbol.Builtin && strings.HasSuffix(f.Name, "Array") && f.Name != "Array"
		inBufferModule := f.File == "node:buffer" || f.File == "node:internal/buffer"
		if isTypedArray || f.Name == "ArrayBuffer" || inBufferModule {
			return true
		}
		if f.Origin() < symbol.Runtime {
			break
		}
	}
	return false
}

// risers lists the sites whose live samples keep rising clear of their noise, the largest gain first. A sampler
// does not see older objects die, so a cache that turns over slowly is one too: only the whole heap tells them apart.
func (p *Profile) risers(clock Clock) (found []*SampledSite) {
	if p == nil || len(p.Checkpoints) < 2 {
		return nil
	}
	for _, s := range p.Sites {
		noise := math.Sqrt(s.Variance[0] + lastOf(s.Variance))
		// In units of one sample, the bytes have the noise of a count.
		unit := max(lastOf(s.Variance)/max(lastOf(s.Live), 1), 1)
		var counts []float64
		for _, bytes := range s.Live {
			counts = append(counts, bytes/unit)
		}
		if gainOf(s.Live) >= clearOfNoise*noise && (window{clock, p.Checkpoints}).courseOf(counts) == steady {
			found = append(found, s)
		}
	}
	slices.SortStableFunc(found, byGain)
	return found
}

func byGain(a, b *SampledSite) int { return cmp.Compare(gainOf(b.Live), gainOf(a.Live)) }

// profile is the isolate's Profile of a heap, or nil.
func (i *Isolate) profile(heap string) *Profile {
	if at := slices.IndexFunc(i.Profiles, func(p *Profile) bool { return p.Heap == heap }); at >= 0 {
		return i.Profiles[at]
	}
	return nil
}
