package leak

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/heapspy/heapspy/internal/mask"
	"github.com/heapspy/heapspy/internal/symbol"
)

func ownCallAt(name, line string) TracedFrame {
	call := &symbol.Call{Line: 7, FirstLine: 7, Lines: []string{line}}
	return TracedFrame{Function: Function{Name: "app." + name, File: "app.js", Line: 5}, Call: call}
}

func libraryCall(member string, siblings ...string) TracedFrame {
	function := Function{Name: "lib." + member, File: "node_modules/lib/index.js", Package: "lib@1.0.0"}
	return TracedFrame{Function: function, Call: &symbol.Call{Member: member, Siblings: siblings}}
}

func TestReleaseNamesOnlyAMethodThatEndsWhatTheProgramHas(t *testing.T) {
	rendersOwnRoot := ownCallAt("open", "root.render(view);")
	rendersOwnRoot.Call.Earlier = "function open() { const root = createRoot(host); root."
	deep := []TracedFrame{libraryCall("constructor", "destroy"), libraryCall("c"), libraryCall("b"), libraryCall("a")}
	for name, c := range map[string]struct {
		frames []TracedFrame
		want   *Release
	}{
		"a constructor": {
			[]TracedFrame{libraryCall("constructor", "update", "close"), libraryCall("connect"), ownCallAt("f", "const client = connect();")},
			&Release{Method: "close", Variable: "client"},
		},
		"a function of one line": {
			[]TracedFrame{libraryCall("constructor", "close"), ownCallAt("open", "const open = (url) => new Client(url);")},
			&Release{Method: "close"},
		},
		"an inverse": {
			[]TracedFrame{libraryCall("addHook", "removeHook"), ownCallAt("f", "app.addHook(g);")},
			&Release{Method: "removeHook", Undoes: "addHook"},
		},
		"a fresh object":         {[]TracedFrame{libraryCall("render", "unmount"), rendersOwnRoot}, &Release{Method: "unmount", Variable: "root"}},
		"a shared object":        {[]TracedFrame{libraryCall("emit", "disconnect"), ownCallAt("f", "socket.emit(price);")}, nil},
		"the library's own part": {append(deep, ownCallAt("f", "const data = a();")), nil},
		"no inverse":             {[]TracedFrame{libraryCall("set", "clear"), ownCallAt("f", "cache.set(k, v);")}, nil},
	} {
		if diff := cmp.Diff(c.want, Trace{Frames: c.frames}.release()); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestAnonymousFunctionIsToldByWhatItIsGivenTo(t *testing.T) {
	for lead, want := range map[string]string{
		"  useEffect(":                 "the callback of useEffect",
		"app.get('/items/:id', ":       "the callback of app.get('/items/:id')",
		"<Button id={id} onClick={":    "the onClick handler",
		"    .then(":                   "the callback of then",
		"const all = [first, second, ": "",
	} {
		if got := roleOfFunction(lead); got != want {
			t.Errorf("%q gives %q", lead, got)
		}
	}
}

func TestQuotedSourceHasNoSecretAndKeepsItsCode(t *testing.T) {
	frame := ownCallAt("f", `pool.add(connect("postgres://ada:hunter2@db/app", { password: "swordfish", owner: 'ada@example.com' }));`)
	source := SummarizeTraces([]Trace{{Frames: []TracedFrame{frame}}}, mask.Policy{}).Insertions[0].Calls[0].Source[0]
	for _, secret := range []string{"hunter2", "swordfish", "ada@example.com"} {
		if strings.Contains(source, secret) || !strings.HasPrefix(source, "pool.add(connect(") {
			t.Errorf("the source is %s", source)
		}
	}
}

func leakMadeBy(makers ...string) []Site {
	s := Site{Verdict: Growing, Bytes: 1000, PerCycle: new(100.0), Function: Function{Name: "app." + makers[0], File: "app.js"}}
	for _, name := range makers {
		s.makers = append(s.makers, Maker{Function: Function{Name: "app." + name, File: "app.js"}, Samples: 100})
	}
	return []Site{s}
}

func TestCallInAnEarlierTaskLeadsOnlyIfItMadePartOfTheLeak(t *testing.T) {
	starter := ownCallAt("open", "root.render(view);")
	starter.IsEarlier = true
	insertions := SummarizeTraces([]Trace{{Frames: []TracedFrame{libraryCall("subscribe"), starter}}}, mask.Policy{}).Insertions

	lead := leadWithAdder(leakMadeBy("render", "open"), insertions)[0]
	if lead.Name != "app.open" || lead.Line != 5 || lead.Adder().Line != 7 || lead.MadeBy.Name != "app.render" {
		t.Errorf("the function that made the root should lead: %+v", lead)
	}
	lead = leadWithAdder(leakMadeBy("render"), insertions)[0]
	if lead.Name != "app.render" || lead.Adder() != nil || lead.HolderOwner != "lib@1.0.0" {
		t.Errorf("a click that only set off a render should not lead: %+v", lead)
	}
}

func TestOneCallIntoALibraryIsOneLeakHoweverManyHoldersItFills(t *testing.T) {
	through := func(frames ...TracedFrame) []Site {
		return leadWithAdder(leakMadeBy("f"), SummarizeTraces([]Trace{{Frames: frames}}, mask.Policy{}).Insertions)
	}
	own := ownCallAt("f", "compile(schema);")
	first, second := through(libraryCall("cache"), own), through(libraryCall("scope"), own)
	if !isSameLeak(&first[0], &second[0]) {
		t.Fatal("they are two leaks")
	}
	if joined := joinLeaks(first, second); len(joined) != 1 || joined[0].Bytes != 2000 || joined[0].Rate() != 200 {
		t.Errorf("joined, they are %+v", joined)
	}
	if first, second := through(own), through(own); isSameLeak(&first[0], &second[0]) {
		t.Error("two holders that the program fills itself are one leak")
	}
}

func TestEntryThatAFrameworkAddsIsLedByWhatRanJustBefore(t *testing.T) {
	trace := Trace{Frames: []TracedFrame{libraryCall("insert")}}
	for _, name := range []string{"Row", "openEditor", "onClick"} {
		trace.Recent = append(trace.Recent, Function{Name: "app." + name, File: "app.js"})
	}
	insertions := SummarizeTraces([]Trace{trace}, mask.Policy{}).Insertions
	for maker, want := range map[string]string{"openEditor": "app.openEditor", "elsewhere": "app.Row"} {
		if lead := leadWithAdder(leakMadeBy(maker), insertions)[0]; lead.Name != want {
			t.Errorf("with %s as its maker, %s leads", maker, lead.Name)
		}
	}
}
