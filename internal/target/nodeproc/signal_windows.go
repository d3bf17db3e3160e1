package nodeproc

import (
	"fmt"
	"os/exec"

	"github.com/shirou/gopsutil/v4/process"
)

// Windows has no signals. Node opens another's inspector through a handler that only Node registers.
func catchesSignal(int) bool { return true }

func signalInspector(pid int) error {
	node, err := (&process.Process{Pid: int32(pid)}).Exe()
	if err != nil {
		return err
	}
	return exec.Command(node, "-e", fmt.Sprintf("process._debugProcess(%d)", pid)).Run()
}
