package trend

import (
	"encoding/json"
	"fmt"
	"io"
	"sync"
	"time"
)

// Recorder appends events to a recording as they happen, and keeps their History. It is safe for
// concurrent use.
type Recorder struct {
	*History
	// OnWarning, if set before the first event, hears of each new warning at once.
	OnWarning func(text string)
	// OnEvent, likewise, hears of each event once the History has it. Calls may overlap.
	OnEvent func(Event)

	mu      sync.Mutex
	started time.Time
	out     io.Writer
	held    [][]byte
	// size is the length of the whole lines written so far.
	size int64
	err  error
}

// NewRecorder starts the clock of a recording. It keeps a History alone until SaveTo gives it a file.
func NewRecorder(header Header) *Recorder {
	now := time.Now()
	header.Format, header.Version, header.Started = "recording", Version, now.UTC().Truncate(time.Millisecond)
	return &Recorder{History: newHistory(header), started: now}
}

// WriteHeader writes the first line of the file.
func (r *Recorder) WriteHeader(w io.Writer) error {
	line, err := json.Marshal(r.Header)
	if err != nil {
		return err
	}
	n, err := w.Write(append(line, '\n'))
	r.size = int64(n)
	return err
}

// Hold keeps events for the file that SaveTo will give.
func (r *Recorder) Hold() { r.held = [][]byte{} }

// SaveTo appends the held and all later events to out, which holds the header already. Each event is one write,
// so whatever ends the process leaves whole lines.
func (r *Recorder) SaveTo(out io.Writer) {
	r.mu.Lock()
	held := r.held
	r.out, r.held = out, nil
	for _, line := range held {
		_ = r.write(line)
	}
	err := r.err
	r.mu.Unlock()
	if err != nil {
		r.Warn(err.Error())
	}
}

// Now is the present second of the recording.
func (r *Recorder) Now() float64 { return time.Since(r.started).Seconds() }

// Add records an event of the present moment. The body is a struct of the type's own fields, or nil.
func (r *Recorder) Add(eventType, target string, body any) {
	r.AddEvent(Event{Type: eventType, Second: r.Now(), Target: target}, body)
}

// AddEvent records an event that has its own time or a key.
func (r *Recorder) AddEvent(event Event, body any) {
	event.Second = roundSecond(max(event.Second, 0))
	line, err := encode(event, body)
	if err == nil {
		// Reading the line back gives the History exactly what a reader of the file will get.
		event, err = parse(line)
	}
	r.mu.Lock()
	if err == nil {
		err = r.apply(event)
	}
	var failure string
	if err != nil {
		failure = fmt.Sprintf("an event of %s was left out: %v", event.Target, err)
	} else if err := r.write(line); err != nil {
		failure = err.Error()
	}
	r.mu.Unlock()
	if failure != "" {
		r.Warn(failure)
	}
	if err == nil && r.OnEvent != nil {
		r.OnEvent(event)
	}
}

// Warn records a warning, once however often it is given.
func (r *Recorder) Warn(text string) {
	r.History.mu.Lock()
	isNew := r.warn(text)
	r.History.mu.Unlock()
	if !isNew {
		return
	}
	r.Add(TypeWarning, "", warning{text})
	if r.OnWarning != nil {
		r.OnWarning(text)
	}
}

// End marks the recording as complete and lets go of its file, which the caller closes. It returns
// the error that cut the file short, if any. The History is whole either way.
func (r *Recorder) End() error {
	r.Add(TypeEnd, "", nil)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.out = nil
	return r.err
}

func (r *Recorder) write(line []byte) error {
	if r.held != nil {
		r.held = append(r.held, line)
	}
	if r.out == nil {
		return nil
	}
	n, err := r.out.Write(append(line, '\n'))
	if err == nil {
		r.size += int64(n)
		return nil
	}
	// A full disk takes half a line. Other tools read the file too, so take that half back.
	if file, ok := r.out.(interface{ Truncate(int64) error }); ok {
		_ = file.Truncate(r.size)
	}
	r.out = nil
	r.err = fmt.Errorf("the recording stops at second %.0f: %w; free some space, or give -o another folder", r.Now(), err)
	return r.err
}

// encode writes the common fields and the body's as one object.
func encode(event Event, body any) ([]byte, error) {
	line, err := json.Marshal(event)
	if err != nil || body == nil {
		return line, err
	}
	fields, err := json.Marshal(body)
	if err != nil || len(fields) <= len("{}") {
		return line, err
	}
	line[len(line)-1] = ','
	return append(line, fields[1:]...), nil
}
