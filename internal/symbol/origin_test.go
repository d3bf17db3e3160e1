package symbol

import (
	"context"
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
)

func TestOriginIsTheSameBeforeAndAfterNaming(t *testing.T) {
	for url, want := range map[string]Origin{
		"file:///app/cart.js":                       Own,
		"http://localhost/node_modules.js":          Own,
		`C:\app\node_modules\axios\index.js`:        Library,
		"http://localhost:5173/@vite/client":        Library,
		"https://cdn.test/npm/vue@3.4.0/vue.min.js": Library,
		ActionURL:                                Action,
		"":                                       Action,
		"node:internal/timers":                   Runtime,
		OwnScheme + "actionCount":                Heapspy,
		"/cache/" + PreloadPrefix + "0a1b2c.cjs": Heapspy,
	} {
		frame := Frame{Script: &Script{URL: url}, Name: "run", Line: 3}
		named := Resolve(t.Context(), []Frame{frame}, Options{}).Functions[0]
		if OriginOfFrame(frame) != want || OriginOf(named) != want {
			t.Errorf("%s: got %d and, as %+v, %d; want %d", url, OriginOfFrame(frame), named, OriginOf(named), want)
		}
	}
}

func TestPackageOfURL(t *testing.T) {
	for url, want := range map[string]string{
		"/app/src/a.js": "",
		"/app/node_modules/a/node_modules/@scope/b/lib/b.js":                                     "@scope/b",
		"/app/node_modules/.pnpm/axios@1.15.1_debug@4.3.0/node_modules/axios/index.js":           "axios@1.15.1",
		"/app/node_modules/.pnpm/axios@1.15.1/node_modules/form-data/index.js":                   "form-data",
		"/app/node_modules/.pnpm/@scope+b@2.0.0-beta.3/node_modules/@scope/b/b.js":               "@scope/b@2.0.0-beta.3",
		"/app/.yarn/cache/@scope-b-npm-2.1.0-ab1f3c2d4e-10c0.zip/node_modules/@scope/b/index.js": "@scope/b@2.1.0",
		"http://localhost:5173/node_modules/.vite/deps/react-dom_client.js?v=1a2b":               "react-dom",
		"http://localhost:5173/node_modules/.vite/deps/@tanstack_react-query.js":                 "@tanstack/react-query",
		"http://localhost:5173/node_modules/.vite/deps/chunk-X7K2P9QA.js":                        UnknownPackage,
		"https://cdn.test/@scope/b@2.1.0/es2022/b.mjs":                                           "@scope/b@2.1.0",
	} {
		if got := PackageOfURL(url); got != want {
			t.Errorf("%s: got %q, want %q", url, got, want)
		}
	}
}

const libraryText = "function send() {}\n"

func installPackage(t *testing.T, text string) (root, script string) {
	t.Helper()
	root = t.TempDir()
	folder := filepath.Join(root, "node_modules", "axios")
	if err := os.MkdirAll(folder, 0o777); err != nil {
		t.Fatal(err)
	}
	for name, content := range map[string]string{"package.json": `{"version": "1.15.1"}`, "index.js": text} {
		if err := os.WriteFile(filepath.Join(folder, name), []byte(content), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	return root, filepath.Join(folder, "index.js")
}

func functionIn(t *testing.T, script *Script, root string) Function {
	frame := Frame{Script: script, Name: "send", Column: len("function send")}
	return Resolve(t.Context(), []Frame{frame}, Options{Root: root}).Functions[0]
}

// bundleOf is a page's script with an inline map. Fetching through that page fails the test.
func bundleOf(t *testing.T, source string, fields map[string]any) *Script {
	fields["version"], fields["mappings"] = 3, "AAAA,SAAS,IAAI"
	fields["sources"], fields["sourcesContent"] = []string{source}, []string{libraryText}
	encoded, _ := json.Marshal(fields)
	return &Script{
		URL: "https://shop.test/assets/main.js", Source: libraryText, SourceMapURL: "data:," + string(encoded), Remote: true,
		Fetch: func(_ context.Context, url string) ([]byte, error) {
			t.Errorf("the site was asked for %s", url)
			return nil, fs.ErrNotExist
		},
	}
}

func TestVersionComesFromBesideTheTextThatRan(t *testing.T) {
	root, script := installPackage(t, libraryText)
	upgraded, _ := installPackage(t, "function sendFaster() {}\n")
	throughTarget := func(_ context.Context, url string) ([]byte, error) {
		if url != "file:///srv/node_modules/axios/package.json" {
			return nil, fs.ErrNotExist
		}
		return []byte(`{"version": "0.27.2"}`), nil
	}
	inContainer := &Script{URL: "/srv/node_modules/axios/index.js", Source: libraryText, Remote: true, Fetch: throughTarget}
	bundle := bundleOf(t, "../../node_modules/axios/index.js", map[string]any{})
	for _, c := range []struct {
		name, root, want string
		script           *Script
	}{
		{"on disk", upgraded, "axios@1.15.1", &Script{URL: script}},
		{"in a container", upgraded, "axios@0.27.2", inContainer},
		{"bundled", root, "axios@1.15.1", bundle},
		{"bundled before an upgrade", upgraded, "axios", bundle},
	} {
		if got := functionIn(t, c.script, c.root).Package; got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}

func TestAMapsIgnoreListMakesALibrary(t *testing.T) {
	for field, want := range map[string]Origin{"ignoreList": Library, "x_google_ignoreList": Library, "x_other": Own} {
		function := functionIn(t, bundleOf(t, "../vendor/send.js", map[string]any{field: []int{0}}), "")
		if got := OriginOf(function); got != want {
			t.Errorf("%s: %+v has origin %d, want %d", field, function, got, want)
		}
	}
}
