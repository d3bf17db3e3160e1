// Package timeline tracks every allocation of a running target. Package analysis/timeline turns that into amounts by stack.
package timeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/heapspy/heapspy/cdpclient"
	"github.com/heapspy/heapspy/internal/analysis/timeline"
	"github.com/heapspy/heapspy/internal/capture/record"
	"github.com/heapspy/heapspy/internal/format/heapgraph"
	"github.com/heapspy/heapspy/internal/outfile"
	"github.com/heapspy/heapspy/internal/target"
)

// signalGap is how soon after a read an isolate's end is taken to have lost nothing.
const signalGap = time.Second

// Options adjust a Source.
type Options struct {
	// Raw, if set, keeps V8's own file of the first isolate. Any others are numbered after it.
	Raw *outfile.Dest
	// Saved is told the path of each raw file, and whose it is.
	Saved func(path string, of *target.Isolate)
}

// Source is the record.Source that tracks every allocation of every isolate.
type Source struct {
	run     *record.Run
	options Options
	flags   nodeFlags

	mu       sync.Mutex
	isolates map[*target.Isolate]*followed
	hasMain  bool
	rawFiles int
	reads    int
	bytes    int64
	failure  error
}

type followed struct {
	// switching is held while a tracker is read or replaced.
	switching sync.Mutex
	// tracker is nil after a read.
	tracker atomic.Pointer[tracker]
	exiting atomic.Bool
	// over is done once the isolate is no longer followed.
	over context.Context
	end  context.CancelFunc
	// restarted says why the isolate was read before its end, if it was.
	restarted      string
	main, covering bool
}

// NewSource tracks allocations into the run's Set.
func NewSource(run *record.Run, options Options) *Source {
	return &Source{
		run: run, options: options, rawFiles: 1,
		flags: nodeFlags{processes: map[*target.Isolate]*flagState{}}, isolates: map[*target.Isolate]*followed{},
	}
}

// Hooks implements record.Source.
func (s *Source) Hooks() target.Hooks {
	return target.Hooks{Attached: s.begin, Ending: s.ending, Gone: s.gone}
}

// Bytes implements record.Source.
func (s *Source) Bytes() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	total := s.bytes
	for _, f := range s.isolates {
		if t := f.tracker.Load(); t != nil {
			total += t.alive.Load()
		}
	}
	return total
}

// Collect implements record.Source.
func (s *Source) Collect(context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.reads > 0 {
		return nil
	}
	return cmp.Or(s.failure, errors.New("the target ended before its timeline was read, which V8 gives only at the end; "+
		"--mode alloc saves as it goes"))
}

func (s *Source) begin(ctx context.Context, i *target.Isolate) error {
	f := &followed{covering: true}
	preparing, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	if i.Kind.InNode() {
		covered, err := s.flags.hold(preparing, i)
		f.covering = !covered
		if err != nil {
			i.Warn("cannot stop V8 from compacting in %s, so its in-use figures may be wrong; "+
				"start it with node --no-compact (%v)", i, err)
		}
	}
	// Optimized code hides functions, and makes several objects in one step. Counting calls turns it off.
	if f.covering {
		i.Session.Send("Profiler.enable", nil)
		if err := i.Session.Call(preparing, "Profiler.startPreciseCoverage", map[string]bool{"callCount": true}, nil); err != nil {
			i.Warn("cannot turn optimized code off in %s, so its counts may be too low (%v)", i, err)
		}
	}
	asked := time.Now()
	t, err := track(ctx, i)
	if err != nil {
		s.restore(ctx, i, f)
		return err
	}
	f.tracker.Store(t)
	f.over, f.end = context.WithCancel(context.Background())
	s.mu.Lock()
	f.main = !s.hasMain && !i.IsLauncher()
	s.hasMain = s.hasMain || f.main
	s.isolates[i] = f
	s.mu.Unlock()
	if i.Kind.InNode() {
		go s.letExit(i, f)
	}
	if !i.Held {
		t.awaitTick(ctx, tickTimeout+3*time.Since(asked))
	}
	return nil
}

// restore leaves the isolate as it was found.
func (s *Source) restore(ctx context.Context, i *target.Isolate, f *followed) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	if f.covering {
		i.Session.Send("Profiler.stopPreciseCoverage", nil)
		i.Session.Send("Profiler.disable", nil)
	}
	if !i.Kind.InNode() {
		return
	}
	// A process that refuses is past its last line.
	err := s.flags.release(ctx, i, f.exiting.Load() && i == i.Top())
	if _, refused := errors.AsType[*cdpclient.Error](err); err != nil && !refused && !errors.Is(err, cdpclient.ErrClosed) {
		i.Warn(`%s may still run with --no-compact; v8.setFlagsFromString("--compact") in it restores that (%v)`, i, err)
	}
}

// following returns what is known of an isolate, or nil if it is not followed.
func (s *Source) following(i *target.Isolate) *followed {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.isolates[i]
}

// finish ends the following, once. The caller holds f.switching.
func (s *Source) finish(ctx context.Context, i *target.Isolate, f *followed) {
	if f.over.Err() != nil {
		return
	}
	f.end()
	s.mu.Lock()
	delete(s.isolates, i)
	s.mu.Unlock()
	s.restore(ctx, i, f)
}

func (s *Source) ending(ctx context.Context, i *target.Isolate, ending target.Ending) {
	f := s.following(i)
	// Reading would end the timeline of a worker that may well run on.
	if f == nil || ending == target.Filling {
		return
	}
	if ending == target.Exiting {
		f.exiting.Store(true)
		return // its exit listeners still allocate
	}
	if ending == target.Exited || ending == target.OutOfMemory {
		f.exiting.Store(true)
	}
	f.switching.Lock()
	defer f.switching.Unlock()
	if t := f.tracker.Swap(nil); t != nil {
		s.read(ctx, t, f)
	}
	switch {
	case ending.Final():
		s.finish(ctx, i, f)
	case ending == target.Signalled:
		f.restart(ctx, i, "a signal")
	default:
		f.restart(ctx, i, "a navigation")
	}
}

// restart begins another timeline, as V8 has no way to read one and go on with it. The caller holds f.switching.
func (f *followed) restart(ctx context.Context, i *target.Isolate, why string) {
	if f.over.Err() == nil {
		t, _ := track(ctx, i)
		f.restarted = why
		f.tracker.Store(t)
	}
}

func (s *Source) gone(i *target.Isolate) {
	f := s.following(i)
	if f == nil {
		return
	}
	f.switching.Lock()
	defer f.switching.Unlock()
	if t := f.tracker.Swap(nil); t != nil {
		t.close()
		if f.restarted == "" || time.Since(t.began) > signalGap {
			i.Warn("%s ended before its timeline was read, so its last %.1fs is missing", i, time.Since(t.began).Seconds())
		}
	}
	s.finish(context.Background(), i, f)
}

func (s *Source) read(ctx context.Context, t *tracker, f *followed) {
	i, start := t.isolate, s.run.Start()
	origin := timeline.Origin{Scripts: i.Scripts, Labels: record.LabelsOf(i), Began: t.began.Sub(start)}
	origin.Remedy = "start Chrome with " + NoCompact + ", as --open does"
	if i.Kind.InNode() {
		origin.Remedy = "start it with node --no-compact"
	}
	var g *heapgraph.Graph
	var err error
	s.keepingRaw(i, f, func(raw io.Writer) error {
		g, origin.Allocated, err = t.read(ctx, raw)
		return err
	})
	if err != nil {
		i.Warn("the timeline of %s is missing: %v", i, err)
		s.mu.Lock()
		defer s.mu.Unlock()
		s.failure = cmp.Or(s.failure, fmt.Errorf("nothing could be read: %w", err))
		return
	}
	origin.FirstTick = origin.Began
	if t.firstTick.Load() != nil {
		origin.FirstTick = t.firstTick.Load().Sub(start)
	}

	i.Scripts.Load(ctx, timeline.Scripts(g))
	for _, warning := range timeline.Add(&s.run.Set, g, origin) {
		i.Warn("%s: %s", i.Name(), warning)
	}
	if f.restarted != "" {
		i.Warn("%s: what was allocated before %s counts as in use if it was alive then", i.Name(), f.restarted)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.reads++
	s.bytes += t.alive.Load()
}

// keepingRaw calls read once, with the writer for V8's own file. A full disk costs only that file.
func (s *Source) keepingRaw(i *target.Isolate, f *followed, read func(io.Writer) error) {
	if s.options.Raw == nil {
		_ = read(io.Discard)
		return
	}
	dest := s.options.Raw
	if !f.main || f.restarted != "" {
		s.mu.Lock()
		s.rawFiles++
		dest = dest.Numbered(s.rawFiles)
		s.mu.Unlock()
	}
	var readErr error
	called := false
	err := dest.Write(func(w io.Writer) error {
		file := &tolerantWriter{w: w}
		called = true
		readErr = read(file)
		return cmp.Or(readErr, file.err)
	})
	switch {
	case err == nil:
		s.options.Saved(dest.Path, i)
	case readErr == nil:
		i.Warn("--raw: %v", err)
	}
	if !called {
		_ = read(io.Discard)
	}
}

// tolerantWriter keeps its first error to itself.
type tolerantWriter struct {
	w   io.Writer
	err error
}

func (t *tolerantWriter) Write(p []byte) (int, error) {
	if t.err == nil {
		_, t.err = t.w.Write(p)
	}
	return len(p), nil
}
