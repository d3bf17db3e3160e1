package symbol

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/heapspy/heapspy/internal/symbol/sourcemap"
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
	if root, err = filepath.Abs(root); err != nil {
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

// noteRivals tells each unit of the other scripts with its file's name.
func noteRivals(units []*unit) {
	byName := map[string][]location{}
	for _, u := range units {
		if name := path.Base(u.at.path); !isLibrary(u.at.path) {
			byName[name] = append(byName[name], u.at)
		}
	}
	for _, u := range units {
		u.rivals = byName[path.Base(u.at.path)]
	}
}

// mayOwn decides by folders for a script whose text is not at hand to check a map against.
func (u *unit) mayOwn(candidate location) bool {
	return u.code != nil || !slices.Contains(u.refuted, candidate) && !slices.ContainsFunc(u.rivals, func(rival location) bool {
		return rival.path != u.at.path && sharedFolders(candidate, rival) >= sharedFolders(candidate, u.at)
	})
}

func commonSuffix(a, b []string) (n int) {
	for n < min(len(a), len(b)) && a[len(a)-1-n] == b[len(b)-1-n] {
		n++
	}
	return n
}

var onlyComments = regexp.MustCompile(`^(?:\s|//.*|/\*(?:[^*]|\*+[^*/])*\*+/)*$`)

// mapComment returns the URL in the sourceMappingURL comment that ends a script.
func mapComment(source string) string {
	const key = "sourceMappingURL="
	at := strings.LastIndex(source, key)
	before := strings.TrimRight(source[:max(at, 0)], " \t")
	end, ok := map[string]string{"//#": "\n", "//@": "\n", "/*#": "*/", "/*@": "*/"}[before[max(0, len(before)-3):]]
	if !ok {
		return ""
	}
	reference, rest, _ := strings.Cut(source[at+len(key):], end)
	// A quote is the end of a string, but for the apostrophes that escaping leaves in a data URL.
	quotes := "\"`'"
	if reference = strings.TrimSpace(reference); strings.HasPrefix(reference, "data:") && !strings.HasSuffix(strings.TrimRight(reference, ");,"), "'") {
		quotes = "\"`"
	}
	if strings.ContainsAny(reference, quotes) || !onlyComments.MatchString(rest) {
		return ""
	}
	return reference
}

// findMap returns the script's map, or nil. The user's folders come first: they cost the target nothing.
func (u *unit) findMap(ctx context.Context, index mapIndex) *mapping {
	reference := u.SourceMapURL
	if reference == "" && u.code != nil {
		reference = mapComment(u.code.string)
	}
	inline := strings.HasPrefix(reference, "data:")
	var failure error
	try := func(name string, at location, from reader, data []byte, err error) *mapping {
		var decoded *sourcemap.Map
		if err == nil {
			decoded, err = u.parseMap(data)
		}
		if err != nil {
			failure = cmp.Or(failure, fmt.Errorf("%s: %w", name, err))
			return nil
		}
		return newMapping(u, decoded, at, from)
	}
	if inline {
		data, err := readDataURL(reference)
		if m := try("inline", u.at, u.reader, data, err); m != nil {
			return m
		}
		reference = ""
	}
	for _, at := range index.candidates(u.at, reference) {
		// A library's index.js.map is not the program's.
		if isLibrary(u.at.path) {
			break
		}
		if !u.mayOwn(at) {
			failure = cmp.Or(failure, fmt.Errorf("%s may be another script's", at.path))
			continue
		}
		from := reader{local: true}
		data, err := from.read(ctx, at)
		if m := try(at.path, at, from, data, err); m != nil {
			u.usedMapDirs = true
			return m
		}
	}
	if reference != "" {
		at := u.at.resolve(reference)
		data, err := u.reader.read(ctx, at)
		if m := try(shorten(reference), at, u.reader, data, err); m != nil {
			return m
		}
	}
	if failure != nil {
		u.warn("cannot use the source map of %s (%v); give the right one with --source-maps DIR", u.title(), failure)
	} else {
		u.lacksMap = u.looksMinified()
	}
	return nil
}

func (u *unit) parseMap(data []byte) (*sourcemap.Map, error) {
	m, err := sourcemap.Parse(data)
	if err != nil {
		return nil, err
	}
	var sample []position
	for i := 0; i < len(m.Segments); i += 1 + len(m.Segments)/fitSample {
		sample = append(sample, m.Segments[i].Generated)
	}
	if u.code != nil && !u.code.fits(sample) || u.IsInstruction != nil && !u.fitsModule(sample) {
		return nil, errors.New("it is from another build")
	}
	return m, nil
}

// fitSample is how many of a map's positions are tried on a text.
const fitSample = 256

func (u *unit) looksMinified() bool {
	const longLine = 300
	return u.code != nil && !isEvaluated(u.URL) && slices.ContainsFunc(u.frames, func(f frame) bool { return f.at.Column > longLine && len(f.name) <= 2 })
}

// shorten keeps a name from the target to a length that suits a warning.
func shorten(name string) string {
	const keep = 80
	if len(name) > keep {
		return "…" + strings.ToValidUTF8(name[len(name)-keep:], "")
	}
	return name
}
