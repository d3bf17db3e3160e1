package leak

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// model is a program's heap: a module whose variables hold lists of entries, by id.
type model struct {
	names   []string
	entries map[string][]uint32
	// linked lists hold each entry by the one before it.
	linked bool
	lastID uint32
}

const entrySize, payloadSize = 40, 1000

func newModel(names ...string) *model {
	return &model{names: names, entries: map[string][]uint32{}, lastID: 1000}
}

func (m *model) add(name string, count int) {
	for range count {
		m.lastID += 2
		m.entries[name] = append(m.entries[name], m.lastID)
	}
}

func (s *survey) put(o object) uint32 {
	index := uint32(len(s.objects))
	s.objects, s.byID = append(s.objects, o), append(s.byID, uint64(o.id)<<32|uint64(index))
	return index
}

func (m *model) survey() *survey {
	s := &survey{}
	put := func(id, holder uint32, label word, class string, size uint32, r role) uint32 {
		return s.put(object{id: id, holder: holder, label: label, class: wordOf(class), shape: wordOf(class), size: size, role: r})
	}
	module := put(1, nobody, wordOf("module"), "Module", 64, plain)
	for i, name := range m.names {
		holder, label := put(uint32(2+i), module, wordOf(name), "Array", 32, collection), unnamed
		for _, id := range m.entries[name] {
			entry := put(id, holder, label, "Entry", entrySize, plain)
			put(id+1, entry, wordOf("payload"), "Payload", payloadSize, plain)
			if m.linked {
				holder, label = entry, wordOf("next")
			}
		}
	}
	slices.Sort(s.byID)
	return s
}

// suspectsOf runs thirty cycles, and gives the steady suspects.
func (m *model) suspectsOf(cycle func()) (*atlas, []suspect) {
	var surveys []*survey
	for at := 1.0; at <= 30; at++ {
		if cycle(); slices.Contains(thirtyCycles.at, at) {
			surveys = append(surveys, m.survey())
		}
	}
	a := newAtlas(surveys)
	return a, slices.DeleteFunc(a.suspects(thirtyCycles), func(s suspect) bool { return s.course != steady })
}

func TestOnlyTheLeakBesideAFullCacheIsSuspect(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := newModel("cache", "leak")
		m.linked = rapid.Bool().Draw(t, "linked")
		size, turnover, leaked := rapid.IntRange(1, 500).Draw(t, "size"), rapid.IntRange(0, 50).Draw(t, "turnover"), rapid.IntRange(0, 20).Draw(t, "leaked")
		stride := rapid.IntRange(0, 97).Draw(t, "stride between evictions")
		m.add("cache", size)
		a, found := m.suspectsOf(func() {
			for i := range turnover {
				m.entries["cache"] = slices.Delete(m.entries["cache"], i*stride%size, i*stride%size+1)
				m.add("cache", 1)
			}
			m.add("leak", leaked)
		})
		if len(found) != min(leaked, 1) {
			t.Fatalf("suspects: %+v", found)
		}
		for _, s := range found {
			above := &a.places[s.place]
			for above.label != wordOf("leak") && above.parent != 0 {
				above = &a.places[above.parent]
			}
			if want := 18 * leaked; above.label != wordOf("leak") || s.entries != want || s.bytes != float64(want*(entrySize+payloadSize)) {
				t.Fatalf("%+v, want %d entries under leak", s, want)
			}
		}
	})
}

func TestEntriesThatMoveAreNoLeak(t *testing.T) {
	m := newModel("waiting", "done")
	m.add("waiting", 400)
	if _, found := m.suspectsOf(func() {
		m.entries["done"], m.entries["waiting"] = append(m.entries["done"], m.entries["waiting"][:10]...), m.entries["waiting"][10:]
	}); len(found) > 0 {
		t.Errorf("suspects: %+v", found)
	}
}

func TestALeakIsFoundThoughIDsStartAfresh(t *testing.T) {
	var surveys []*survey
	for k, at := range thirtyCycles.at {
		m := newModel("leak")
		m.lastID += uint32(k % 2)
		m.add("leak", 5*int(at))
		surveys = append(surveys, m.survey())
	}
	a := newAtlas(surveys)
	if found := a.suspects(thirtyCycles); a.knowsAges || len(found) != 1 || found[0].entries != 90 || found[0].course != steady {
		t.Errorf("knows ages: %v; suspects: %+v", a.knowsAges, found)
	}
}

func TestADetourInOneSnapshotChangesNoCount(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := newModel("leak", "detour")
		odd := thirtyCycles.at[rapid.IntRange(0, len(thirtyCycles.at)-2).Draw(t, "snapshot with a shorter path")]
		cycle := 0.0
		_, found := m.suspectsOf(func() {
			m.entries["leak"], m.entries["detour"] = append(m.entries["leak"], m.entries["detour"]...), nil
			m.add("leak", 5)
			if cycle++; cycle == odd {
				m.entries["leak"], m.entries["detour"] = nil, m.entries["leak"]
			}
		})
		if len(found) != 1 || found[0].entries != 90 || found[0].bytes != 90*(entrySize+payloadSize) {
			t.Fatalf("suspects: %+v", found)
		}
	})
}

func TestLayoutThatChangesItsHolderHidesNoNodes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var surveys []*survey
		for _, at := range thirtyCycles.at {
			s, byRoot := &survey{}, rapid.Bool().Draw(t, "layout is reached from the root")
			root := s.put(object{id: 1, holder: nobody, label: wordOf("html"), shape: inDocument})
			for n := range 10 * uint32(at) {
				node := s.put(object{id: 100 + 3*n, holder: root, label: inDocument, shape: inDocument, size: 100})
				s.put(object{id: 101 + 3*n, holder: node, shape: wordOf("rare data"), size: 8, role: store})
				if byRoot {
					node = root
				}
				s.put(object{id: 102 + 3*n, holder: node, shape: wordOf("layout"), size: 1000, role: store})
			}
			surveys = append(surveys, s)
		}
		found := newAtlas(surveys).suspects(thirtyCycles)
		if len(found) != 1 || found[0].entries != 180 || found[0].bytes != 180*108 && found[0].bytes != 180*1108 {
			t.Fatalf("want 180 nodes, with all of their layout or none: %+v", found)
		}
	})
}
