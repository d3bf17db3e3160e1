package nodeproc

import (
	"fmt"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"testing"
)

// Any thread may be in the other network at the moment, and so may the main one, which /proc/self speaks of.
func TestWorkAtTheSameTimeAllRunsInTheOtherNetwork(t *testing.T) {
	contained := exec.CommandContext(t.Context(), "sleep", "600")
	contained.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	if err := contained.Start(); err != nil {
		t.Fatalf("this test needs root, to make a network namespace: %v", err)
	}
	t.Cleanup(func() { _ = contained.Wait() })
	pid := contained.Process.Pid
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
