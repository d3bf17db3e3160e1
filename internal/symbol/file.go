package symbol

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"unicode"

	"github.com/heapspy/heapspy/internal/symbol/outline"
)

// SourcesDir is the folder, beside a profile, for sources that are not on disk. All go in here, so
// that a page cannot plant a file in the user's project, and its dot keeps compilers from finding them.
const SourcesDir = ".heapspy"

// maxEvaluated bounds the files written for a program that evaluates code in a loop.
const maxEvaluated = 200

// A file is a script or an original source.
type file struct {
	// at is zero for evaluated code.
	at location
	// short is how a source map spells the path, if that is relative.
	short string
	// compiled marks a script with a source map: only what the compiler added is named after it.
	compiled bool
	// text is empty if it is lost.
	text string
	// page is what to show for an inline script: its page, with nothing but the scripts.
	page string
	// disk is a file on this disk that holds the text.
	disk string
	// ignored marks a source that is in its map's ignore list.
	ignored bool
	// installed reads the node_modules that the file runs from. It is nil for a file in a bundle.
	installed *reader
	// pkg is the Function.Package of its functions.
	pkg string
}

func (f *file) module() string {
	switch {
	case f.at == location{}:
		return evalModule
	case f.compiled:
		return moduleOf(f.at.path) + ".generated"
	}
	return moduleOf(f.at.path)
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:5])
}

// A filePlacer decides under which path pprof will find each file.
type filePlacer struct {
	root string
	// copies is false when nobody will write the sources.
	copies  bool
	sources map[string][]byte
	// taken holds the copies' paths and folders in lower case, as some disks compare them.
	taken     map[string]bool
	evaluated int
}

func newFilePlacer(root string) *filePlacer {
	copies := root != ""
	root, _ = filepath.Abs(root) // Without a current folder, paths stay absolute.
	// Node reports real paths.
	if real, err := filepath.EvalSymlinks(root); err == nil {
		root = real
	}
	return &filePlacer{root: root, copies: copies, sources: map[string][]byte{}, taken: map[string]bool{}}
}

// place returns the file's Function.File.
func (s *filePlacer) place(f *file) string {
	switch {
	case IsRuntime(f.at.path):
		return f.at.path
	case f.disk != "":
		return s.relative(f.disk)
	case f.at == location{}:
		s.evaluated++
		if f.text == "" || !s.copies || s.evaluated > maxEvaluated {
			return ""
		}
		return s.copy(path.Join(evalModule, digest(f.text)+".js"), f.text)
	}
	name, text := s.projectPath(f), cmp.Or(f.page, f.text)
	if text == "" || !s.copies || holds(filepath.Join(s.root, name), text) {
		return name
	}
	if s.mayRunAsTest(f, name) {
		name += ".txt"
	}
	return s.copy(name, text)
}

// testPath matches what Jest, Vitest, Playwright and node --test look for by default.
var testPath = regexp.MustCompile(`(?i)(^|[/._-])(tests?|spec|bench|mocks__)[/._-]`)

// mayRunAsTest reports a name that a test runner could find even in SourcesDir. The compiled twin of a file in the
// project matches whatever pattern that file does.
func (s *filePlacer) mayRunAsTest(f *file, name string) bool {
	_, err := os.Lstat(filepath.Join(s.root, name))
	return outline.Reads(name) && (testPath.MatchString(name) || f.compiled && err == nil)
}

func (s *filePlacer) relative(disk string) string {
	if inside, err := filepath.Rel(s.root, disk); err == nil && filepath.IsLocal(inside) {
		disk = inside
	}
	return filepath.ToSlash(disk)
}

// projectPath is the likeliest path of a file within its project, and safe on every system.
func (s *filePlacer) projectPath(f *file) string {
	name := f.at.path
	if at := strings.Index(name, "/"+libraries+"/"); at >= 0 {
		name = name[at:]
	} else if inside := s.relative(f.at.disk()); f.at.isFile() && inside != name {
		name = inside
	} else {
		name = cmp.Or(f.short, name)
	}
	if f.at.isWeb() && path.Ext(name) == "" {
		name += "/index.html"
	}
	const maxParts, maxPart = 24, 120
	all := parts(name)
	all = all[max(len(all)-maxParts, 0):]
	for i, part := range all {
		all[i] = safeName(part[max(len(part)-maxPart, 0):])
	}
	return cmp.Or(path.Join(all...), "script.js")
}

// safeName makes a name that every system allows for a file, and that means nothing to git.
func safeName(name string) string {
	name = strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) || r == unicode.ReplacementChar || strings.ContainsRune(`<>:"|?*\`, r) {
			return '_'
		}
		return r
	}, name)
	if !filepath.IsLocal(name) || strings.HasPrefix(strings.ToLower(name), ".git") {
		return "_" + name
	}
	return name
}

// copy finds a path for a text. When another text has the plain one, from this run or an earlier,
// it goes in a folder named after its hash: so every profile keeps showing the text that it ran.
func (s *filePlacer) copy(name, text string) string {
	// pprof cuts a path after any folder that is named like the current one.
	folder := "/" + filepath.Base(s.root) + "/"
	name = "/" + name
	for strings.Contains(name, folder) {
		name = strings.ReplaceAll(name, folder, strings.TrimSuffix(folder, "/")+"_/")
	}
	name = path.Join(SourcesDir, name)
	if !s.isFree(name, text) {
		name = path.Join(SourcesDir, digest(text), strings.TrimPrefix(name, SourcesDir))
	}
	s.sources[name] = []byte(text)
	s.taken[strings.ToLower(name)] = true
	for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
		s.taken[strings.ToLower(dir)+"/"] = true
	}
	return name
}

func (s *filePlacer) isFree(name, text string) bool {
	if same, ok := s.sources[name]; ok {
		return string(same) == text
	}
	if s.taken[strings.ToLower(name)+"/"] {
		return false
	}
	for at := name; at != "."; at = path.Dir(at) {
		if s.taken[strings.ToLower(at)] {
			return false
		}
	}
	disk := filepath.Join(s.root, name)
	if _, err := os.Lstat(disk); errors.Is(err, fs.ErrNotExist) {
		return true
	}
	saved, err := readFile(disk)
	return err == nil && string(saved) == text
}
