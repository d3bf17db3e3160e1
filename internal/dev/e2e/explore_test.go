package e2e

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/heapspy/heapspy/internal/dev/testkit"
)

// heapItem is an object, or a reference to one, in the JSON of kinds "object" and "objects".
type heapItem struct {
	ID                   uint32
	Name, Class, Preview string
	Retained, Frees      uint64
}

type heapObject struct {
	heapItem
	Kind, File                  string
	Edges, Retainers, Variables []heapItem
}

func itemNames(items []heapItem) (names []string) {
	for _, item := range items {
		names = append(names, item.Name)
	}
	return names
}

// minifiedHeaps runs a minified carts.ts, whose map is only in the folder "maps", and leaves its snapshots in a folder.
func minifiedHeaps(t *testing.T, prefixes ...string) (dir string) {
	dir = t.TempDir()
	testkit.Start(t, dir, testkit.Path("node_modules", ".bin", "esbuild"), testkit.Data("snapshots", "carts.ts"),
		"--bundle", "--minify", "--platform=node", "--sourcemap=external", "--outdir=maps").Wait().Expect(0)
	testkit.Must(t, os.Mkdir(filepath.Join(dir, "dist"), 0o777))
	testkit.Must(t, os.Rename(filepath.Join(dir, "maps", "carts.js"), filepath.Join(dir, "dist", "carts.js")))
	for _, prefix := range prefixes {
		testkit.Start(t, dir, "node", filepath.Join("dist", "carts.js"), prefix).Wait().Expect(0)
	}
	return dir
}

func TestNodeObjectsHaveOriginalNamesAndNoSecrets(t *testing.T) {
	t.Parallel()
	dir := minifiedHeaps(t, "a", "b")
	report := []string{"report", "a2.heapsnapshot", "--source-maps", "maps"}
	find := func(text string) heapItem {
		return snapshotJSON[struct{ Objects []heapItem }](t, dir, append(report, "--find", text)...).Objects[0]
	}
	object := func(item heapItem) heapObject {
		return snapshotJSON[heapObject](t, dir, append(report, "--object", fmt.Sprint("@", item.ID))...)
	}

	// The audited carts have two holders, so neither reference frees one.
	cart := object(object(find("auditTrail")).Edges[0])
	if names := itemNames(cart.Retainers); cart.Kind != "object" || cart.Class != "ShoppingCart" || !slices.Contains(names, `get("<email>")`) {
		t.Errorf("%+v", cart)
	}
	if len(cart.Retainers) != 2 || cart.Retainers[0].Frees+cart.Retainers[1].Frees != 0 || !strings.HasSuffix(cart.File, "carts.ts") {
		t.Errorf("%+v", cart)
	}
	if items := cart.Edges[0]; items.Name != "#lineItems" || items.Frees != items.Retained || cart.Preview != `password: "<secret>"` {
		t.Errorf("%+v", cart)
	}
	if register := object(find("register")); register.Class != "Function" || !slices.Contains(itemNames(register.Variables), "cartsByUser") {
		t.Errorf("%+v", register)
	}

	// Two runs share no ids.
	diff := testkit.Heapspy(t, dir, "diff", "a1.heapsnapshot", "b2.heapsnapshot", "--source-maps", "maps").Expect(0, "+1,000 ShoppingCart")
	if headline, _, _ := strings.Cut(diff.Stdout, "\n\n"); !strings.Contains(testkit.Unwrapped(headline), "cartsByUser (Map)") {
		t.Errorf("the headline lacks the holder: %s", headline)
	}

	shown := testkit.Heapspy(t, dir, append(report, "--strings", "--json", "--html", "page.html")...).Expect(0, "sk_live_<token>").Stdout
	testkit.Heapspy(t, dir, "convert", "a2.heapsnapshot").Expect(0)
	shown += string(savedBytes(t, dir, "page.html")) + testkit.Pprof(t, dir, "-raw", "heap.pb.gz")
	if strings.Contains(shown, "q7Rz2KfB") || strings.Contains(shown, "open sesame") {
		t.Error("a secret is shown")
	}
	testkit.Heapspy(t, dir, append(report, "--strings", "--json", "--show-keys")...).Expect(0, "q7Rz2KfB", "open sesame")
}

func TestBadQuestionsAboutAHeapAreRefused(t *testing.T) {
	t.Parallel()
	heap := testkit.Data("snapshots", "node-20.heapsnapshot.gz")
	testkit.Heapspy(t, "", "report", heap, "--object", "Session").Expect(2, "no object's id", "--find")
	testkit.Heapspy(t, "", "report", heap, "--object", "@4000000001").Expect(1, "no object has the id")
	testkit.Heapspy(t, "", "report", heap, "--find", "").Expect(2, "--find is empty")
	testkit.Heapspy(t, "", "report", heap, "--find", "a", "--why", "b").Expect(2)
	testkit.Heapspy(t, "", "report", stored("alloc.pb.gz"), "--find", "a").Expect(2, "need a heap snapshot")
}

func fetchAs(t *testing.T, url, host string) (status int, body string) {
	t.Helper()
	request, err := http.NewRequest(http.MethodGet, url, nil)
	testkit.Must(t, err)
	request.Host = host
	reply, err := http.DefaultClient.Do(request)
	testkit.Must(t, err)
	defer reply.Body.Close()
	content, err := io.ReadAll(reply.Body)
	testkit.Must(t, err)
	return reply.StatusCode, string(content)
}

func TestExplorerLeadsFromAVerdictToAnObjectAndBack(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	program := testkit.Data("snapshots", "markup.js")
	testkit.Heapspy(t, dir, "leaks", "--save-heap", "leak.heapsnapshot", "--eval", "action()", "--", "node", program).
		Expect(3, "heapspy report leak.heapsnapshot --object @")
	saved, err := os.Stat(filepath.Join(dir, "leak.heapsnapshot"))
	testkit.Must(t, err)
	if left, _ := filepath.Glob(filepath.Join(dir, ".heapspy-*")); saved.Mode().Perm() != 0o600 || len(left) > 0 {
		t.Errorf("the heap has the mode %v, and beside it lie %q", saved.Mode(), left)
	}

	// From another folder, since the recording names its heap.
	view := testkit.Start(t, t.TempDir(), testkit.Binary, "view", filepath.Join(dir, "leaks.jsonl"))
	home := view.Await(`http://127\.0\.0\.1:\d+/`)
	testkit.Start(t, dir, "node", testkit.Data("snapshots", "walk-explorer.js"), home).Wait().Expect(0)
	if status, _ := fetchAs(t, home+"api/overview", "heap.example"); status != http.StatusForbidden {
		t.Errorf("a foreign Host gets %d", status)
	}

	// In another heap of the same name, the ids would mean other objects.
	testkit.WriteFile(t, dir, "leak.heapsnapshot", string(keptSnapshot(t, "node-20")))
	view = testkit.Start(t, dir, testkit.Binary, "view", "leaks.jsonl")
	_, file := fetchAs(t, view.Await(`http://127\.0\.0\.1:\d+/`)+"api/file", "localhost")
	if !strings.Contains(file, `"has_heap":false`) || !strings.Contains(file, "no longer in") {
		t.Errorf("%.300s", file)
	}
}

func TestASavedCopyHasTheStackOfALeakedObject(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	shop := testkit.Path("examples", "shop", "main.js")
	run := testkit.Heapspy(t, dir, "leaks", "--via", "copy", "--save-heap", "leak.heapsnapshot", "--json", "--eval", "browse()", "--", "node", shop)
	found := testkit.Decode[struct {
		Sites []struct {
			ID uint32 `json:"object_id"`
		}
	}](t, run.Expect(3).Stdout)
	object := testkit.Heapspy(t, dir, "report", "leak.heapsnapshot", "--object", fmt.Sprint("@", found.Sites[0].ID))
	object.Expect(0, "Allocated by", "followStock")
	testkit.Heapspy(t, dir, "report", "leak.heapsnapshot", "--json").Expect(0, `"kind": "snapshot"`)
}

func TestAnAssistantFindsTheHolderOfALeak(t *testing.T) {
	t.Parallel()
	testkit.Start(t, t.TempDir(), "node", testkit.Data("snapshots", "assistant.mjs"), testkit.Binary).Wait().Expect(0)
}
