package watch

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/heapspy/heapspy/internal/analysis/trend"
	"github.com/heapspy/heapspy/internal/capture/eventlog"
	"github.com/heapspy/heapspy/internal/capture/sampler"
	"github.com/heapspy/heapspy/internal/symbol"
	"github.com/heapspy/heapspy/internal/target"
	"github.com/heapspy/heapspy/internal/target/scripts"
)

const (
	rankedFunctions = 20
	// A ranking is a long line, so it is recorded less often as the run gets longer.
	quickestRanking, slowestRanking = 2 * time.Second, time.Minute
	rankingsPerAge                  = 30
	namingTimeout                   = 10 * time.Second
)

// holders ranks an isolate's functions by what they allocated and is still alive.
type holders struct {
	isolate  *target.Isolate
	recorder *eventlog.Recorder
	options  Options
	// latest is the newest profile that is not yet recorded.
	latest *sampler.Profile
	due    time.Time
	// names spares reading and parsing the same sources for each ranking.
	names map[sampler.CallFrame]symbol.Function
}

// send reads the sampler, which makes V8 collect, and returns the function that waits for it.
func (h *holders) send(ctx context.Context) func() error {
	wait := sampler.SendRead(h.isolate.Session)
	return func() error {
		profile, err := wait(ctx)
		h.latest = cmp.Or(profile, h.latest)
		return err
	}
}

func (h *holders) finish(ctx context.Context, name string) {
	// Unlike a stop, this costs no collection.
	h.isolate.Session.Send("HeapProfiler.disable", nil)
	h.due = time.Time{}
	h.recordIfDue(ctx, name)
}

func (h *holders) recordIfDue(ctx context.Context, name string) {
	if h.latest == nil || time.Now().Before(h.due) {
		return
	}
	sums := sumBySite(h.latest)
	sites := slices.SortedFunc(maps.Keys(sums), func(a, b sampler.CallFrame) int {
		return cmp.Or(cmp.Compare(sums[b].Bytes, sums[a].Bytes), cmp.Compare(a.URL, b.URL), cmp.Compare(a.LineNumber, b.LineNumber))
	})
	sites = sites[:min(len(sites), rankedFunctions)]
	h.name(ctx, sites)
	if ctx.Err() != nil {
		return
	}
	ranking := trend.Functions{Interval: h.options.Interval, Functions: []trend.Function{}}
	for _, site := range sites {
		sum, named := sums[site], h.names[site]
		ranking.Functions = append(ranking.Functions,
			trend.Function{Name: named.Name, File: named.File, Line: named.Line, Bytes: sum.Bytes, Samples: sum.Samples})
	}
	h.recorder.Add(trend.TypeFunctions, name, ranking)
	age := time.Duration(h.recorder.Now() * float64(time.Second))
	h.latest = nil
	h.due = time.Now().Add(min(max(age/rankingsPerAge, quickestRanking), slowestRanking))
}

// name names all the sites together if any is new, since a name is unique only among the others.
func (h *holders) name(caller context.Context, sites []sampler.CallFrame) {
	if !slices.ContainsFunc(sites, func(site sampler.CallFrame) bool { return h.names[site].Name == "" }) {
		return
	}
	frames := make([]symbol.Frame, len(sites))
	for i, site := range sites {
		script := h.isolate.Scripts.Script(scripts.Ref{ID: string(site.ScriptID), URL: site.URL})
		frames[i] = symbol.Frame{Script: script, Name: site.FunctionName, Line: site.LineNumber, Column: site.ColumnNumber}
	}
	ctx, cancel := context.WithTimeout(caller, namingTimeout)
	defer cancel()
	result := symbol.Resolve(ctx, frames, h.options.Names)
	if caller.Err() != nil {
		return
	}
	h.names = map[sampler.CallFrame]symbol.Function{}
	for i, site := range sites {
		h.names[site] = result.Functions[i]
	}
	for _, warning := range result.Warnings {
		h.recorder.Warn(fmt.Sprintf("%s: %s", h.isolate.Name(), warning))
	}
}

// sumBySite charges each sample to the innermost frame of the program's own code. A library's or the
// runtime's frame gets it only where there is no other.
func sumBySite(profile *sampler.Profile) map[sampler.CallFrame]trend.Function {
	samples := map[int]int64{}
	for _, sample := range profile.Samples {
		samples[sample.NodeID]++
	}
	sums := map[sampler.CallFrame]trend.Function{}
	var descend func(node *sampler.Node, site sampler.CallFrame)
	descend = func(node *sampler.Node, site sampler.CallFrame) {
		if node == nil {
			return
		}
		if takesOver(node.CallFrame, site) {
			site = node.CallFrame
		}
		if node.SelfSize > 0 && originOf(site) != symbol.Heapspy {
			sum := sums[site]
			sum.Bytes += int64(node.SelfSize)
			sum.Samples += samples[node.ID]
			sums[site] = sum
		}
		for _, child := range node.Children {
			descend(child, site)
		}
	}
	descend(profile.Head, profile.Head.CallFrame)
	return sums
}

func originOf(frame sampler.CallFrame) symbol.Origin {
	named := symbol.Frame{Name: frame.FunctionName}
	if isBuiltin := frame.URL == "" && (frame.ScriptID == "" || frame.ScriptID == "0"); !isBuiltin {
		named.Script = &symbol.Script{URL: frame.URL}
	}
	return symbol.OriginOfFrame(named)
}

// takesOver reports whether a frame, rather than the site that its callers gave, is charged. What heapspy's own
// code allocates through Node's is heapspy's, but not what the program does when heapspy's preload calls it.
func takesOver(frame, site sampler.CallFrame) bool {
	rank := func(f sampler.CallFrame) symbol.Origin {
		if origin := originOf(f); origin != symbol.Heapspy && origin != symbol.Action {
			return origin
		}
		return symbol.Library
	}
	return rank(frame) <= rank(site)
}
