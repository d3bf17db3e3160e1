//go:build !linux

package target

import "os/exec"

// dieWithHeapspy has no means here: a child outlives a heapspy that is killed.
func dieWithHeapspy(*exec.Cmd) {}

// awaitRealExit is needed only where heapspy uses ptrace.
func awaitRealExit(int) {}
