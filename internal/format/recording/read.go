package recording

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
)

// maxEventSize is far above the largest real event, the result of leaks.
const maxEventSize = 16 << 20

// Reader reads a recording's events in order.
type Reader struct {
	Header Header
	lines  *bufio.Scanner
	// number is that of the last line read.
	number int
}

// NewReader reads the header.
func NewReader(file io.Reader) (*Reader, error) {
	r := &Reader{lines: bufio.NewScanner(file)}
	r.lines.Buffer(nil, maxEventSize)
	err := json.Unmarshal(r.next(), &r.Header)
	switch {
	// The version comes first, since another version's other fields may not fit.
	case r.Header.Version > Version:
		return nil, fmt.Errorf("the recording has format version %d, and this heapspy reads version %d; upgrade heapspy",
			r.Header.Version, Version)
	case err != nil || r.Header.Format != formatName || r.Header.Version < 1:
		return nil, r.explain(errors.New("the first line is not the header of a recording; give the file that watch or leaks saved"))
	}
	return r, nil
}

// Each gives every event to use. It reports whether the file ends in part of a line, which it leaves out.
func (r *Reader) Each(use func(Event) error) (cut bool, err error) {
	for line := r.next(); line != nil; line = r.next() {
		event, err := parseEvent(line)
		if err == nil {
			err = use(event)
		}
		if err == nil {
			continue
		}
		damaged := fmt.Errorf("line %d is damaged (%w); delete that line to read the rest", r.number, err)
		if json.Valid(line) || r.next() != nil {
			return false, r.explain(damaged)
		}
		cut = true
	}
	return cut, r.explain(nil)
}

// next gives the next event's text, or nil at the end. An event that was pretty-printed, as jq does
// by default, runs from a line "{" to a line "}".
func (r *Reader) next() []byte {
	var text []byte
	for len(text) < maxEventSize && r.lines.Scan() {
		r.number++
		line := bytes.TrimRight(r.lines.Bytes(), " \t\r\x00")
		if len(text) == 0 && len(line) > 0 && string(line) != "{" {
			return bytes.Clone(line)
		}
		text = append(text, line...)
		if string(line) == "}" {
			break
		}
	}
	return text
}

// explain prefers the reason why reading failed to what followed from it.
func (r *Reader) explain(err error) error {
	switch {
	case errors.Is(r.lines.Err(), bufio.ErrTooLong):
		return fmt.Errorf("line %d is longer than %d MiB, which no recording has; check the file", r.number+1, maxEventSize>>20)
	case r.lines.Err() != nil:
		return r.lines.Err()
	}
	return err
}
