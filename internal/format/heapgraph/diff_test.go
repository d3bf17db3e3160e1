package heapgraph

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
)

// A life is an object, and the snapshots from born to died that have it.
type life struct {
	class      string
	size       uint64
	born, died int
}

func (l life) in(snapshot int) bool { return l.born <= snapshot && snapshot <= l.died }

// snapshotOf numbers objects by their birth, as V8 does. shift stands for another process's ids.
func snapshotOf(t rapid.TB, lives []life, snapshot int, shift uint32) *Graph {
	m, _, global := newRealm()
	for i := range 30 {
		m.object(global, "builtin", string(rune('a'+i)), 8)
	}
	for i, l := range lives {
		if l.in(snapshot) {
			n := m.object(global, "item", l.class, l.size)
			(*m)[n].ID = uint32(1001 + 1000*l.born + 2*i)
		}
	}
	for i := range *m {
		(*m)[i].ID += shift
	}
	return m.graph(t)
}

func TestCompareAndSurvivorsFollowEachObject(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		lives := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) life {
			born := rapid.IntRange(0, 2).Draw(t, "born")
			return life{rapid.SampledFrom([]string{"A", "B", "C"}).Draw(t, "class"), rapid.Uint64Range(1, 99).Draw(t, "size"), born, rapid.IntRange(born, 2).Draw(t, "died")}
		}), 0, 40).Draw(t, "lives")
		wantChanges, wantSurvivors := map[string]Change{}, map[string]Amount{}
		for _, l := range lives {
			plus := func(a Amount, counts bool) Amount {
				return Amount{a.Count + oneIf(counts), a.Bytes + l.size*uint64(oneIf(counts))}
			}
			c := wantChanges[l.class]
			wantChanges[l.class] = Change{
				Name: l.class, Old: plus(c.Old, l.in(0)), New: plus(c.New, l.in(1)), Added: plus(c.Added, l.born == 1), Removed: plus(c.Removed, l.died == 0),
			}
			if l.born == 1 && l.in(2) {
				wantSurvivors[l.class] = plus(wantSurvivors[l.class], true)
			}
		}
		for class, c := range wantChanges {
			if c.Added.Count+c.Removed.Count == 0 {
				delete(wantChanges, class)
			}
		}

		first, second := snapshotOf(t, lives, 0, 0).Inventory(), snapshotOf(t, lives, 1, 0).Inventory()
		changes, paired := Compare(first, second)
		gotChanges, gotSurvivors := map[string]Change{}, map[string]Amount{}
		for _, c := range changes {
			gotChanges[c.Name] = c
		}
		for _, class := range snapshotOf(t, lives, 2, 0).Analyze().Survivors(first, second) {
			gotSurvivors[class.Name] = class.Amount
		}
		if diff := cmp.Diff(wantChanges, gotChanges) + cmp.Diff(wantSurvivors, gotSurvivors); diff != "" || !paired {
			t.Fatalf("paired: %t\n%s", paired, diff)
		}

		changes, paired = Compare(first, snapshotOf(t, lives, 1, 2).Inventory())
		for _, c := range changes {
			if want := wantChanges[c.Name]; c != (Change{Name: c.Name, Old: want.Old, New: want.New}) {
				t.Fatalf("between two processes: %+v, want the totals of %+v", c, want)
			}
		}
		if paired {
			t.Fatal("the objects of two processes were paired")
		}
	})
}
