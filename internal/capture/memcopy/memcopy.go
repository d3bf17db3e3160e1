// Package memcopy copies the memory of a live Node process on Linux, as it is at one moment.
//
// There are two ways. Trace reads the process from outside, while ptrace holds its threads. SelfRead needs no
// right: the process reads its own memory, told so through its inspector. Neither can leave the process stopped,
// since the kernel ends a trace with its tracer, and an evaluation ends by itself.
package memcopy

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/heapspy/heapspy/internal/format/memimage"
	"github.com/heapspy/heapspy/internal/format/v8heap"
	"github.com/heapspy/heapspy/internal/units"
)

var (
	// ErrSystem means that the process does not run on Linux.
	ErrSystem = errors.New("only the memory of a Node on Linux can be read")
	// ErrCannotStop means that heapspy lacks the right to trace the process, or that a debugger has it.
	ErrCannotStop = errors.New("heapspy may not trace the process")
)

// Limits bound what one copy may cost.
type Limits struct {
	// Stall is when the process is let go, even if the copy is not done.
	Stall time.Duration
	// OwnRoom is the memory that heapspy may take, and TargetRoom what the process may.
	OwnRoom, TargetRoom int64
}

func (l Limits) errTooSlow() error {
	return fmt.Errorf("it would stop the process for over %s", units.Seconds(l.Stall.Seconds()))
}

// A Copy is the memory that holds a process's heaps. The caller must Close it.
type Copy struct {
	// Isolates are those that stood still while they were copied.
	Isolates []*v8heap.Isolate
	// Stall is the longest time for which the process stood still.
	Stall time.Duration

	image memimage.Image
	store store
	// release frees what image.Rest needs.
	release func()
}

// Size is the bytes of the copy that are in heapspy's own memory.
func (c *Copy) Size() int64 { return c.store.size }

// Spill moves the copy to a file that has no name, so that the kernel can drop its pages instead of killing a process.
func (c *Copy) Spill() error { return c.store.spill() }

// Close frees the copy. Its Isolates, and their heaps' methods, must not be used afterwards.
func (c *Copy) Close() {
	c.image = memimage.Image{}
	c.store.free()
	if c.release != nil {
		c.release()
	}
}

// isolatesIn makes sure that no worker is taken for the main thread, whose isolate may have been changing as it was read.
func isolatesIn(image *memimage.Image, symbols v8heap.Symbols) ([]*v8heap.Isolate, error) {
	isolates, err := v8heap.Read(image, symbols)
	if err != nil {
		return nil, err
	}
	if stack, _ := image.MappingAt(isolates[0].Stack.End - 1); stack.Path != "[stack]" {
		return nil, fmt.Errorf("%w: the main thread's isolate was not found", v8heap.ErrTorn)
	}
	return isolates, nil
}

// layOut gives each range its part of block, one after the other.
func layOut(ranges []memimage.Range, block []byte) []memimage.Region {
	regions := make([]memimage.Region, len(ranges))
	for i, r := range ranges {
		size := r.End - r.Start
		regions[i] = memimage.Region{Start: r.Start, Data: block[:size:size]}
		block = block[size:]
	}
	return regions
}

// addressSpace is /proc/PID/maps.
type addressSpace struct {
	readable []memimage.Mapping
	// generated is where code that V8 compiled can be.
	generated []memimage.Range
}

func parseMaps(text string) (space addressSpace) {
	for line := range strings.Lines(text) {
		// start-end permissions offset device inode path
		var fields [5]string
		for i := range fields {
			fields[i], line, _ = strings.Cut(line, " ")
		}
		start, end, _ := strings.Cut(fields[0], "-")
		mapping := memimage.Mapping{Range: memimage.Range{Start: hex(start), End: hex(end)}, Offset: hex(fields[2])}
		mapping.Path = strings.TrimSpace(line)
		if strings.HasPrefix(fields[1], "r") {
			space.readable = append(endBefore(space.readable, mapping.Start), mapping)
		}
		if strings.Contains(fields[1], "x") && mapping.Path == "" {
			space.generated = append(space.generated, mapping.Range)
		}
	}
	return space
}

// endBefore cuts mappings off at an address. The kernel lists a mapping again if it grows while the list is read.
func endBefore(mappings []memimage.Mapping, address uint64) []memimage.Mapping {
	for i, mapping := range slices.Backward(mappings) {
		if mapping.Start < address {
			mappings[i].End = min(mapping.End, address)
			return mappings[:i+1]
		}
	}
	return nil
}

func hex(text string) uint64 {
	number, _ := strconv.ParseUint(strings.TrimPrefix(text, "0x"), 16, 64)
	return number
}
