package symbol

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// frameAt is the frame that V8 gives the function whose parameters follow marker.
func frameAt(script *Script, name, marker string) Frame {
	before, _, _ := strings.Cut(script.Source, marker)
	before += marker
	return Frame{Script: script, Name: name, Line: strings.Count(before, "\n"), Column: len(before) - strings.LastIndex(before, "\n") - 1}
}

func namesOf(frames ...Frame) (names []string) {
	for _, f := range Resolve(context.Background(), frames, Options{}).Functions {
		names = append(names, f.Name)
	}
	return names
}

const shop = `class Cart { total() { return this.items.map(/*a*/(item) => item, /*b*/(item) => item); } }
class Invoice { static total() {} }
exports.price = function () {};`

func TestNamesHoldNoPosition(t *testing.T) {
	want := []string{"shop.Cart.total", "shop.Cart.total.func2", "shop.Invoice.total", "shop.price"}
	for _, script := range []*Script{{URL: "file:///a/shop.js", Source: shop}, {URL: "https://cdn.test/shop-3f9a1c2e.js?v=2", Source: "\n\n  " + shop}} {
		got := namesOf(frameAt(script, "total", "Cart { total"), frameAt(script, "", "/*b*/"), frameAt(script, "total", "static total"), frameAt(script, "exports.price", "= function "))
		if !slices.Equal(got, want) {
			t.Errorf("%s gives %q", script.URL, got)
		}
	}
}

func TestFrameOfACollectedScriptIsPlacedOnlyByAUniqueName(t *testing.T) {
	script := &Script{URL: "file:///a/shop.js", Source: shop}
	lost := func(name string) Frame { return Frame{Script: script, Name: name, Line: -1, Column: -1} }
	got := Resolve(t.Context(), []Frame{lost("exports.price"), frameAt(script, "exports.price", "= function "), lost("total")}, Options{}).Functions
	if got[0] != got[1] || got[0].Line != 3 || got[2].Line != 0 {
		t.Errorf("got %+v", got)
	}
}

func TestFilesOfOneNameAreToldApartEvenIfOneIsNotSampled(t *testing.T) {
	billing, users := &Script{URL: "file:///app/billing/model.js", Source: "function load() {}"}, &Script{URL: "file:///app/users/model.js", Source: "function load() {} "}
	billing.Namesakes = []*Script{billing, users}
	both, alone := namesOf(frameAt(billing, "load", "load"), frameAt(users, "load", "load")), namesOf(frameAt(billing, "load", "load"))
	if !slices.Equal(both, []string{"billing.model.load", "users.model.load"}) || alone[0] != both[0] {
		t.Errorf("got %q, and alone %q", both, alone)
	}
}

func TestNamesAreUniqueInAnyOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var frames []Frame
		for _, url := range rapid.SliceOfDistinct(rapid.StringMatching(`http://h/([ab]/|node_modules/){0,3}(index|a|a_2)\.js`), rapid.ID).Draw(t, "urls") {
			script := &Script{URL: url, Remote: true}
			for line := range rapid.IntRange(1, 4).Draw(t, "functions") {
				frames = append(frames, Frame{Script: script, Name: rapid.SampledFrom([]string{"", "f", "f_2", "func1", "a.f"}).Draw(t, "name"), Line: line, Column: 5})
			}
		}
		names := namesOf(frames...)
		if len(slices.Compact(slices.Sorted(slices.Values(names)))) != len(frames) {
			t.Fatalf("some of %q are shared", names)
		}
		slices.Reverse(frames)
		reversed := namesOf(frames...)
		if slices.Reverse(reversed); !slices.Equal(names, reversed) {
			t.Fatalf("%q became %q", names, reversed)
		}
	})
}

func FuzzPathInAMapStaysInTheSourcesFolder(f *testing.F) {
	for _, source := range []string{"../../../../etc/cron.d/x", "/etc/passwd", `..\..\x.js`, "webpack:///../x", "file:///x", "C:/x", "%2e%2e/%2e%2e/x", "mine.js", ".git/hooks/x", "a\x00b", ".."} {
		f.Add(source)
	}
	f.Fuzz(func(t *testing.T, source string) {
		const text = "function f() {}"
		sourceMap, _ := json.Marshal(map[string]any{"version": 3, "sources": []string{source}, "sourcesContent": []string{text}, "mappings": "AAAA,UAAU"})
		script := &Script{URL: "http://h/app.js", Source: text, SourceMapURL: "app.js.map", Remote: true,
			Fetch: func(context.Context, string) ([]byte, error) { return sourceMap, nil }}
		root := t.TempDir()
		result := Resolve(t.Context(), []Frame{frameAt(script, "f", "function f")}, Options{Root: root})
		for name := range result.Sources {
			if !filepath.IsLocal(name) || !strings.HasPrefix(filepath.Clean(name), SourcesDir+"/") {
				t.Errorf("%q goes to %q", source, name)
			}
		}
		if warnings := WriteSources(root, result.Sources); len(warnings) > 0 {
			t.Errorf("%q: %q", source, warnings)
		}
		if saved, _ := os.ReadFile(filepath.Join(root, result.Functions[0].File)); len(result.Sources) > 0 && string(saved) != text {
			t.Errorf("%+v holds %q", result.Functions[0], saved)
		}
	})
}

func TestNoCopyIsNamedSoThatATestRunnerWouldRunIt(t *testing.T) {
	for name, want := range map[string]string{
		"src/cart.js": "src/cart.js", "latest/contest.js": "latest/contest.js",
		"cart.test.js": "cart.test.js.txt", "cart.spec.tsx": "cart.spec.tsx.txt", "test-cart.mjs": "test-cart.mjs.txt",
		"test/cart.js": "test/cart.js.txt", "__tests__/cart.js": "__tests__/cart.js.txt", "__mocks__/fs.js": "__mocks__/fs.js.txt",
	} {
		script := &Script{URL: "http://h/" + name, Source: "function f() {}", Remote: true}
		result := Resolve(t.Context(), []Frame{frameAt(script, "f", "function f")}, Options{Root: t.TempDir()})
		if got := result.Functions[0].File; got != SourcesDir+"/"+want || result.Sources[got] == nil {
			t.Errorf("%s is copied to %s", name, got)
		}
	}
}

func TestACompiledTwinDoesNotMatchWhatItsOriginalDoes(t *testing.T) {
	root := t.TempDir()
	if err := os.WriteFile(filepath.Join(root, "cart.e2e.js"), []byte("export {}"), 0o600); err != nil {
		t.Fatal(err)
	}
	twin := &file{at: locate("http://h/cart.e2e.js"), compiled: true, text: "exports = {}"}
	if got := newFilePlacer(root).place(twin); got != SourcesDir+"/cart.e2e.js.txt" {
		t.Errorf("it is copied to %s", got)
	}
}
