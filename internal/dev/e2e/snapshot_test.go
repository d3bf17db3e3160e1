package e2e

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	pprof "github.com/google/pprof/profile"
	"golang.org/x/text/encoding/unicode"

	"github.com/heapspy/heapspy/internal/dev/testkit"
)

const sessionChain = "module cache.js → sessions (Map) → Session"

// heapReport is the JSON of kind "snapshot".
type heapReport struct {
	testkit.ClassTable
	Kind       string
	RetainedBy []string `json:"retained_by"`
	Strings    []struct {
		Text  string
		Count int
	}
	Detached []struct {
		Trees, Elements int
		RetainedBy      []string `json:"retained_by"`
	}
	Chains []struct{ ID, Count int }
}

func (r heapReport) count(class string) (count int64) {
	for _, row := range r.Classes {
		if row.Name == class {
			count += row.Count
		}
	}
	return count
}

// classDiff is the JSON of kind "diff" for snapshots.
type classDiff struct {
	Paired  bool
	Changes []classChange
}

type classChange struct {
	Name           string
	CountDelta     int `json:"count_delta"`
	Added, Deleted int
	RetainedBy     []string `json:"retained_by"`
}

func (d classDiff) of(class string) classChange {
	if at := slices.IndexFunc(d.Changes, func(c classChange) bool { return c.Name == class }); at >= 0 {
		return d.Changes[at]
	}
	return classChange{}
}

func snapshotJSON[V any](t *testing.T, dir string, args ...string) V {
	t.Helper()
	return testkit.Decode[V](t, testkit.Heapspy(t, dir, append([]string{args[0], "--json"}, args[1:]...)...).Expect(0).Stdout)
}

func expectRetainedBy(t *testing.T, words []string, want string) {
	t.Helper()
	if got := strings.Join(words, " → "); got != want {
		t.Errorf("held by %q, want %q", got, want)
	}
}

func savedBytes(t *testing.T, dir, name string) []byte {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(dir, name))
	testkit.Must(t, err)
	return content
}

func TestNodeSnapshotsAnswerEveryQuestion(t *testing.T) {
	t.Parallel()
	dir, node := t.TempDir(), testkit.Node(t, testkit.Data("snapshots", "app.js"))
	// The first step is taken beforehand, so that there are Drafts to delete.
	node.Eval("step()")
	testkit.Heapspy(t, dir, "snapshot", node.Address, "--count", "3", "--eval", "step()").Expect(0, "pauses", "needs memory")
	first, second, third := "heap.heapsnapshot", "heap-2.heapsnapshot", "heap-3.heapsnapshot"
	if !json.Valid(savedBytes(t, dir, first)) {
		t.Fatal("the snapshot is not JSON")
	}

	heap := snapshotJSON[heapReport](t, dir, "report", first, "--why", "Session", "--strings", "--html", "report.html")
	expectRetainedBy(t, heap.RetainedBy, sessionChain)
	if heap.Kind != "snapshot" || heap.count("Session") != 2500 || heap.Strings[0].Count != 2500 || !strings.HasPrefix(heap.Strings[0].Text, "Mozilla") {
		t.Errorf("%d Sessions; duplicates: %+v", heap.count("Session"), heap.Strings[0])
	}
	testkit.Heapspy(t, dir, "report", first, "--why", "@"+strconv.Itoa(heap.Chains[0].ID)).Expect(0, sessionChain)
	testkit.Heapspy(t, dir, "report", first, "--why", "Sessio").Expect(1, `try "Session"`)

	two := snapshotJSON[classDiff](t, dir, "diff", first, second)
	if sessions, drafts := two.of("Session"), two.of("Draft"); !two.Paired || sessions.CountDelta != 500 || sessions.Added != 500 ||
		drafts.CountDelta != 0 || drafts.Added != 300 || drafts.Deleted != 300 {
		t.Errorf("paired: %t, %+v, %+v", two.Paired, sessions, drafts)
	}
	testkit.Heapspy(t, dir, "diff", first, third, "--fail-over", "10%").Expect(3, "Over the budget")
	testkit.Heapspy(t, dir, "diff", second, third, first).Expect(1, "another order", first+" "+second+" "+third)
	testkit.Heapspy(t, dir, "diff", third, first).Expect(0, "Session")
	three := snapshotJSON[classDiff](t, dir, "diff", first, second, third, "--html", "diff.html")
	expectRetainedBy(t, three.of("Session").RetainedBy, sessionChain)
	if three.of("Session").CountDelta != 500 || three.of("Draft").CountDelta != 0 {
		t.Errorf("survivors: %+v", three.Changes)
	}
	for _, page := range []string{"report.html", "diff.html"} {
		if !bytes.Contains(savedBytes(t, dir, page), []byte("sessions (Map)")) {
			t.Errorf("%s lacks the chain", page)
		}
	}

	testkit.Heapspy(t, dir, "convert", first).Expect(0)
	p, err := pprof.ParseData(savedBytes(t, dir, "heap.pb.gz"))
	testkit.Must(t, err)
	var total int64
	for _, sample := range p.Sample {
		total += sample.Value[1]
	}
	sessions := heap.Classes[slices.IndexFunc(heap.Classes, func(row testkit.ClassRow) bool { return row.Name == "Session" })]
	if cum := pprofCum(t, dir, "heap.pb.gz"); total != heap.Bytes || cum["Session"] != sessions.Retained {
		t.Errorf("pprof has %d of %d bytes, and %d under Sessions, which retain %d", total, heap.Bytes, cum["Session"], sessions.Retained)
	}
}

func TestNodeSnapshotOfABusyOrEndingProcess(t *testing.T) {
	t.Parallel()
	app := testkit.Data("snapshots", "app.js")
	busy := testkit.Node(t, app, "busy")
	dir := t.TempDir()
	for _, what := range [][]string{{busy.Address}, {"--", "node", app, "exit"}} {
		if heap := snapshotJSON[heapReport](t, dir, append([]string{"snapshot"}, what...)...); heap.count("Session") != 2000 {
			t.Errorf("%q: %d Sessions", what, heap.count("Session"))
		}
	}
	if !busy.Running() {
		t.Error("the busy process has ended")
	}
	busy.Kill()
	if diff := snapshotJSON[classDiff](t, dir, "diff", "heap.heapsnapshot", "heap-2.heapsnapshot"); diff.Paired {
		t.Error("the objects of two processes were paired")
	}
}

func TestChromeSnapshotFindsDetachedTreesAndHolders(t *testing.T) {
	dir := t.TempDir()
	heap := snapshotJSON[heapReport](t, dir, "snapshot", "--open", testkit.Serve(t, testkit.Data("snapshots"))+"/page.html")
	if len(heap.Detached) != 1 || heap.Detached[0].Trees != 20 || heap.Detached[0].Elements != 120 || heap.count("Row") != 1000 {
		t.Fatalf("%d Rows; detached: %+v", heap.count("Row"), heap.Detached)
	}
	expectRetainedBy(t, heap.Detached[0].RetainedBy, "window → closedLists (Array) → Detached <ul>")
	expectRetainedBy(t, snapshotJSON[heapReport](t, dir, "report", "heap.heapsnapshot", "--why", "Row").RetainedBy, "script → rows (Map) → Row")
	testkit.Heapspy(t, dir, "report", "heap.heapsnapshot", "--html", "page.html").Expect(0)
	if page := savedBytes(t, dir, "page.html"); !bytes.Contains(page, []byte("Detached &lt;ul&gt;")) {
		t.Error("the page lacks the escaped name of the element")
	}
}

func keptSnapshot(t *testing.T, name string) []byte {
	unpacked, err := gzip.NewReader(bytes.NewReader(savedBytes(t, testkit.Data("snapshots"), name+".heapsnapshot.gz")))
	testkit.Must(t, err)
	plain, err := io.ReadAll(unpacked)
	testkit.Must(t, err)
	return plain
}

// Each .devtools.json is what devtools-oracle.mjs printed for the snapshot beside it.
func TestSnapshotClassesEqualDevToolsHoweverSaved(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	check := func(name, path string) {
		want := testkit.Decode[testkit.ClassTable](t, string(savedBytes(t, testkit.Data("snapshots"), name+".devtools.json")))
		if diff := want.Diff(snapshotJSON[testkit.ClassTable](t, dir, "report", path)); diff != "" || len(want.Classes) < 100 {
			t.Errorf("%s (-DevTools +heapspy):\n%.2000s", path, diff)
		}
	}
	check("node-20", testkit.Data("snapshots", "node-20.heapsnapshot.gz"))
	plain := keptSnapshot(t, "chromium")
	sorted, err := json.MarshalIndent(testkit.Decode[map[string]json.RawMessage](t, string(plain)), "", "  ")
	testkit.Must(t, err)
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes(plain)
	for name, content := range map[string]string{
		"misnamed.pb.gz": string(plain), "bom": "\ufeff" + string(plain), "wide": string(wide), "sorted": strings.ReplaceAll(string(sorted), "\n", "\r\n"),
	} {
		check("chromium", testkit.WriteFile(t, dir, name, content))
	}
}

func TestBadSnapshotsAreRefused(t *testing.T) {
	t.Parallel()
	plain, good := string(keptSnapshot(t, "chromium")), testkit.Data("snapshots", "chromium.heapsnapshot.gz")
	head, _, _ := strings.Cut(plain, `"strings":[`)
	var bomb, block bytes.Buffer
	for packed, text := range map[*bytes.Buffer]string{&bomb: head + `"strings":["`, &block: strings.Repeat("x", 1<<20)} {
		zipper := gzip.NewWriter(packed)
		_, _ = io.WriteString(zipper, text)
		testkit.Must(t, zipper.Close())
	}
	for cause, content := range map[string]string{
		"ends early":    plain[:len(plain)/2],
		"header claims": strings.Replace(plain, `"edge_count":`, `"edge_count":999`, 1),
		"out of range":  strings.Replace(plain, `"edges":[`, `"edges":[1,1,99999999,`, 1),
		"nest more":     head + `"other":` + strings.Repeat("[", 1<<20),
		"gzip bomb":     bomb.String() + strings.Repeat(block.String(), 4096),
	} {
		dir, path := t.TempDir(), testkit.WriteFile(t, t.TempDir(), "bad.heapsnapshot", content)
		testkit.WriteFile(t, dir, "out", "precious")
		testkit.Heapspy(t, dir, "convert", path, "-o", "out").Expect(1, path, cause)
		testkit.Heapspy(t, dir, "diff", good, path, "--html", "out").Expect(1, path, cause)
		expectUntouched(t, dir, "out", "precious")
	}
	testkit.Heapspy(t, "", "report", good, "--from", "1").Expect(2, "need a timeline")
}

func TestViewServesASnapshot(t *testing.T) {
	t.Parallel()
	view := testkit.Start(t, t.TempDir(), testkit.Binary, "view", testkit.Data("snapshots", "node-20.heapsnapshot.gz"), "--listen", "127.0.0.1:0")
	reply, err := http.Get(view.Await(`http://[\d.:]+`) + "/ui/flamegraph")
	testkit.Must(t, err)
	defer reply.Body.Close()
	if page, _ := io.ReadAll(reply.Body); !bytes.Contains(page, []byte("sessions (Map)")) {
		t.Errorf("the flame graph lacks the holder: %.500s", page)
	}
}
