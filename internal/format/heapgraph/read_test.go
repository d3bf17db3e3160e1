package heapgraph

import (
	"bytes"
	"encoding/json"
	"io"
	"math"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
)

// anyLength draws numbers of every length in digits about equally often.
func anyLength(limit uint64) *rapid.Generator[uint64] {
	return rapid.Custom(func(t *rapid.T) uint64 {
		return rapid.Uint64Range(0, limit).Draw(t, "number") >> rapid.IntRange(0, 50).Draw(t, "shift")
	})
}

func TestReadGivesBackTheHeapInAnyLayout(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := drawHeap(t)
		for i := range m {
			m[i].Name, m[i].Size = rapid.String().Draw(t, "name"), anyLength(1<<46).Draw(t, "size")
			m[i].ID = uint32(anyLength(math.MaxUint32).Draw(t, "id"))
		}
		var source io.Reader = bytes.NewReader(m.encode(drawLayout(t)))
		if rapid.Bool().Draw(t, "trickles") {
			source = iotest.OneByteReader(source)
		}
		g, err := Read(source, 0)
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(m, modelOf(g)); diff != "" {
			t.Fatal(diff)
		}
	})
}

// checkWithAndWithoutVectors runs a property on the code for this processor, and on that for any.
func checkWithAndWithoutVectors(t *testing.T, property func(*rapid.T)) {
	defer func(had bool) { hasVectors = had }(hasVectors)
	rapid.Check(t, property)
	hasVectors = false
	rapid.Check(t, property)
}

func TestADamagedListIsReadAsEncodingJSONReadsIt(t *testing.T) {
	checkWithAndWithoutVectors(t, func(t *rapid.T) {
		text := encodeNumbers(rapid.SliceOfN(rapid.Uint64Range(1e3, 1e7), 200, 300).Draw(t, "numbers"), v8Layout.Separators)
		text[rapid.IntRange(1, len(text)-2).Draw(t, "at")] = rapid.SampledFrom([]byte(",,\n 7/:x\x00\xb5")).Draw(t, "byte")
		var got, want []uint64
		s := newScanner(bytes.NewReader(text))
		s.numbers(1, func(rows []uint64) error {
			got = append(got, rows...)
			return nil
		})
		// Zeros before a number do no harm, so the scanner takes them.
		err := json.Unmarshal(regexp.MustCompile(`([^\d])0+(\d)`).ReplaceAll(text, []byte("$1$2")), &want)
		if (err == nil) != (s.err == nil) || err == nil && !slices.Equal(got, want) {
			t.Fatalf("%v, against %v, on %q", s.err, err, text)
		}
	})
}

func TestNumbersAcrossBuffersAndCores(t *testing.T) {
	checkWithAndWithoutVectors(t, func(t *rapid.T) {
		some := rapid.SliceOfN(anyLength(rapid.SampledFrom([]uint64{9, 1e8, maxNumber}).Draw(t, "limit")), 1, 300).Draw(t, "numbers")
		times := 1
		if rapid.IntRange(0, 9).Draw(t, "length") == 5 {
			times = (localBatches*firstBatch + 2*relayedBatch) / len(some)
		}
		want := slices.Repeat(some, times)
		var got []uint64
		s := newScanner(bytes.NewReader(encodeNumbers(want, drawLayout(t).Separators)))
		s.numbers(len(some), func(rows []uint64) error {
			got = append(got, rows...)
			return nil
		})
		if s.err != nil || !slices.Equal(got, want) {
			t.Fatalf("read %d of %d numbers, or read them wrongly: %v", len(got), len(want), s.err)
		}
	})
}

func TestStringEscapes(t *testing.T) {
	long := strings.Repeat("x", bufferSize+1)
	for text, want := range map[string]string{
		`"\u00e9\ud83d\ude00\/\n"`: "é😀/\n", `"\ud83d alone"`: "\ufffd alone", `"` + long + `\""`: long[:maxStringKept],
	} {
		if s := newScanner(strings.NewReader(text)); string(s.text()) != want || s.err != nil {
			t.Errorf("%.40s is not read as %.40q: %v", text, want, s.err)
		}
	}
}

const (
	tinyMeta = `"meta":{"node_fields":["type","name","id","self_size","edge_count","trace_node_id","detachedness"],` +
		`"node_types":[["synthetic","object","native","closure"]],"edge_fields":["type","name_or_index","to_node"],` +
		`"edge_types":[["property","shortcut","internal"]],"location_fields":["object_index","script_id","line","column"],` +
		`"trace_function_info_fields":["function_id","name","script_name","script_id","line","column"],` +
		`"trace_node_fields":["id","function_info_index","count","size","children"],"sample_fields":["timestamp_us","last_assigned_id"]}`
	tiny = `{"snapshot":{` + tinyMeta + `,"node_count":3,"edge_count":2},"nodes":[0,0,1,0,1,0,0,1,1,3,10,1,2,0,2,2,5,20,0,0,2],` +
		`"edges":[1,1,7,0,1,14],"trace_function_infos":[0,0,0,0,0,0,1,1,0,4,2,3],"trace_tree":[1,0,0,0,[2,1,6,60,[]]],` +
		`"samples":[0,1,500,3],"locations":[7,4,1,2],"strings":["","Cart","<div id=a>"]}`
)

func TestReadTraceLocationsAndDetachedness(t *testing.T) {
	g := mustRead(t, []byte(tiny))
	want := Trace{
		Functions: []TraceFunction{{}, {"Cart", "", 4, 2, 3}},
		Calls:     []TraceCall{{1, -1, 0, 0, 0}, {2, 0, 1, 6, 60}},
		Ticks:     []Tick{{0, 1}, {500_000, 3}},
	}
	if diff := cmp.Diff(want, g.Trace()); diff != "" {
		t.Error(diff)
	}
	if at, _ := g.Location(1); at != (Location{4, 1, 2}) || g.TraceID(1) != 2 || g.Class(2) != "Detached <div>" {
		t.Errorf("location %v, trace %d, class %q", at, g.TraceID(1), g.Class(2))
	}
}

func TestANodeWhoseTypeIsNotListedIsUnknown(t *testing.T) {
	g := mustRead(t, []byte(strings.Replace(tiny, `,1,1,3,10,`, `,13,1,3,10,`, 1)))
	if a := g.Analyze(); a.Class(1) != "(unknown)" || a.Retained(1) != 30 || a.Class(2) != "Detached <div>" {
		t.Errorf("classes %q and %q, retained %d", a.Class(1), a.Class(2), a.Retained(1))
	}
}

// damages are changes to tiny, each with what the error must say.
var damages = []struct{ old, new, cause string }{
	{tiny, "", "empty"},
	{tiny, "[]", "where '{' should be"},
	{tiny, tiny + "x", "the end of the file"},
	{`0,1,14]`, `0,1,21]`, "edge 1 is out of range"},
	{`0,1,14]`, `0,1,13]`, "edge 1 is out of range"},
	{`0,1,14]`, `0,1,-7]`, "edge 1 is out of range"},
	{`0,1,14]`, `9,1,14]`, "type out of range"},
	{`0,1,14]`, `0,9,14]`, "refers to string 9"},
	{`0,1,14]`, `0,1]`, "last row"},
	{`0,1,14]`, `0,1,1.4]`, "where ']' should be"},
	{`0,1,14]`, `0,1,99999999999999999999999]`, "too large"},
	{`"node_count":3`, `"node_count":1000000000`, "claims 1000000000 nodes"},
	{`"edge_count":2`, `"edge_count":1000000000`, "claims 1000000000 edges"},
	{`"node_count":3`, `"node_count":99999999999`, "the limit is"},
	{`"node_count":3`, `"node_count":2`, "more than the 2 nodes"},
	{`[0,0,1,0,1,`, `[0,0,1,0,5,`, "own 6 edges"},
	{`[0,0,1,0,1,`, `[0,0,1,-1,1,`, "size out of range"},
	{`"self_size"`, `"weight"`, `no field "self_size"`},
	{`"strings"`, `"words"`, `no "strings"`},
	{`"samples"`, `"edges"`, "twice"},
	{`"Cart"`, `"\x41   "`, "an escape"},
	{`[7,4,1,2]`, `[70,4,1,2]`, "location is out of range"},
	{`[0,1,500,3]`, `[500,3,0,1]`, "out of order"},
	{`[2,1,6,60,[]]`, `[2,9,6,60,[]]`, "out of range"},
	{`[2,1,6,60,[]]`, `[2,1]`, "incomplete"},
	{`"trace_tree":`, `"trace_tree":` + strings.Repeat("[", 2000), "nest more than"},
	{`"trace_tree":`, `"other":` + strings.Repeat(`{"a":[`, 1000), "nest more than"},
}

func TestReadNamesWhatIsWrongInLittleMemory(t *testing.T) {
	for _, d := range damages {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := Read(strings.NewReader(strings.Replace(tiny, d.old, d.new, 1)), 0)
		runtime.ReadMemStats(&after)
		if err == nil || !strings.Contains(err.Error(), d.cause) {
			t.Errorf("%.50q: got %v, want %q", d.new, err, d.cause)
		}
		if used := after.TotalAlloc - before.TotalAlloc; used > 8<<20 {
			t.Errorf("%.50q took %d bytes", d.new, used)
		}
	}
}

func TestEveryTruncationIsAnError(t *testing.T) {
	for length := 1; length < len(tiny); length++ {
		if _, err := Read(strings.NewReader(tiny[:length]), 0); err == nil || !strings.Contains(err.Error(), "ends early") {
			t.Fatalf("cut at %d: %v", length, err)
		}
	}
}

// endless repeats a text for ever.
type endless struct {
	text string
	at   int
}

func (e *endless) Read(p []byte) (int, error) {
	n := copy(p, e.text[e.at:])
	e.at = (e.at + n) % len(e.text)
	return n, nil
}

func TestEndlessInputEnds(t *testing.T) {
	for start, filler := range map[string]string{`"nodes":[`: "0,", `"edges":[`: "0,", `"strings":[`: " ", `"trace_tree":`: "[", `"locations":[`: "9"} {
		head := tiny[:strings.Index(tiny, start)+len(start)]
		if _, err := Read(io.MultiReader(strings.NewReader(head), &endless{text: strings.Repeat(filler, 4096)}), 0); err == nil {
			t.Errorf("no error for endless %q after %s", filler, start)
		}
	}
}

// The strings make this stream long, as they cost least to write. make bench reads one that is all graph.
func TestReadPastFourGigabytes(t *testing.T) {
	head, tail, _ := strings.Cut(tiny, `"nodes"`)
	item := `"` + strings.Repeat("x", 4093) + `",`
	const length = 1<<32 + 4096
	_, err := Read(io.MultiReader(strings.NewReader(head+`"other":[`), io.LimitReader(&endless{text: item}, length),
		strings.NewReader(`0],"nodes"`+tail+"!")), length)
	if at := int64(len(tiny)+len(`"other":[0],`)) + length; err == nil || !strings.Contains(err.Error(), "byte "+strconv.FormatInt(at, 10)+" is '!'") {
		t.Errorf("want the stray byte at %d, got %v", at, err)
	}
}

// FuzzRead puts every question to whatever the reader accepts.
func FuzzRead(f *testing.F) {
	f.Add([]byte(tiny))
	f.Add(heldSessions().encode(v8Layout))
	for _, d := range damages {
		f.Add([]byte(strings.Replace(tiny, d.old, d.new, 1)))
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		g, err := Read(bytes.NewReader(file), int64(len(file)))
		if err != nil {
			return
		}
		a, inventory := g.Analyze(), g.Inventory()
		checkTotals(t, a)
		a.Why(a.Members(func(string) bool { return true }), 5)
		a.Holders(5)
		a.DetachedDOM(5)
		a.Duplicates(5)
		a.Survivors(inventory, inventory)
		if changes, _ := Compare(inventory, inventory); len(changes) > 0 {
			t.Errorf("a snapshot differs from itself: %v", changes)
		}
	})
}
