package heapgraph

import (
	"syscall"
	"unsafe"
)

const hugePage = 2 << 20

// newColumn makes a slice that is about to be filled, and asks for huge pages under it. With small
// ones, faults and misses in the page table take a third of the time.
func newColumn[T any](length int) []T {
	column := make([]T, length)
	start := unsafe.Pointer(unsafe.SliceData(column))
	bytes := unsafe.Slice((*byte)(start), length*int(unsafe.Sizeof(column[0])))
	if skip := int(-uintptr(start) % hugePage); len(bytes) >= skip+hugePage {
		_ = syscall.Madvise(bytes[skip:][:(len(bytes)-skip)&^(hugePage-1)], syscall.MADV_HUGEPAGE) // only advice
	}
	return column
}
