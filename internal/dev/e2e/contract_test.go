package e2e

import (
	"fmt"
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/heapspy/heapspy/internal/dev/testkit"
)

func stored(name string) string { return testkit.Data("stored", name) }

func reportOfStored[V any](t *testing.T, name string) V {
	t.Helper()
	return testkit.Decode[V](t, testkit.Heapspy(t, t.TempDir(), "report", stored(name), "--json").Expect(0).Stdout)
}

func TestStoredFilesReadAsTheyDid(t *testing.T) {
	t.Parallel()
	then, err := os.ReadFile(stored("watch.json"))
	testkit.Must(t, err)
	if diff := cmp.Diff(testkit.Decode[timeline](t, string(then)), reportOfStored[timeline](t, "watch.jsonl")); diff != "" {
		t.Error(diff)
	}
	type row struct {
		Name  string
		Bytes int64
	}
	for name, want := range map[string]string{
		"alloc.pb.gz":          "alloc 44971256 {pricing.priceTable 22400896}",
		"oom.pb.gz":            "live 39053120 {eval.hoard 38921984}",
		"timeline.pb.gz":       "timeline 787632 {counts.toplevel 323624}",
		"leaks.jsonl":          "leak 0 {stock.followStock 755684}",
		"leaks-format-2.jsonl": "leak 0 {stock.followStock 2380528}",
		"wasm-leaks.jsonl":     "leak 0 {TextureCache::load(int) 16908205}",
		"dom-leaks.jsonl":      "leak 0 {detached_dom.buildPanel 148088}",
	} {
		r := reportOfStored[struct {
			Mode, Verdict    string
			Bytes            int64
			Functions, Sites []row
		}](t, name)
		if got := fmt.Sprint(r.Mode+r.Verdict, " ", r.Bytes, " ", append(r.Sites, r.Functions...)[0]); got != want {
			t.Errorf("%s reads as %q, want %q", name, got, want)
		}
	}
}

func TestContractOfJSON(t *testing.T) {
	t.Parallel()
	node, tab := testkit.Data("snapshots", "node-20.heapsnapshot.gz"), testkit.Data("snapshots", "chromium.heapsnapshot.gz")
	commands := [][]string{
		{"version"},
		{"targets", testkit.Node(t, shapesProgram).Address},
		{"report", node, "--strings", "--why", "Map"}, {"report", node, "--strings"}, {"report", tab},
		{"diff", node, tab, "--fail-over", "100GiB"}, {"diff", node, node, node},
		{"diff", stored("alloc.pb.gz"), stored("alloc.pb.gz"), "--fail-over", "10%"},
		{"diff", stored("watch.jsonl"), stored("watch.jsonl")}, {"diff", stored("leaks.jsonl"), stored("leaks.jsonl")},
	}
	for _, name := range []string{"alloc.pb.gz", "oom.pb.gz", "timeline.pb.gz", "watch.jsonl", "leaks.jsonl", "wasm-leaks.jsonl", "dom-leaks.jsonl"} {
		commands = append(commands, []string{"report", stored(name)})
	}
	var fields []string
	for _, command := range commands {
		document := testkit.Decode[map[string]any](t, testkit.Heapspy(t, t.TempDir(), append(command, "--json")...).Expect(0).Stdout)
		// A build has a commit only if it was made in a repository.
		delete(document, "commit")
		fields = append(fields, fieldsOf(fmt.Sprint(document["kind"], " "), document)...)
	}
	testkit.KeepsContract(t, "json.txt", fields)
}

// fieldsOf lists the path and the type of every value in a JSON document.
func fieldsOf(path string, value any) (fields []string) {
	switch value := value.(type) {
	case map[string]any:
		for name, field := range value {
			fields = append(fields, fieldsOf(path+"."+name, field)...)
		}
	case []any:
		fields = []string{path + " list"}
		for _, item := range value {
			fields = append(fields, fieldsOf(path+"[]", item)...)
		}
	case float64:
		fields = []string{path + " number"}
	default:
		fields = []string{fmt.Sprintf("%s %T", path, value)}
	}
	return fields
}
