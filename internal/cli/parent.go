package cli

import (
	"os"
	"strconv"
	"syscall"
	"time"
)

// parentVariable has the pid of the npm launcher, which is the pid that a user knows as heapspy's.
const parentVariable = "HEAPSPY_PARENT"

// endWithParent makes heapspy leave its target, as at SIGTERM, once the launcher has been killed.
// On Windows, Node ends its children by itself.
func endWithParent() {
	const pollEvery = 250 * time.Millisecond
	parent, err := strconv.Atoi(os.Getenv(parentVariable))
	if err != nil {
		return
	}
	_ = os.Unsetenv(parentVariable)
	go func() {
		for os.Getppid() == parent {
			time.Sleep(pollEvery)
		}
		if self, err := os.FindProcess(os.Getpid()); err == nil {
			_ = self.Signal(syscall.SIGTERM)
		}
	}()
}
