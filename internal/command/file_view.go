package command

import (
	"bytes"
	"context"
	"io"

	"github.com/heapspy/heapspy/convert"
	"github.com/heapspy/heapspy/internal/format/load"
	"github.com/heapspy/heapspy/internal/symbol"
)

// Pprof reads a file for pprof's web UI, and writes the sources that are not on disk to a folder.
// A pprof file is passed on as it is: the UI also shows a difference, or another tool's profile.
func Pprof(ctx context.Context, path, sources string, o FileOptions) (encoded []byte, warnings []string, err error) {
	o.root = sources
	file, err := o.open(path)
	if err != nil {
		return nil, nil, err
	}
	defer file.Close()
	if file.Kind == load.Pprof {
		encoded, err = io.ReadAll(file)
		if profile, foreign := convert.ReadPprof(bytes.NewReader(encoded)); foreign == nil {
			warnings = profile.Warnings
		}
		return encoded, warnings, file.Explain(err)
	}
	profile, err := readProfile(ctx, file, o)
	if err != nil {
		return nil, nil, err
	}
	profile.Warnings = append(profile.Warnings, symbol.WriteSources(sources, profile.Sources)...)
	var written bytes.Buffer
	err = convert.WritePprof(&written, profile)
	return written.Bytes(), profile.Warnings, err
}
