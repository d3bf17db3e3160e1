package nodeproc

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"syscall"
)

var caughtSignals = regexp.MustCompile(`(?m)^SigCgt:\s*([0-9a-f]+)$`)

func catchesSignal(pid int) bool {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	match := caughtSignals.FindSubmatch(status)
	if match == nil {
		return false
	}
	caught, _ := strconv.ParseUint(string(match[1]), 16, 64)
	return caught&(1<<(syscall.SIGUSR1-1)) != 0
}

func signalInspector(pid int) error { return syscall.Kill(pid, syscall.SIGUSR1) }
