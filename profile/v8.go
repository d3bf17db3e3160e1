package profile

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"time"

	"github.com/heapspy/heapspy/cdpclient"
	"github.com/heapspy/heapspy/internal/capture/sampler"
	"github.com/heapspy/heapspy/internal/format/heapprofile"
	"github.com/heapspy/heapspy/internal/symbol"
	"github.com/heapspy/heapspy/internal/symbol/stacks"
	"github.com/heapspy/heapspy/internal/target/scripts"
)

// Options adjusts Record. A nil *Options records mode Alloc until the context ends.
type Options struct {
	// Mode is Alloc, the default, or Live.
	Mode Mode
	// Interval is the mean number of bytes between samples, at most 1 GiB. The default starts at
	// 128 KiB, and widens while the target allocates fast.
	Interval int64
	// Duration ends the recording, unless the context ends first.
	Duration time.Duration
	// During, if set, runs once sampling has started, and the recording ends when it returns.
	During func(context.Context) error
	// SourceMaps are folders with source maps that were not deployed.
	SourceMaps []string
}

// Record samples the allocations of the session's isolate. When ctx ends it still reads and returns
// what was recorded, so cancelling is the way to stop. It fails if something else is sampling.
func Record(ctx context.Context, session *cdpclient.Session, options *Options) (*Heap, error) {
	if options == nil {
		options = &Options{}
	}
	heap := &Heap{Mode: cmp.Or(options.Mode, Alloc), Interval: cmp.Or(options.Interval, sampler.DefaultInterval), Start: time.Now()}
	if heap.Mode != Alloc && heap.Mode != Live {
		return nil, fmt.Errorf("cannot record mode %q; use Alloc or Live", heap.Mode)
	}
	set := &stacks.Set{}
	recording, err := sampler.Begin(ctx, sampler.Job{
		Session: session, Scripts: scripts.Of(ctx, session), Set: set, Origin: heap.Start,
		Config:   sampler.Config{Interval: heap.Interval, Live: heap.Mode == Live},
		Adaptive: options.Interval == 0,
		Labels:   func() Labels { return Labels{Target: "main"} },
	})
	if err != nil {
		return nil, err
	}
	session.Send("Runtime.runIfWaitingForDebugger", nil)
	actionErr := options.wait(ctx, session)
	heap.Duration = time.Since(heap.Start)

	ctx = context.WithoutCancel(ctx)
	outcome := recording.Finish(ctx)
	if outcome.Windows == 0 {
		return nil, fmt.Errorf("nothing could be read from the target: %w", outcome.Err)
	}
	if outcome.Err != nil {
		heap.Warnings = append(heap.Warnings, fmt.Sprintf("%.1fs of the recording is missing: %v", outcome.Missing.Seconds(), outcome.Err))
	}
	if actionErr != nil {
		heap.Warnings = append(heap.Warnings, "the action failed: "+actionErr.Error())
	}
	sampled := set.Profile(heap.Mode, namer(ctx, options.SourceMaps))
	heap.Samples = sampled.Samples
	heap.Sources = sampled.Sources
	heap.Warnings = append(heap.Warnings, sampled.Warnings...)
	return heap, nil
}

func (o *Options) wait(ctx context.Context, session *cdpclient.Session) error {
	if o.Duration > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, o.Duration)
		defer cancel()
	}
	if o.During != nil {
		return o.During(ctx)
	}
	select {
	case <-ctx.Done():
	case <-session.Done():
	}
	return nil
}

// Read reads a .heapprofile, as --heap-prof and DevTools write it, bare or in a protocol reply.
// Names come from the scripts and source maps that are on this disk.
func Read(r io.Reader) (*Heap, error) {
	return heapprofile.Read(r, namer(context.Background(), nil))
}

// namer names functions from their scripts and source maps.
func namer(ctx context.Context, mapDirs []string) stacks.Namer {
	return stacks.Resolver(ctx, symbol.Options{MapDirs: mapDirs, Root: "."})
}
