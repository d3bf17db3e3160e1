package symbol

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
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
	var failures []error
	for _, name := range slices.Sorted(maps.Keys(sources)) {
		err := writeNew(root, name, sources[name])
		if errors.Is(err, fs.ErrExist) {
			if saved, _ := readFile(filepath.Join(dir, name)); bytes.Equal(saved, sources[name]) {
				continue
			}
			err = fmt.Errorf("%s is there already, and is not the text that ran", name)
		}
		if err != nil {
			failures = append(failures, err)
		}
	}
	_ = writeNew(root, SourcesDir+"/.gitignore", []byte("*\n")) // a courtesy, and there after the first run
	if len(failures) > 0 {
		return []string{fmt.Sprintf("cannot write %d of %d sources beside the profile: %v", len(failures), len(sources), failures[0])}
	}
	return nil
}

func writeNew(root *os.Root, name string, text []byte) error {
	if err := root.MkdirAll(path.Dir(name), 0o777); err != nil {
		return fmt.Errorf("%s", err.Error()) // Not wrapped: a file in the way is no existing source.
	}
	// A page's inline scripts may hold its user's tokens.
	file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(text)
	err = errors.Join(err, file.Close())
	if err != nil {
		_ = root.Remove(name) // The write's error is the one to tell.
	}
	return err
}
