package target

import (
	"context"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"slices"
	"sync"
	"time"

	"github.com/heapspy/heapspy/cdpclient"
	"github.com/heapspy/heapspy/internal/linger"
	"github.com/heapspy/heapspy/internal/target/nodeproc"
)

const (
	// closerArgument starts this binary as the closer.
	closerArgument = "(closes the inspectors it opened)"
	// closerPatience is how long a process may stay blocked or stopped, and still have its inspector closed.
	closerPatience = time.Hour
	// relayDelay is how long a cluster's workers may take to act on the signal that their primary passes on.
	relayDelay = time.Second
)

// canStartCloser stays false in a program that only imports heapspy's packages.
var canStartCloser bool

// Main must be the first call of the binary. It reports whether this process was one of the small helpers
// that outlive heapspy, whose work is then done.
func Main(args []string) (wasHelper bool) {
	if slices.Equal(args, []string{closerArgument}) {
		closeInspectors(os.Stdin)
		return true
	}
	canStartCloser = true
	return linger.Main(args)
}

// inspectorState is how far heapspy has got with one process's inspector.
type inspectorState int

const (
	// untouched means that the signal opened nothing, and never will.
	untouched inspectorState = iota
	// signalled means that it may open at any time.
	signalled
	opened
	// released means that heapspy has closed it, or has left it to another heapspy.
	released
)

// closerNote is one line to the closer. The last about a process counts.
type closerNote struct {
	Opening nodeproc.Opening
	State   inspectorState
	AgentID string
}

// closer is the way to a second process, which closes the inspectors that heapspy could not: those that
// open late, as in a blocked program, and those of a failed attach or of a heapspy that was killed.
type closer struct {
	agentID string

	mu    sync.Mutex
	input io.WriteCloser
	notes map[int]closerNote
}

func (c *closer) note(opening *nodeproc.Opening, state inspectorState) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.notes == nil {
		c.notes = map[int]closerNote{}
		c.input = startCloser()
	}
	c.send(closerNote{*opening, state, c.agentID})
}

// release notes that the process's inspector needs no more care.
func (c *closer) release(pid int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if note := c.notes[pid]; note.State == opened {
		note.State = released
		c.send(note)
	}
}

func (c *closer) send(note closerNote) {
	c.notes[note.Opening.PID] = note
	if c.input != nil {
		_ = json.NewEncoder(c.input).Encode(note)
	}
}

// handOver sets the closer to work, as heapspy's death would.
func (c *closer) handOver() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.input != nil {
		_ = c.input.Close()
	}
}

// startCloser returns nil if it fails. The agents then still close every inspector that they were put in.
func startCloser() io.WriteCloser {
	self, err := os.Executable()
	if err != nil || !canStartCloser {
		return nil
	}
	cmd := &exec.Cmd{Path: self, Args: []string{"heapspy", closerArgument}, Dir: os.TempDir()}
	input, err := cmd.StdinPipe()
	if err != nil {
		return nil
	}
	if _, err := start(cmd); err != nil {
		return nil
	}
	return input
}

// closeInspectors reads notes until heapspy is done or dead, and then closes what is left.
func closeInspectors(input io.Reader) {
	notes := map[int]closerNote{}
	for decoder := json.NewDecoder(input); ; {
		var note closerNote
		if decoder.Decode(&note) != nil {
			break
		}
		notes[note.Opening.PID] = note
	}
	ctx, cancel := context.WithTimeout(context.Background(), closerPatience)
	defer cancel()
	var all sync.WaitGroup
	for _, note := range notes {
		switch note.State {
		case opened:
			all.Go(func() { note.closeIfOpen(ctx) })
		case signalled:
			all.Go(func() { note.closeWhenOpen(ctx, notes) })
		}
	}
	all.Wait()
}

// closeWhenOpen also closes what the late opening brings about in a cluster's workers.
func (n closerNote) closeWhenOpen(ctx context.Context, notes map[int]closerNote) {
	if _, open := n.Opening.Await(ctx, closerPatience); !open {
		return
	}
	n.closeIfOpen(ctx)
	children, _ := nodeproc.Descendants(n.Opening.PID)
	sleep(ctx, relayDelay)
	for _, pid := range children {
		if child := notes[pid]; child.State != untouched {
			child.closeIfOpen(ctx)
		}
	}
}

func (n closerNote) closeIfOpen(ctx context.Context) {
	inspector, open := n.Opening.Await(ctx, 0)
	if !open {
		return
	}
	session, err := cdpclient.Dial(ctx, inspector.URL, nodeproc.DialOptions(n.Opening.PID))
	if err != nil {
		return
	}
	defer session.Close()
	// Any answer will do: this waits out a block, for which the next calls have no patience.
	_ = session.Call(ctx, "Runtime.getIsolateId", nil, nil)
	if checkPeer(ctx, session, n.Opening.PID) != nil {
		return
	}
	// Under the id of heapspy's own agent, this takes over from that if it is still there.
	a := agent{isolate: &Isolate{Session: session, Kind: Process}, id: n.AgentID}
	if _, err := a.join(ctx); err != nil {
		return
	}
	a.call("adoptInspector")
	// Two turns of the event loop show the agent that no signal is pending, so that it need not close a second time.
	turning, cancel := context.WithTimeout(ctx, turnTimeout)
	defer cancel()
	_ = a.isolate.Await(turning, nextTurn+".then(() => "+nextTurn+")", nil)
	_ = a.isolate.EvalWithRequire(ctx, a.expression("abandon()"), nil)
}
