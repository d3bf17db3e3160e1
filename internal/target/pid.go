package target

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/heapspy/heapspy/cdpclient"
	"github.com/heapspy/heapspy/internal/target/nodeproc"
)

// reachAttempts allows for another heapspy that moves or closes the inspector just as this one connects.
const reachAttempts = 3

func (t *Target) attachPID(ctx context.Context) error {
	if err := t.attachFamily(ctx, t.spec.PID); err != nil {
		return fmt.Errorf("cannot attach to pid %d: %w", t.spec.PID, explainAttach(err))
	}
	return nil
}

// attachFamily reaches the children before their parents. A cluster's primary signals all its workers
// as its own inspector opens, and they would then race for the one port that they share.
func (t *Target) attachFamily(ctx context.Context, root int) error {
	if err := nodeproc.Check(root); err != nil {
		return err
	}
	children := &children{target: t, root: root, known: map[int]bool{}}
	reached := children.reachNew(ctx)
	main, err := t.reach(ctx, root)
	if err != nil {
		return err
	}
	t.endsWith(main.Session.Done())
	if err := main.follow(ctx); err != nil {
		return err
	}
	children.follow(reached)
	children.keepFollowing()
	return nil
}

// reach joins a process, and opens its inspector if need be.
func (t *Target) reach(ctx context.Context, pid int) (*process, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	// Ctrl-C must not stop this between the opening of an inspector and the joining.
	ctx = context.WithoutCancel(ctx)
	for attempt := 1; ; attempt++ {
		p, err := t.reachOnce(ctx, pid)
		cutOff := errors.Is(err, cdpclient.ErrClosed) && nodeproc.IsRunning(pid)
		if !cutOff || attempt == reachAttempts {
			return p, err
		}
	}
}

func (t *Target) reachOnce(ctx context.Context, pid int) (*process, error) {
	if err := nodeproc.Check(pid); err != nil {
		return nil, err
	}
	if inspector, open := nodeproc.FindInspector(ctx, pid); open {
		return t.joinAt(ctx, pid, inspector)
	}
	if t.spec.PID == 0 {
		return nil, errors.New("its inspector is closed; launch the program through heapspy (-- COMMAND), " +
			"or start it without --inspect and use --pid")
	}
	opening, err := nodeproc.PrepareOpening(ctx, pid)
	if err != nil {
		return nil, err
	}
	inspector, err := t.open(ctx, opening)
	if err != nil {
		return nil, err
	}
	p, err := t.joinAt(ctx, pid, inspector)
	if err != nil || !inspector.Opened {
		return p, err
	}
	return t.moveInspector(ctx, p, opening, inspector.Port)
}

// open signals a process. From then on the closer knows what to close if heapspy does not.
func (t *Target) open(ctx context.Context, opening *nodeproc.Opening) (nodeproc.Inspector, error) {
	t.closer.note(opening, signalled)
	inspector, err := opening.Open(ctx)
	switch {
	case inspector.Opened:
		t.closer.note(opening, opened)
	case !errors.Is(err, nodeproc.ErrNotYetOpen):
		t.closer.note(opening, untouched)
	}
	return inspector, err
}

// moveInspector frees the port that the process has just taken, which its relatives need too.
func (t *Target) moveInspector(ctx context.Context, p *process, opening *nodeproc.Opening, oldPort int) (*process, error) {
	moving, cancel := withCallTimeout(ctx)
	defer cancel()
	// A closing inspector does not reply, so a reply means that it stays.
	err := p.agent.call("moveInspector", nodeproc.PortToMoveTo(opening.PID))(moving, nil)
	if !errors.Is(err, cdpclient.ErrClosed) {
		return p, err
	}
	nodeproc.AwaitClosed(moving, opening.PID, oldPort)
	inspector, err := t.open(ctx, opening)
	if err != nil {
		return nil, err
	}
	return t.joinAt(ctx, opening.PID, inspector)
}

func (t *Target) joinAt(ctx context.Context, pid int, inspector nodeproc.Inspector) (*process, error) {
	session, err := t.dial(ctx, inspector.URL, nodeproc.DialOptions(pid))
	if err != nil {
		// It answered a moment ago.
		return nil, fmt.Errorf("%w: %w", cdpclient.ErrClosed, err)
	}
	if err := checkPeer(ctx, session, pid); err != nil {
		return nil, err
	}
	how := arrival{PID: pid, Opened: inspector.Opened}
	if nodeproc.FlagsOf(pid).Port() == 0 {
		// Node has overwritten that setting with the port that it got.
		how.Port = new(0)
	}
	return t.join(ctx, session, how)
}

// checkPeer makes sure that a session leads to the process, before anything in it is changed. A Node that
// waits for a debugger may have no pid to tell yet. That the socket is the process's own then has to do.
func checkPeer(ctx context.Context, session *cdpclient.Session, pid int) error {
	ctx, cancel := withCallTimeout(ctx)
	defer cancel()
	want := nodeproc.OwnPID(pid)
	got := want
	if err := Evaluate(session, Evaluation{Expression: "globalThis.process?.pid"})(ctx, &got); err != nil {
		return err
	}
	if got != want {
		return fmt.Errorf("the inspector at its port is that of another process, with pid %d; restart it with --inspect-port=0", got)
	}
	return nil
}

// childPoll is how often a process that heapspy did not launch is checked for new children.
const childPoll = 2 * time.Second

// children follows the Node processes below one that heapspy did not launch. Only --pid permits signalling them.
type children struct {
	target *Target
	root   int
	known  map[int]bool
}

// reachNew joins the processes that have appeared, children first, and returns them parents first.
func (c *children) reachNew(ctx context.Context) []*process {
	pids, err := nodeproc.Descendants(c.root)
	if err != nil {
		c.target.noteUnseen("any child process", fmt.Errorf("cannot list the processes: %w", err))
	}
	var reached []*process
	for _, pid := range slices.Backward(pids) {
		if c.known[pid] {
			continue
		}
		c.known[pid] = true
		p, err := c.target.reach(ctx, pid)
		if err == nil {
			reached = append(reached, p)
		} else if ctx.Err() == nil {
			c.target.noteUnseenProcess(pid, err)
		}
	}
	slices.Reverse(reached)
	return reached
}

func (c *children) follow(reached []*process) {
	for _, p := range reached {
		if err := p.follow(c.target.ctx); err != nil {
			c.target.noteUnseenProcess(p.Isolate.PID, err)
		}
	}
}

// keepFollowing looks for new processes until the target is closed.
func (c *children) keepFollowing() {
	ctx, stop := context.WithCancel(c.target.ctx)
	stopped := make(chan struct{})
	c.target.spawn(func() {
		defer close(stopped)
		for sleep(ctx, childPoll) {
			c.follow(c.reachNew(ctx))
		}
	})
	c.target.atClose(func() {
		stop()
		<-stopped
	})
}
