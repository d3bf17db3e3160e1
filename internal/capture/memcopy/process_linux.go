package memcopy

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/heapspy/heapspy/internal/format/memimage"
)

const (
	// piecePages is how many pages one system call copies at most.
	piecePages = 512
	// maxReaders is where more threads stop helping, since memory sets the pace.
	maxReaders = 8
)

var pageSize = uint64(os.Getpagesize())

// pageState is an entry of /proc/PID/pagemap.
type pageState uint64

const (
	pageSoftDirty pageState = 1 << 55
	pageSwapped   pageState = 1 << 62
	pagePresent   pageState = 1 << 63
	pageStateSize           = 8
)

// touched is false for an anonymous page that has never been written. Reading it would make the kernel map it.
func (s pageState) touched() bool { return s&(pagePresent|pageSwapped) != 0 }

// process reads the memory of a process that heapspy has the right to trace.
type process struct {
	pid     int
	pagemap *os.File
}

func openProcess(pid int) (*process, error) {
	pagemap, err := os.Open(procFile(pid, "pagemap"))
	return &process{pid, pagemap}, err
}

func procFile(pid int, name string) string { return fmt.Sprintf("/proc/%d/%s", pid, name) }

func (p *process) close() { _ = p.pagemap.Close() }

func (p *process) addressSpace() (addressSpace, error) {
	text, err := os.ReadFile(procFile(p.pid, "maps"))
	return parseMaps(string(text)), err
}

func (p *process) read(data []byte, address uint64) error {
	local := unix.Iovec{Base: &data[0], Len: uint64(len(data))}
	n, err := unix.ProcessVMReadv(p.pid, []unix.Iovec{local}, []unix.RemoteIovec{{Base: uintptr(address), Len: len(data)}}, 0)
	if err == nil && n < len(data) {
		return io.ErrUnexpectedEOF
	}
	return err
}

// states fills buffer with the states of the pages from address on. os.File would make the readers take turns.
func (p *process) states(buffer []byte, address uint64) error {
	n, err := unix.Pread(int(p.pagemap.Fd()), buffer, int64(address/pageSize*pageStateSize))
	if err == nil && n < len(buffer) {
		return io.ErrUnexpectedEOF
	}
	return err
}

func stateAt(states []byte, page uint64) pageState {
	return pageState(binary.LittleEndian.Uint64(states[page*pageStateSize:]))
}

// A pass is one copy of some regions, which are made of whole pages.
type pass struct {
	regions []memimage.Region
	// changedOnly leaves out the pages that have not been written since tracking began.
	changedOnly bool
	// running says that the process is not held, so that pages may vanish.
	running bool
}

// copy runs a pass on all cores.
func (p *process) copy(ctx context.Context, pass pass) error {
	var pieces []memimage.Region
	for _, region := range pass.regions {
		for at, size := uint64(0), uint64(len(region.Data)); at < size; at += piecePages * pageSize {
			pieces = append(pieces, memimage.Region{Start: region.Start + at, Data: region.Data[at:min(at+piecePages*pageSize, size)]})
		}
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var taken atomic.Int64
	var readers sync.WaitGroup
	for range min(runtime.GOMAXPROCS(0), maxReaders) {
		readers.Go(func() {
			for next := taken.Add(1); int(next) <= len(pieces) && ctx.Err() == nil; next = taken.Add(1) {
				if err := p.copyPiece(pieces[next-1], pass); err != nil {
					fail(fmt.Errorf("cannot read the memory of pid %d: %w", p.pid, err))
				}
			}
		})
	}
	readers.Wait()
	return context.Cause(ctx)
}

func (p *process) copyPiece(piece memimage.Region, pass pass) error {
	pages := uint64(len(piece.Data)) / pageSize
	var buffer [piecePages * pageStateSize]byte
	states := buffer[:pages*pageStateSize]
	if err := p.states(states, piece.Start); err != nil {
		return err
	}
	wanted := func(page uint64) bool {
		state := stateAt(states, page)
		return state.touched() && (!pass.changedOnly || state&pageSoftDirty != 0)
	}
	for first := uint64(0); first < pages; {
		end := first + 1
		for wanted(first) && end < pages && wanted(end) {
			end++
		}
		data := piece.Data[first*pageSize : end*pageSize]
		if wanted(first) {
			if err := p.readRun(data, piece.Start+first*pageSize); err != nil && !pass.running {
				return err
			}
		} else if !stateAt(states, first).touched() {
			clear(data)
		}
		first = end
	}
	return nil
}

// readRun takes a page that cannot be read for zeros: V8 closes some that it has used, such as the guards around code.
func (p *process) readRun(data []byte, address uint64) error {
	err := p.read(data, address)
	if err != unix.EFAULT && err != io.ErrUnexpectedEOF { //nolint:errorlint // read wraps nothing
		return err
	}
	for at := uint64(0); at < uint64(len(data)); at += pageSize {
		if page := data[at : at+pageSize]; p.read(page, address+at) != nil {
			clear(page)
		}
	}
	return nil
}

// live is an image that reads all from the process as it runs.
func (p *process) live(mappings []memimage.Mapping) *memimage.Image {
	return &memimage.Image{Mappings: mappings, Rest: liveMemory{p, &memimage.Image{Mappings: mappings}}}
}

// liveMemory reads a process by address, and gives zeros for its untouched pages.
type liveMemory struct {
	process *process
	space   *memimage.Image
}

func (m liveMemory) ReadAt(data []byte, offset int64) (n int, err error) {
	for n < len(data) {
		address := uint64(offset) + uint64(n)
		length := min(len(data)-n, int(pageSize-address%pageSize))
		if err := m.readInPage(data[n:n+length], address); err != nil {
			return n, err
		}
		n += length
	}
	return n, nil
}

func (m liveMemory) readInPage(data []byte, address uint64) error {
	mapping, mapped := m.space.MappingAt(address)
	if !mapped {
		return io.EOF
	}
	var state [pageStateSize]byte
	if err := m.process.states(state[:], address); err != nil {
		return err
	}
	if isFile := strings.HasPrefix(mapping.Path, "/"); isFile || stateAt(state[:], 0).touched() {
		return m.process.read(data, address)
	}
	clear(data)
	return nil
}
