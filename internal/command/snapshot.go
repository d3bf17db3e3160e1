package command

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/heapspy/heapspy/internal/capture/snapshot"
	"github.com/heapspy/heapspy/internal/format/heapgraph"
	"github.com/heapspy/heapspy/internal/outfile"
	"github.com/heapspy/heapspy/internal/report"
	"github.com/heapspy/heapspy/internal/symbol"
	"github.com/heapspy/heapspy/internal/target"
	"github.com/heapspy/heapspy/internal/target/nodeproc"
	"github.com/heapspy/heapspy/internal/units"
)

// DefaultSnapshot is where Snapshot saves if it is given no path.
const DefaultSnapshot = "heap.heapsnapshot"

// SnapshotOptions say whose heap to save, when and how.
type SnapshotOptions struct {
	Spec target.Spec
	Plan target.Plan
	Via  snapshot.Via
	// Force takes V8's snapshot even if it could kill the target.
	Force  bool
	Output string
	// Count is how many heaps to save, with the plan between them. 0 means one.
	Count int
	// OnWalk, which may be nil, hears that V8 has begun a snapshot. It returns what to call at the end.
	OnWalk func(progress func() snapshot.Progress) (stop func())
}

// SnapshotResult is what Snapshot got. It may come together with an error.
type SnapshotResult struct {
	// Report tells of the last file. It is nil if none was saved.
	Report *report.Document
	Paths  []string
	// Streamed says that the heap went to a pipe or a device, which may be standard output.
	Streamed bool
}

// heapSaver is one run of Snapshot.
type heapSaver struct {
	SnapshotOptions
	caller Caller
	dest   *outfile.Dest

	paths, warnings []string
	// analysis waits for that of the newest heap, and lastSize is the length of its file.
	analysis func() (_ *heapgraph.Analysis, warnings []string)
	lastSize int64
}

// Snapshot saves the whole heap of one isolate. When ctx ends, the plan is cut short and the heap is still taken.
func Snapshot(ctx context.Context, o SnapshotOptions, caller Caller) (SnapshotResult, error) {
	o.Count = max(o.Count, 1)
	if o.Count > 1 && !waits(o.Plan) {
		return SnapshotResult{}, Usagef("--count needs something between the snapshots; give -d, --eval or --exec")
	}
	dest, err := outfile.ChoosePrivate(o.Output, DefaultSnapshot)
	if err != nil {
		return SnapshotResult{}, err
	}
	if o.Count > 1 && dest.IsStream() {
		return SnapshotResult{}, Usagef("--count writes several files, so -o cannot be a pipe or a device")
	}
	s := &heapSaver{SnapshotOptions: o, caller: caller, dest: dest}
	err = s.run(ctx)
	if len(s.paths) == 0 {
		return SnapshotResult{}, WithWarnings(err, s.warnings)
	}
	for _, path := range s.paths {
		caller.note("saved " + path)
	}
	summary, summaryErr := s.summarize()
	return SnapshotResult{Report: summary, Paths: s.paths, Streamed: dest.IsStream()}, errors.Join(summaryErr, err)
}

func (s *heapSaver) launches() bool { return len(s.Spec.Command) > 0 || s.Spec.URL != "" }

func (s *heapSaver) options() snapshot.Options {
	options := snapshot.Options{Via: s.Via, Force: s.Force, MayOverrun: true}
	if !s.launches() && !s.Plan.HasAction() {
		options.MaxStall = snapshot.StallBudget
	}
	return options
}

// run reads a process from outside if that is the better way, or if its inspector does not open.
func (s *heapSaver) run(ctx context.Context) error {
	var outside *snapshot.Outside
	if atOnce := !waits(s.Plan) && s.Spec.Only == ""; atOnce && s.Spec.PID != 0 && s.Via != snapshot.V8 {
		outside = snapshot.FromOutside(ctx, s.Spec.PID)
	}
	var outsideErr error
	if outside != nil && (s.Via == snapshot.Copy || outside.IsLarge()) {
		outsideErr = s.saveFromOutside(ctx, outside)
		if _, uncopied := errors.AsType[*snapshot.Refusal](outsideErr); !uncopied {
			return outsideErr
		}
		outside = nil
	}
	heaps := &series{count: s.Count, filtered: s.Spec.Only != "", save: func(i *target.Isolate) error { return s.saveIsolate(ctx, i) }}
	t, err := Attach(ctx, s.Spec, heaps.hooks())
	if err != nil && outside != nil && ctx.Err() == nil {
		return s.saveFromOutside(ctx, outside)
	}
	if err != nil {
		return errors.Join(outsideErr, err)
	}
	asked := s.dest
	if len(s.Spec.Command) > 0 {
		s.dest = asked.Sparing() // The command may be failing to start as its heap is taken.
	}
	if waits(s.Plan) {
		defer s.caller.progress(Progress{Verb: "following", Target: t, Plan: s.Plan})()
	}
	err = heaps.run(ctx, t, s.Plan, s.launches())
	failure := t.StartFailure()
	t.Close()
	s.warnings = append(s.warnings, t.Warnings()...)
	if failure != nil {
		s.dest.Remove()
		s.paths = nil
		return failure
	}
	return errors.Join(err, s.moveFirstTo(asked))
}

// moveFirstTo gives the first file the name that was asked for, if an earlier file of that name was spared.
func (s *heapSaver) moveFirstTo(asked *outfile.Dest) error {
	if len(s.paths) == 0 || s.dest == asked {
		return nil
	}
	path, err := filepath.EvalSymlinks(asked.Path)
	if err == nil {
		err = os.Rename(s.paths[0], path)
	}
	if err == nil {
		s.paths[0] = asked.Path
	}
	return err
}

func (s *heapSaver) saveFromOutside(ctx context.Context, outside *snapshot.Outside) error {
	name := "pid " + strconv.Itoa(s.Spec.PID)
	err := s.save(ctx, name, outside.Take)
	if err != nil {
		return err
	}
	if workers := outside.Workers(); workers > 0 {
		s.warn("a snapshot holds one heap, that of the main thread; --only picks one of its %s", units.Plural(workers, "worker"))
	}
	var children []string
	pids, err := nodeproc.Descendants(s.Spec.PID)
	if err != nil {
		s.warn("cannot tell whether %s has children: %v", name, err)
	}
	for _, pid := range pids {
		children = append(children, strconv.Itoa(pid))
	}
	if len(children) > 0 {
		s.warn("a snapshot holds one heap, that of %s; --pid picks one of its children: %s", name, someOf(children))
	}
	return nil
}

func (s *heapSaver) warn(format string, args ...any) {
	s.warnings = append(s.warnings, fmt.Sprintf(format, args...))
}

func (s *heapSaver) saveIsolate(ctx context.Context, i *target.Isolate) error {
	err := s.save(ctx, i.String(), func(ctx context.Context, request snapshot.Request) (*snapshot.Heap, error) {
		return snapshot.Take(ctx, i, s.options(), request)
	})
	if _, refused := errors.AsType[*snapshot.Refusal](err); refused {
		return fmt.Errorf("took no snapshot of %s, because %w", i, err)
	}
	return err
}

// save writes the next file. It is kept only if take has read all of it as a graph.
func (s *heapSaver) save(ctx context.Context, name string, take func(context.Context, snapshot.Request) (*snapshot.Heap, error)) error {
	ctx, stop := s.outlastOneInterrupt(ctx)
	defer stop()
	dest := s.dest
	if len(s.paths) > 0 {
		dest = dest.Numbered(len(s.paths) + 1)
	}
	var progress atomic.Pointer[snapshot.Progress]
	progress.Store(&snapshot.Progress{})
	stopShowing := func() {}
	defer func() { stopShowing() }()
	file := &countingWriter{}
	request := snapshot.Request{File: file, Progress: func(p snapshot.Progress) { progress.Store(&p) }}
	request.Starting = func(cost snapshot.Cost) {
		s.caller.note(describeCost(name, cost))
		if cost.Via == snapshot.V8 && s.OnWalk != nil {
			stopShowing = s.OnWalk(func() snapshot.Progress { return *progress.Load() })
		}
	}
	isLast := len(s.paths)+1 == s.Count
	if isLast && !dest.IsStream() {
		request.Copied = func(graph *heapgraph.Graph) {
			s.analysis = s.analyzer(graph)
			go s.analysis()
		}
	}
	s.analysis = nil // The guard has allowed for one graph.
	err := dest.Write(func(w io.Writer) error {
		file.w = w
		heap, err := take(ctx, request)
		if err == nil && s.analysis == nil {
			s.analysis = s.analyzer(heap.Graph)
		}
		return err
	})
	if err != nil {
		s.analysis = nil
		return err
	}
	s.paths = append(s.paths, dest.Path)
	s.lastSize = file.size
	return nil
}

// analyzer does its work at the first call.
func (s *heapSaver) analyzer(graph *heapgraph.Graph) func() (*heapgraph.Analysis, []string) {
	graph.Mask = s.caller.Mask
	return sync.OnceValues(func() (*heapgraph.Analysis, []string) {
		ctx, cancel := s.caller.whileSaving()
		defer cancel()
		warnings := graph.RestoreNames(ctx, symbol.Options{}, nil)
		return graph.Analyze(), warnings
	})
}

// outlastOneInterrupt goes on after the first Ctrl-C, since V8 cannot be stopped halfway and the target has paid already.
func (s *heapSaver) outlastOneInterrupt(interrupted context.Context) (_ context.Context, stop func()) {
	ctx, giveUp := context.WithCancelCause(context.WithoutCancel(interrupted))
	forget := context.AfterFunc(interrupted, func() {
		again, cancel := s.caller.whileSaving()
		defer cancel()
		s.caller.note("finishing the snapshot; one more Ctrl-C gives it up")
		select {
		case <-again.Done():
			giveUp(errors.New("interrupted before the snapshot was whole"))
		case <-ctx.Done():
		}
	})
	return ctx, func() {
		forget()
		giveUp(nil)
	}
}

func describeCost(name string, cost snapshot.Cost) string {
	stall := "under a second"
	if seconds := cost.Stall.Seconds(); seconds >= 1 {
		stall = "up to " + units.Seconds(seconds)
	}
	if cost.Via == snapshot.Copy {
		return fmt.Sprintf("%s pauses for %s while its heap of %s is copied", name, stall, units.Bytes(cost.Heap))
	}
	text := fmt.Sprintf("%s pauses for %s while V8 takes a snapshot of its heap of %s, and needs memory of up to %s for that",
		name, stall, units.Bytes(cost.Heap), units.Bytes(cost.Memory))
	if cost.CopyError != nil {
		text += fmt.Sprintf("; the heap cannot be copied instead (%v)", cost.CopyError)
	}
	return text
}

// summarize reports on the last file.
func (s *heapSaver) summarize() (*report.Document, error) {
	options := report.SnapshotOptions{File: s.paths[len(s.paths)-1], Series: s.paths, Warnings: s.warnings}
	if s.dest.IsStream() || s.analysis == nil {
		return report.SavedSnapshot(s.lastSize, options), nil
	}
	analysis, warnings := s.analysis()
	options.Warnings = append(options.Warnings, warnings...)
	return report.Snapshot(analysis, options)
}

type countingWriter struct {
	w    io.Writer
	size int64
}

func (c *countingWriter) Write(p []byte) (int, error) {
	n, err := c.w.Write(p)
	c.size += int64(n)
	return n, err
}
