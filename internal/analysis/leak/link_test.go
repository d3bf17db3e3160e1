package leak

import (
	"maps"
	"math"
	"testing"

	"pgregory.net/rapid"

	"github.com/heapspy/heapspy/internal/symbol"
	"github.com/heapspy/heapspy/internal/symbol/stacks"
)

func TestALeakIsLinkedToItsStackBesideACacheOfLikeObjects(t *testing.T) {
	const interval, leaker, cacher = 256, stacks.Stack(1), stacks.Stack(2)
	rapid.Check(t, func(t *rapid.T) {
		size := 8 * rapid.Uint32Range(2, 500).Draw(t, "words")
		leaked := float64(rapid.IntRange(3, 200).Draw(t, "leaked"))
		cached := leaked * float64(rapid.IntRange(3, 50).Draw(t, "times as many cached"))
		bins, streams := map[bin]amount{}, map[stream]float64{}
		for cohort := uint8(1); cohort < maxLooks; cohort++ {
			kind := trait{cohort, sampleSize(float64(size), interval)}
			bins[bin{suspect: 1, cohort: cohort, size: size}] = amount{count: leaked, bytes: leaked * kind.size}
			bins[bin{cohort: cohort, size: size}] = amount{count: cached, bytes: cached * kind.size}
			streams[stream{leaker, kind}], streams[stream{cacher, kind}] = leaked, cached
		}
		got := link(bins, streams, 2, interval)[1]
		if total := got.total().count; got[leaker].count < 0.9*total || math.Abs(total/(3*leaked)-1) > 0.05 {
			t.Fatalf("%+v, want %v samples of stack %d", got, 3*leaked, leaker)
		}
	})
}

func TestACallbackIsBlamedOnTheFunctionAroundIt(t *testing.T) {
	const library, render, effect, callback = stacks.Stack(1), stacks.Stack(2), stacks.Stack(3), stacks.Stack(4)
	n := names{
		library: {{Name: "react.createElement", File: "/app/node_modules/react/index.js"}},
		render:  {{Name: "app.Table", File: "/app/app.js"}}, effect: {{Name: "app.useSize", File: "/app/app.js"}},
		callback: {{Name: "app.useSize.onResize", File: "/app/app.js"}},
	}
	c := &caseFile{
		Holding: Holding{Kind: Listener}, closure: callback, minified: map[string]stacks.Stack{"f": callback},
		makers: tally{library: {count: 90, bytes: 9000}, render: {count: 9, bytes: 900}, effect: {count: 2, bytes: 100}},
		purity: map[stacks.Stack]float64{library: 1, render: 1, effect: 1},
	}
	lead := n.sharesOf(c)[0].site
	if n.annotate(c, lead); lead.Name != "app.useSize" || c.Callback.Name != "app.useSize.onResize" || c.OriginalNames["f"] != "onResize" {
		t.Errorf("%+v, %+v", lead, c.Holding)
	}
}

func TestOnlyWhatIsSurelyHeldIsAPlateau(t *testing.T) {
	const cache, leaked, garbage, chance = stacks.Stack(1), stacks.Stack(2), stacks.Stack(3), stacks.Stack(4)
	n := names{}
	for stack, name := range map[stacks.Stack]string{cache: "app.cache", leaked: "app.leaked", garbage: "app.garbage", chance: "app.chance"} {
		n[stack] = []*symbol.Function{{Name: name, File: "/app/app.js"}}
	}
	large := amount{count: 32, bytes: 1 << 20}
	tr := &tracker{
		early: []*look{{live: map[string]tally{jsHeap: {cache: large, garbage: large, chance: {count: 2, bytes: 65 << 10}}}}},
		looks: []*look{{}, {live: map[string]tally{jsHeap: {leaked: large}}}},
	}
	got := tr.held(n, n.bySite(tally{garbage: {count: 900, bytes: 100 << 20}}), map[stacks.Stack]bool{leaked: true})
	if want := n.bySite(tally{cache: large}); !maps.Equal(got, want) {
		t.Errorf("%v, want %v", got, want)
	}
}

func TestWhoIsBlamed(t *testing.T) {
	const parser, handler, tracker, helper = stacks.Stack(1), stacks.Stack(2), stacks.Stack(3), stacks.Stack(4)
	n := names{
		parser:  {{Name: "node.http.parse", File: "node:http"}},
		handler: {{Name: "push"}, {Name: "express.json", File: "/app/node_modules/express/index.js"}, {Name: "app.reply", File: "/app/app.js"}},
		tracker: {{Name: "app.track", File: "/app/app.js"}},
		helper:  []*symbol.Function{{Name: "app.helper", File: "/app/app.js"}, {Name: "app.reply", File: "/app/app.js"}},
	}
	made := func(bytes, near float64) amount { return amount{count: 10, bytes: bytes, near: near} }
	for name, c := range map[string]struct {
		makers tally
		keeper stacks.Stack
		want   string
	}{
		"the program's innermost frame":           {tally{helper: made(100, 0)}, 0, "app.helper"},
		"the program before its library":          {tally{handler: made(100, 0)}, 0, "app.reply"},
		"the maker of most before the keeper":     {tally{helper: made(70, 0), parser: made(30, 0)}, tracker, "app.helper"},
		"the keeper of what the runtime made":     {tally{handler: made(30, 0), parser: made(70, 0)}, tracker, "app.track"},
		"else the function nearest to the holder": {tally{handler: made(10, 0), tracker: made(2, 5), parser: made(88, 0)}, 0, "app.track"},
		"the runtime if there is nothing else":    {tally{parser: made(100, 0)}, 0, "node.http.parse"},
	} {
		shares, sum := n.sharesOf(&caseFile{makers: c.makers, keeper: c.keeper, purity: map[stacks.Stack]float64{parser: 1, handler: 1, tracker: 1, helper: 1}}), 0.0
		for _, s := range shares {
			sum += s.part
		}
		if shares[0].Name != c.want || math.Abs(sum-1) > 1e-9 {
			t.Errorf("%s: %+v, want %s first", name, shares, c.want)
		}
	}
}
