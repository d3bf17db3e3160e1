// Package symbol turns V8's call frames into functions with unique, stable,
// Go-like names and the file and line that their author knows them by.
//
// V8 tells only a script, a position and a bare name. The class, the enclosing
// functions and the names from before minification come from the script's text
// and its source map. docs/profiles.md describes the result.
package symbol

import (
	"context"

	"github.com/heapspy/heapspy/internal/heap"
)

// A Script is one piece of code that V8 compiled.
type Script struct {
	// URL is V8's: a bare path, a file, http or node: URL, a sourceURL, or ""
	// for evaluated code.
	URL string
	// Source is the text from the target. Without it, a local path or file URL
	// is read from disk.
	Source string
	// SourceMapURL is from the target. Without it, the text's own comment is used.
	SourceMapURL string
	// StartLine and StartColumn tell where an inline script starts in its HTML
	// page. Frame positions include this offset.
	StartLine, StartColumn int
	// Remote says that the target's disk is not ours, so a local file is not
	// trusted for having the same path.
	Remote bool
	// Namesakes are the isolate's scripts of the same FileName, whether or not a frame
	// lies in them. With them, a name does not depend on which of them were sampled.
	Namesakes []*Script
	// Wasm marks a WebAssembly module. Its frames keep their names, and get a file
	// and a line from its source map.
	Wasm bool
	// IsInstruction tells whether one starts at an offset of that module. It may be nil.
	IsInstruction func(offset int) bool
	// Fetch loads a map or a source through the target. It may be nil.
	Fetch func(ctx context.Context, url string) ([]byte, error)
	// MapHeader asks a script's web server for its SourceMap header, and is "" if there is none. It may be nil.
	MapHeader func(ctx context.Context, url string) string
}

// Offline returns a copy of the script that can be named without the target, or any other script.
func (s *Script) Offline() *Script {
	offline := *s
	offline.Fetch = nil
	offline.MapHeader = nil
	offline.Namesakes = nil
	return &offline
}

// A Frame is a function as V8 reports it.
type Frame struct {
	// Script is nil for builtins and for pseudo frames such as "(V8 API)".
	Script *Script
	Name   string
	// Line and Column count from 0 and point at the start of the parameters, or
	// of the function. They are -1 when unknown.
	Line, Column int
	// In a Wasm module, a function's code is the bytes from Column up to End.
	End int
	// IsCall is set if Line and Column point at a call inside the function instead, as in a stack trace.
	IsCall bool
}

// A Function is a frame as its author knows it.
type Function = heap.Function

// Options say where to look for files.
type Options struct {
	// MapDirs hold source maps that were not deployed.
	MapDirs []string
	// Root is the folder that the profile and Result.Sources will be written to.
	// Files under it get relative paths. Leave it empty if nothing is written:
	// paths are then relative to the current folder, and none leads to a copy.
	Root string
}

// A Result is what Resolve found.
type Result struct {
	// Functions is parallel to the frames.
	Functions []Function
	// Calls has, by its index, each frame that IsCall and lies in a script.
	Calls map[int]*Call
	// Sources holds, by Function.File, the text of files that are not on disk.
	Sources  map[string][]byte
	Warnings []string
}
