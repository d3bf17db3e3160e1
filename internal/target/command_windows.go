package target

import (
	"os"
	"os/exec"
	"strconv"
	"syscall"

	"golang.org/x/sys/windows"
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

func (c *command) signal(os.Signal) {
	if c.running() {
		_ = exec.Command("taskkill", "/t", "/f", "/pid", strconv.Itoa(c.cmd.Process.Pid)).Run()
	}
}

func (c *command) groupLives() bool { return false }

// pass sends Ctrl-Break, the one event that Windows delivers to another group.
func (c *command) pass(os.Signal) {
	_ = windows.GenerateConsoleCtrlEvent(windows.CTRL_BREAK_EVENT, uint32(c.cmd.Process.Pid))
}

func statusOf(state *os.ProcessState) int { return state.ExitCode() }
