package target

import (
	"context"
	"fmt"
	"time"

	"github.com/heapspy/heapspy/cdpclient"
	"github.com/heapspy/heapspy/internal/target/nodeproc"
)

// childPoll is how often a process that heapspy did not launch is checked for new children.
const childPoll = 2 * time.Second

func (t *Target) attachPID(ctx context.Context) error {
	pid := t.spec.PID
	// The default port is one for all, so a process with children has to make way for theirs.
	session, how, err := t.openProcess(ctx, pid, len(nodeproc.Descendants(pid)) > 0)
	if err == nil {
		t.endsWith(session)
		err = t.attachNode(ctx, session, how)
	}
	if err != nil {
		return fmt.Errorf("cannot attach to pid %d: %w", pid, explainAttach(err))
	}
	return nil
}

// openProcess connects to a process's inspector, which it opens if need be. With freePort, one that
// it opened is moved to a port of the system's choice.
func (t *Target) openProcess(ctx context.Context, pid int, freePort bool) (*cdpclient.Session, arrival, error) {
	// Ctrl-C must not leave an inspector open with nobody to close it.
	ctx = context.WithoutCancel(ctx)
	inspector, err := nodeproc.OpenInspector(ctx, pid)
	if err != nil {
		return nil, arrival{}, err
	}
	how := arrival{PID: pid, Opened: inspector.Opened}
	session, err := t.dial(ctx, inspector.URL, "")
	if err != nil || !freePort || !inspector.Opened {
		return session, how, err
	}
	closing, cancel := promptly(ctx)
	defer cancel()
	_ = (&Isolate{Session: session}).Eval(closing, "process.debugPort = 0, process._debugEnd()", nil)
	nodeproc.AwaitClosed(closing, pid, inspector.Port)
	session, _, err = t.openProcess(ctx, pid, false)
	how.Port = inspector.Port
	return session, how, err
}

// followChildren follows the Node processes below one that heapspy did not launch, as they appear.
// Only --pid permits signalling them.
func (t *Target) followChildren(ctx context.Context, root int) {
	seen := map[int]bool{}
	scan := func(ctx context.Context) {
		for _, pid := range nodeproc.Descendants(root) {
			if seen[pid] || ctx.Err() != nil {
				continue
			}
			seen[pid] = true
			if err := t.followChild(ctx, pid); err != nil {
				t.noteUnseen(fmt.Sprintf("child process %d", pid), err)
			}
		}
	}
	scan(ctx)
	scanning, stop := context.WithCancel(t.ctx)
	stopped := make(chan struct{})
	t.spawn(func() {
		defer close(stopped)
		for pause(scanning, childPoll) {
			scan(scanning)
		}
	})
	t.atClose(func() {
		stop()
		<-stopped
	})
}

func (t *Target) followChild(ctx context.Context, pid int) error {
	if _, open := nodeproc.FindInspector(ctx, pid); !open && t.spec.PID == 0 {
		return fmt.Errorf("its inspector is closed; launch the program through heapspy (-- COMMAND), or start it without --inspect and use --pid")
	}
	session, how, err := t.openProcess(ctx, pid, true)
	if err == nil {
		_, err = t.followProcess(t.ctx, session, how)
	}
	return err
}
