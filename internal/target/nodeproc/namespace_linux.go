package nodeproc

import (
	"fmt"
	"os"
	"regexp"
	"runtime"
	"strconv"

	"golang.org/x/sys/unix"
)

// innermostPID is the last of a process's pids, one for each nested namespace.
var innermostPID = regexp.MustCompile(`(?m)^NSpid:.*\s(\d+)$`)

// SharesDisk reports whether the process's paths mean the same to heapspy.
func SharesDisk(pid int) bool { return shares(pid, "ns/mnt") && shares(pid, "root") }

// SharesPIDs reports whether heapspy's pid means the same to the process.
func SharesPIDs(pid int) bool { return shares(pid, "ns/pid") }

// OwnPID is the pid that the process knows itself by.
func OwnPID(pid int) int {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	match := innermostPID.FindSubmatch(status)
	if match == nil {
		return pid
	}
	own, _ := strconv.Atoi(string(match[1]))
	return own
}

// shares compares an entry of /proc with heapspy's own. A kernel without that kind of namespace has no such entry.
func shares(pid int, entry string) bool {
	// /proc/self is the main thread, which inNetworkOf may have moved to another network.
	ours, err := os.Stat("/proc/thread-self/" + entry)
	if err != nil {
		return true
	}
	theirs, err := os.Stat(fmt.Sprintf("/proc/%d/%s", pid, entry))
	return err == nil && os.SameFile(ours, theirs)
}

// inNetworkOf runs work where the sockets that it makes belong to the process's network namespace.
func inNetworkOf(pid int, work func() error) error {
	if shares(pid, "ns/net") {
		return work()
	}
	result := make(chan error)
	go func() {
		runtime.LockOSThread()
		result <- onThreadInNetworkOf(pid, work)
	}()
	return <-result
}

// onThreadInNetworkOf needs a locked thread. It unlocks it only once that is back home, and otherwise Go discards it.
func onThreadInNetworkOf(pid int, work func() error) error {
	home, err := os.Open("/proc/thread-self/ns/net")
	if err != nil {
		return err
	}
	defer home.Close()
	theirs, err := os.Open(fmt.Sprintf("/proc/%d/ns/net", pid))
	if err != nil {
		return err
	}
	defer theirs.Close()
	if err := unix.Setns(int(theirs.Fd()), unix.CLONE_NEWNET); err != nil {
		return fmt.Errorf("it has a network of its own, as in a container, which heapspy may not enter (%w); "+
			"run heapspy as root, or inside that container", err)
	}
	err = work()
	if unix.Setns(int(home.Fd()), unix.CLONE_NEWNET) == nil {
		runtime.UnlockOSThread()
	}
	return err
}
