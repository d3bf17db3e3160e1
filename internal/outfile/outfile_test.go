package outfile

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/heapspy/heapspy/internal/dev/testkit"
)

func writing(text string, err error) func(io.Writer) error {
	return func(w io.Writer) error {
		_, _ = io.WriteString(w, text)
		return err
	}
}

func expectFiles(t *testing.T, dir string, want map[string]string) {
	t.Helper()
	entries, _ := os.ReadDir(dir)
	got := map[string]string{}
	for _, entry := range entries {
		content, _ := os.ReadFile(filepath.Join(dir, entry.Name()))
		got[entry.Name()] = string(content)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestFailedWriteLeavesTheOldFile(t *testing.T) {
	dir := t.TempDir()
	dest, err := Choose(testkit.WriteFile(t, dir, "out", "old"), "")
	testkit.Must(t, err)
	if dest.Write(writing("half", errors.New("cut"))) == nil {
		t.Error("the failure was swallowed")
	}
	expectFiles(t, dir, map[string]string{"out": "old"})
}

func TestDefaultNameIsNumberedEvenInARace(t *testing.T) {
	dir := t.TempDir()
	fallback := testkit.WriteFile(t, dir, "heap.pb.gz", "first")
	second, _ := Choose("", fallback)
	third, _ := Choose("", fallback)
	testkit.Must(t, errors.Join(second.Write(writing("second", nil)), third.Write(writing("third", nil))))
	expectFiles(t, dir, map[string]string{"heap.pb.gz": "first", "heap-2.pb.gz": "second", "heap-3.pb.gz": "third"})
}

func TestReplacingKeepsTheLinkAndTheMode(t *testing.T) {
	dir := t.TempDir()
	private, link := testkit.WriteFile(t, dir, "private", "old"), filepath.Join(dir, "link")
	testkit.Must(t, errors.Join(os.Chmod(private, 0o600), os.Symlink(private, link)))
	dest, err := Choose(link, "")
	testkit.Must(t, err)
	testkit.Must(t, dest.Write(writing("new", nil)))
	expectFiles(t, dir, map[string]string{"private": "new", "link": "new"})
	if info, _ := os.Stat(private); info.Mode().Perm() != 0o600 {
		t.Errorf("the mode is now %s", info.Mode())
	}
}

func TestAPrivateFileIsNeverReadableByOthers(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "a.heapsnapshot")
	if err := os.WriteFile(path, []byte("old"), 0o644); err != nil {
		t.Fatal(err)
	}
	dest, err := ChoosePrivate(path, "heap.heapsnapshot")
	if err != nil {
		t.Fatal(err)
	}
	expectPrivate := func(pattern string) {
		names, _ := filepath.Glob(filepath.Join(dir, pattern))
		if len(names) == 0 {
			t.Fatalf("no file matches %s", pattern)
		}
		for _, name := range names {
			if info, _ := os.Stat(name); info.Mode().Perm() != 0o600 {
				t.Errorf("%s has mode %v", name, info.Mode())
			}
		}
	}
	for _, d := range []*Dest{dest, dest.Numbered(7), dest.Sparing()} {
		err := d.Write(func(io.Writer) error {
			expectPrivate("*.tmp")
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	expectPrivate("*")
}

func TestANameMayNotPromiseAnotherFormat(t *testing.T) {
	for _, c := range []struct {
		name, fallback string
		refused        bool
	}{
		{"x.HTML", "leaks.jsonl", true},
		{"x.json", "leaks.jsonl", true},
		{"x.jsonl.gz", "leaks.jsonl", true},
		{"x.heapprofile", "heap.pb.gz", true},
		{"x.pb.gz", "heap.heapsnapshot", true},
		{"x.jsonl", "report.html", true},
		{"x.json", "heap.heapsnapshot", false},
		{"x.pprof", "heap.pb.gz", false},
		{"x.gz", "heap.pb.gz", false},
		{"v1.2", "leaks.jsonl", false},
	} {
		_, err := Choose(filepath.Join(t.TempDir(), c.name), c.fallback)
		if _, refused := errors.AsType[NameError](err); refused != c.refused {
			t.Errorf("%s in place of %s: got %v", c.name, c.fallback, err)
		}
	}
}
