package target

import (
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"slices"
	"sync/atomic"
	"time"
)

const (
	// grace is how long a command or a browser has to end by itself before it is killed.
	grace    = 5 * time.Second
	stopPoll = 10 * time.Millisecond
	// signalStatus plus a signal's number is the status of a command that the signal ended, as in a shell.
	signalStatus = 128
)

// isCrash reports whether a status is that of a signal or an abort. On Windows, an exception's code is higher still.
func isCrash(status int) bool { return status >= signalStatus }

// command is a child that leads a process group of its own. A terminal's Ctrl-C does not reach it,
// so heapspy can read it first.
type command struct {
	cmd    *exec.Cmd
	exited chan struct{}
	// stopped is set if heapspy ended it.
	stopped atomic.Bool
}

// start runs cmd in a group of its own.
func start(cmd *exec.Cmd) (*command, error) {
	detach(cmd)
	c := &command{cmd: cmd, exited: make(chan struct{})}
	started := make(chan error)
	go func() {
		// Linux ties a child's death signal to the thread that started it.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			awaitRealExit(cmd.Process.Pid)
			_ = cmd.Wait()
			close(c.exited)
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return c, nil
}

func (c *command) running() bool {
	select {
	case <-c.exited:
		return false
	default:
		return true
	}
}

func (c *command) status() (int, bool) {
	if c.running() || c.stopped.Load() {
		return 0, false
	}
	return statusOf(c.cmd.ProcessState), true
}

// awaitExit reports whether the command has ended within limit.
func (c *command) awaitExit(limit time.Duration) bool {
	select {
	case <-c.exited:
		return true
	case <-time.After(limit):
		return false
	}
}

// stop ends a command that still runs: by ask, and by force after a grace. It reports whether that worked
// within another grace. What a command leaves behind when it ends by itself is its own affair.
func (c *command) stop(ask func(*command)) bool {
	if !c.running() {
		return true
	}
	c.stopped.Store(true)
	ask(c)
	deadline := time.Now().Add(grace)
	for time.Now().Before(deadline) && (c.running() || c.groupLives()) {
		time.Sleep(stopPoll)
	}
	c.kill()
	return c.awaitExit(grace)
}

// stop is command.stop for when the result has been shown, so that a failure goes to standard error.
func (t *Target) stop(c *command, ask func(*command)) {
	if !c.stop(ask) {
		_, _ = fmt.Fprintf(os.Stderr, "heapspy: pid %d did not end when it was killed, and is left running\n", c.cmd.Process.Pid)
	}
}

// catchSignals starts catching before the command starts, so that none is missed.
func (t *Target) catchSignals() <-chan os.Signal {
	signals := make(chan os.Signal, 8)
	caught := slices.Clone(passedSignals)
	if t.spec.RelayInterrupts {
		caught = append(caught, Interrupts()...)
	}
	if len(caught) > 0 {
		signal.Notify(signals, caught...)
	}
	t.atClose(func() { signal.Stop(signals) })
	return signals
}

// relay passes signals on, as the terminal would have. Isolates are read first if it may be their end.
func (t *Target) relay(signals <-chan os.Signal) {
	for {
		select {
		case <-t.ctx.Done():
			return
		case received := <-signals:
			if endsByDefault(received) {
				t.endWithin(max(callTimeout, t.spec.SignalPatience), Signalled, t.Isolates()...)
			}
			t.launched.pass(received)
		}
	}
}
