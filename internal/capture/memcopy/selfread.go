package memcopy

import (
	"bytes"
	"compress/flate"
	"context"
	"crypto/rand"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/heapspy/heapspy/internal/format/memimage"
	"github.com/heapspy/heapspy/internal/format/v8heap"
	"github.com/heapspy/heapspy/internal/symbol"
	"github.com/heapspy/heapspy/internal/target"
	"github.com/heapspy/heapspy/internal/units"
)

//go:embed selfread.js
var selfReadScript string

const (
	// pieceSize is what the target reads, or compresses and sends, at a time. That takes it a few milliseconds.
	pieceSize = 512 << 10
	// piecesAtOnce are asked for together, to save round trips. Node answers all that is waiting before it
	// runs the program again, so the next ones are not asked for until these have come.
	piecesAtOnce = 4
	// leastTargetRoom is what a process needs for the script and for the pages that wait for its disk.
	leastTargetRoom = 32 << 20
	// callTimeout is how long the target may take for one step, beyond the limit of the stall.
	callTimeout = 30 * time.Second
)

// SelfRead has a thread of a Node process write the process's memory to a file, and then fetches that.
// Only the isolate of that thread stands still, so the caller must use no other. If V8 collects garbage
// meanwhile, the error is v8heap.ErrTorn.
func SelfRead(ctx context.Context, isolate *target.Isolate, limits Limits) (*Copy, error) {
	if limits.TargetRoom < leastTargetRoom {
		return nil, fmt.Errorf("the process needs %s to read itself, and has %s left",
			units.Bytes(leastTargetRoom), units.Bytes(max(limits.TargetRoom, 0)))
	}
	s := &selfReader{isolate: isolate, id: "heapspy-" + rand.Text(), limits: limits, copied: &Copy{}}
	defer s.send("close")
	if err := s.run(ctx); err != nil {
		s.copied.Close()
		return nil, err
	}
	return s.copied, nil
}

// selfReader speaks to selfread.js.
type selfReader struct {
	isolate *target.Isolate
	id      string
	limits  Limits
	copied  *Copy
}

// dump describes the file that the target has written. It holds the ranges one after the other.
type dump struct {
	Done, Collected bool
	Descriptor      int
	PageSize        int64
	Maps            string
	Ranges          [][2]uint64
	// Copied is the number of pages that are no holes, for each piece of each range.
	Copied []int64
}

func (s *selfReader) run(ctx context.Context) error {
	if err := s.prepare(ctx); err != nil {
		return err
	}
	var d dump
	began := time.Now()
	if err := s.send("copy", s.limits.Stall.Milliseconds(), s.limits.TargetRoom/4)(ctx, &d); err != nil {
		return err
	}
	s.copied.Stall = time.Since(began)
	if !d.Done {
		return s.limits.errTooSlow()
	}
	if d.Collected {
		return v8heap.ErrTorn
	}
	s.copied.image.Mappings = parseMaps(d.Maps).readable
	if err := s.fetch(ctx, d); err != nil {
		return err
	}
	return s.findIsolates(ctx)
}

func (s *selfReader) prepare(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	var platform string
	if err := s.isolate.Eval(ctx, "process.platform", &platform); err != nil {
		return err
	}
	if platform != "linux" {
		return ErrSystem
	}
	installed, err := s.isolate.Install(ctx, target.Invocation(target.InterruptScript+selfReadScript, "prepare", map[string]any{"id": s.id, "piece": pieceSize}))
	if err != nil {
		return fmt.Errorf("the process cannot read its own memory: %w", err)
	}
	if !installed {
		return errors.New("the process is still starting")
	}
	return s.send("warmUp")(ctx, nil)
}

// send calls a method of the script's reader, and returns the function that waits for its result.
func (s *selfReader) send(method string, args ...any) func(ctx context.Context, result any) error {
	encoded, _ := json.Marshal(append([]any{}, args...))
	call := fmt.Sprintf("globalThis[Symbol.for(%q)].%s(...%s)", s.id, method, encoded)
	wait := s.isolate.Send(call + "\n//# sourceURL=" + symbol.OwnScheme + method)
	return func(ctx context.Context, result any) error {
		ctx, cancel := context.WithTimeout(ctx, s.limits.Stall+callTimeout)
		defer cancel()
		return wait(ctx, result)
	}
}

// check makes sure that the target's word can be used as sizes and indexes, and returns the file's length.
func (d dump) check() (ranges []memimage.Range, length int64, err error) {
	const addressLimit = 1 << 52
	var end, pieces uint64
	for _, r := range d.Ranges {
		if r[0] < end || r[1] <= r[0] || r[1] > addressLimit {
			return nil, 0, errors.New("the process lists its memory out of order")
		}
		end = r[1]
		ranges = append(ranges, memimage.Range{Start: r[0], End: r[1]})
		length += int64(r[1] - r[0])
		pieces += (r[1] - r[0] + pieceSize - 1) / pieceSize
	}
	if pieces == 0 || pieces != uint64(len(d.Copied)) {
		return nil, 0, errors.New("the process's list of its memory does not add up")
	}
	return ranges, length, nil
}

func (s *selfReader) fetch(ctx context.Context, d dump) error {
	ranges, length, err := d.check()
	if err != nil {
		return err
	}
	// Opening a process's files takes less than the right to trace it.
	if process := s.isolate.Top(); process.Local {
		if block, err := s.copied.store.mapFile(fmt.Sprintf("/proc/%d/fd/%d", process.PID, d.Descriptor), length); err == nil {
			s.copied.image.Regions = layOut(ranges, block)
			return nil
		}
	}
	var used int64
	for _, pages := range d.Copied {
		used += pages * d.PageSize
	}
	block, err := s.copied.store.reserve(length, used, s.limits.OwnRoom)
	if err != nil {
		return err
	}
	s.copied.image.Regions = layOut(ranges, block)
	return s.download(ctx, d)
}

// A piece is a part of a region, and its place in the target's file.
type piece struct {
	data   []byte
	offset int64
}

// download fills the regions with the pieces that are not all holes.
func (s *selfReader) download(ctx context.Context, d dump) error {
	var wanted []piece
	var offset int64
	copied := d.Copied
	for _, region := range s.copied.image.Regions {
		for data := range slices.Chunk(region.Data, pieceSize) {
			if copied[0] > 0 {
				wanted = append(wanted, piece{data, offset})
			}
			copied = copied[1:]
			offset += int64(len(data))
		}
	}
	for batch := range slices.Chunk(wanted, piecesAtOnce) {
		var waits []func(context.Context) ([]byte, error)
		for _, p := range batch {
			waits = append(waits, s.read(d.Descriptor, p.offset, len(p.data)))
		}
		for i, wait := range waits {
			data, err := wait(ctx)
			if err != nil {
				return err
			}
			if len(data) != len(batch[i].data) {
				return errors.New("the process sent less of its memory than it had listed")
			}
			copyButZeros(batch[i].data, data)
		}
	}
	return nil
}

// copyButZeros does not write pages of zeros, so that they take no memory here either.
func copyButZeros(to, from []byte) {
	for page := range slices.Chunk(from, os.Getpagesize()) {
		if bytes.Count(page, []byte{0}) < len(page) {
			copy(to, page)
		}
		to = to[len(page):]
	}
}

// read asks for at most one piece of a file that the script has open.
func (s *selfReader) read(descriptor int, offset int64, length int) func(context.Context) ([]byte, error) {
	wait := s.send("read", descriptor, offset, length)
	return func(ctx context.Context) ([]byte, error) {
		var compressed []byte
		if err := wait(ctx, &compressed); err != nil {
			return nil, err
		}
		data := bytes.NewBuffer(make([]byte, 0, length+bytes.MinRead))
		_, err := data.ReadFrom(io.LimitReader(flate.NewReader(bytes.NewReader(compressed)), int64(length)))
		return data.Bytes(), err
	}
}

func (s *selfReader) findIsolates(ctx context.Context) error {
	var descriptor int
	err := s.send("open", v8heap.Binary(s.copied.image.Mappings, "/proc/self/exe"))(ctx, &descriptor)
	if err != nil {
		return fmt.Errorf("cannot read Node's binary: %w", err)
	}
	binary := &remoteFile{pieces: map[int64][]byte{}, read: func(offset int64) ([]byte, error) {
		return s.read(descriptor, offset, pieceSize)(ctx)
	}}
	symbols, err := v8heap.ReadSymbols(binary)
	if err != nil {
		return err
	}
	s.copied.Isolates, err = isolatesIn(&s.copied.image, symbols)
	return err
}

// remoteFile is a file of the target, fetched in pieces as they are needed.
type remoteFile struct {
	read   func(offset int64) ([]byte, error)
	pieces map[int64][]byte
}

func (f *remoteFile) ReadAt(data []byte, offset int64) (n int, err error) {
	for n < len(data) {
		within := (offset + int64(n)) % pieceSize
		start := offset + int64(n) - within
		if f.pieces[start] == nil {
			f.pieces[start], err = f.read(start)
			if err != nil {
				return n, err
			}
		}
		if within >= int64(len(f.pieces[start])) {
			return n, io.EOF
		}
		n += copy(data[n:], f.pieces[start][within:])
	}
	return n, nil
}
