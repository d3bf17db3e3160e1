package wasm

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/heapspy/heapspy/internal/analysis/trend"
	"github.com/heapspy/heapspy/internal/analysis/wasmheap"
	"github.com/heapspy/heapspy/internal/format/wasmbin"
	"github.com/heapspy/heapspy/internal/symbol"
	"github.com/heapspy/heapspy/internal/symbol/stacks"
)

// maxStackNames bounds the stacks of growths that a realm keeps the names of.
const maxStackNames = 1000

// growth is one growth of a memory, as the agent saw it.
type growth struct {
	Heap     int
	From, To int64
	// Time is by the target's clock, in milliseconds.
	Time float64
	// Stack is missing for a growth that was found by polling. Module is that of its innermost Wasm frame.
	Stack  []int
	Module string

	realm    *realm
	instance string
	second   float64
}

// takeGrowth needs f.mu.
func (f *follower) takeGrowth(r *realm, g growth, now float64) {
	h := r.heaps[g.Heap]
	if h == nil {
		return
	}
	if h.Maximum != nil && *h.Maximum == 0 {
		f.warn("%s in %s grows and declares no maximum, so nothing stops it before 4 GiB; "+
			"set one, such as with -sMAXIMUM_MEMORY or --max-memory", f.moduleNameOf(h), f.isolate.Name())
	}
	if !f.options.NoEvents {
		r.noteModule(g.Stack, g.Module)
		age := time.Duration(max(now-g.Time, 0) * float64(time.Millisecond))
		g.realm = r
		g.instance = f.labelOf(h)
		g.second = f.recorder.Now() - age.Seconds()
		f.growths = append(f.growths, g)
	}
}

// recordGrowths writes the growths that wait. Naming their stacks reads sources, which the socket's
// reader cannot wait for.
func (f *follower) recordGrowths() {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(f.ctx), callTimeout)
	defer cancel()
	f.mu.Lock()
	growths, host := f.growths, f.host
	f.growths = nil
	f.mu.Unlock()
	for _, g := range growths {
		event := trend.Event{Type: wasmheap.TypeGrow, Second: g.second, Target: host.Name()}
		stack := f.nameStack(ctx, g)
		f.recorder.AddEvent(event, wasmheap.Grow{
			Instance: g.instance, Bytes: g.To - g.From, From: g.From, To: g.To, Caller: callerIn(stack), Stack: stack,
		})
	}
}

// callerIn skips the allocator and the glue that it calls. With no allocator, it is the innermost function.
func callerIn(stack []string) string {
	first := max(slices.IndexFunc(stack, wasmbin.NamesAllocator), 0)
	if n := slices.IndexFunc(stack[first:], func(name string) bool { return !wasmbin.NamesAllocator(name) }); n >= 0 {
		return stack[first+n]
	}
	return ""
}

func (f *follower) nameStack(ctx context.Context, g growth) []string {
	key := fmt.Sprint(g.Stack)
	f.mu.Lock()
	names, known := g.realm.stackNames[key]
	calls := f.callsOf(g.realm, g.Stack)
	f.mu.Unlock()
	if known || len(calls) == 0 {
		return names
	}
	var set stacks.Set
	stack := f.push(&set, calls, f.isolate)
	for _, function := range set.Names(stacks.Resolver(ctx, symbol.Options{})).Of(stack) {
		names = append(names, function.Name)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(g.realm.stackNames) < maxStackNames {
		g.realm.stackNames[key] = names
	}
	return names
}
