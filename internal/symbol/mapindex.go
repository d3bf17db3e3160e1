package symbol

import (
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// mapIndex lists the maps in Options.MapDirs by the name of their script.
type mapIndex map[string][]location

func indexMaps(dirs []string) (index mapIndex, warnings []string) {
	index = mapIndex{}
	for _, dir := range dirs {
		if err := index.add(dir); err != nil {
			warnings = append(warnings, fmt.Sprintf("cannot look for source maps in %s: %v", dir, err))
		}
	}
	return index, warnings
}

func (index mapIndex) add(dir string) error {
	root, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return err
	}
	root, err = filepath.Abs(root)
	if err != nil {
		return err
	}
	return filepath.WalkDir(root, func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil && name == root:
			return err
		case entry.IsDir() && entry.Name() == libraries && name != root:
			return fs.SkipDir
		}
		if script, ok := strings.CutSuffix(strings.TrimSuffix(entry.Name(), ".gz"), ".map"); ok {
			index[script] = append(index[script], location{path: filepath.ToSlash(name)})
		}
		return nil
	})
}

// candidates lists the maps that may be a script's, first those whose folders are most like its own.
func (index mapIndex) candidates(script location, reference string) []location {
	found := slices.Clone(index[path.Base(script.path)])
	if named := strings.TrimSuffix(path.Base(splitQuery(reference).path), ".map"); named != path.Base(script.path) {
		found = append(found, index[named]...)
	}
	slices.SortStableFunc(found, func(a, b location) int { return sharedFolders(b, script) - sharedFolders(a, script) })
	return found
}

func sharedFolders(a, b location) int {
	return commonSuffix(parts(path.Dir(a.path)), parts(path.Dir(b.path)))
}

// noteSameNamed tells each unit of the other scripts with its file's name.
func noteSameNamed(units []*unit) {
	byName := map[string][]location{}
	for _, u := range units {
		if name := path.Base(u.at.path); !isLibrary(u.at.path) {
			byName[name] = append(byName[name], u.at)
		}
	}
	for _, u := range units {
		u.sameNamed = byName[path.Base(u.at.path)]
	}
}

// mayOwn decides by folders for a script whose text is not at hand to check a map against.
func (u *unit) mayOwn(candidate location) bool {
	if u.code != nil {
		return true
	}
	isAsNear := func(other location) bool {
		return other.path != u.at.path && sharedFolders(candidate, other) >= sharedFolders(candidate, u.at)
	}
	return !slices.Contains(u.refuted, candidate) && !slices.ContainsFunc(u.sameNamed, isAsNear)
}

func commonSuffix(a, b []string) (n int) {
	for n < min(len(a), len(b)) && a[len(a)-1-n] == b[len(b)-1-n] {
		n++
	}
	return n
}
