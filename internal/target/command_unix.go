//go:build unix

package target

import (
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"syscall"

	"github.com/heapspy/heapspy/internal/target/nodeproc"
)

var passedSignals = []os.Signal{syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGWINCH, syscall.SIGTSTP, syscall.SIGCONT}

// Interrupts are the signals that ask heapspy to save and stop. Under nohup a hangup is not one.
func Interrupts() []os.Signal {
	if signal.Ignored(syscall.SIGHUP) {
		return []os.Signal{os.Interrupt, syscall.SIGTERM}
	}
	return []os.Signal{os.Interrupt, syscall.SIGTERM, syscall.SIGHUP}
}

func endsByDefault(s os.Signal) bool {
	return !slices.Contains([]os.Signal{syscall.SIGWINCH, syscall.SIGTSTP, syscall.SIGCONT, syscall.SIGUSR1}, s)
}

func shell(line string) *exec.Cmd { return exec.Command("/bin/sh", "-c", line) }

func detach(cmd *exec.Cmd) {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Setsid = true
}

// passPipes gives Chrome the two files of --remote-debugging-pipe, as its descriptors 3 and 4.
func passPipes(cmd *exec.Cmd, reads, writes *os.File) { cmd.ExtraFiles = []*os.File{reads, writes} }

func (c *command) kill() { c.signal(os.Kill) }

func terminate(c *command) { c.signal(syscall.SIGTERM) }

func (c *command) signal(s os.Signal) { _ = syscall.Kill(-c.cmd.Process.Pid, s.(syscall.Signal)) }

func (c *command) groupLives() bool {
	return syscall.Kill(-c.cmd.Process.Pid, 0) == nil && nodeproc.AnyRunning(func(pid int) bool {
		group, err := syscall.Getpgid(pid)
		return err == nil && group == c.cmd.Process.Pid
	})
}

func (c *command) pass(s os.Signal) {
	switch s {
	case syscall.SIGTSTP:
		// The kernel drops SIGTSTP for a group without a terminal.
		c.signal(syscall.SIGSTOP)
		_ = syscall.Kill(os.Getpid(), syscall.SIGSTOP)
	case syscall.SIGUSR1, syscall.SIGUSR2:
		// No terminal sends these, so they were meant for one process.
		_ = c.cmd.Process.Signal(s)
	default:
		c.signal(s)
	}
}

func statusOf(state *os.ProcessState) int {
	if status, ok := state.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return signalStatus + int(status.Signal())
	}
	return state.ExitCode()
}
