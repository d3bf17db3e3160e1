package nodeproc

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"syscall"
)

var (
	caughtSignals = regexp.MustCompile(`(?m)^SigCgt:\s*([0-9a-f]+)$`)
	// readWaits are the kernel's functions in which a read of a pipe, a socket or a terminal sleeps.
	readWaits = regexp.MustCompile(`pipe_read|pipe_wait|unix_stream_|wait_woken|tty_read`)
)

// waitsInRead reports whether the main thread is in a call such as fs.readSync(0). Node does not
// restart that after a signal, but throws EINTR.
func waitsInRead(pid int) bool {
	function, _ := os.ReadFile(fmt.Sprintf("/proc/%d/wchan", pid))
	return readWaits.Match(function)
}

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
