// Package leaktest runs heapspy on the programs of testdata/leaks, and scores it by their known answers.
// The end-to-end tests and the benchmark share it.
package leaktest

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/heapspy/heapspy/internal/analysis/leak"
	"github.com/heapspy/heapspy/internal/dev/testkit"
)

// Program is a row of truth.json.
type Program struct {
	File string
	Leak bool
	// Function is a dotted part of the first site's name, and Holder text in that site's chain.
	Function, Holder string
	Kind             leak.Kind
	// Leaks is how many it has, if more than one.
	Leaks int
	// Unprovable marks a healthy program that 30 cycles cannot clear, so inconclusive is right too.
	Unprovable bool
	// Forks marks one that must be launched, since only then are its children followed.
	Forks bool
}

// Programs lists them all.
func Programs(t testkit.T) []Program {
	text, err := os.ReadFile(testkit.Data("leaks", "truth.json"))
	testkit.Must(t, err)
	return testkit.Decode[[]Program](t, string(text))
}

// Named is the program in this file.
func Named(t testkit.T, file string) Program {
	all := Programs(t)
	i := slices.IndexFunc(all, func(p Program) bool { return p.File == file })
	if i < 0 {
		t.Fatalf("truth.json has no %s", file)
	}
	return all[i]
}

// IsPage reports whether it runs in Chrome.
func (p Program) IsPage() bool { return strings.HasSuffix(p.File, ".html") }

// Path is its absolute path.
func (p Program) Path() string { return testkit.Data("leaks", p.File) }

// Serve serves the pages, with the bundle of React that some of them load, and returns their folder's URL.
func Serve(t testkit.T) string {
	dir := t.TempDir()
	testkit.Must(t, os.CopyFS(dir, os.DirFS(testkit.Data("leaks"))))
	testkit.Start(t, testkit.Path(), testkit.Path("node_modules", ".bin", "esbuild"), testkit.Data("leaks", "editor.jsx"), "--bundle", "--minify",
		"--sourcemap", "--jsx=automatic", "--log-level=error", "--outdir="+dir).Wait().Expect(0)
	return testkit.Serve(t, dir) + "/"
}

// Start starts the program with an open inspector. pages is what Serve returned.
func (p Program) Start(t testkit.T, pages string, args ...string) testkit.Inspected {
	if p.IsPage() {
		return testkit.Chrome(t, pages+p.File, "ready")
	}
	return testkit.Node(t, append([]string{p.Path()}, args...)...)
}

// Result is the JSON of leaks.
type Result struct {
	leak.Findings
	Kind     string
	Warnings []string
}

// Score says which answers were right. For a healthy program only Verdict and Accused count.
type Score struct{ Verdict, Function, Holder, Kind, Accused bool }

// Score compares findings with the truth.
func (p Program) Score(f leak.Findings) (s Score) {
	if !p.Leak {
		s.Verdict = f.Verdict == leak.NoLeak || p.Unprovable && f.Verdict == leak.Inconclusive
		s.Accused = f.Verdict == leak.Leak
		return s
	}
	s.Verdict = f.Verdict == leak.Leak
	if s.Verdict && len(f.Sites) > 0 {
		first := f.Sites[0]
		isRight := func(name string) bool { return slices.Contains(strings.Split(name, "."), p.Function) }
		// Where the function that adds to the holder was found, it comes first, and names the one that allocates.
		namesMaker := first.MadeBy != nil && isRight(first.MadeBy.Name)
		s.Function = isRight(first.Name) || namesMaker
		s.Holder = strings.Contains(strings.ToLower(strings.Join(first.RetainedBy, "\n")), strings.ToLower(p.Holder))
		s.Kind = first.Kind == p.Kind
	}
	return s
}

// Miss says how findings are wrong, and is empty if they are right in all.
func (p Program) Miss(f leak.Findings) string {
	switch s := p.Score(f); {
	case !s.Verdict, p.Leak && len(f.Sites) == 0:
		return fmt.Sprintf("%s: %s %+v", f.Verdict, f.Reason, f.Grounds)
	case !p.Leak:
		return ""
	case !s.Function:
		return fmt.Sprintf("blames %s, not %s", f.Sites[0].Name, p.Function)
	case !s.Holder:
		return fmt.Sprintf("%s is not in %q", p.Holder, f.Sites[0].RetainedBy)
	case !s.Kind:
		return fmt.Sprintf("calls it %s, not %s", f.Sites[0].Kind, p.Kind)
	case countLeaks(f) != max(p.Leaks, 1):
		return fmt.Sprintf("tells of %d leaks, not %d", countLeaks(f), max(p.Leaks, 1))
	}
	return ""
}

func countLeaks(f leak.Findings) (count int) {
	for _, s := range f.Sites {
		if s.IsLeak() {
			count = max(count, s.Leak)
		}
	}
	return count
}
