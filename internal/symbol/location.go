package symbol

import (
	"net/url"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/heapspy/heapspy/internal/mask"
)

// A location is where a script, a map or a source is, however it was spelled.
type location struct {
	// origin is the scheme and host of a URL, and empty for a file.
	origin string
	// path has forward slashes. That of a file is absolute, unless a sourceURL made it up.
	path  string
	query string
}

const (
	nodeScheme = "node:"
	libraries  = "node_modules"
)

var (
	urlOrigin    = regexp.MustCompile(`^[a-zA-Z][a-zA-Z0-9+.-]+://[^/?#]*`)
	windowsDrive = regexp.MustCompile(`^/?[a-zA-Z]:/`)
)

// locate reads a URL or a bare path, which is not escaped. It does not use url.Parse,
// which refuses much of what bundlers write, such as webpack://@scope/name/./a.js.
func locate(spelled string) location {
	spelled = strings.ReplaceAll(spelled, `\`, "/")
	origin := urlOrigin.FindString(spelled)
	if origin == "" {
		return location{path: spelled}
	}
	l := splitQuery(spelled[len(origin):])
	if !strings.HasPrefix(origin, "file:") {
		l.origin = origin
	} else if windowsDrive.MatchString(l.path) {
		l.path = strings.TrimPrefix(l.path, "/")
	}
	return l
}

func splitQuery(reference string) location {
	reference, _, _ = strings.Cut(reference, "#")
	escaped, query, _ := strings.Cut(reference, "?")
	if plain, err := url.PathUnescape(escaped); err == nil {
		escaped = plain
	}
	return location{path: escaped, query: query}
}

// resolve finds what a reference in the file at l points to.
func (l location) resolve(reference string) location {
	reference = strings.ReplaceAll(reference, `\`, "/")
	scheme, _, _ := strings.Cut(l.origin, "//")
	switch {
	case urlOrigin.MatchString(reference), windowsDrive.MatchString(reference):
		return locate(reference)
	case strings.HasPrefix(reference, "//") && scheme != "":
		return locate(scheme + reference)
	}
	to := splitQuery(reference)
	to.origin = l.origin
	switch {
	case to.path == "" && to.query != "":
		to.path = l.path
	case path.IsAbs(to.path):
		to.path = path.Clean(to.path)
	default:
		to.path = path.Join(path.Dir(l.path), to.path)
	}
	return to
}

func (l location) isFile() bool {
	return l.origin == "" && (path.IsAbs(l.path) || windowsDrive.MatchString(l.path))
}

func (l location) isWeb() bool { return strings.HasPrefix(l.origin, "http") }

// isPage tells a web address that is not a file of code.
func (l location) isPage() bool {
	return l.isWeb() && !slices.Contains([]string{".js", ".mjs", ".cjs", ".jsx", ".ts", ".tsx", ".wasm"}, path.Ext(l.path))
}

// masked hides what is secret in a page's path, as in /reset/TOKEN, since that path becomes a file's name.
func (l location) masked() location {
	if l.isPage() {
		l.path = mask.Policy{}.URL(l.path)
	}
	return l
}

func (l location) disk() string { return filepath.FromSlash(l.path) }

func (l location) url() string {
	rest := url.URL{Path: "/" + strings.TrimPrefix(l.path, "/"), RawQuery: l.query}
	if l.origin == "" {
		return "file://" + rest.RequestURI()
	}
	return l.origin + rest.RequestURI()
}

// parts splits a path into its folders and its file, without any that lead up or nowhere.
func parts(p string) []string {
	return slices.DeleteFunc(strings.Split(path.Clean("/"+p), "/"), func(part string) bool { return part == "" })
}

// splitPackage splits a library's path after its package's folder.
func splitPackage(p string) (folder, name, rest string, ok bool) {
	at := strings.LastIndex("/"+p, "/"+libraries+"/")
	if at < 0 {
		return "", "", "", false
	}
	at += len(libraries) + 1
	name, rest, _ = strings.Cut(p[at:], "/")
	if strings.HasPrefix(name, "@") {
		var inner string
		inner, rest, _ = strings.Cut(rest, "/")
		name += "/" + inner
	}
	return p[:at] + name, name, rest, true
}

func isLibrary(p string) bool {
	_, _, _, ok := splitPackage(p)
	return ok
}
