package command

import (
	"bytes"
	"context"
	"fmt"
	"io"

	"github.com/heapspy/heapspy/convert"
	"github.com/heapspy/heapspy/internal/analysis/leak"
	"github.com/heapspy/heapspy/internal/analysis/query"
	"github.com/heapspy/heapspy/internal/analysis/trend"
	"github.com/heapspy/heapspy/internal/format/load"
	"github.com/heapspy/heapspy/internal/heap"
	"github.com/heapspy/heapspy/internal/report"
	"github.com/heapspy/heapspy/internal/symbol"
)

// A View is what a browser can be shown of a file. What the file does not have is nil.
type View struct {
	Heap  *query.Heap
	Leaks *report.Document
	// Pprof encodes the profile, or a heap's chains of dominators.
	Pprof func() ([]byte, error)
	// IsProfile is set if the file is about who allocates, so that the flame graph is the answer.
	IsProfile bool
	Warnings  []string
}

// OpenView reads a file for the browser. It writes the sources that are not on disk to a folder, for pprof.
func OpenView(ctx context.Context, path, sources string, o FileOptions) (*View, error) {
	o.root = sources
	file, err := o.open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	switch {
	case file.Kind == load.Pprof:
		return viewPprof(file)
	case file.Kind == load.Recording:
		return viewLeaks(ctx, file, o)
	case file.Kind.IsHeap():
		opened, err := readHeap(ctx, file, o)
		if err != nil {
			return nil, err
		}
		return viewHeap(ctx, opened, o), nil
	}
	profile, err := readProfile(ctx, file, o)
	if err != nil {
		return nil, err
	}
	return viewProfile(profile, sources), nil
}

// viewPprof passes the file on as it is: the UI also shows a difference, or another tool's profile.
func viewPprof(file *load.File) (*View, error) {
	encoded, err := io.ReadAll(file)
	if err != nil {
		return nil, file.Explain(err)
	}
	view := &View{IsProfile: true, Pprof: func() ([]byte, error) { return encoded, nil }}
	if profile, foreign := convert.ReadPprof(bytes.NewReader(encoded)); foreign == nil {
		view.Warnings = profile.Warnings
	}
	return view, nil
}

func viewProfile(profile *heap.Heap, sources string) *View {
	profile.Warnings = append(profile.Warnings, symbol.WriteSources(sources, profile.Sources)...)
	return &View{IsProfile: true, Warnings: profile.Warnings, Pprof: func() ([]byte, error) { return encodePprof(profile) }}
}

func encodePprof(profile *heap.Heap) ([]byte, error) {
	var encoded bytes.Buffer
	err := convert.WritePprof(&encoded, profile)
	return encoded.Bytes(), err
}

func viewHeap(ctx context.Context, file *HeapFile, o FileOptions) *View {
	h := query.New(file.Graph.Analyze())
	if !file.hasTraces() {
		return &View{Heap: h, Warnings: file.Warnings, Pprof: func() ([]byte, error) { return encodePprof(h.Profile()) }}
	}
	view := viewProfile(file.profile(ctx, o), o.root)
	view.Heap = h
	return view
}

func viewLeaks(ctx context.Context, file *load.File, o FileOptions) (*View, error) {
	history, err := trend.Read(file)
	if err != nil {
		return nil, file.Explain(err)
	}
	if history.Header.Kind != leak.RecordingKind {
		return nil, fmt.Errorf("%s is a recording of watch, which holds no profile; heapspy report --html draws its charts", file.Path)
	}
	d, err := RecordingReport(history, file.Path)
	if err != nil {
		return nil, file.Explain(err)
	}
	saved, err := findSavedHeap(history, file.Path)
	if err != nil {
		return &View{Leaks: d, Warnings: []string{err.Error()}}, nil
	}
	if saved == nil {
		return &View{Leaks: d}, nil
	}
	opened, err := OpenHeap(ctx, saved.File, o)
	if err != nil {
		return nil, err
	}
	view := viewHeap(ctx, opened, o)
	view.Leaks = d
	return view, nil
}
