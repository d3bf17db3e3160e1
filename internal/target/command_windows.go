package target

import (
	"fmt"
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/windows"

	"github.com/heapspy/heapspy/internal/target/nodeproc"
)

var passedSignals []os.Signal

// Interrupts are the signals that ask heapspy to save and stop.
func Interrupts() []os.Signal { return []os.Signal{os.Interrupt, syscall.SIGTERM} }

func endsByDefault(os.Signal) bool { return true }

func shell(line string) *exec.Cmd {
	cmd := exec.Command("cmd")
	cmd.SysProcAttr = &syscall.SysProcAttr{CmdLine: `cmd /d /s /c "` + line + `"`}
	return cmd
}

func detach(cmd *exec.Cmd) {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.CreationFlags = syscall.CREATE_NEW_PROCESS_GROUP
}

func terminate(c *command) { c.pass(os.Interrupt) }

// passPipes gives Chrome the two files of --remote-debugging-pipe. Go has made their handles inheritable.
func passPipes(cmd *exec.Cmd, reads, writes *os.File) {
	handles := []syscall.Handle{syscall.Handle(reads.Fd()), syscall.Handle(writes.Fd())}
	cmd.SysProcAttr = &syscall.SysProcAttr{AdditionalInheritedHandles: handles}
	cmd.Args = append(cmd.Args, fmt.Sprintf("--remote-debugging-io-pipes=%d,%d", handles[0], handles[1]))
}

// kill ends the command and all below it. Once it has ended, its pid may be a stranger's.
func (c *command) kill() {
	if !c.running() {
		return
	}
	family, _ := nodeproc.Family(c.cmd.Process.Pid)
	_ = c.cmd.Process.Kill()
	for _, pid := range family {
		if member, err := os.FindProcess(pid); err == nil {
			_ = member.Kill()
		}
	}
}

func (c *command) groupLives() bool { return false }

// pass sends Ctrl-Break, the one event that Windows delivers to another group.
func (c *command) pass(os.Signal) {
	_ = windows.GenerateConsoleCtrlEvent(windows.CTRL_BREAK_EVENT, uint32(c.cmd.Process.Pid))
}

func statusOf(state *os.ProcessState) int { return state.ExitCode() }
