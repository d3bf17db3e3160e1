package leak

import (
	"cmp"
	"context"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/heapspy/heapspy/internal/symbol"
	"github.com/heapspy/heapspy/internal/symbol/stacks"
)

// standing is how much a frame is the program's own. A stack's site is its innermost frame of the best standing.
type standing int

const (
	ownCode standing = iota
	libraryCode
	// actionCode is what --eval ran, and other code that has no file.
	actionCode
	runtimeCode
	heapspyCode
)

// site is a function that stacks are charged to.
type site struct {
	symbol.Function
	standing standing
}

var unknownSite = site{symbol.Function{Name: "unknown"}, runtimeCode}

// names has the frames of every stack, the innermost first.
type names map[stacks.Stack][]*symbol.Function

func (h *Hunt) resolve(ctx context.Context, trackers []*tracker) names {
	result := h.stacks.Names(stacks.Resolver(ctx, h.options.Names))
	named := names{}
	list := func(stack stacks.Stack) { named[stack] = result.Of(stack) }
	for _, t := range trackers {
		tallies := []tally{t.churn, tallyOf(t.samples)}
		for _, l := range slices.Concat(t.early, t.looks) {
			tallies = slices.AppendSeq(tallies, maps.Values(l.live))
		}
		for _, tally := range tallies {
			for stack := range tally {
				list(stack)
			}
		}
		for _, c := range t.cases {
			list(c.keeper)
			list(c.closure)
			for _, stack := range c.minified {
				list(stack)
			}
		}
	}
	for _, warning := range result.Warnings {
		h.recorder.Warn(warning)
	}
	h.sources = result.Sources
	return named
}

func standingOf(f symbol.Function) standing {
	switch origin := symbol.OriginOf(f); {
	case f.File == "" && (strings.HasPrefix(f.Name, "heapspy.action") || strings.HasPrefix(f.Name, "eval.")):
		return actionCode
	case f.File == "" && strings.HasPrefix(f.Name, "heapspy."), strings.HasPrefix(f.Name, "heapspy_preload."):
		return heapspyCode
	case origin == symbol.Own:
		return ownCode
	case origin == symbol.Library:
		return libraryCode
	}
	return runtimeCode
}

func (n names) siteOf(stack stacks.Stack) site {
	best := unknownSite
	for _, f := range n[stack] {
		switch s := standingOf(*f); {
		case s == heapspyCode && best.standing > libraryCode:
			return site{*f, s}
		case f.File == "node:buffer" && strings.HasSuffix(f.Name, ".createPool"):
			// Small Buffers share a slab, whoever happened to ask for the next one.
			return site{*f, s}
		case s < best.standing, best == unknownSite && symbol.OriginOf(*f) != symbol.Builtin:
			best = site{*f, s}
		}
	}
	return best
}

// bySite sums a tally by site, less heapspy's own.
func (n names) bySite(t tally) map[site]amount {
	sums := map[site]amount{}
	for stack, a := range t {
		if s := n.siteOf(stack); s.standing != heapspyCode {
			sums[s] = sums[s].plus(a)
		}
	}
	return sums
}

// ranked lists sites by a measure of their amounts, the largest first.
func ranked(sums map[site]amount, measure func(amount) float64) []site {
	return slices.SortedFunc(maps.Keys(sums), func(a, b site) int {
		return cmp.Or(cmp.Compare(measure(sums[b]), measure(sums[a])), cmp.Compare(a.Name, b.Name))
	})
}

func bytesOf(a amount) float64 { return a.bytes }

// annotate adds to a case what only names can tell.
func (n names) annotate(c *caseFile, lead site) {
	other := func(stack stacks.Stack) *Function {
		if s := n.siteOf(stack); s.standing == ownCode && s != lead {
			return &Function{s.Name, s.File, s.Line}
		}
		return nil
	}
	if c.AddedBy = other(c.keeper); c.Kind.isCallback() {
		c.Callback = other(c.closure)
	}
	c.OriginalNames = map[string]string{}
	for short, stack := range c.minified {
		for _, f := range n[stack] {
			name := strings.TrimSuffix(f.Name, ".constructor")
			if name = name[strings.LastIndexByte(name, '.')+1:]; name != short && !madeUp.MatchString(name) {
				c.OriginalNames[short] = name
			}
		}
	}
}

// madeUp matches the names that package symbol gives where the source has none.
var madeUp = regexp.MustCompile(`^(func\d+|toplevel)$|_\d+$`)

// share is a site's part of a suspect.
type share struct {
	site
	part float64
}

// sharesOf divides a suspect among the functions that made it, the one to blame first. What libraries,
// the runtime and minor functions made goes to that one.
func (n names) sharesOf(c *caseFile) []share {
	const minor, leastSamples, leastPurity = 0.15, 0.7, 0.25
	total := c.makers.total().bytes
	believed := tally{}
	for stack, made := range c.makers {
		if c.purity[stack] >= leastPurity || made.bytes > minor*total {
			believed[stack] = made
		}
	}
	sums := n.bySite(believed)
	maps.DeleteFunc(sums, func(_ site, a amount) bool { return a.count < leastSamples })
	best := runtimeCode
	for s := range sums {
		best = min(best, s.standing)
	}
	maps.DeleteFunc(sums, func(s site, _ amount) bool { return s.standing != best })
	sites := ranked(sums, bytesOf)
	lead := unknownSite
	switch keeper, closure := n.siteOf(c.keeper), n.siteOf(c.closure); {
	case best == ownCode && (sums[sites[0]].bytes >= total/2 || sums[sites[0]].bytes >= total/4 && keeper.standing != ownCode):
		lead = sites[0]
	case keeper.standing == ownCode:
		lead = keeper
	case c.Kind.isCallback() && closure.standing == ownCode && enclosing(sites, closure) != unknownSite:
		// Most of it is a library's work, and lives because this function made a callback.
		lead = enclosing(sites, closure)
	case best == ownCode:
		// Most of it is the runtime's work, so the function whose objects lie nearest to the holder is to blame.
		lead = ranked(sums, func(a amount) float64 { return float64(int(a.near+0.5)) + a.bytes/total })[0]
	case closure.standing == ownCode:
		lead = closure
	case len(sites) > 0:
		lead = sites[0]
	}
	shares := []share{{lead, 1}}
	for _, s := range sites {
		if part := sums[s].bytes / total; s != lead && s.standing == ownCode && part >= minor && shares[0].part-part >= part {
			shares[0].part -= part
			shares = append(shares, share{s, part})
		}
	}
	return shares
}

// enclosing is the innermost of the sites in whose source a function lies.
func enclosing(sites []site, inner site) site {
	found := unknownSite
	for _, s := range sites {
		if strings.HasPrefix(inner.Name, s.Name+".") && (found == unknownSite || len(s.Name) > len(found.Name)) {
			found = s
		}
	}
	return found
}
