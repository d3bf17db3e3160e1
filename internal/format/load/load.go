// Package load opens any file that heapspy reads, and tells its kind from its content.
package load

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Kind is what a file holds.
type Kind string

// The kinds of file.
const (
	Pprof       Kind = "pprof profile"
	HeapProfile Kind = "V8 sampling profile"
	// Snapshot is a .heapsnapshot, and Timeline one that carries allocation traces.
	Snapshot  Kind = "heap snapshot"
	Timeline  Kind = "allocation timeline"
	Recording Kind = "recording"
	// Core is the memory of a process, as Linux or gcore saves it.
	Core Kind = "core file"
)

// IsHeap reports whether a file of this kind holds a whole heap, with every object and reference.
func (k Kind) IsHeap() bool { return k == Snapshot || k == Timeline || k == Core }

// headSize is how much of a file is looked at to tell its kind.
const headSize = 64 << 10

// File reads a file's content, unpacked and, if it is text, as UTF-8 without a BOM.
type File struct {
	io.Reader
	Path string
	Kind Kind
	// Plain is the file on disk if it needed no decoding, for readers that seek. Else it is nil.
	Plain *os.File
	// Size is the size on disk, and 0 for a pipe.
	Size int64

	disk *os.File
}

// Open opens a file and tells its kind. Its errors name the file.
func Open(path string) (*File, error) {
	disk, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w; check the path", path, withoutPath(err))
	}
	file := &File{Path: path, disk: disk}
	if err := file.identify(); err != nil {
		file.Close()
		return nil, file.Explain(err)
	}
	return file, nil
}

// Close releases the file.
func (f *File) Close() { _ = f.disk.Close() }

// Explain puts the file's name before an error met while reading it.
func (f *File) Explain(err error) error {
	if err == nil {
		return nil
	}
	if err == io.ErrUnexpectedEOF { //nolint:errorlint // A wrapped one has its own explanation.
		err = errors.New("the file is truncated; copy or capture it again")
	}
	return fmt.Errorf("%s: %w", f.Path, withoutPath(err))
}

func (f *File) identify() error {
	info, err := f.disk.Stat()
	if err != nil {
		return err
	}
	if info.Mode().IsRegular() {
		f.Plain = f.disk
		f.Size = info.Size()
	}
	head, err := f.readThrough(f.disk)
	// A pprof file is gzipped already, and people gzip it again.
	for layers := 0; err == nil && layers < 2 && bytes.HasPrefix(head, []byte{0x1f, 0x8b}); layers++ {
		var unpacked io.Reader
		unpacked, err = unpack(f.Reader)
		if err == nil {
			f.Plain = nil
			head, err = f.readThrough(unpacked)
		}
	}
	if err == nil && hasBOM(head) {
		f.Plain = nil
		head, err = f.readThrough(transform.NewReader(f.Reader, unicode.BOMOverride(transform.Nop)))
	}
	if err != nil {
		return err
	}
	f.Kind, err = kindOf(head)
	return err
}

// readThrough makes r the file's content, and returns its first bytes without consuming them.
func (f *File) readThrough(r io.Reader) ([]byte, error) {
	buffered := bufio.NewReaderSize(r, headSize)
	f.Reader = buffered
	head, err := buffered.Peek(headSize)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return head, err
}

func hasBOM(head []byte) bool {
	return bytes.HasPrefix(head, []byte("\xef\xbb\xbf")) || bytes.HasPrefix(head, []byte("\xff\xfe")) ||
		bytes.HasPrefix(head, []byte("\xfe\xff"))
}

func withoutPath(err error) error {
	if pathError, ok := err.(*fs.PathError); ok { //nolint:errorlint // Only a bare one repeats the path.
		return pathError.Err
	}
	return err
}

// Real files pack 5 to 30 times, and about 100 times when pretty-printed. Deflate's best is 1000.
const (
	bombRatio = 250
	bombFloor = 64 << 20
)

// unpacker gunzips, and gives up on data that expands as only a gzip bomb does.
type unpacker struct {
	gzip             *gzip.Reader
	packed, unpacked int64
}

func unpack(r io.Reader) (io.Reader, error) {
	u := &unpacker{}
	var err error
	u.gzip, err = gzip.NewReader(io.TeeReader(r, (*counter)(&u.packed)))
	return u, damaged(err)
}

func (u *unpacker) Read(p []byte) (int, error) {
	n, err := u.gzip.Read(p)
	u.unpacked += int64(n)
	if u.unpacked > bombFloor && u.unpacked > bombRatio*u.packed {
		return 0, fmt.Errorf("it unpacks to over %d times its size, like a gzip bomb; if it is genuine, gunzip it first", bombRatio)
	}
	return n, damaged(err)
}

func damaged(err error) error {
	switch {
	case err == nil || errors.Is(err, io.EOF):
		return err
	case errors.Is(err, io.ErrUnexpectedEOF):
		return errors.New("the gzip data is truncated; copy or capture the file again")
	}
	return fmt.Errorf("the gzip data is damaged (%w); copy or capture the file again", err)
}

type counter int64

func (c *counter) Write(p []byte) (int, error) {
	*c += counter(len(p))
	return len(p), nil
}
