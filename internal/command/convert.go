package command

import (
	"context"
	"io"
	"strings"

	"github.com/heapspy/heapspy/convert"
	"github.com/heapspy/heapspy/internal/format/load"
	"github.com/heapspy/heapspy/internal/heap"
	"github.com/heapspy/heapspy/internal/outfile"
	"github.com/heapspy/heapspy/internal/report"
	"github.com/heapspy/heapspy/internal/symbol"
)

// DefaultProfile is where a profile goes if no file is named.
const DefaultProfile = "heap.pb.gz"

// Convert saves a file as pprof, or a core in DevTools' format if output ends in .heapsnapshot. It returns the report and the path that it wrote.
func Convert(ctx context.Context, input, output string, o FileOptions) (d *report.Document, saved string, err error) {
	if err := SpareInput(input, output); err != nil {
		return nil, "", err
	}
	file, err := o.open(input)
	if err != nil {
		return nil, "", err
	}
	defer file.Close()
	if file.Kind == load.Core && strings.HasSuffix(output, ".heapsnapshot") {
		return convertCore(ctx, file, output, o)
	}
	dest, err := outfile.Choose(output, DefaultProfile)
	if err != nil {
		return nil, "", err
	}
	o.root = dest.Dir()
	profile, err := readProfile(ctx, file, o)
	if err != nil {
		return nil, "", err
	}
	if err := SaveProfile(profile, dest); err != nil {
		return nil, "", err
	}
	return report.Profile(profile, report.ProfileOptions{Path: dest.Path, Pprof: true}), dest.Path, nil
}

// SaveProfile writes the profile, and beside it the sources that are not on disk.
func SaveProfile(profile *heap.Heap, dest *outfile.Dest) error {
	if err := dest.Write(func(w io.Writer) error { return convert.WritePprof(w, profile) }); err != nil {
		return err
	}
	if !dest.IsStream() {
		profile.Warnings = append(profile.Warnings, symbol.WriteSources(dest.Dir(), profile.Sources)...)
	}
	return nil
}
