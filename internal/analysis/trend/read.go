package trend

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
)

// maxEventSize is far above the largest real event, the result of a leak hunt.
const maxEventSize = 16 << 20

// Read adds up a recording. One that was cut short is read to its last whole line, with a warning.
func Read(r io.Reader) (*History, error) {
	lines := &lineReader{Scanner: bufio.NewScanner(r)}
	lines.Buffer(nil, maxEventSize)
	header, err := parseHeader(lines.next())
	if err != nil {
		return nil, lines.explain(err)
	}
	history := newHistory(header)
	for line := lines.next(); line != nil; line = lines.next() {
		event, err := parse(line)
		if err == nil {
			err = history.apply(event)
		}
		if err == nil {
			continue
		}
		number := lines.number
		if json.Valid(line) || lines.next() != nil {
			return nil, lines.explain(fmt.Errorf("line %d is damaged (%w); delete that line to read the rest", number, err))
		}
		history.ended = false
	}
	if err := lines.explain(nil); err != nil {
		return nil, err
	}
	if !history.ended {
		history.warn(fmt.Sprintf("the recording stops at second %.1f with no end: it is still being written, or was cut short", history.seconds))
	}
	return history, nil
}

func parseHeader(line []byte) (Header, error) {
	var header Header
	// The version comes first, since another version's other fields may not fit.
	err := json.Unmarshal(line, &header)
	switch {
	case header.Version > Version:
		return header, fmt.Errorf("the recording has format version %d, and this heapspy reads version %d; upgrade heapspy", header.Version, Version)
	case err != nil || header.Format != "recording" || header.Version < 1:
		return header, errors.New("the first line is not the header of a recording; give the file that watch or leaks saved")
	}
	return header, nil
}

func parse(line []byte) (Event, error) {
	event := Event{Line: line}
	if err := json.Unmarshal(line, &event); err != nil {
		return event, err
	}
	if event.Type == "" {
		return event, errors.New("it has no type, like the header of a second recording")
	}
	return event, nil
}

type lineReader struct {
	*bufio.Scanner
	number int
}

// next gives the next event's text, or nil at the end. An event that was pretty-printed, as jq does
// by default, runs from a line "{" to a line "}".
func (l *lineReader) next() []byte {
	var text []byte
	for len(text) < maxEventSize && l.Scan() {
		l.number++
		line := bytes.TrimRight(l.Bytes(), " \t\r\x00")
		if len(text) == 0 && len(line) > 0 && string(line) != "{" {
			return bytes.Clone(line)
		}
		if text = append(text, line...); string(line) == "}" {
			break
		}
	}
	return text
}

// explain prefers the reason why reading failed to what followed from it.
func (l *lineReader) explain(err error) error {
	switch {
	case errors.Is(l.Err(), bufio.ErrTooLong):
		return fmt.Errorf("line %d is longer than %d MiB, which no recording has; check the file", l.number+1, maxEventSize>>20)
	case l.Err() != nil:
		return l.Err()
	}
	return err
}
