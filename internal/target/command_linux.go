package target

import (
	"errors"
	"os/exec"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// dieWithHeapspy ends the child even if heapspy is killed.
func dieWithHeapspy(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}

// awaitRealExit waits until the child has ended, and leaves it to be collected. While heapspy holds a child
// with ptrace, Linux reports that stop to any wait, and exec.Cmd.Wait would take it for the end.
func awaitRealExit(pid int) {
	const trapped, stopped = 4, 5 // CLD_TRAPPED and CLD_STOPPED
	for {
		var info unix.Siginfo
		err := unix.Waitid(unix.P_PID, pid, &info, unix.WEXITED|unix.WNOWAIT, nil)
		isHeld := err == nil && (info.Code == trapped || info.Code == stopped)
		if !isHeld && !errors.Is(err, unix.EINTR) {
			return
		}
		time.Sleep(stopPoll)
	}
}
