// Package v8heap reads V8's heap from a process's memory, into the graph that V8's own snapshot would give.
package v8heap

import (
	"errors"
	"fmt"
	"io"
	"path"
	"strings"

	"github.com/heapspy/heapspy/internal/format/memimage"
)

var (
	// ErrLayout means that this build of V8 is not understood. Another copy would fail too.
	ErrLayout = errors.New("heapspy cannot read the heap of this build of Node")
	// ErrTorn means that the memory is not a whole heap, as during a garbage collection. Another copy may succeed.
	ErrTorn = errors.New("the heap was changing when its memory was taken")
)

// Symbols are the 32-bit constants, by symbol name, in which a build of Node describes V8's objects and gives V8's version.
// They are plain data, so they can be read on the machine that has the binary and sent to another.
type Symbols map[string]int32

// The names of the wanted symbols start with one of these.
const (
	LayoutPrefix  = "v8dbg_"
	VersionPrefix = "_ZN2v88internal7Version6m" // major_ and minor_
)

// ReadSymbols reads the symbols of the file that Binary names.
func ReadSymbols(binary io.ReaderAt) (Symbols, error) {
	symbols, err := memimage.Constants(binary, func(name string) bool {
		return strings.HasPrefix(name, LayoutPrefix) || strings.HasPrefix(name, VersionPrefix)
	})
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrLayout, err)
	}
	return symbols, nil
}

// Binary returns the path of the file that holds V8: libnode if that is mapped, and else the executable.
func Binary(mappings []memimage.Mapping, executable string) string {
	for _, mapping := range mappings {
		if strings.HasPrefix(path.Base(mapping.Path), "libnode.so") {
			return mapping.Path
		}
	}
	return executable
}
