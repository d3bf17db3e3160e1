package command

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/heapspy/heapspy/internal/format/heapgraph"
	"github.com/heapspy/heapspy/internal/format/load"
	"github.com/heapspy/heapspy/internal/format/memimage"
	"github.com/heapspy/heapspy/internal/format/v8heap"
	"github.com/heapspy/heapspy/internal/outfile"
	"github.com/heapspy/heapspy/internal/report"
)

// readCore returns the heap of the thread that has the largest, and warnings.
func readCore(file *load.File, exe string) (*heapgraph.Graph, []string, error) {
	core, err := openCore(file)
	if err != nil {
		return nil, nil, err
	}
	defer core.Close()
	isolates, err := v8heap.ReadCore(core, exe)
	if err != nil {
		return nil, nil, err
	}
	largest := slices.MaxFunc(isolates, func(a, b *v8heap.Isolate) int { return cmp.Compare(a.Bytes, b.Bytes) })
	heap, err := largest.Graph()
	if err != nil {
		return nil, nil, err
	}
	if len(isolates) == 1 {
		return heap.Graph, nil, nil
	}
	owner := "the main thread"
	if !largest.Main {
		owner = "a worker"
	}
	if id, known := heap.ThreadID(); known && id != 0 {
		owner = fmt.Sprintf("worker %d", id)
	}
	warning := fmt.Sprintf("%d threads had a heap; this is the largest, that of %s", len(isolates), owner)
	return heap.Graph, []string{warning}, nil
}

// convertCore saves a core's heap as a snapshot.
func convertCore(ctx context.Context, file *load.File, output string, o FileOptions) (*report.Document, string, error) {
	dest, err := outfile.ChoosePrivate(output, "heap.heapsnapshot")
	if err != nil {
		return nil, "", err
	}
	opened, err := readHeap(ctx, file, o)
	if err != nil {
		return nil, "", err
	}
	if err := dest.Write(opened.Graph.Write); err != nil {
		return nil, "", err
	}
	d, err := report.Snapshot(opened.Graph.Analyze(), report.SnapshotOptions{File: dest.Path, Warnings: opened.Warnings})
	return d, dest.Path, err
}

// openCore unpacks a gzipped or piped core into a temporary file, since a core is read out of order.
func openCore(file *load.File) (*memimage.Core, error) {
	if file.Plain != nil {
		return memimage.OpenCore(file.Plain)
	}
	unpacked, err := os.CreateTemp("", "heapspy-core-")
	if err != nil {
		return nil, err
	}
	// A core holds secrets, so it loses its name before it has any. Windows allows that only once it is closed.
	_ = os.Remove(unpacked.Name())
	defer os.Remove(unpacked.Name())
	defer unpacked.Close()
	if _, err := io.Copy(unpacked, file); err != nil {
		return nil, err
	}
	return memimage.OpenCore(unpacked)
}
