// Package recording reads and writes the lines of a recording: a header, and then one event a line.
// Package trend says what the events mean.
package recording

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"
)

// Version is that of the format. It changes only when an older reader would misread a newer file.
// Format 2 has the evidence of leaks, and marks the steps that snapshots cause in a series.
const Version = 2

// formatName is the value of the header's first key, by which the file is recognised.
const formatName = "recording"

// Header is the first line of a recording.
type Header struct {
	Format  string `json:"heapspy"`
	Version int    `json:"version"`
	// Kind is the command that made the recording: "watch" or "leaks".
	Kind     string    `json:"kind"`
	Started  time.Time `json:"started"`
	Command  string    `json:"command,omitempty"`
	Versions []string  `json:"versions,omitempty"`
}

// Stamped is the header of a recording of this release's format that starts at that time.
func (h Header) Stamped(started time.Time) Header {
	h.Format = formatName
	h.Version = Version
	h.Started = started.UTC().Truncate(time.Millisecond)
	return h
}

// Event is what every line after the header has.
type Event struct {
	Type string `json:"type"`
	// Second counts from the start of the recording.
	Second float64 `json:"second"`
	Target string  `json:"target,omitempty"`
	// Key tells apart the things of one target that events of one type describe.
	Key string `json:"key,omitempty"`
	// Line is the whole event, with the fields of its type.
	Line json.RawMessage `json:"-"`
}

// Decode reads the fields of the event's own type into body.
func (e Event) Decode(body any) error {
	if err := json.Unmarshal(e.Line, body); err != nil {
		return fmt.Errorf("a bad %q event: %w", e.Type, err)
	}
	return nil
}

// Encode gives the event its Line. The body is a struct of the type's own fields, or nil.
// The result is exactly what a reader of that line gets.
func Encode(event Event, body any) (Event, error) {
	line, err := json.Marshal(event)
	if err != nil {
		return event, err
	}
	fields, err := json.Marshal(body)
	if err != nil {
		return event, err
	}
	if body != nil && len(fields) > len("{}") {
		line[len(line)-1] = ','
		line = append(line, fields[1:]...)
	}
	return parseEvent(line)
}

func parseEvent(line []byte) (Event, error) {
	event := Event{Line: line}
	if err := json.Unmarshal(line, &event); err != nil {
		return event, err
	}
	if event.Type == "" {
		return event, errors.New("it has no type, like the header of a second recording")
	}
	return event, nil
}
