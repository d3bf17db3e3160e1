package memcopy

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// spillStep is how much of a copy is in memory twice, as itself and as a file's cache.
const spillStep = 16 << 20

func allocate(length int, dense bool) ([]byte, error) {
	block, err := unix.Mmap(-1, 0, length, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_NORESERVE)
	if err != nil {
		return nil, err
	}
	// The copy holds the target's secrets, which a core of heapspy need not. Both calls are only advice.
	_ = unix.Madvise(block, unix.MADV_DONTDUMP)
	if dense {
		_ = unix.Madvise(block, unix.MADV_HUGEPAGE)
	}
	return block, nil
}

// mapFile returns the contents of a file, which cost heapspy no memory of its own.
func (s *store) mapFile(name string, length int64) ([]byte, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	block, err := unix.Mmap(int(file.Fd()), 0, int(length), unix.PROT_READ, unix.MAP_SHARED)
	if err == nil {
		s.blocks = append(s.blocks, block)
	}
	return block, err
}

func (s *store) free() {
	for _, block := range s.blocks {
		_ = unix.Munmap(block)
	}
	*s = store{}
}

// spill maps the file over the blocks, so that every slice of them stays valid.
func (s *store) spill() error {
	if s.size == 0 {
		return nil
	}
	file, err := createOnDisk([]string{os.TempDir(), "/var/tmp", "."}, s.size)
	if err != nil {
		return err
	}
	defer file.Close()
	var offset int64
	for _, block := range s.blocks {
		for part := range slices.Chunk(block, spillStep) {
			if err := moveToFile(part, file, offset); err != nil {
				return fmt.Errorf("cannot move the copy to disk: %w", err)
			}
			offset += spillStep
		}
	}
	s.size = 0
	return nil
}

func moveToFile(part []byte, file *os.File, offset int64) error {
	if _, err := file.WriteAt(part, offset); err != nil {
		return err
	}
	// The kernel can drop only the pages that are on disk already.
	if err := unix.Fdatasync(int(file.Fd())); err != nil {
		return err
	}
	address := unsafe.Pointer(unsafe.SliceData(part))
	_, err := unix.MmapPtr(int(file.Fd()), offset, address, uintptr(len(part)), unix.PROT_READ, unix.MAP_SHARED|unix.MAP_FIXED)
	return err
}

// createOnDisk makes a private file with no name, in the first folder that is not kept in memory and has space to spare.
func createOnDisk(folders []string, size int64) (*os.File, error) {
	for _, folder := range folders {
		var disk unix.Statfs_t
		if unix.Statfs(folder, &disk) != nil {
			continue
		}
		inMemory := disk.Type == unix.TMPFS_MAGIC || disk.Type == unix.RAMFS_MAGIC
		if inMemory || int64(disk.Bavail)*disk.Bsize < 2*size {
			continue
		}
		if file, err := os.CreateTemp(folder, ".heapspy-"); err == nil {
			return file, os.Remove(file.Name())
		}
	}
	return nil, errors.New("heapspy has too little memory for the copy, and no disk with space for it; set TMPDIR to a folder on one")
}
