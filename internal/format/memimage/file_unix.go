//go:build unix

package memimage

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// A mappedFile is a file's contents, which the system reads as they are used.
type mappedFile struct{ data []byte }

func mapFile(file *os.File) (*mappedFile, error) {
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() || info.Size() == 0 {
		return nil, fmt.Errorf("%s is empty, or is not a regular file", file.Name())
	}
	data, err := unix.Mmap(int(file.Fd()), 0, int(info.Size()), unix.PROT_READ, unix.MAP_SHARED)
	if err != nil {
		return nil, fmt.Errorf("cannot map %s into memory: %w", file.Name(), err)
	}
	return &mappedFile{data}, nil
}

func (f *mappedFile) release() {
	_ = unix.Madvise(f.data, unix.MADV_DONTNEED) // only advice
}

func (f *mappedFile) close() {
	_ = unix.Munmap(f.data) // fails only for what is not mapped
}
