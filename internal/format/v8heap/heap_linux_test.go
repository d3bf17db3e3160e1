package v8heap

import (
	"encoding/binary"
	"errors"
	"io"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/heapspy/heapspy/internal/format/heapgraph"
	"github.com/heapspy/heapspy/internal/format/memimage"
)

func TestLiveSamplesAreTiedToTheirObjects(t *testing.T) {
	s := newSpecimen(t)
	g := s.heap.Graph
	var tied int
	for _, sample := range s.heap.Samples {
		if g.Type(sample.Node) != heapgraph.Object || g.Name(sample.Node) != "Kept" {
			continue
		}
		tied++
		if !slices.Contains(s.ordinals, sample.Ordinal) {
			t.Errorf("V8 does not blame keep for the sample %d", sample.Ordinal)
		}
	}
	// The function's few other samples are of its bytecode and its feedback.
	if tied < 50 || tied < len(s.ordinals)*3/4 {
		t.Errorf("%d samples are tied to a Kept, of the %d that V8 gives to keep", tied, len(s.ordinals))
	}
}

func TestStackIsARootAndGarbageIsLeftOut(t *testing.T) {
	g := newSpecimen(t).heap.Graph
	// A register of the running function may still have the last Dropped.
	if kept, dropped := len(objectsNamed(g, "Kept")), len(objectsNamed(g, "Dropped")); kept != 500 || dropped > 1 {
		t.Errorf("%d Kept and %d Dropped", kept, dropped)
	}
	chains := g.Analyze().Why(objectsNamed(g, "OnStack"), 1).Commonest
	if len(chains) != 1 || !slices.Equal(chains[0].Words, []string{"a running function", "OnStack"}) {
		t.Errorf("OnStack is held by %+v", chains)
	}
}

func TestNumbersAndPositions(t *testing.T) {
	heap := newSpecimen(t).heap
	cache := objectsNamed(heap.Graph, "Memo")[0]
	entries, _ := heap.Graph.Child(cache, heapgraph.PropertyEdge, "entries")
	got := []map[string]float64{heap.Numbers(cache), heap.Numbers(entries), heap.Numbers(heapgraph.Root)}
	if diff := cmp.Diff([]map[string]float64{{"#max": 500, "ratio": 0.25, "é世🙂": 1}, {"length": 1}, {}}, got); diff != "" {
		t.Error(diff)
	}
	place, _ := heap.Graph.Location(cache)
	url, line, column, ok := heap.Position(int(place.ScriptID), 3)
	if !ok || !strings.HasSuffix(url, "sampled.js") || line != 0 || column != 3 {
		t.Errorf("the third character is at %s:%d:%d", url, line, column)
	}
}

func TestUnknownBuildIsRefused(t *testing.T) {
	s := newSpecimen(t)
	for name, change := range map[string]func(symbol string, value int32) int32{
		"no symbols":     func(string, int32) int32 { return 0 },
		"a later V8":     replacing("Version6major_", func(int32) int32 { return 99 }),
		"small pointers": replacing("v8dbg_TaggedSize", func(int32) int32 { return 4 }),
		"a missing type": replacing("v8dbg_type_JSWeakMap__", func(int32) int32 { return 0 }),
		"a stale offset": replacing("SharedFunctionInfo__name_or_scope_info", func(at int32) int32 { return at + wordSize }),
	} {
		symbols := maps.Clone(s.symbols)
		for symbol, value := range symbols {
			symbols[symbol] = change(symbol, value)
		}
		l, err := newLayout(symbols)
		if err == nil {
			isolate := *s.isolate
			isolate.layout = l
			_, err = isolate.Graph()
		}
		if !errors.Is(err, ErrLayout) && (name != "a stale offset" || !errors.Is(err, ErrTorn)) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func replacing(part string, change func(int32) int32) func(string, int32) int32 {
	return func(symbol string, value int32) int32 {
		if strings.Contains(symbol, part) {
			return change(value)
		}
		return value
	}
}

func setWord(image *memimage.Image, address, word uint64) {
	if held := image.Held(address); len(held) >= wordSize {
		binary.LittleEndian.PutUint64(held, word)
	}
}

// move does what a collection does first: it copies objects, and leaves their new addresses in place of their maps.
func (s *specimen) move(image *memimage.Image, pointers []uint64) {
	space := memimage.Region{Start: 1 << 56}
	for _, pointer := range pointers {
		setWord(image, pointer-strongTag, space.End())
		space.Data = append(space.Data, s.heap.walker.object(pointer).fields...)
	}
	image.Regions = append(image.Regions, space)
}

func TestTornCopyIsNeverAccepted(t *testing.T) {
	s := newSpecimen(t)
	values := s.values()
	rapid.Check(t, func(t *rapid.T) {
		image, pointer := s.clone(), rapid.SampledFrom(values).Draw(t, "object")
		switch rapid.SampledFrom([]string{"moved", "not yet written", "overwritten", "page missing"}).Draw(t, "fault") {
		case "moved":
			s.move(image, []uint64{pointer})
		case "not yet written":
			setWord(image, pointer-strongTag, 0)
		case "overwritten":
			setWord(image, pointer-strongTag, rapid.SampledFrom(values).Draw(t, "with"))
		case "page missing":
			image.Regions = slices.DeleteFunc(image.Regions, func(r memimage.Region) bool { return r.Start < pointer && pointer < r.End() })
		}
		if _, err := s.isolate.In(image).Graph(); !errors.Is(err, ErrTorn) {
			t.Fatalf("got %v", err)
		}
	})
}

func TestCoreFromInsideACollectionGivesTheSameHeap(t *testing.T) {
	s := newSpecimen(t)
	want := census(s.heap.Graph)
	var movable []uint64
	for n := range heapgraph.Node(s.heap.Graph.NodeCount()) {
		pointer := s.heap.walker.pointerTo(n)
		// Read-only objects stay, and so does a map of maps.
		if o := s.heap.walker.object(pointer); o.isJavaScript() || o.has(formContext) || o.is("Map") && o.number(mapTypeAt, 2) > int(s.isolate.layout.jsProxy) {
			movable = append(movable, pointer)
		}
	}
	for _, every := range []int{1, 2, 7, 1000} {
		var moved []uint64
		for chunk := range slices.Chunk(movable, every) {
			moved = append(moved, chunk[0])
		}
		image := s.clone()
		image.Frozen = true
		s.move(image, moved)
		heap, err := s.isolate.In(image).Graph()
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(want, census(heap.Graph)); diff != "" {
			t.Errorf("with one object in %d moved:\n%s", every, diff)
		}
	}
}

// census counts the nodes of each class, their bytes and their edges.
func census(g *heapgraph.Graph) map[string][3]int {
	counts := map[string][3]int{}
	for n := range heapgraph.Node(g.NodeCount()) {
		first, end := g.EdgeRange(n)
		c := counts[g.Class(n)]
		counts[g.Class(n)] = [3]int{c[0] + 1, c[1] + int(g.SelfSize(n)), c[2] + int(end-first)}
	}
	return counts
}

// A damage overwrites one word of a real heap: of a live object, or else anywhere in a region.
type damage struct {
	Target, Source uint16
	Word           uint8
	Kind           uint8
	Value          uint64
}

func (s *specimen) expectSurvives(t interface{ Fatalf(string, ...any) }, damages []damage, frozen bool) {
	image, w := s.clone(), s.heap.walker
	image.Frozen = frozen
	pointerTo := func(n uint16) uint64 { return w.pointerTo(heapgraph.Node(int(n) % s.heap.Graph.NodeCount())) }
	for _, d := range damages {
		const kinds = 5
		start := pointerTo(d.Target) - strongTag
		offset := uint64(d.Word) * wordSize % uint64(max(len(w.object(start+strongTag).fields), 1))
		if d.Kind/kinds%4 == 0 {
			start, offset = image.Regions[int(d.Target)%len(image.Regions)].Start, uint64(d.Word)*wordSize
		}
		source := pointerTo(d.Source)
		words := [kinds]uint64{d.Value, d.Value << 32, source, source - strongTag, w.object(source).word(0)}
		setWord(image, start+offset, words[d.Kind%kinds])
	}
	heap, err := s.isolate.In(image).Graph()
	if err != nil {
		if !errors.Is(err, ErrTorn) && !errors.Is(err, ErrLayout) {
			t.Fatalf("an error of no known kind: %v", err)
		}
		return
	}
	heap.Graph.Analyze().Holders(3)
	if err := heap.Graph.Write(io.Discard); err != nil {
		t.Fatalf("%v", err)
	}
}

func TestDamagedHeapGivesAGraphOrAnError(t *testing.T) {
	s := newSpecimen(t)
	rapid.Check(t, func(t *rapid.T) {
		s.expectSurvives(t, rapid.SliceOfN(rapid.Make[damage](), 1, 8).Draw(t, "damages"), rapid.Bool().Draw(t, "frozen"))
	})
}

func FuzzGraph(f *testing.F) {
	s := newSpecimen(f)
	f.Add([]byte("\x10\x27\x20\x4e\x01\x06\xff\xff\xff\x7f\x00\x00\x00\x00"), false)
	f.Fuzz(func(t *testing.T, data []byte, frozen bool) {
		damages := make([]damage, len(data)/binary.Size(damage{}))
		_, _ = binary.Decode(data, binary.LittleEndian, damages)
		s.expectSurvives(t, damages, frozen)
	})
}
