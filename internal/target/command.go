package target

import (
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"slices"
	"sync/atomic"
	"time"
)

// command is a child that leads a process group of its own. A terminal's Ctrl-C does not reach it,
// so heapspy can read it first.
type command struct {
	cmd    *exec.Cmd
	exited chan struct{}
	// stopped is set if heapspy ended it.
	stopped atomic.Bool
}

// start runs cmd. adjust, if set, may change its attributes first.
func start(cmd *exec.Cmd, adjust func(*exec.Cmd)) (*command, error) {
	detach(cmd)
	if adjust != nil {
		adjust(cmd)
	}
	c := &command{cmd: cmd, exited: make(chan struct{})}
	started := make(chan error)
	go func() {
		// Linux ties a child's death signal to the thread that started it.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		if started <- err; err == nil {
			_ = cmd.Wait()
			close(c.exited)
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return c, nil
}

func (c *command) running() bool { return !isClosed(c.exited) }

func (c *command) status() (int, bool) {
	if c.running() || c.stopped.Load() {
		return 0, false
	}
	return statusOf(c.cmd.ProcessState), true
}

// stop ends a command that still runs: by ask, and by force after a grace. What a command leaves
// behind when it ends by itself is its own affair.
func (c *command) stop(ask func(*command)) {
	if !c.running() {
		return
	}
	c.stopped.Store(true)
	ask(c)
	for deadline := time.Now().Add(grace); time.Now().Before(deadline) && (c.running() || c.groupLives()); {
		time.Sleep(10 * time.Millisecond)
	}
	c.signal(os.Kill)
	<-c.exited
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
				t.endWithin(max(answerTimeout, t.spec.SignalPatience), Signalled, t.Isolates()...)
			}
			t.command.pass(received)
		}
	}
}
