package wasm

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/heapspy/heapspy/internal/dev/testkit"
	"github.com/heapspy/heapspy/internal/mask"
	"github.com/heapspy/heapspy/internal/symbol"
)

func loaded(t *testing.T, name string) *loadedModule {
	t.Helper()
	data, err := os.ReadFile(testkit.Data("wasm", name))
	testkit.Must(t, err)
	m := &loadedModule{ready: make(chan struct{}), name: name, script: &symbol.Script{}}
	New(Options{Interval: 1, Live: true}, nil).prepare(m, moduleInfo{Bytes: data})
	close(m.ready)
	return m
}

// callOf finds a function of a module by its name.
func callOf(t *testing.T, m *loadedModule, name string) call {
	t.Helper()
	for index := range 1000 {
		if m.parsed.FunctionName(index) == name {
			return call{frame{Wasm: true, Index: index}, m}
		}
	}
	t.Fatalf("%s has no %s", m.name, name)
	return call{}
}

func TestAStackStartsAtTheAllocatorsCaller(t *testing.T) {
	m := loaded(t, "game.wasm")
	load := callOf(t, m, "TextureCache::load(int)")
	inAllocator := call{frame{Wasm: true}, m}
	for !inAllocator.isInAllocator() {
		inAllocator.Index++
	}
	if got := withoutAllocator([]call{inAllocator, load, inAllocator}); !slices.Equal(got, []call{load, inAllocator}) {
		t.Errorf("got %+v", got)
	}
	if got := withoutAllocator([]call{inAllocator}); len(got) != 1 {
		t.Error("a stack lost its only frame")
	}
}

func TestTheCallerOfAGrowthIsOutsideTheAllocator(t *testing.T) {
	for want, stack := range map[string][]string{
		"Level::load()": {"growMemory", "sbrk", "dlmalloc", "operator new(unsigned long)", "Level::load()", "main"},
		"resize":        {"resize", "main"},
		"":              {"dlmalloc"},
	} {
		if got := callerIn(stack); got != want {
			t.Errorf("%q gives %q", stack, got)
		}
	}
}

func TestFunctionsOfTwoModulesNeverShareAName(t *testing.T) {
	var n namer
	first, second := callOf(t, loaded(t, "game.wasm"), "Level::load()"), callOf(t, loaded(t, "game.wasm"), "Level::load()")
	unseen := call{frame: frame{Wasm: true, URL: "wasm://wasm/1", Name: "$func7", Index: 7}}
	var got []string
	for _, c := range []call{first, second, first, unseen} {
		got = append(got, n.frame(c).Name)
	}
	if want := []string{"Level::load()", "Level::load().2", "Level::load()", "module.wasm-function[7]"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestAModuleIsFoundOnDiskByItsBytes(t *testing.T) {
	dir := t.TempDir()
	loader := filepath.Join(dir, "app.js")
	testkit.WriteFile(t, dir, "app.wasm", "older")
	testkit.WriteFile(t, dir, ".cache/engine.wasm", "bytes")
	want := testkit.WriteFile(t, dir, "lib/engine.wasm", "bytes")
	if got := findFile(loader, moduleInfo{Size: 5, Bytes: []byte("bytes")}); got != want {
		t.Errorf("got %q", got)
	}
	if got := findFile(loader, moduleInfo{Size: 5, Bytes: []byte("other")}); got != "" {
		t.Errorf("another module was taken for %q", got)
	}
}

func TestALabelIsFreeAgainOnceItsMemoryHasGone(t *testing.T) {
	tracker := New(Options{}, nil)
	f := &follower{Tracker: tracker}
	tracker.followers = []*follower{f}
	r := f.realm("a", 1)
	labels := func(numbers ...int) (labels []string) {
		m := message{Complete: true}
		for _, number := range numbers {
			m.Heaps = append(m.Heaps, heapReading{Number: number})
		}
		f.takeHeaps(r, m)
		for _, number := range numbers {
			labels = append(labels, f.labelOf(r.heaps[number]))
		}
		return labels
	}
	got := slices.Concat(labels(1, 2), labels(2, 3))
	if want := []string{"memory", "memory #2", "memory #2", "memory"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestAHeartbeatKeepsTheLastWalk(t *testing.T) {
	f := &follower{Tracker: New(Options{}, nil)}
	r := f.realm("a", 1)
	f.takeHeaps(r, message{Heaps: []heapReading{{Size: 1, TriedWalk: true, Walk: &walk{InUse: 7}}}})
	f.takeHeaps(r, message{Heaps: []heapReading{{Size: 2}}})
	if h := r.heaps[0]; h.Size != 2 || h.Walk == nil {
		t.Errorf("got %+v", h)
	}
	f.takeHeaps(r, message{Heaps: []heapReading{{TriedWalk: true}}})
	if r.heaps[0].Walk != nil {
		t.Error("a walk that failed shows the figures of the one before")
	}
}

func TestTheMapShowsAnyUseOfACell(t *testing.T) {
	w := walk{Start: 200, CellSize: 100, Cells: []int{-1, -1, 100, 50, 1, 0, -1}}
	if got := w.cellMap(); got != "ss9510." {
		t.Errorf("got %q", got)
	}
}

func TestSamplesMustAddUpToTheWalk(t *testing.T) {
	const mib = 1 << 20
	w := walk{InUse: 100 * mib, Blocks: 1000}
	for estimate, want := range map[float64]bool{100 * mib: true, 90 * mib: true, 50 * mib: false, 200 * mib: false} {
		if w.agreesWith(estimate, 64<<10) != want {
			t.Errorf("%.0f MiB: want %t", estimate/mib, want)
		}
	}
}

func TestTheBrowsersBreakdownIsMasked(t *testing.T) {
	entry := measuredPart{Attribution: []struct{ URL, Scope string }{{"https://shop.test/?token=abc", "Window"}}}
	if got := entry.part(mask.Policy{}).Name; got != "Window https://shop.test/?token=<secret>" {
		t.Errorf("got %q", got)
	}
}
