package watch

import (
	"context"
	"crypto/rand"
	_ "embed"
	"fmt"
	"slices"
	"time"

	"github.com/heapspy/heapspy/internal/analysis/trend"
	"github.com/heapspy/heapspy/internal/capture/eventlog"
	"github.com/heapspy/heapspy/internal/symbol"
	"github.com/heapspy/heapspy/internal/target"
)

//go:embed probe.js
var probeScript string

const (
	// lease is how long a probe outlives a heapspy that was killed, on top of the time between readings.
	lease       = time.Minute
	manualLease = 10 * time.Minute
	// keptPauses is ample: a collection is reported within a reading or two.
	keptPauses = 64
)

// probe is heapspy's side of probe.js.
type probe struct {
	isolate   *target.Isolate
	id        string
	installed bool
	// origin tells one document from the next. Times are milliseconds from it.
	origin float64
	// read is when it was last read, and known the time up to which marks were recorded before the
	// latest install, which sees them again.
	read, known float64
	// forced are the times of heapspy's collections, which are not the program's.
	forced []span
}

type span struct{ from, to float64 }

// probed is what the probe answers.
type probed struct {
	Now, Origin, Limit float64
	Memory             *struct{ RSS, External, ArrayBuffers float64 }
	Marks              []struct {
		At   float64
		Name string
	}
	DroppedMarks int
	Minor        trend.GC
	Major        []struct{ At, MS float64 }
	Stalled      bool
	Page         *pageCounts
}

func newProbe(isolate *target.Isolate) *probe {
	return &probe{isolate: isolate, id: "heapspy.probe." + rand.Text()}
}

func (p *probe) install(ctx context.Context, options Options) (err error) {
	if p.installed {
		return nil
	}
	stay := lease + 2*options.Every
	if options.Manual {
		stay = manualLease
	}
	p.known = p.read
	p.installed, err = p.isolate.Install(ctx, target.Invocation(target.InterruptScript+probeScript+countsScript, "heapspyProbe", map[string]any{
		"id": p.id, "inNode": p.isolate.Kind.InNode(), "events": !options.NoEvents, "leaseMS": stay.Milliseconds(),
	}))
	return err
}

// send calls a method of the probe without waiting. The result is left as it is if the probe is gone.
func (p *probe) send(method string) func(ctx context.Context, result any) error {
	expression := fmt.Sprintf("globalThis[Symbol.for(%q)]?.%s()\n//# sourceURL=%sprobe", p.id, method, symbol.OwnScheme)
	return p.isolate.Send(expression)
}

func (p *probe) noteForced(pause span) {
	p.forced = append(p.forced[max(0, len(p.forced)-keptPauses):], pause)
}

// recordEvents records what the probe saw up to that second of the recording.
func (p *probe) recordEvents(recorder *eventlog.Recorder, name string, state *probed, second float64) {
	if state.Origin != p.origin {
		p.origin = state.Origin
		p.known = 0
	}
	p.read = state.Now
	for _, mark := range state.Marks {
		// A mark may claim any time, and the buffer has those from before heapspy came.
		at := second - (state.Now-min(mark.At, state.Now))/1000
		if at >= 0 && mark.At >= p.known {
			recorder.AddEvent(trend.Event{Type: trend.TypeMark, Second: at, Target: name}, trend.Mark{Name: p.isolate.Masked(mark.Name)})
		}
	}
	if state.DroppedMarks > 0 {
		recorder.Warn(name + " makes over 1,000 marks between two readings, and the rest are left out")
	}
	if state.Stalled {
		recorder.Warn(name + " did not return to its event loop for seconds, and its own collections in that time are not counted")
	}
	minor := state.Minor
	minor.Kind = "minor"
	major := trend.GC{Kind: "major"}
	for _, gc := range state.Major {
		if !slices.ContainsFunc(p.forced, func(pause span) bool { return gc.At <= pause.to && gc.At+gc.MS >= pause.from }) {
			major.Add(gc.MS)
		}
	}
	recordGCs(recorder, name, second, minor, major)
}

func recordGCs(recorder *eventlog.Recorder, name string, second float64, sums ...trend.GC) {
	for _, gc := range sums {
		if gc.Count > 0 {
			gc.PauseMS = roundMS(gc.PauseMS)
			gc.LongestMS = roundMS(gc.LongestMS)
			recorder.AddEvent(trend.Event{Type: trend.TypeGC, Second: second, Target: name}, gc)
		}
	}
}
