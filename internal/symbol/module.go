package symbol

import (
	"cmp"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/heapspy/heapspy/internal/symbol/outline"
)

// The modules of code that has no file.
const (
	evalModule   = "eval"
	engineModule = "v8"
	nodeModule   = "node"
	ownModule    = "heapspy"
)

// moduleOf gives the first part of the names in a file. It depends on the path alone, and on
// no folder that another checkout might call otherwise.
func moduleOf(file string) string {
	if name, ok := strings.CutPrefix(file, nodeScheme); ok {
		// Only at the top is "internal" needed, to tell node:internal/url from node:url.
		words := slices.Compact(parts(name))
		if len(words) > 2 && words[0] == "internal" {
			words = words[1:]
		}
		return dotted(append([]string{nodeModule}, words...))
	}
	if _, name, rest, ok := splitPackage(file); ok {
		return libraryModule(name, rest)
	}
	dir, name := path.Dir(file), stem(file)
	if folders := parts(dir); name == "index" && slices.ContainsFunc(folders, isLayout) && !isLayout(path.Base(dir)) {
		if _, err := os.Stat(filepath.Join(dir, "package.json")); err != nil {
			return cmp.Or(outline.Identifier(path.Base(dir)), name)
		}
	}
	return name
}

func libraryModule(name, file string) string {
	words := slices.DeleteFunc(parts(path.Dir(file)), isLayout)
	if strings.HasPrefix(name, ".") { // a tool's cache, such as .vite/deps
		return stem(file)
	}
	last := outline.Identifier(path.Base(name))
	if base := stem(file); base != "index" && base != last {
		words = append(words, strings.TrimPrefix(base, last+"_"))
	}
	return dotted(append([]string{name}, words...))
}

// isLayout recognises the folders that say how a project is built, and not what is in them.
func isLayout(folder string) bool {
	return slices.Contains([]string{"src", "lib", "dist", "build", "out", "cjs", "esm", "es", "umd"}, folder)
}

func dotted(words []string) string {
	var clean []string
	for _, word := range words {
		if identifier := outline.Identifier(word); identifier != "" {
			clean = append(clean, identifier)
		}
	}
	return strings.Join(clean, ".")
}

var (
	buildSuffix = regexp.MustCompile(`([.](min|prod|production|development|bundle|chunk))+$`)
	// A bundler's hash is hexadecimal, or eight characters of base 32 or 64.
	hashSuffix = regexp.MustCompile(`^(.+?)[.-]([0-9a-f]{8,}|[\w-]{8})$`)
	// A word such as "Provider", "overview", "userList" or "base64" is no hash.
	plainWords = regexp.MustCompile(`^[a-zA-Z][a-z]+([A-Z_-][a-z]{2,})*[0-9]{0,2}$`)
)

// stem is a file's name without what changes from build to build.
func stem(file string) string {
	if file == "" || strings.HasSuffix(file, "/") {
		return "index"
	}
	name := path.Base(file)
	name = buildSuffix.ReplaceAllString(strings.TrimSuffix(name, path.Ext(name)), "")
	if m := hashSuffix.FindStringSubmatch(name); m != nil && isHash(m[2]) {
		name = m[1]
	}
	return cmp.Or(outline.Identifier(name), "script")
}

func isHash(suffix string) bool {
	isDigitOrCapital := func(r rune) bool { return unicode.IsDigit(r) || unicode.IsUpper(r) }
	return strings.ContainsFunc(suffix, isDigitOrCapital) && !plainWords.MatchString(suffix)
}

// qualifiers gives each file the fewest folders that tell it from the others, as a prefix such as "billing.".
func qualifiers(files []string) []string {
	const maxFolders = 4
	folders := differingFolders(files)
	prefixes := make([]string, len(files))
	unique := make([]bool, len(files))
	for depth := 1; depth <= maxFolders; depth++ {
		// owners has the file that wants each prefix, and "" for a prefix that several want.
		owners := map[string]string{}
		for i, own := range folders {
			if !unique[i] {
				prefixes[i] = strings.TrimPrefix(dotted(own[max(len(own)-depth, 0):])+".", ".")
			}
			if owner, ok := owners[prefixes[i]]; !ok {
				owners[prefixes[i]] = files[i]
			} else if owner != files[i] {
				owners[prefixes[i]] = ""
			}
		}
		for i := range files {
			unique[i] = owners[prefixes[i]] != ""
		}
	}
	return prefixes
}

// differingFolders lists each file's folders, less those that all the files start or end with.
func differingFolders(files []string) [][]string {
	folders := make([][]string, len(files))
	for i, file := range files {
		folders[i] = parts(path.Dir(file))
		isNamedAfterFolder := stem(file) == "index" && moduleOf(file) != "index"
		if isNamedAfterFolder && len(folders[i]) > 0 {
			folders[i] = folders[i][:len(folders[i])-1]
		}
	}
	first := folders[0]
	head := len(first)
	for _, own := range folders {
		head = min(head, commonPrefix(own, first))
	}
	tail := len(first)
	for _, own := range folders {
		tail = min(tail, commonSuffix(own[head:], first[head:]))
	}
	for i, own := range folders {
		folders[i] = own[head : len(own)-tail]
	}
	return folders
}

func commonPrefix(a, b []string) (n int) {
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return n
}
