// Package eventlog keeps the clock and the file of a recording that is being made.
package eventlog

import (
	"encoding/json"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/heapspy/heapspy/internal/analysis/trend"
)

// Recorder appends events to a recording as they happen, and keeps their History. It is safe for
// concurrent use.
type Recorder struct {
	*trend.History
	// OnWarning, if set before the first event, hears of each new warning at once.
	OnWarning func(text string)
	// OnEvent, likewise, hears of each event once the History has it. Calls may overlap.
	OnEvent func(trend.Event)

	mu      sync.Mutex
	started time.Time
	out     io.Writer
	held    [][]byte
	// size is the length of the whole lines written so far.
	size int64
	err  error
}

// New starts the clock of a recording. It keeps a History alone until SaveTo gives it a file.
func New(header trend.Header) *Recorder {
	now := time.Now()
	return &Recorder{History: trend.NewHistory(header.Stamped(now)), started: now}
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
	r.held = nil
	r.out = out
	for _, line := range held {
		_ = r.write(line) // A failure stays in r.err.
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
	r.AddEvent(trend.Event{Type: eventType, Second: r.Now(), Target: target}, body)
}

// AddEvent records an event that has its own time or a key.
func (r *Recorder) AddEvent(event trend.Event, body any) {
	r.mu.Lock()
	added, err := r.Append(event, body)
	if err != nil {
		r.mu.Unlock()
		r.Warn(fmt.Sprintf("an event of %s was left out: %v", event.Target, err))
		return
	}
	err = r.write(added.Line)
	r.mu.Unlock()
	if err != nil {
		r.Warn(err.Error())
	}
	if r.OnEvent != nil {
		r.OnEvent(added)
	}
}

// Warn records a warning, once however often it is given.
func (r *Recorder) Warn(text string) {
	if !r.NoteWarning(text) {
		return
	}
	r.Add(trend.TypeWarning, "", trend.Warning{Text: text})
	if r.OnWarning != nil {
		r.OnWarning(text)
	}
}

// End marks the recording as complete and lets go of its file, which the caller closes. It returns
// the error that cut the file short, if any. The History is whole either way.
func (r *Recorder) End() error {
	r.Add(trend.TypeEnd, "", nil)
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
