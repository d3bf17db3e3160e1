package cli

import (
	"context"
	"fmt"

	"github.com/heapspy/heapspy/convert"
	"github.com/heapspy/heapspy/internal/capture/sampler"
	"github.com/heapspy/heapspy/internal/format/load"
	"github.com/heapspy/heapspy/internal/heap"
	"github.com/heapspy/heapspy/internal/report"
	"github.com/heapspy/heapspy/internal/symbol"
	"github.com/heapspy/heapspy/internal/symbol/stacks"
)

// fileKind is what the commands can do with one kind of file. The caller names the file in an error.
type fileKind struct {
	// profile is nil for a kind that holds no profile.
	profile func(context.Context, *load.File, symbol.Options) (*heap.Heap, error)
	// report is nil for a kind that is reported as its heap.
	report func(context.Context, *load.File, *reportOptions) (*report.Document, error)
}

// fileKinds has an entry for each load.Kind. The file of each other kind adds its own.
var fileKinds = map[load.Kind]fileKind{
	load.Pprof: {profile: func(_ context.Context, file *load.File, _ symbol.Options) (*heap.Heap, error) {
		return convert.ReadPprof(file)
	}},
	load.HeapProfile: {profile: func(ctx context.Context, file *load.File, names symbol.Options) (*heap.Heap, error) {
		set := &stacks.Set{}
		if err := sampler.ReadFile(file, set); err != nil {
			return nil, err
		}
		return set.Profile(heap.Live, stacks.Resolver(ctx, names)), nil
	}},
}

// heapIn reads an open file as a profile.
func heapIn(ctx context.Context, file *load.File, names symbol.Options) (*heap.Heap, error) {
	read := fileKinds[file.Kind].profile
	if read == nil {
		return nil, fmt.Errorf("%s is a %s, which holds no profile; read it with heapspy report", file.Path, file.Kind)
	}
	profile, err := read(ctx, file, names)
	return profile, file.Explain(err)
}

// heapAt reads the file at a path as a profile.
func heapAt(ctx context.Context, path string, names symbol.Options) (*heap.Heap, error) {
	file, err := load.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return heapIn(ctx, file, names)
}
