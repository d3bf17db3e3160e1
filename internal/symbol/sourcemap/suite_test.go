package sourcemap

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

type suiteAction struct {
	ActionType                     string
	GeneratedLine, GeneratedColumn int32
	OriginalLine, OriginalColumn   *int32
	OriginalSource, MappedName     *string
	IntermediateMaps, Present      []string
}

// BenchmarkConformance runs TC39's source-map-tests from the checkout that SOURCE_MAP_TESTS names.
func BenchmarkConformance(b *testing.B) {
	dir := os.Getenv("SOURCE_MAP_TESTS")
	data, err := os.ReadFile(filepath.Join(dir, "source-map-spec-tests.json"))
	if err != nil {
		b.Fatalf("set SOURCE_MAP_TESTS to a checkout of tc39/source-map-tests: %v", err)
	}
	var suite struct {
		Tests []struct {
			Name, SourceMapFile string
			SourceMapIsValid    bool
			TestActions         []suiteAction
		}
	}
	if err := json.Unmarshal(data, &suite); err != nil {
		b.Fatal(err)
	}
	parse := func(name string) (*Map, error) {
		data, err := os.ReadFile(filepath.Join(dir, "resources", name))
		if err != nil {
			b.Fatal(err)
		}
		return Parse(data)
	}
	actions := 0
	for _, test := range suite.Tests {
		m, err := parse(test.SourceMapFile)
		if (err == nil) != test.SourceMapIsValid {
			b.Errorf("%s: valid is %t, but Parse says %v", test.Name, test.SourceMapIsValid, err)
			continue
		}
		for _, action := range test.TestActions {
			chain := []*Map{m}
			for _, name := range action.IntermediateMaps {
				next, err := parse(name)
				if err != nil {
					b.Fatal(err)
				}
				chain = append(chain, next)
			}
			if actions++; !action.holds(chain) {
				b.Errorf("%s: %s at %d:%d fails", test.Name, action.ActionType, action.GeneratedLine, action.GeneratedColumn)
			}
		}
	}
	b.ReportMetric(float64(len(suite.Tests)), "maps")
	b.ReportMetric(float64(actions), "checks")
}

func (a suiteAction) holds(chain []*Map) bool {
	last := chain[len(chain)-1]
	if a.ActionType == "checkIgnoreList" {
		return !slices.ContainsFunc(last.Sources, func(s Source) bool { return s.Ignored != slices.Contains(a.Present, s.URL) })
	}
	s := Segment{Original: Position{a.GeneratedLine, a.GeneratedColumn}}
	for _, m := range chain {
		var found bool
		if s, found = m.Lookup(s.Original); !found {
			return a.OriginalLine == nil
		}
	}
	same := func(want *string, got string) bool { return want == nil && got == "" || want != nil && *want == got }
	name := ""
	if s.Name >= 0 {
		name = last.Names[s.Name]
	}
	return a.OriginalLine != nil && s.Original == Position{*a.OriginalLine, *a.OriginalColumn} &&
		same(a.OriginalSource, last.Sources[s.Source].URL) && same(a.MappedName, name)
}
