package symbol

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
)

// WriteSources writes Result.Sources under dir, the Root that Resolve was given,
// where "go tool pprof -list" finds them. It never leaves dir and never replaces
// a file.
func WriteSources(dir string, sources map[string][]byte) (warnings []string) {
	if len(sources) == 0 {
		return nil
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return []string{fmt.Sprintf("cannot write the sources: %v", err)}
	}
	defer root.Close()
	for _, name := range slices.Sorted(maps.Keys(sources)) {
		if err := writeNew(root, name, sources[name]); err != nil && !errors.Is(err, fs.ErrExist) {
			warnings = append(warnings, fmt.Sprintf("cannot write a source: %v", err))
		}
	}
	return warnings
}

func writeNew(root *os.Root, name string, text []byte) error {
	if err := root.MkdirAll(path.Dir(name), 0o777); err != nil {
		return err
	}
	file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	_, err = file.Write(text)
	return errors.Join(err, file.Close())
}
