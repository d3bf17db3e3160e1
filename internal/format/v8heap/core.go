package v8heap

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"github.com/heapspy/heapspy/internal/format/memimage"
)

// ReadCore finds the isolates in a core file. exe is where the program is on this machine, or empty if it has not moved.
func ReadCore(core *memimage.Core, exe string) ([]*Isolate, error) {
	mapped := Binary(core.Mappings, core.Executable)
	if mapped == "" {
		return nil, errors.New("the core does not say which program made it")
	}
	file := cmp.Or(exe, mapped)
	if exe != "" && mapped != core.Executable {
		file = libraryBeside(exe, path.Base(mapped))
	}
	binary, err := core.AddBinary(mapped, file)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("%s does not exist: copy %s from where the process ran, and name it with --exe", file, mapped)
	case errors.Is(err, memimage.ErrWrongBinary):
		return nil, fmt.Errorf("%s: %w: copy %s from where the process ran, and name it with --exe", file, err, mapped)
	case err != nil:
		return nil, err
	}
	symbols, err := ReadSymbols(bytes.NewReader(binary))
	if err != nil {
		return nil, err
	}
	if len(symbols) == 0 {
		return nil, fmt.Errorf("the core is of %s, which is not Node, or has none of V8's symbols", core.Executable)
	}
	return Read(&core.Image, symbols)
}

// libraryBeside returns the library of the installation that exe belongs to, or else exe, which may be that library.
func libraryBeside(exe, library string) string {
	beside := filepath.Join(filepath.Dir(exe), "..", "lib", library)
	if _, err := os.Stat(beside); err == nil {
		return beside
	}
	return exe
}
