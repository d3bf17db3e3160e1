package command

import (
	"context"
	"io"
	"sync"
	"time"

	"github.com/heapspy/heapspy/convert"
	"github.com/heapspy/heapspy/internal/outfile"
)

const (
	draftPoll = 250 * time.Millisecond
	// draftCostShare keeps naming and writing drafts under a fiftieth of heapspy's time.
	draftCostShare = 50
	draftWarning   = "this profile is unfinished: heapspy was killed, or is still recording"
)

// saveDrafts writes the profile so far whenever more has been read, so that killing heapspy does not lose it.
func (r *recorder) saveDrafts(dest *outfile.Dest) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var saving sync.WaitGroup
	saving.Go(func() {
		var savedBytes int64
		for wait := draftPoll; ; {
			select {
			case <-time.After(wait):
			case <-ctx.Done():
				return
			}
			began := time.Now()
			if bytes := r.bytes(); bytes != savedBytes {
				savedBytes = bytes
				profile := r.sampling.Draft(ctx, r.sources, r.MapDirs)
				profile.Warnings = []string{draftWarning}
				// If the disk fails, the last write will say so.
				_ = dest.Write(func(w io.Writer) error { return convert.WritePprof(w, profile) })
			}
			wait = max(draftPoll, time.Since(began)*draftCostShare)
		}
	})
	return func() {
		cancel()
		saving.Wait()
	}
}
