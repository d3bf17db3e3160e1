package native

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"sync"
	"time"

	"github.com/heapspy/heapspy/internal/symbol"
	"github.com/heapspy/heapspy/internal/target"
)

const (
	// readEvery renews the helper's lease, and bounds what is lost if the process is killed.
	readEvery   = time.Second
	callTimeout = 10 * time.Second
)

var (
	errStopped = errors.New("the helper has stopped, since another heapspy took it over or this one was suspended")
	// ownOperatorNew matches the allocators that serve C++ without a call of malloc.
	ownOperatorNew = regexp.MustCompile(`^lib(jemalloc|tcmalloc|mimalloc)`)
)

// process is the helper in one Node process, with all that has been read from it.
type process struct {
	tracker *Tracker
	isolate *target.Isolate
	id      string
	// stopReading ends the goroutine that reading counts.
	stopReading context.CancelFunc
	reading     sync.WaitGroup

	// turn keeps reads in order, and guards ended, which is why they are over.
	turn  sync.Mutex
	ended error

	// The Tracker's lock guards the rest.
	code   []code
	stacks [][]frame
	// functions and stacks go by a record's id.
	functions map[uint64]*jsFunction
	totals    map[uint64]totals
}

// unloaded stands for a library that came and went between two reads, as the addon of a brief worker does.
var unloaded = &library{path: "unloaded.so"}

// frame is a JavaScript function, or else a place in native code.
type frame struct {
	js *jsFunction
	place
}

// changes is the agent's answer.
type changes struct {
	Records, Totals           []byte
	Maps                      []string
	Executable                string
	Sampling, ReadsJavaScript bool
}

func newProcess(tracker *Tracker, isolate *target.Isolate) *process {
	return &process{
		tracker: tracker, isolate: isolate, id: "heapspy.native." + rand.Text(),
		stacks: [][]frame{nil}, functions: map[uint64]*jsFunction{}, totals: map[uint64]totals{},
	}
}

func (p *process) send(method string) func(context.Context, any) error {
	return p.isolate.Send(fmt.Sprintf("process[Symbol.for(%q)]?.%s()\n//# sourceURL=%snative", p.id, method, symbol.OwnScheme))
}

// keepReading waits for each answer however long it takes.
func (p *process) keepReading(ctx context.Context) {
	for p.read(ctx) == nil {
		select {
		case <-time.After(readEvery):
		case <-ctx.Done():
			return
		}
	}
}

// read takes in what has changed since the last read.
func (p *process) read(ctx context.Context) error {
	answered := make(chan error, 1)
	// The helper gives each change once, so an answer that nobody waits for any more must still be taken in.
	go func() {
		p.turn.Lock()
		defer p.turn.Unlock()
		if p.ended == nil {
			p.ended = p.takeAnswer(context.WithoutCancel(ctx))
		}
		answered <- p.ended
	}()
	select {
	case err := <-answered:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (p *process) takeAnswer(ctx context.Context) error {
	var answer *changes
	if err := p.send("read")(ctx, &answer); err != nil {
		return err
	}
	if answer == nil || !answer.Sampling {
		return errStopped
	}
	records, err := decodeRecords(answer.Records)
	if err != nil {
		return err
	}
	changed, err := decodeAll[totals](answer.Totals)
	if err != nil {
		return err
	}
	p.tracker.mu.Lock()
	defer p.tracker.mu.Unlock()
	// What has been unloaded stays behind the rest, for the stacks from before that.
	if answer.Maps != nil {
		p.code = append(p.tracker.names.readMaps(p.isolate, answer.Maps, answer.Executable), p.code...)
		p.code = p.code[:min(len(p.code), 2*len(answer.Maps))]
		p.warnOfGaps(answer)
	}
	for _, r := range records {
		p.addRecord(r)
	}
	for _, t := range changed {
		if t.ID < uint64(len(p.stacks)) {
			p.totals[t.ID] = t
		}
	}
	return nil
}

func (p *process) warnOfGaps(answer *changes) {
	if !answer.ReadsJavaScript {
		p.tracker.warn(p.isolate, "the native samples of %s lack their JavaScript callers: "+
			"it may not call process_vm_readv, or its V8 is not laid out as Node's is", p.isolate)
	}
	for _, c := range p.code {
		if allocator := ownOperatorNew.FindStringSubmatch(path.Base(c.library.path)); allocator != nil {
			p.tracker.warn(p.isolate, "%s gets memory for C++'s new straight from %s, and that is not sampled", p.isolate, allocator[1])
		}
	}
}

func (p *process) addRecord(r record) {
	if r.stack == nil {
		p.functions[uint64(len(p.stacks))] = &r.function
	}
	var stack []frame
	for at, word := range r.stack {
		i := slices.IndexFunc(p.code, func(c code) bool { return c.start <= word && word < c.end })
		// The outermost address may be in code that V8 generated.
		isOutermost := at == len(r.stack)-1 || r.stack[at+1]&jsFrameBit != 0
		switch {
		case word&jsFrameBit != 0:
			if function := p.functions[word&^jsFrameBit]; function != nil {
				stack = append(stack, frame{js: function})
			}
		case i >= 0:
			stack = append(stack, frame{place: place{p.code[i].library, p.code[i].offset + word - p.code[i].start}})
		case !isOutermost:
			stack = append(stack, frame{place: place{library: unloaded}})
		}
	}
	p.stacks = append(p.stacks, stack)
}

// finish reads for the last time, and switches the helper off.
func (p *process) finish(ctx context.Context) error {
	p.stopReading()
	p.reading.Wait()
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	err := p.read(ctx)
	// If this is lost, the lease ends the run.
	_ = p.send("leave")(ctx, nil)
	return err
}
