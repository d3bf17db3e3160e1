package insertions

import (
	"context"

	"github.com/heapspy/heapspy/internal/analysis/leak"
	"github.com/heapspy/heapspy/internal/symbol"
)

// stackTrace is the protocol's. Its Parent is the stack that scheduled it.
type stackTrace struct {
	CallFrames []callFrame
	Parent     *stackTrace
}

type callFrame struct {
	FunctionName, ScriptID, URL string
	LineNumber, ColumnNumber    int
}

func (f callFrame) script() symbol.ScriptRef { return symbol.ScriptRef{ID: f.ScriptID, URL: f.URL} }

// eachFrame leaves out heapspy's frames and those of the action, which are no code that the user could change.
func (s *stackTrace) eachFrame(visit func(frame callFrame, isEarlier bool)) {
	for task := s; task != nil; task = task.Parent {
		for _, frame := range task.CallFrames {
			if origin := symbol.OriginOfURL(frame.URL); origin != symbol.Heapspy && origin != symbol.Action {
				visit(frame, task != s)
			}
		}
	}
}

// name resolves each distinct call once.
func (w *Watch) name(ctx context.Context, survivors []survivor, options symbol.Options) []leak.Trace {
	indexOf := map[callFrame]int{}
	var calls []callFrame
	var scripts []symbol.ScriptRef
	for _, s := range survivors {
		w.stacks[s.insertion].eachFrame(func(call callFrame, _ bool) {
			if _, known := indexOf[call]; !known {
				indexOf[call] = len(calls)
				calls = append(calls, call)
				scripts = append(scripts, call.script())
			}
		})
	}
	w.isolate.Scripts.Load(ctx, scripts)
	frames := make([]symbol.Frame, len(calls))
	for i, call := range calls {
		script := w.isolate.Scripts.Script(call.script())
		frames[i] = symbol.Frame{Script: script, Name: call.FunctionName, Line: call.LineNumber, Column: call.ColumnNumber, IsCall: true}
	}
	// Nobody saves these sources, since the evidence quotes them.
	options.Root = ""
	named := symbol.Resolve(ctx, frames, options)

	traces := make([]leak.Trace, len(survivors))
	for i, s := range survivors {
		traces[i] = leak.Trace{Subject: w.holders[s.Request].Subject, What: s.What}
		w.stacks[s.insertion].eachFrame(func(call callFrame, isEarlier bool) {
			if at := indexOf[call]; named.Calls[at] != nil {
				frame := leak.TracedFrame{Function: leak.Function(named.Functions[at]), Call: named.Calls[at], IsEarlier: isEarlier}
				traces[i].Frames = append(traces[i].Frames, frame)
			}
		})
	}
	return traces
}
