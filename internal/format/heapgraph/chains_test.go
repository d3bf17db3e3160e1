package heapgraph

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
)

func expectWords(t *testing.T, words []string, want string) {
	t.Helper()
	if got := strings.Join(words, " → "); got != want {
		t.Errorf("the chain is %q, want %q", got, want)
	}
}

func why(a *Analysis, class string) Chains {
	return a.Why(a.Members(func(name string) bool { return name == class }), 10)
}

// heldSessions has five Sessions in a Map, two under ids as keys, and one that the program has dropped.
// Weak edges and the inspector offer a shorter way to each.
func heldSessions() model {
	m, gcRoots, global := newRealm()
	inspector := m.add(gcRoots, ElementEdge, "2", Synthetic, "(Global handles)", 0)
	session := func(from Node, kind EdgeType, label string) {
		n := m.add(from, kind, label, Object, "Session", 40)
		m.add(n, PropertyEdge, "agent", String, "Mozilla", 24)
		m.link(global, WeakEdge, "target", n)
		m.link(inspector, InternalEdge, "7 / DevTools console", n)
	}
	table := m.add(m.object(global, "sessions", "Map", 32), InternalEdge, "table", Array, "", 100)
	for i := range 5 {
		session(table, InternalEdge, strconv.Itoa(i))
	}
	byUser := m.object(global, "byUser", "Index", 32)
	session(byUser, PropertyEdge, "user101")
	session(byUser, PropertyEdge, "user102")
	session(global, WeakEdge, "dropped")
	return *m
}

func TestWhyGroupsChainsAndSkipsWeakEdgesAndTheInspector(t *testing.T) {
	chains := why(heldSessions().graph(t).Analyze(), "Session")
	if chains.Total != 2 || chains.Unheld != 1 || chains.Commonest[0].Count != 5 || chains.Commonest[1].Count != 2 {
		t.Fatalf("%+v", chains)
	}
	expectWords(t, chains.Commonest[0].Words, "global → sessions (Map) → Session")
	expectWords(t, chains.Commonest[1].Words, "global → byUser (Index) → Session")
}

func TestAWeakMapsValueBelongsToItsKey(t *testing.T) {
	m, _, global := newRealm()
	table := m.add(m.object(global, "notes", "WeakMap", 32), InternalEdge, "table", Array, "", 100)
	key := m.object(m.object(m.object(global, "app", "App", 8), "view", "View", 8), "user", "User", 8)
	name := fmt.Sprintf("1 / part of key (User @%d) -> value (Note @99) pair in WeakMap (table @%d)", (*m)[key].ID, (*m)[table].ID)
	m.link(key, InternalEdge, name, m.add(table, InternalEdge, name, Object, "Note", 500))
	a := m.graph(t).Analyze()
	if a.Retained(key) != 508 {
		t.Errorf("the key retains %d", a.Retained(key))
	}
	expectWords(t, why(a, "Note").Commonest[0].Words, "global → app (App) → view (View) → user (User) → its value in a WeakMap (Note)")
}

func TestALastingKeyIsNoWayIntoALeakedWeakMap(t *testing.T) {
	m, _, global := newRealm()
	key := m.object(global, "path", "Module", 8)
	sandbox := m.object(m.object(m.object(global, "agent", "Agent", 8), "listeners", "List", 8), "sandbox", "Sandbox", 8)
	table := m.add(m.object(sandbox, "copies", "WeakMap", 32), InternalEdge, "table", Array, "", 100)
	name := fmt.Sprintf("1 / part of key (Module @%d) -> value (Copy @99) pair in WeakMap (table @%d)", (*m)[key].ID, (*m)[table].ID)
	value := m.add(table, InternalEdge, name, Object, "Copy", 8)
	m.link(key, InternalEdge, name, value)
	m.link(value, PropertyEdge, "owner", sandbox)
	expectWords(t, m.graph(t).Paths().Words(sandbox), "global → agent (Agent) → listeners (List) → sandbox (Sandbox)")
}

func TestAnExportedVariableHasItsName(t *testing.T) {
	m, _, global := newRealm()
	module := m.add(global, InternalEdge, "extension", Hidden, "system / SourceTextModule", 8)
	cell := m.add(m.add(module, InternalEdge, "cells", Array, "", 8), InternalEdge, "0", Hidden, "system / Cell", 8)
	names := m.add(module, InternalEdge, "names", Array, "", 8)
	m.add(names, InternalEdge, "3", String, "bus", 8)
	m.link(names, InternalEdge, "4", cell)
	value := m.add(cell, InternalEdge, "value", Object, "Bus", 8)
	expectWords(t, m.graph(t).Paths().Words(value), "global → bus (Bus)")
}

func TestDuplicates(t *testing.T) {
	worst, wasted := heldSessions().graph(t).Analyze().Duplicates(5)
	if len(worst) != 1 || worst[0].Text != "Mozilla" || worst[0].Copies != 8 || wasted != 7*24 {
		t.Fatalf("%d bytes in %+v", wasted, worst)
	}
	expectWords(t, worst[0].Words, "global → sessions (Map) → Session → agent (string)")
}

func TestTheGlobalObjectIsAHolderOnlyOfMoreThanTheRuntime(t *testing.T) {
	for size, want := range map[uint64]string{1 << 10: "global → cache (Map)", 100 << 10: "global"} {
		m, _, global := newRealm()
		m.object(global, "cache", "Map", 1<<20)
		for i := range 2000 {
			m.object(global, fmt.Sprint("item", i), "Item", size)
		}
		expectWords(t, m.graph(t).Analyze().Holders(5)[0].Words, want)
	}
}

func TestAnAvoidedNodeExplainsOnlyWhatNothingElseHolds(t *testing.T) {
	m, _, global := newRealm()
	reloader := m.object(global, "hot", "Reloader", 8)
	shared := m.object(reloader, "modules", "Shared", 8)
	alone := m.object(reloader, "history", "History", 8)
	m.link(m.object(m.object(global, "app", "App", 8), "view", "View", 8), PropertyEdge, "model", shared)
	paths := m.graph(t).PathsAvoiding(map[Node]bool{reloader: true})
	expectWords(t, paths.Words(shared), "global → app (App) → view (View) → model (Shared)")
	expectWords(t, paths.Words(alone), "global → hot (Reloader) → history (History)")
}
