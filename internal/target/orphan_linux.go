package target

import (
	"os/exec"
	"syscall"
)

// dieWithHeapspy ends the child even if heapspy is killed.
func dieWithHeapspy(cmd *exec.Cmd) { cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL }
