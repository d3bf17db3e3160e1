package command

import (
	"cmp"
	"context"
	"math"

	"github.com/heapspy/heapspy/internal/analysis/query"
	"github.com/heapspy/heapspy/internal/format/load"
	"github.com/heapspy/heapspy/internal/heap"
	"github.com/heapspy/heapspy/internal/report"
)

// ReportOptions say what to tell of a saved file.
type ReportOptions struct {
	FileOptions
	// Top is the length of each ranking, or 0 for the usual one.
	Top int
	// Why, Object, Find and Strings are questions that only a heap answers.
	Why, Object, Find string
	Strings           bool
	// Rejudge asks for a new verdict on a recording of leaks.
	Rejudge bool
	// From and To are seconds of a timeline. A nil end is open.
	From, To *int
}

func (o ReportOptions) asksOfHeap() bool { return o.Why+o.Object+o.Find != "" || o.Strings }

func (o ReportOptions) asksOfTimeline() bool { return o.From != nil || o.To != nil }

// check refuses a question that a kind of file has no answer to.
func (o ReportOptions) check(file *load.File) error {
	switch {
	case o.asksOfHeap() && !file.Kind.IsHeap():
		return Usagef("--why, --object, --find and --strings need a heap snapshot, and %s is a %s; take one with heapspy snapshot",
			file.Path, file.Kind)
	case o.asksOfHeap() && o.asksOfTimeline():
		return Usagef("--why, --object, --find and --strings look at the whole heap, so they do not go with --from or --to")
	case o.Rejudge && file.Kind != load.Recording:
		return Usagef("--rejudge needs a recording of leaks, and %s is a %s", file.Path, file.Kind)
	case o.asksOfTimeline() && file.Kind == load.Recording:
		return errNoTimeline(file.Path)
	}
	return nil
}

func errNoTimeline(path string) error {
	return Usagef("--from and --to need a timeline, which %s is not; make one with record --mode timeline", path)
}

// Report reads a file of any kind.
func Report(ctx context.Context, path string, o ReportOptions) (*report.Document, error) {
	file, err := o.open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if err := o.check(file); err != nil {
		return nil, err
	}
	switch {
	case file.Kind == load.Recording:
		return reportRecording(file, o)
	case file.Kind.IsHeap():
		return reportHeap(ctx, file, o)
	}
	profile, err := readProfile(ctx, file, o.FileOptions)
	if err != nil {
		return nil, err
	}
	return reportProfile(profile, file, o)
}

func reportProfile(profile *heap.Heap, file *load.File, o ReportOptions) (*report.Document, error) {
	options := report.ProfileOptions{Path: file.Path, Pprof: file.Kind == load.Pprof, Top: o.Top}
	if !o.asksOfTimeline() {
		return report.Profile(profile, options), nil
	}
	if profile.Mode != heap.Timeline {
		return nil, errNoTimeline(file.Path)
	}
	from, to := 0, math.MaxInt
	if o.From != nil {
		from = *o.From
	}
	if o.To != nil {
		to = *o.To
	}
	return report.Burst(profile, from, to, options), nil
}

func reportHeap(ctx context.Context, file *load.File, o ReportOptions) (*report.Document, error) {
	opened, err := readHeap(ctx, file, o.FileOptions)
	switch {
	case err != nil:
		return nil, err
	case opened.hasTraces() && !o.asksOfHeap():
		return reportProfile(opened.profile(ctx, o.FileOptions), file, o)
	case o.asksOfTimeline():
		return nil, errNoTimeline(file.Path)
	}
	d, err := Ask(opened, query.New(opened.Graph.Analyze()), o, query.Page{Limit: o.Top})
	return d, file.Explain(err)
}

// Ask answers the question in the options, or gives an overview, of a heap that is open.
func Ask(file *HeapFile, h *query.Heap, o ReportOptions, page query.Page) (*report.Document, error) {
	options := report.SnapshotOptions{File: file.Path, Why: o.Why, Strings: o.Strings, Top: page.Limit, Warnings: file.Warnings}
	page.Limit = cmp.Or(page.Limit, report.DefaultTop)
	switch {
	case o.Object != "":
		object, err := h.Object(o.Object, page)
		if err != nil {
			return nil, err
		}
		return report.Object(object, page.List, options), nil
	case o.Find != "":
		return report.Objects(o.Find, h.Find(o.Find, page), options), nil
	}
	return report.Snapshot(h.Analysis, options)
}
