package symbol

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/heapspy/heapspy/internal/dev/testkit"
	"github.com/heapspy/heapspy/internal/format/wasmbin"
)

func TestMapComment(t *testing.T) {
	for source, want := range map[string]string{
		"f()\n//# sourceMappingURL=a.map\r\n":                 "a.map",
		"f()\n//#sourceMappingURL=a.map":                      "a.map",
		"f()\n//@  sourceMappingURL=a.map\n/* a\n* b */ // c": "a.map",
		"f()/*# sourceMappingURL=a.map */ // c":               "a.map",
		"//# sourceMappingURL=data:,%7B'%7D":                  "data:,%7B'%7D",
		"//# sourceMappingURL=a.map\nf()":                     "",
		"//# sourceMappingURL=a.map\n/* a */ f() /* b */":     "",
		"f('//# sourceMappingURL=a.map');":                    "",
		"f('//# sourceMappingURL=data:,');":                   "",
		"sourceMappingURL=a.map":                              "",
		"":                                                    "",
	} {
		if got := mapComment(source); got != want {
			t.Errorf("%q gives %q, want %q", source, got, want)
		}
	}
}

func TestAMapIsNotLentToANamesakeWithoutText(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "orders")
	testkit.Must(t, os.Mkdir(dir, 0o700))
	testkit.WriteFile(t, dir, "index.js.map", `{"version":3,"sources":["C#/pricing.ts"],"names":[],"mappings":"AAAA,SAAS,CAAC"}`)
	frameIn := func(folder string) Frame {
		return Frame{Script: &Script{URL: "file:///gone/" + folder + "/index.js", Remote: true}, Name: "f", Column: 10}
	}
	got := Resolve(t.Context(), []Frame{frameIn("orders"), frameIn("billing")}, Options{MapDirs: []string{dir}})
	if !strings.HasSuffix(got.Functions[0].File, "pricing.ts") || !strings.HasSuffix(got.Functions[1].File, "index.js") ||
		!strings.Contains(strings.Join(got.Warnings, ""), "another script's") {
		t.Errorf("got %+v, with %q", got.Functions, got.Warnings)
	}

	testkit.WriteFile(t, dir, "index.js", "const another = 'text';")
	if got := Resolve(t.Context(), []Frame{frameIn("billing")}, Options{MapDirs: []string{dir}}); !strings.HasSuffix(got.Functions[0].File, "index.js") {
		t.Errorf("the map beside another text was used: %+v", got.Functions)
	}
}

func TestAWasmMapMustFitItsModule(t *testing.T) {
	for name, fits := range map[string]bool{"family.wasm": true, "game.wasm": false, "family-emmalloc.wasm": false} {
		data, err := os.ReadFile(testkit.Data("wasm", name))
		testkit.Must(t, err)
		parsed, err := wasmbin.Parse(data)
		testkit.Must(t, err)
		script := &Script{URL: testkit.Data("wasm", name), Wasm: true, SourceMapURL: "family.wasm.map", IsInstruction: parsed.IsInstruction}
		got := Resolve(t.Context(), []Frame{{Script: script, Name: "f"}}, Options{})
		if refused := strings.Contains(strings.Join(got.Warnings, ""), "another build"); refused == fits {
			t.Errorf("%s: %q", name, got.Warnings)
		}
	}
}
