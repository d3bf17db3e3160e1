package sourcemap

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func vlq(value int32) (text string) {
	rest := int64(value) << 1
	if value < 0 {
		rest = -rest | 1
	}
	for ; rest >= 32; rest >>= 5 {
		text += string(base64Digits[rest&31|32])
	}
	return text + string(base64Digits[rest])
}

// encode writes a map with three sources and three names.
func encode(segments []Segment) string {
	var mappings strings.Builder
	var last Segment
	for i, s := range segments {
		if lines := s.Generated.Line - last.Generated.Line; lines > 0 {
			mappings.WriteString(strings.Repeat(";", int(lines)))
			last.Generated.Column = 0
		} else if i > 0 {
			mappings.WriteString(",")
		}
		mappings.WriteString(vlq(s.Generated.Column - last.Generated.Column))
		if last.Generated = s.Generated; s.Source >= 0 {
			mappings.WriteString(vlq(s.Source-last.Source) + vlq(s.Original.Line-last.Original.Line) + vlq(s.Original.Column-last.Original.Column))
			last.Source, last.Original = s.Source, s.Original
		}
		if s.Name >= 0 {
			mappings.WriteString(vlq(s.Name - last.Name))
			last.Name = s.Name
		}
	}
	return fmt.Sprintf(`{"version":3,"sources":["a","b","c"],"names":["x","y","z"],"mappings":%q}`, mappings.String())
}

func randomSegments(t *rapid.T) (segments []Segment) {
	var at Position
	for range rapid.IntRange(0, 30).Draw(t, "count") {
		if lines := rapid.Int32Range(-4, 2).Draw(t, "lines"); lines > 0 {
			at = Position{Line: at.Line + lines}
		}
		s := Segment{Generated: at, Source: rapid.Int32Range(-1, 2).Draw(t, "source"), Name: -1}
		if s.Source >= 0 {
			s.Original = Position{rapid.Int32Min(0).Draw(t, "line"), rapid.Int32Min(0).Draw(t, "column")}
			s.Name = rapid.Int32Range(-1, 2).Draw(t, "name")
		}
		segments = append(segments, s)
		at.Column += rapid.Int32Range(1, 50).Draw(t, "width")
	}
	return segments
}

func TestDecodesWhatWasEncodedAndLooksItUp(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := randomSegments(t)
		m, err := Parse([]byte(encode(want)))
		if err != nil || !slices.Equal(m.Segments, want) {
			t.Fatalf("got %v, %v, want %v", m, err, want)
		}
		at := Position{rapid.Int32Range(0, 10).Draw(t, "line"), rapid.Int32Range(0, 200).Draw(t, "column")}
		covering := Segment{Source: -1}
		for _, s := range want {
			if s.Generated.Line == at.Line && s.Generated.Column <= at.Column {
				covering = s
			}
		}
		if got, ok := m.Lookup(at); ok != (covering.Source >= 0) || ok && got != covering {
			t.Fatalf("Lookup(%v) = %v, %t, want %v", at, got, ok, covering)
		}
	})
}

func TestSectionsAreShiftedAndJoined(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		first, second := randomSegments(t), randomSegments(t)
		const index = `{"version":3,"sections":[{"offset":{"line":0,"column":0},"map":%s},{"offset":{"line":100,"column":7},"map":%s}]}`
		m, err := Parse(fmt.Appendf(nil, index, encode(first), encode(second)))
		want := first
		for _, s := range second {
			if s.Generated.Line += 100; s.Generated.Line == 100 {
				s.Generated.Column += 7
			}
			if s.Source >= 0 {
				s.Source += 3
			}
			if s.Name >= 0 {
				s.Name += 3
			}
			want = append(want, s)
		}
		if err != nil || !slices.Equal(m.Segments, want) {
			t.Fatalf("got %v, %v, want %v", m, err, want)
		}
	})
}

const guarded = ")]}'\n" + `{"version":3,"sourceRoot":"lib","sources":["a.c",null,"http://h/b.c"],"sourcesContent":["int a;"],"ignoreList":[2],"mappings":"EAAA,FACA"}`

func TestSourcesAndOrder(t *testing.T) {
	m, err := Parse([]byte(guarded))
	if err != nil {
		t.Fatal(err)
	}
	if s := m.Sources; s[0].URL != "lib/a.c" || *s[0].Content != "int a;" || s[1] != (Source{}) || s[2] != (Source{URL: "http://h/b.c", Ignored: true}) {
		t.Errorf("sources are %+v", s)
	}
	if got := m.Between(Position{0, 0}, Position{0, 1}); len(got) != 1 || got[0].Original.Line != 1 {
		t.Errorf("the segment that was written second should come first, but Between gives %v", got)
	}
}

var invalid = map[string]string{
	`<!doctype html>`:                                               "not JSON",
	`{"version":2,"sources":[],"mappings":""}`:                      "version",
	`{"version":3,"sources":{},"mappings":""}`:                      "sources has the wrong type",
	`{"version":3,"sources":[]}`:                                    "mappings is missing",
	`{"version":3,"sources":["a"],"mappings":"AA"}`:                 "1, 4 or 5",
	`{"version":3,"sources":["a"],"mappings":"ACAA"}`:               "out of range",
	`{"version":3,"sources":["a"],"mappings":"D"}`:                  "out of range",
	`{"version":3,"sources":["a"],"mappings":"A!"}`:                 "base64",
	`{"version":3,"sources":["a"],"mappings":"g"}`:                  "cut short",
	`{"version":3,"sources":["a"],"mappings":"////////////A"}`:      "32 bits",
	`{"version":3,"sections":[{"offset":{"line":0,"column":0}}]}`:   "lacks its map",
	`{"version":3,"sources":["a"],"ignoreList":[1],"mappings":"A"}`: "ignoreList",
}

func TestInvalidMapsSayWhy(t *testing.T) {
	for text, want := range invalid {
		if _, err := Parse([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(guarded)
	f.Add(`{"version":3,"sections":[{"offset":{"line":1,"column":2},"map":{"version":3,"sources":["a"],"names":["n"],"mappings":"AAAAA;;C,CACC"}}]}`)
	for text := range invalid {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		m, err := Parse([]byte(text))
		if err != nil {
			return
		}
		for i, s := range m.Segments {
			if int(s.Source) >= len(m.Sources) || int(s.Name) >= len(m.Names) || i > 0 && m.Segments[i-1].Generated.compare(s.Generated) > 0 ||
				min(s.Generated.Line, s.Generated.Column, s.Original.Line, s.Original.Column) < 0 {
				t.Fatalf("segment %d is %+v", i, s)
			}
		}
	})
}

func TestASectionMayRunIntoTheNext(t *testing.T) {
	m, err := Parse([]byte(`{"version":3,"sections":[
{"offset":{"line":0,"column":0},"map":{"version":3,"sources":["a.js"],"mappings":"AAAA,YAAY"}},
{"offset":{"line":0,"column":10},"map":{"version":3,"sources":["b.js"],"mappings":"AAAA"}}]}`))
	if err != nil {
		t.Fatal(err)
	}
	for column, want := range map[int32]string{9: "a.js", 10: "b.js", 12: "b.js"} {
		if s, _ := m.Lookup(Position{0, column}); m.Sources[s.Source].URL != want {
			t.Errorf("column %d lies in %s", column, m.Sources[s.Source].URL)
		}
	}
}
