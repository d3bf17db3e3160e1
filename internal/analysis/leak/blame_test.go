package leak

import (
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
		for cohort := uint8(1); cohort < MaxHeaps; cohort++ {
			kind := trait{cohort, sampleSize(float64(size), interval)}
			bins[bin{growth: 1, cohort: cohort, size: size}] = amount{count: leaked, bytes: leaked * kind.size}
			bins[bin{cohort: cohort, size: size}] = amount{count: cached, bytes: cached * kind.size}
			streams[stream{leaker, kind}], streams[stream{cacher, kind}] = leaked, cached
		}
		got := link(bins, streams, 2, interval)[1]
		total := got[leaker].count + got[cacher].count
		if got[leaker].count < 0.9*total || math.Abs(total/(3*leaked)-1) > 0.05 {
			t.Fatalf("%+v, want %v samples of stack %d", got, 3*leaked, leaker)
		}
	})
}

func TestWhoIsBlamed(t *testing.T) {
	const parser, handler, tracker, helper, preload = stacks.Stack(1), stacks.Stack(2), stacks.Stack(3), stacks.Stack(4), stacks.Stack(5)
	frames := map[stacks.Stack][]*symbol.Function{
		parser:  {{Name: "node.http.parse", File: "node:http"}},
		handler: {{Name: "push"}, {Name: "express.json", File: "/app/node_modules/express/index.js"}, {Name: "app.reply", File: "/app/app.js"}},
		tracker: {{Name: "app.track", File: "/app/app.js"}},
		helper:  {{Name: "app.helper", File: "/app/app.js"}, {Name: "app.reply", File: "/app/app.js"}},
		preload: {{Name: "push"}, {Name: "heapspy.probe.note"}, {Name: "app.reply", File: "/app/app.js"}},
	}
	names := NewNames(func(stack stacks.Stack) []*symbol.Function { return frames[stack] })
	made := func(bytes, near float64) amount { return amount{count: 10, bytes: bytes, near: near} }
	track, callback := names.function(tracker), &Function{Name: "app.track.onResize", File: "/app/app.js"}
	for name, c := range map[string]struct {
		made           tally
		adder, closure *Function
		want           string
	}{
		"the program's innermost frame":           {made: tally{helper: made(100, 0)}, want: "app.helper"},
		"the program before its library":          {made: tally{handler: made(100, 0)}, want: "app.reply"},
		"the maker of most before the adder":      {made: tally{helper: made(70, 0), parser: made(30, 0)}, adder: track, want: "app.helper"},
		"the adder of what the runtime made":      {made: tally{handler: made(30, 0), parser: made(70, 0)}, adder: track, want: "app.track"},
		"else the function nearest to the holder": {made: tally{handler: made(10, 0), tracker: made(2, 5), parser: made(88, 0)}, want: "app.track"},
		"or the one around the callback": {
			made: tally{handler: made(9, 5), tracker: made(1, 0), parser: made(90, 0)}, closure: callback, want: "app.track",
		},
		"the runtime if there is nothing else": {made: tally{parser: made(100, 0)}, want: "node.http.parse"},
		"never heapspy":                        {made: tally{preload: made(90, 0), parser: made(10, 0)}, want: "node.http.parse"},
	} {
		blame := Blame{Makers: makersOf(c.made, names), Sampled: c.made.bytes(), Adder: c.adder, Closure: c.closure}
		shares, sum := sharesOf(blame, leadOf(blame, Listener)), 0.0
		for _, s := range shares {
			sum += s.Bytes
		}
		if shares[0].Name != c.want || math.Abs(sum-1) > 1e-9 {
			t.Errorf("%s: %+v, want %s first", name, shares, c.want)
		}
	}
}
