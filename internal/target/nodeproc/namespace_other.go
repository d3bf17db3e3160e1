//go:build !linux

package nodeproc

// SharesDisk is true, since only Linux has namespaces.
func SharesDisk(int) bool { return true }

// SharesPIDs is true, since only Linux has namespaces.
func SharesPIDs(int) bool { return true }

// OwnPID is the pid that the process knows itself by.
func OwnPID(pid int) int { return pid }

func inNetworkOf(_ int, work func() error) error { return work() }
