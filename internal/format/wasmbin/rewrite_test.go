package wasmbin

import (
	"bytes"
	"errors"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/heapspy/heapspy/internal/dev/testkit"
)

type failer interface {
	Helper()
	Fatalf(string, ...any)
}

func fixture(t failer, name string) []byte {
	t.Helper()
	data, err := os.ReadFile(testkit.Data("wasm", name+".wasm"))
	if err != nil {
		t.Fatalf("%v", err)
	}
	return data
}

func parsed(t failer, data []byte) *Module {
	t.Helper()
	m, err := Parse(data)
	if err != nil {
		t.Fatalf("%v", err)
	}
	return m
}

// wabt runs one of wabt's tools on input. A refusal is the error; a missing tool fails the test.
func wabt(t failer, input []byte, tool string, args ...string) ([]byte, error) {
	t.Helper()
	var complaint bytes.Buffer
	cmd := exec.Command(tool, append(args, "--enable-threads", "--enable-exceptions", "--enable-tail-call", "--enable-multi-memory", "--enable-memory64", "-")...)
	cmd.Stdin, cmd.Stderr = bytes.NewReader(input), &complaint
	out, err := cmd.Output()
	if _, refused := errors.AsType[*exec.ExitError](err); refused {
		return nil, errors.New(complaint.String())
	} else if err != nil {
		t.Fatalf("%v", err)
	}
	return out, nil
}

func assemble(t failer, text string) []byte {
	t.Helper()
	data, err := wabt(t, []byte(text), "wat2wasm", "--debug-names", "--output=-")
	if err != nil {
		t.Fatalf("%v\n%s", err, text)
	}
	return data
}

// checkRewrite holds for any bytes: nothing panics, and a valid module is either refused, or stays
// valid and keeps its imports and its exports. It reports whether a valid module was rewritten.
func checkRewrite(t failer, data []byte, o Options) bool {
	t.Helper()
	m, err := Parse(data)
	if err != nil {
		return false
	}
	m.Layout()
	for i := range m.functions {
		m.PassesOn(i)
	}
	r, err := m.Rewrite(o)
	if err != nil {
		return false
	}
	if _, err := wabt(t, data, "wasm-validate"); err != nil {
		return false
	}
	if _, err := wabt(t, r.Bytes, "wasm-validate"); err != nil {
		t.Fatalf("the rewritten module is not valid: %v", err)
	}
	after := parsed(t, r.Bytes)
	imports := func(m *Module) []byte {
		if r := m.section(sectionImport, ""); r != nil {
			return r.data[r.at:]
		}
		return nil
	}
	own := slices.DeleteFunc(slices.Clone(after.exports), func(e export) bool { return strings.HasPrefix(e.name, "heapspy:") })
	if !bytes.Equal(imports(m), imports(after)) || !slices.Equal(own, m.exports) {
		t.Fatalf("the imports or the exports have changed: %v, then %v", m.exports, own)
	}
	return true
}

func TestRealModulesStayValid(t *testing.T) {
	files, _ := filepath.Glob(testkit.Data("wasm", "*.wasm"))
	for _, file := range append(files, testkit.Path("node_modules", "sql.js", "dist", "sql-wasm.wasm")) {
		data, err := os.ReadFile(file)
		testkit.Must(t, err)
		for _, live := range []bool{false, true} {
			refused := live && filepath.Base(file) == "threads.wasm"
			if checkRewrite(t, data, Options{TrackFrees: live, Malloc: []string{"pool_take"}, Free: []string{"pool_give"}}) == refused {
				t.Errorf("%s, tracking frees %t: refused is not %t", file, live, refused)
			}
		}
	}
}

func TestAnyLayoutOfSectionsStaysValid(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		some := func(label string, parts ...string) string {
			return strings.Join(rapid.SliceOfN(rapid.SampledFrom(parts), 0, 4).Draw(t, label), "\n")
		}
		text := "(module " +
			some("imports", `(import "a" "f" (func (param f64)))`, `(import "a" "t" (table 1 funcref))`, `(import "a" "g" (global (mut i32)))`) +
			rapid.SampledFrom([]string{`(import "a" "m" (memory 1))`, `(memory 1 9)`, `(memory 1) (memory 2)`}).Draw(t, "memory") +
			some("before", `(table 3 externref)`, `(global i64 (i64.const -1))`, `(data (i32.const 1024) "x")`, `(tag (param i32))`,
				`(func (drop (memory.grow (i32.const 1))))`, `(func (result v128) (v128.const i32x4 64 0 64 0))`,
				`(func (try (do (drop (call $malloc (i32.const 64)))) (catch_all)))`, `(func (result i32) (return_call $malloc (i32.const 1)))`,
				`(func (block (br_table 0 0 (i32.const 64))) (memory.fill (i32.const 0) (i32.const 64) (i32.const 0)))`) +
			`(func $malloc (param i32) (result i32) (memory.grow (local.get 0))) (func $free (param i32))` +
			rapid.SampledFrom([]string{"", `(func $calloc (param i32 i32) (result i32) (i32.const 8))`, `(func $realloc (param i32 i32) (result i32) (local.get 0))`,
				`(func $posix_memalign (param i32 i32 i32) (result i32) (i32.const 0))`, `(export "take" (func $malloc))`, `(func $go) (start $go)`}).Draw(t, "after") + ")"
		if !checkRewrite(t, assemble(t, text), Options{TrackFrees: rapid.Bool().Draw(t, "live")}) {
			t.Fatalf("it was not rewritten:\n%s", text)
		}
	})
}

func TestDamagedModulesAreRefusedOrStayValid(t *testing.T) {
	seeds := [][]byte{fixture(t, "grow"), fixture(t, "pool"), fixture(t, "family-emmalloc")}
	rapid.Check(t, func(t *rapid.T) {
		data := slices.Clone(rapid.SampledFrom(seeds).Draw(t, "module"))
		for range rapid.IntRange(1, 3).Draw(t, "changes") {
			data[rapid.IntRange(len(header), len(data)-1).Draw(t, "at")] = rapid.Byte().Draw(t, "byte")
		}
		checkRewrite(t, data, Options{TrackFrees: true, Malloc: []string{"pool_take"}, Free: []string{"pool_give"}})
	})
}

func FuzzRewrite(f *testing.F) {
	for _, name := range []string{"grow", "pool", "family-emmalloc-stripped", "family-stripped"} {
		f.Add(fixture(f, name), true)
	}
	f.Fuzz(func(t *testing.T, data []byte, live bool) {
		checkRewrite(t, data, Options{TrackFrees: live, Malloc: []string{"pool_take"}, Free: []string{"pool_give"}})
	})
}

func TestRefusals(t *testing.T) {
	const family = `(func $malloc (param i32) (result i32) (i32.const 8)) (func $free (param i32))`
	twice, err := parsed(t, fixture(t, "game")).Rewrite(Options{})
	testkit.Must(t, err)
	unknown := bytes.Replace(assemble(t, `(module (memory 1) (func nop nop nop)`+family+`)`), []byte{1, 1, 1, opEnd}, []byte{1, 0xff, 1, opEnd}, 1)
	for why, data := range map[string][]byte{
		"no memory":           assemble(t, `(module `+family+`)`),
		"64-bit":              assemble(t, `(module (memory i64 1) `+family+`)`),
		"no allocator":        fixture(t, "pool"),
		"threads share":       fixture(t, "threads"),
		"free was not found":  assemble(t, `(module (memory 1) (func $malloc (param i32) (result i32) (i32.const 8)))`),
		"already":             twice.Bytes,
		"unknown instruction": unknown,
	} {
		if _, err := parsed(t, data).Rewrite(Options{TrackFrees: true}); err == nil || !strings.Contains(err.Error(), why) {
			t.Errorf("want a refusal with %q, got %v", why, err)
		}
	}
}

func TestFingerprintsFindWhatNamesFind(t *testing.T) {
	for _, name := range []string{"game", "family", "family-emmalloc"} {
		m := parsed(t, fixture(t, name))
		byName := m.findAllocator().entries
		for i := range m.functions {
			m.functions[i].name, m.functions[i].export = "", ""
		}
		m.exports = nil
		found := m.findAllocator()
		if !found.has(allocates) || !found.has(frees) {
			t.Errorf("%s: malloc or free is missing from %v", name, slices.Sorted(maps.Keys(found.entries)))
		}
		for index, e := range found.entries {
			if e != byName[index] {
				t.Errorf("%s: function %d is %+v by its code and %+v by its name", name, index, e, byName[index])
			}
		}
	}
	want := map[int]entry{18: {role: allocates}, 19: {role: frees}, 21: {role: disposes}}
	if diff := cmp.Diff(want, parsed(t, fixture(t, "game-stripped")).findAllocator().entries, cmp.AllowUnexported(entry{})); diff != "" {
		t.Error(diff)
	}
}

func TestLayouts(t *testing.T) {
	for name, want := range map[string][2]int64{
		"game": {512 << 20, 256 << 10}, "game-stripped": {512 << 20, 256 << 10}, "family-stripped": {512 << 20, 64 << 10},
		"leak-rust": {0, 1 << 20}, "leak-rust-stripped": {0, 1 << 20}, "grow": {64 << 20, 0},
	} {
		if l := parsed(t, fixture(t, name)).Layout(); l.Maximum != want[0] || l.StackSize != want[1] {
			t.Errorf("%s: got %+v, want a maximum and a stack of %v", name, l, want)
		}
	}
}

func TestReadable(t *testing.T) {
	for mangled, want := range map[string]string{
		"_ZN12TextureCache4loadEi":                    "TextureCache::load(int)",
		`TextureCache::load\28int\29`:                 "TextureCache::load(int)",
		"_ZN4leak4undo8remember17h0123456789abcdefE":  "leak::undo::remember",
		"_RNvNtCs1234_4leak4undo8remember":            "leak::undo::remember",
		"std::__2::vector<int>::grow[abi:ne200100]()": "std::__2::vector<int>::grow()",
	} {
		if got := Readable(mangled); got != want {
			t.Errorf("%s reads %q, want %q", mangled, got, want)
		}
	}
}
