package wasm

import (
	"encoding/base64"
	"encoding/json"
	"slices"
	"sync"
)

// maxEndedRealms is how many ended realms a session remembers. A page that comes back from the
// back/forward cache goes on where it stopped.
const maxEndedRealms = 16

// maxRealms is how many realms a session has before it forgets those with no Wasm.
const maxRealms = 256

// realm is what one agent has told: that of a Node thread, a document or a worker.
type realm struct {
	id        string
	contextID int
	// hasWasm is set once it is worth polling.
	hasWasm, ended bool
	// disowned is done once the agent's script is known, which an answer to the agent waits for.
	disowned sync.Once
	heaps    map[int]*memory
	frames   []frame
	sites    map[int]*site
	// moduleAt has the module's id for each URL that V8 gave to one.
	moduleAt map[string]string
	// stackNames has the names of the stacks of growths, which repeat.
	stackNames map[string][]string
}

// memory is one WebAssembly.Memory. The agent's WasmHeap documents its figures.
type memory struct {
	heapReading
	// label names it in series, once it has been shown.
	label string
	// walks and walked count the tries to walk it, and those that worked.
	walks, walked int
}

type heapReading struct {
	Number        int
	Owned, Shared bool
	Size          int64
	Maximum       *int64
	Module        string
	Exports       []string
	TriedWalk     bool
	Walk          *walk
	StackPeak     *int64
	Counters      map[string]*float64
	// MidChange is set if the walk failed in a heap that was walked before, and Missed if an
	// exception has left the allocator.
	MidChange, Missed bool
}

// walk is what the agent found in an allocator's heap.
type walk struct {
	Allocator                               string
	Start, InUse, Free, LargestFree, Blocks int64
	CellSize                                int64
	// Cells has the percentage in use of each stretch of the memory, or -1 outside the heap.
	Cells []int
}

// frame is a function on a stack. A Wasm function has an Index, and others a position.
type frame struct {
	URL, Name           string
	Wasm                bool
	Index, Line, Column int
}

type message struct {
	Realm string
	// Now is by the target's clock, in milliseconds.
	Now    float64
	Module *moduleInfo
	// Question is set if the agent waits for the rewritten module, and Untouched says why it did not.
	Question  int
	Untouched string
	Heaps     []heapReading
	// Complete is set if Heaps has all that are alive.
	Complete bool
	Growths  []growth
	Frames   []frame
	Sites    []siteTotals
}

// receive takes one message of an agent. It runs on the socket's reader, and so waits for nothing.
func (f *follower) receive(contextID int, payload string) {
	var m message
	err := json.Unmarshal([]byte(payload), &m)
	f.mu.Lock()
	defer f.mu.Unlock()
	if err != nil {
		f.warn("some figures of the WebAssembly in %s are lost: %v", f.isolate, err)
		return
	}
	r := f.realm(m.Realm, contextID)
	if !r.hasWasm && (m.Module != nil || len(m.Heaps) > 0) {
		r.hasWasm = true
		f.host.Scripts.BarDebugger(true)
		f.spawn(func() { r.disowned.Do(func() { f.disown(contextID) }) })
	}
	if m.Module != nil {
		f.takeModule(r, m)
	}
	r.frames = append(r.frames, m.Frames...)
	f.takeHeaps(r, m)
	for _, totals := range m.Sites {
		f.takeSite(r, totals)
	}
	for _, g := range m.Growths {
		f.takeGrowth(r, g, m.Now)
	}
}

func (f *follower) realm(id string, contextID int) *realm {
	i := slices.IndexFunc(f.realms, func(r *realm) bool { return r.id == id })
	if i < 0 {
		// A page can make frames without end, and one with no Wasm is never polled.
		if idle := slices.IndexFunc(f.realms, func(r *realm) bool { return !r.hasWasm }); idle >= 0 && len(f.realms) > maxRealms {
			f.realms = slices.Delete(f.realms, idle, idle+1)
		}
		i = len(f.realms)
		f.realms = append(f.realms, &realm{
			id: id, heaps: map[int]*memory{}, sites: map[int]*site{}, moduleAt: map[string]string{}, stackNames: map[string][]string{},
		})
	}
	r := f.realms[i]
	r.contextID = contextID
	r.ended = false
	return r
}

// end needs f.mu.
func (f *follower) end(r *realm) {
	r.ended = true
	for _, h := range r.heaps {
		f.warnUnwalked(h)
	}
	clear(r.heaps)
	ended := slices.DeleteFunc(slices.Clone(f.realms), func(r *realm) bool { return !r.ended })
	if len(ended) > maxEndedRealms {
		f.realms = slices.DeleteFunc(f.realms, func(r *realm) bool { return r == ended[0] })
	}
}

func (f *follower) takeModule(r *realm, m message) {
	loaded := f.load(*m.Module, f.isolate)
	if m.Question == 0 && m.Untouched == "" {
		return
	}
	contextID := r.contextID
	f.spawn(func() {
		r.disowned.Do(func() { f.disown(contextID) })
		if m.Untouched != "" {
			<-loaded.ready
			f.mu.Lock()
			defer f.mu.Unlock()
			f.advise("%s", loaded.untouchedWarning(m.Untouched))
		} else {
			f.call(r, "link.answer", m.Question, base64.StdEncoding.EncodeToString(loaded.bytesToRun()))
		}
	})
}

func (f *follower) takeHeaps(r *realm, m message) {
	before := r.heaps
	f.sawMemory = f.sawMemory || len(m.Heaps) > 0
	if m.Complete {
		r.heaps = make(map[int]*memory, len(m.Heaps))
	}
	for _, reading := range m.Heaps {
		h := before[reading.Number]
		if h == nil {
			h = &memory{}
		}
		// A heartbeat, which reads less, may come between a whole reading and its use.
		if !reading.TriedWalk {
			reading.Walk = h.Walk
			reading.StackPeak = h.StackPeak
			reading.MidChange = h.MidChange
		}
		if reading.Counters == nil {
			reading.Counters = h.Counters
		}
		reading.Shared = reading.Shared || h.Shared
		h.heapReading = reading
		r.heaps[reading.Number] = h
		if reading.Missed {
			f.warn("an exception left the allocator of %s, so some of its calls after that were not sampled", f.nameOf(h))
		}
	}
}
