package symbol

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/heapspy/heapspy/internal/mask"
	"github.com/heapspy/heapspy/internal/symbol/sourcemap"
)

// fitSample is how many of a map's positions are tried on a text.
const fitSample = 256

var (
	onlyComments = regexp.MustCompile(`^(?:\s|//.*|/\*(?:[^*]|\*+[^*/])*\*+/)*$`)
	// commentEnds has each way to start a sourceMappingURL comment, with what ends it.
	commentEnds = map[string]string{"//#": "\n", "//@": "\n", "/*#": "*/", "/*@": "*/"}
)

// mapComment returns the URL in the sourceMappingURL comment that ends a script.
func mapComment(source string) string {
	const key = "sourceMappingURL="
	at := strings.LastIndex(source, key)
	before := strings.TrimRight(source[:max(at, 0)], " \t")
	end, isComment := commentEnds[before[max(0, len(before)-len("//#")):]]
	if !isComment {
		return ""
	}
	reference, rest, _ := strings.Cut(source[at+len(key):], end)
	reference = strings.TrimSpace(reference)
	if endsAString(reference) || !onlyComments.MatchString(rest) {
		return ""
	}
	return reference
}

// endsAString tells that what looked like a comment is inside a string. Escaping leaves apostrophes in a data URL,
// so there only one at the end counts.
func endsAString(reference string) bool {
	if strings.ContainsAny(reference, "\"`") {
		return true
	}
	if strings.HasPrefix(reference, "data:") {
		return strings.HasSuffix(strings.TrimRight(reference, ");,"), "'")
	}
	return strings.Contains(reference, "'")
}

// findMap returns the script's map, or nil. What costs the target nothing comes first.
func (u *unit) findMap(ctx context.Context, index mapIndex) *mapping {
	reference := u.SourceMapURL
	if reference == "" && u.code != nil {
		reference = mapComment(u.code.string)
	}
	search := mapSearch{unit: u}
	if strings.HasPrefix(reference, "data:") {
		search.tryReference(ctx, reference)
		reference = ""
	}
	search.tryFolders(ctx, index.candidates(u.at, reference))
	search.tryReference(ctx, reference)
	search.tryHeader(ctx)
	switch {
	case search.found != nil:
	case search.failure != nil:
		u.warn("cannot use the source map of %s (%v); give the right one with --source-maps DIR", u.title(), search.failure)
	default:
		u.lacksMap = u.looksMinified()
	}
	return search.found
}

// A mapSearch tries one place after another. Once a map is found, later tries do nothing.
type mapSearch struct {
	*unit
	found *mapping
	// failure is the first, which is about the likeliest map.
	failure error
}

// tryFolders tries the maps from --source-maps.
func (s *mapSearch) tryFolders(ctx context.Context, candidates []location) {
	// A library's index.js.map is not the program's.
	if isLibrary(s.at.path) {
		return
	}
	for _, at := range candidates {
		if s.found != nil {
			return
		}
		if !s.mayOwn(at) {
			s.failure = cmp.Or(s.failure, fmt.Errorf("%s may be another script's", at.path))
			continue
		}
		s.tryFile(ctx, at.path, at, reader{local: true})
		s.usedMapDirs = s.found != nil
	}
}

func (s *mapSearch) tryReference(ctx context.Context, reference string) {
	switch {
	case s.found != nil || reference == "":
	case strings.HasPrefix(reference, "data:"):
		data, err := readDataURL(reference)
		if err == nil {
			err = s.accept(data, s.at, s.reader)
		}
		s.noteFailure("inline", err)
	default:
		s.tryFile(ctx, shorten(mask.Policy{}.URL(reference)), s.at.resolve(reference), s.reader)
	}
}

func (s *mapSearch) tryHeader(ctx context.Context) {
	if s.found == nil && s.MapHeader != nil && s.isWebFile() {
		s.tryReference(ctx, s.MapHeader(ctx, s.at.url()))
	}
}

func (s *mapSearch) tryFile(ctx context.Context, title string, at location, from reader) {
	data, err := from.read(ctx, at)
	if err == nil {
		err = s.accept(data, at, from)
	}
	s.noteFailure(title, err)
}

func (s *mapSearch) noteFailure(title string, err error) {
	if err != nil && s.failure == nil {
		s.failure = fmt.Errorf("%s: %w", title, err)
	}
}

// accept takes a map if it was made for this very text, or this very Wasm module.
func (s *mapSearch) accept(data []byte, at location, from reader) error {
	m, err := sourcemap.Parse(data)
	if err != nil {
		return err
	}
	var sample []position
	for i := 0; i < len(m.Segments); i += 1 + len(m.Segments)/fitSample {
		sample = append(sample, m.Segments[i].Generated)
	}
	fitsText := s.code == nil || s.code.fits(sample)
	fitsModule := s.IsInstruction == nil || s.fitsModule(sample)
	if !fitsText || !fitsModule {
		return errors.New("it is from another build")
	}
	s.found = newMapping(s.unit, m, at, from)
	return nil
}

func (u *unit) looksMinified() bool {
	const longLine, shortName = 300, 2
	isMinified := func(f frame) bool { return f.at.Column > longLine && len(f.name) <= shortName }
	return u.code != nil && !isEvaluated(u.URL) && slices.ContainsFunc(u.frames, isMinified)
}

// shorten keeps a name from the target to a length that suits a warning.
func shorten(name string) string {
	const keep = 80
	if len(name) > keep {
		return "…" + strings.ToValidUTF8(name[len(name)-keep:], "")
	}
	return name
}
