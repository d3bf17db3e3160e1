package memcopy

import (
	"os"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

// clearSoftDirty, written to /proc/PID/clear_refs, makes the kernel mark each page that is written from then on.
const clearSoftDirty = "4"

// trackChanges starts to note which pages of a process are written, if the kernel can. It returns nil otherwise.
// The process pays one minor fault for each page that it writes afterwards.
func trackChanges(pid int) (stop func()) {
	if !softDirtyWorks() {
		return nil
	}
	file, err := os.OpenFile(procFile(pid, "clear_refs"), os.O_WRONLY, 0)
	if err != nil {
		return nil
	}
	// A process has one set of marks, so a second heapspy must not clear them under the first.
	err = unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	if err == nil {
		_, err = file.WriteString(clearSoftDirty)
	}
	if err != nil {
		_ = file.Close()
		return nil
	}
	return func() { _ = file.Close() }
}

// softDirtyWorks tries it on heapspy's own memory. A kernel without the feature accepts the request, and then
// calls every page clean.
var softDirtyWorks = sync.OnceValue(func() bool {
	self, err := openProcess(os.Getpid())
	if err != nil {
		return false
	}
	defer self.close()
	pages, err := allocate(2*int(pageSize), false)
	if err != nil {
		return false
	}
	defer func() { _ = unix.Munmap(pages) }()
	pages[0] = 1
	pages[pageSize] = 1
	if os.WriteFile(procFile(self.pid, "clear_refs"), []byte(clearSoftDirty), 0) != nil {
		return false
	}
	pages[0] = 2
	states := make([]byte, 2*pageStateSize)
	if self.states(states, uint64(uintptr(unsafe.Pointer(&pages[0])))) != nil {
		return false
	}
	return stateAt(states, 0)&pageSoftDirty != 0 && stateAt(states, 1)&pageSoftDirty == 0
})
