package leak

import (
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/heapspy/heapspy/internal/analysis/trend"
	"github.com/heapspy/heapspy/internal/symbol"
)

// NativeHeap is the Heap of the Profile of a Node process's malloc, and of the sites in it.
const NativeHeap = "native"

// examineNative names the functions whose blocks from malloc pile up. Those that grow along with a
// JavaScript leak are kept by it, and count towards its size.
func examineNative(j *judgement) {
	p := j.profile(NativeHeap)
	if p == nil || len(p.Checkpoints) < MinHeaps {
		return
	}
	w := window{j.clock, p.Checkpoints}
	for _, s := range p.risers(j.clock) {
		gained := j.confirmedGain(w, s)
		keeper := j.keeperOf(s)
		switch {
		case gained < addonBytes:
		case keeper != nil:
			j.addNative(keeper, gained, w.span())
		case gained >= nodeBytes || !isNodesOwn(s):
			j.accuseSampled(p, s, gained, j.whyMayEnd())
			lastOf(j.leaks)[0].CalledBy = s.CalledBy
		}
	}
}

// confirmedGain checks a site's gain against the exact total, where that is known. The sampler sees no block
// die that is older than the run, so by itself it takes a full cache that turns over for a leak.
func (j *judgement) confirmedGain(w window, s *SampledSite) float64 {
	sampled := gainOf(s.Live)
	inUse := j.seriesOf(trend.MallocInUse)
	if inUse == nil {
		return sampled
	}
	exact := w.gainIn(inUse.Floor)
	noise := math.Sqrt(math.Abs(gainOf(s.Variance)))
	switch {
	case exact < sampled/sameOrder:
		return 0
	// The total moves by itself too, so it is the better figure only where the samples are coarse.
	case noise > nodeBytes/clearOfNoise && math.Abs(exact-sampled) < clearOfNoise*noise:
		return exact
	}
	return sampled
}

// keeperOf is the JavaScript leak that a native site grows with: one in the function that called it or, for
// Node's own code, such as zlib's on the thread pool, the largest.
func (j *judgement) keeperOf(s *SampledSite) *Site {
	for _, sites := range j.leaks {
		for i, site := range sites {
			if site.Heap == JSHeap && s.CalledBy != nil && site.Function == *s.CalledBy {
				return &sites[i]
			}
		}
	}
	if isNodesOwn(s) {
		return j.largestJSLeak()
	}
	return nil
}

func (j *judgement) largestJSLeak() (largest *Site) {
	for _, sites := range j.leaks {
		if sites[0].Heap == JSHeap && (largest == nil || sites[0].Bytes > largest.Bytes) {
			largest = &sites[0]
		}
	}
	return largest
}

// HasNative reports a site whose bytes are, or include, blocks from malloc.
func (s Site) HasNative() bool { return s.Heap == NativeHeap || s.NativeBytes > 0 }

func (j *judgement) addNative(s *Site, bytes, span float64) {
	// V8's snapshot includes the native memory that Node declares, such as zlib's, which must not count twice.
	ownShare := 1.0
	if js := j.profile(JSHeap); js != nil && s.NativeBytes == 0 {
		inV8 := max(lastOf(js.Checkpoints).Total()-js.Checkpoints[0].Total(), 0)
		if size := float64(s.Bytes); size > 2*inV8 && size > bytes/sameOrder {
			ownShare = max(inV8, size-bytes) / size
		}
	}
	s.Bytes = int64(ownShare*float64(s.Bytes) + bytes)
	s.NativeBytes += int64(bytes)
	rate := new(math.Round(ownShare*s.Rate()) + j.rate(bytes, span))
	if s.PerCycle != nil {
		s.PerCycle = rate
	} else {
		s.PerMinute = rate
	}
}

// whyMayEnd is the reason for which growing JavaScript objects were dismissed, since they may be what keeps native memory.
func (j *judgement) whyMayEnd() *Reason {
	for _, d := range j.dismissed {
		if d.Code == Filling {
			return &d.Reason
		}
	}
	return nil
}

var (
	libraryName = regexp.MustCompile(`\.(node|so(\.[\d.]+)?)$`)
	// systemLibrary matches the libraries that allocate for their callers.
	systemLibrary = regexp.MustCompile(`^(libc|libstdc\+\+|libc\+\+|libgcc_s|libpthread|ld)[.-]`)
	// wrapperName matches the functions that a library has in front of malloc. It only chooses which frame is named.
	wrapperName = regexp.MustCompile(`(?i)alloc|strn?dup`)
	// offsetName is what a function in a stripped library is called.
	offsetName = regexp.MustCompile(`\+0x[0-9a-f]+$`)
)

func (f Function) isNative() bool {
	return f.File == symbol.NodeBinary || libraryName.MatchString(f.Package) || libraryName.MatchString(f.File)
}

func (f Function) isInAddon() bool {
	return f.isNative() && f.File != symbol.NodeBinary && !systemLibrary.MatchString(f.Package)
}

// Library is the file name of the addon in which a native site allocates, or empty if that is Node itself.
func (s Site) Library() string {
	for _, f := range s.Stack {
		if f.isInAddon() && libraryName.MatchString(f.File) {
			return f.File[strings.LastIndex(f.File, "/")+1:]
		} else if f.isInAddon() {
			return f.Package
		}
	}
	return ""
}

func isNodesOwn(s *SampledSite) bool { return !slices.ContainsFunc(s.Stack, Function.isInAddon) }

// siteKey is what a Profile sums by. Only native sites have a caller, since many may share one function of an addon.
type siteKey struct{ site, caller Function }

func keyOf(heap string, frames []Function) siteKey {
	if heap != NativeHeap {
		return siteKey{site: siteOf(frames)}
	}
	var caller Function
	if scripts := slices.DeleteFunc(slices.Clone(frames), Function.isNative); len(scripts) > 0 {
		caller = siteOf(scripts)
	}
	return siteKey{nativeSiteOf(frames, caller), caller}
}

func (k siteKey) calledBy() *Function {
	if k.caller.Name == "" {
		return nil
	}
	return &k.caller
}

// nativeSiteOf charges a stack to the innermost function of an addon that has a telling name. If there is none,
// the JavaScript function that called in says more.
func nativeSiteOf(frames []Function, caller Function) Function {
	for _, f := range frames {
		isTelling := !wrapperName.MatchString(f.Name) && !offsetName.MatchString(f.Name) && !symbol.IsStandardLibrary(f.Name)
		if f.isInAddon() && isTelling {
			return f
		}
	}
	if caller.Name != "" {
		return caller
	}
	if i := slices.IndexFunc(frames, Function.isInAddon); i >= 0 {
		return frames[i]
	}
	if i := slices.IndexFunc(frames, func(f Function) bool { return !wrapperName.MatchString(f.Name) }); i >= 0 {
		return frames[i]
	}
	return siteOf(frames)
}
