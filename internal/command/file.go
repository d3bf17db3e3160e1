// Package command holds the steps of each command: options in, result out. It has no flags and prints
// nothing, so that the command line and the MCP server can both call it.
package command

import (
	"context"
	"fmt"
	"os"

	"github.com/heapspy/heapspy/convert"
	"github.com/heapspy/heapspy/internal/format/heapprofile"
	"github.com/heapspy/heapspy/internal/format/load"
	"github.com/heapspy/heapspy/internal/heap"
	"github.com/heapspy/heapspy/internal/mask"
	"github.com/heapspy/heapspy/internal/symbol"
	"github.com/heapspy/heapspy/internal/symbol/stacks"
)

// UsageError is a request that makes no sense, as against one that failed.
type UsageError struct{ error }

// Usagef makes a UsageError.
func Usagef(format string, args ...any) error { return UsageError{fmt.Errorf(format, args...)} }

// FileOptions say how to read a saved file.
type FileOptions struct {
	// MapDirs hold source maps that were not deployed.
	MapDirs []string
	// Exe is the Node that made a core file, if it is no longer where it ran.
	Exe  string
	Mask mask.Policy
	// root is the folder that a profile will be written to, if any.
	root string
}

func (o FileOptions) names() symbol.Options { return symbol.Options{Root: o.root, MapDirs: o.MapDirs} }

// open checks the options, and opens a file of any kind.
func (o FileOptions) open(path string) (*load.File, error) {
	if _, err := Names(o.root, o.MapDirs); err != nil {
		return nil, err
	}
	return load.Open(path)
}

// Names says where source maps are looked for, and what paths are relative to.
func Names(root string, mapDirs []string) (symbol.Options, error) {
	for _, folder := range mapDirs {
		if info, err := os.Stat(folder); err != nil || !info.IsDir() {
			return symbol.Options{}, fmt.Errorf("--source-maps %s is not a folder; give the one that holds the .map files", folder)
		}
	}
	return symbol.Options{Root: root, MapDirs: mapDirs}, nil
}

// SpareInput refuses to write a result over the file that it is made from.
func SpareInput(input, output string) error {
	in, inErr := os.Stat(input)
	out, outErr := os.Stat(output)
	if inErr == nil && outErr == nil && os.SameFile(in, out) {
		return fmt.Errorf("cannot write %s: it is the file that is being read; choose another name", output)
	}
	return nil
}

// readProfile reads any file but a recording as a profile.
func readProfile(ctx context.Context, file *load.File, o FileOptions) (*heap.Heap, error) {
	switch {
	case file.Kind == load.Pprof:
		profile, err := convert.ReadPprof(file)
		return profile, file.Explain(err)
	case file.Kind == load.HeapProfile:
		profile, err := heapprofile.Read(file, stacks.Resolver(ctx, o.names()))
		return profile, file.Explain(err)
	case file.Kind.IsHeap():
		opened, err := readHeap(ctx, file, o)
		if err != nil {
			return nil, err
		}
		return opened.profile(ctx, o), nil
	}
	return nil, fmt.Errorf("%s is a %s, which holds no profile; read it with heapspy report", file.Path, file.Kind)
}
