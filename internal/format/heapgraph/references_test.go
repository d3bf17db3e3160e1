package heapgraph

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
)

// drawObjects draws plain objects that the root reaches, with cycles and with several edges between two of them.
func drawObjects(t *rapid.T) model {
	m := newModel()
	count := rapid.IntRange(2, 25).Draw(t, "objects")
	for n := 1; n < count; n++ {
		m.object(Node(rapid.IntRange(max(0, n-4), n-1).Draw(t, "holder")), "a", "A", rapid.Uint64Range(1, 99).Draw(t, "size"))
	}
	anyObject := rapid.IntRange(1, count-1)
	for range rapid.IntRange(0, count).Draw(t, "more edges") {
		kind := rapid.SampledFrom([]EdgeType{PropertyEdge, PropertyEdge, WeakEdge}).Draw(t, "edge")
		m.link(Node(anyObject.Draw(t, "from")), kind, "b", Node(anyObject.Draw(t, "to")))
	}
	return *m
}

func (m model) liveBytes() (bytes uint64) {
	for n := range m.reach([]Node{Root}, func(_ Node, e modelEdge) bool { return e.Type != WeakEdge }) {
		bytes += m[n].Size
	}
	return bytes
}

func TestFreedIsWhatDiesWithoutTheReference(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := drawObjects(t)
		a := m.graph(t).Analyze()
		for n := range Node(len(m)) {
			for i, freed := range a.Freed(a.g.References(n)) {
				cut := slices.Clone(m)
				cut[n].Edges = slices.Delete(slices.Clone(m[n].Edges), i, i+1)
				if want := m.liveBytes() - cut.liveBytes(); freed != want {
					t.Fatalf("edge %d of node %d frees %d, want %d", i, n, freed, want)
				}
			}
		}
	})
}

func TestRetainersAreAllTheReferencesTurnedRound(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := drawObjects(t)
		a := m.graph(t).Analyze()
		want := map[Node][]Reference{}
		for n := range Node(len(m)) {
			for _, r := range a.g.References(n) {
				want[r.To] = append(want[r.To], r)
			}
		}
		for n := range Node(len(m)) {
			if got := a.Chains().Retainers(n); !slices.Equal(got, want[n]) {
				t.Fatalf("node %d has the retainers %v, want %v", n, got, want[n])
			}
			for _, below := range a.Dominated(n) {
				if dominator, _ := a.Dominator(below); dominator != n {
					t.Fatalf("node %d is below %d, and its dominator is %d", below, n, dominator)
				}
			}
		}
	})
}

func TestACollectionHoldsItsEntriesItself(t *testing.T) {
	const emptyMapTable = 8 * (2 + 3 + 2*7) // two buckets
	m, _, global := newRealm()
	users := m.object(global, "users", "Map", 32)
	table := m.add(users, InternalEdge, "table", Array, "", emptyMapTable)
	m.add(table, InternalEdge, "5", String, "pat@example.com", 24)
	user := m.add(table, InternalEdge, "6", Object, "User", 40)
	list := m.object(global, "list", "Array", 32)
	item := m.add(list, ElementEdge, "0", Object, "Item", 16)
	m.link(m.add(list, InternalEdge, "elements", Array, "(object elements)", 24), InternalEdge, "0", item)
	a := m.graph(t).Analyze()
	for n, want := range map[Node]string{user: `Map get("<email>") frees 40`, item: "Array [0] frees 16"} {
		retainers := a.Chains().Retainers(n)
		got := fmt.Sprint(a.Class(retainers[0].From), " ", a.g.ShownReference(retainers[0]), " frees ", a.Freed(retainers)[0])
		if len(retainers) != 1 || got != want {
			t.Errorf("%d retainers, the first %q; want only %q", len(retainers), got, want)
		}
	}
}

func TestContainingFindsWhatASearchOfEachStringDoes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		texts := rapid.SliceOf(rapid.StringMatching(`[ab]{0,4}`)).Draw(t, "texts")
		wanted := rapid.StringMatching(`[ab]{1,3}`).Draw(t, "wanted")
		// A long one starts a new chunk.
		texts = slices.Insert(texts, len(texts)/2, strings.Repeat("c", chunkMask-rapid.IntRange(0, 8).Draw(t, "room")))
		var table stringTable
		for _, text := range texts {
			table.add([]byte(text))
		}
		found := table.containing(wanted)
		for i, text := range texts {
			if found.has(uint32(i)) != strings.Contains(text, wanted) {
				t.Fatalf("string %d, %.10q, is misjudged", i, text)
			}
		}
	})
}

func TestKeysAndStringsAreMaskedUnlessShown(t *testing.T) {
	const token = "q7Rz2KfB9xWm4TnV8cLh3JdY"
	m, _, global := newRealm()
	tenants := m.object(global, "tenants", "Object", 32)
	m.object(tenants, token, "Tenant", 1<<20)
	m.object(m.object(global, "copy", "Object", 32), token, "Copy", 8)
	byName := m.object(global, "byName", "Index", 32)
	var user Node
	names := strings.Fields("ann ben carl dan eve fred gene hal lena mark")
	for i := range 100 {
		user = m.object(byName, names[i%10]+names[i/10], "User", 8)
	}
	password := m.add(user, PropertyEdge, "password", String, "open sesame", 24)
	copied := m.add(global, PropertyEdge, "last", String, "open sesame", 24)
	header := m.add(global, PropertyEdge, "header", ConsString, "(concatenated string)", 32)
	m.add(header, InternalEdge, "first", String, "id "+token[:5], 24)
	m.add(header, InternalEdge, "second", String, token[5:], 24)

	shown := func(showKeys bool) string {
		g := m.graph(t)
		g.Mask.ShowKeys = showKeys
		a := g.Analyze()
		duplicates, _ := a.Duplicates(1)
		return fmt.Sprint(a.Class(tenants), a.Holders(1)[0].Words, a.Flame().Frames, a.Why([]Node{user}, 1).Commonest[0].Words,
			g.ShownText(password, 99), g.ShownText(copied, 99), duplicates[0].Text, g.ShownText(header, 12))
	}
	masked, whole := shown(false), shown(true)
	for secret, shape := range map[string]string{token[:9]: "<token> (Tenant)", "sesame": "<secret>", "markmark": "<key> (User)"} {
		if strings.Contains(masked, secret) || !strings.Contains(masked, shape) || !strings.Contains(whole, secret) {
			t.Errorf("want %s in place of %s, but only by default:\n%s\n%s", shape, secret, masked, whole)
		}
	}
}

func TestGrownHoldersNeedNoIDs(t *testing.T) {
	heap := func(size int) *ChainIndex {
		m, _, global := newRealm()
		m.add(global, InternalEdge, "code", Code, "", uint64(size)<<20)
		m.object(global, "steady", "Cache", 1<<20)
		table := m.add(m.object(global, "sessions", "Map", 32), InternalEdge, "table", Array, "", 0)
		link := m.object(global, "history", "Link", 100)
		for i := range 100 * size {
			m.object(m.add(table, InternalEdge, strconv.Itoa(i), Object, "Session", 100), "cart", "Cart", 900)
			link = m.object(link, "next", "Link", 100)
		}
		// A fourth socket is not why the sockets hold more.
		sockets := m.object(global, "sockets", "Array", 32)
		for i := range 2 + size {
			backlog := m.object(m.add(sockets, ElementEdge, strconv.Itoa(i), Object, "Socket", 0), "backlog", "Array", 0)
			m.add(backlog, InternalEdge, "elements", Array, "", uint64(size*size*size)*1000)
		}
		return m.graph(t).IndexChains()
	}
	var got []string
	for _, h := range heap(2).GrownHolders(heap(1).ChainTree, 10) {
		got = append(got, fmt.Sprint(h.Words, " ", h.Bytes, " ", h.Entries, " ", h.Class))
	}
	want := []string{
		"[global sessions (Map)] 100000 100 Session",
		"[global sockets (Array) Socket backlog (Array)] 29000 0 ",
		"[global history (Link)] 10000 100 Link",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
