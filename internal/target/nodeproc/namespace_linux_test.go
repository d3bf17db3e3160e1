package nodeproc

import (
	"fmt"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"testing"

	"github.com/heapspy/heapspy/internal/dev/testkit"
)

// Any thread may be in the other network at the moment, and so may the main one, which /proc/self speaks of.
func TestWorkAtTheSameTimeAllRunsInTheOtherNetwork(t *testing.T) {
	contained := exec.Command("sleep", "600")
	contained.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	pid := testkit.StartCmd(t, contained).PID()
	want, _ := os.Readlink(fmt.Sprintf("/proc/%d/ns/net", pid))
	check := func() error {
		if got, _ := os.Readlink("/proc/thread-self/ns/net"); got == "" || got != want {
			return fmt.Errorf("it ran in %s, not in %s", got, want)
		}
		return nil
	}
	var workers sync.WaitGroup
	for range 8 {
		workers.Go(func() {
			for range 500 {
				if err := inNetworkOf(pid, check); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	workers.Wait()
}
