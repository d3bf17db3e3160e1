package record

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/heapspy/heapspy/internal/heap"
	"github.com/heapspy/heapspy/internal/symbol"
	"github.com/heapspy/heapspy/internal/symbol/stacks"
	"github.com/heapspy/heapspy/internal/target"
)

// Draft returns all that V8's sampler and the other sources have read so far, while the run goes on.
// It asks nothing of the target, so it has no source map that only the target can fetch.
func (s *Sampling) Draft(ctx context.Context, sources []Source, mapDirs []string) *heap.Heap {
	// Holding the lock keeps an isolate that ends now from being in neither place.
	s.mu.Lock()
	set := s.run.Set.Clone()
	for _, recording := range s.active {
		recording.AddCheckpoint(set)
	}
	isolates := slices.Collect(maps.Keys(s.active))
	s.mu.Unlock()
	for _, source := range sources {
		if tracker, ok := source.(interface{ AddTo(*stacks.Set) }); ok {
			tracker.AddTo(set)
		}
	}

	profile := set.Profile(s.run.Mode, func(frames []symbol.Frame) symbol.Result {
		return symbol.Resolve(ctx, detached(frames, isolates), symbol.Options{MapDirs: mapDirs})
	})
	s.run.describe(profile)
	profile.Duration = time.Since(profile.Start)
	return profile
}

// detached gives the frames copies of their scripts, which the isolates' catalogs will not write to.
func detached(frames []symbol.Frame, active []*target.Isolate) []symbol.Frame {
	copies := map[*symbol.Script]*symbol.Script{}
	for _, i := range active {
		i.Scripts.CopyTo(copies)
	}
	for n, frame := range frames {
		if frame.Script == nil {
			continue
		}
		if copies[frame.Script] == nil {
			copies[frame.Script] = frame.Script.Offline()
		}
		frames[n].Script = copies[frame.Script]
	}
	return frames
}
