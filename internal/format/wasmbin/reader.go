package wasmbin

import (
	"encoding/binary"
	"errors"
	"fmt"
)

var errTruncated = errors.New("it ends too early")

// reader decodes the binary format. After its first error it gives zeros, so callers check once.
type reader struct {
	// data is the module up to the end of what is being read, so at is an offset in the module.
	data []byte
	at   int
	err  error
}

func (r *reader) more() bool { return r.err == nil && r.at < len(r.data) }

func (r *reader) fail(err error) {
	if r.err == nil {
		r.err = fmt.Errorf("%w (at byte %d)", err, r.at)
	}
	r.at = len(r.data)
}

func (r *reader) unknown(what string, code uint64) {
	r.fail(fmt.Errorf("unknown %s 0x%02x", what, code))
}

func (r *reader) byte() byte {
	if r.at >= len(r.data) {
		r.fail(errTruncated)
		return 0
	}
	r.at++
	return r.data[r.at-1]
}

func (r *reader) bytes(n uint64) []byte {
	if n > uint64(len(r.data)-r.at) {
		r.fail(errTruncated)
		return nil
	}
	r.at += int(n)
	return r.data[r.at-int(n) : r.at]
}

func (r *reader) uint() uint64 {
	value, n := binary.Uvarint(r.data[r.at:])
	if n <= 0 {
		r.fail(errors.New("a number is cut or too long"))
		return 0
	}
	r.at += n
	return value
}

func (r *reader) int() int64 {
	var value int64
	for shift := 0; shift < 70; shift += 7 {
		b := r.byte()
		value |= int64(b&0x7f) << shift
		if b < 0x80 {
			if b&0x40 != 0 {
				value |= -1 << (shift + 7)
			}
			return value
		}
	}
	r.fail(errors.New("a number is too long"))
	return 0
}

// index reads an index, which fits an int on every platform.
func (r *reader) index() int { return int(min(r.uint(), 1<<30)) }

func (r *reader) name() string { return string(r.bytes(r.uint())) }

// each reads a vector. Every item takes a byte at least, so a false count cannot make it spin.
func (r *reader) each(item func()) {
	for n := r.uint(); n > 0 && r.err == nil; n-- {
		item()
	}
}

// sized returns a reader of the length-prefixed part that comes next, and steps over it.
func (r *reader) sized() *reader {
	part := r.bytes(r.uint())
	return &reader{data: r.data[:r.at], at: r.at - len(part), err: r.err}
}

// valueType returns the first byte of a value type.
func (r *reader) valueType() byte {
	code := r.byte()
	switch {
	case code == typeRef || code == typeRefNull:
		r.heapType()
	case code >= 0x7b && code <= typeI32, code == 0x77, code == 0x78, code >= 0x69 && code <= 0x74:
	default:
		r.unknown("type", uint64(code))
	}
	return code
}

func (r *reader) heapType() {
	// A heap type is the index of a type or, read as a negative number, the byte of an abstract one.
	const firstAbstract, lastAbstract = 0x69 - 0x80, 0x74 - 0x80
	code := r.int()
	isAbstract := code >= firstAbstract && code <= lastAbstract
	if code < 0 && !isAbstract {
		r.unknown("heap type", uint64(code&0x7f))
	}
}

func (r *reader) blockType() {
	if r.more() && r.data[r.at] > typeEmpty && r.data[r.at] < 0x80 {
		r.valueType()
	} else {
		r.int()
	}
}
