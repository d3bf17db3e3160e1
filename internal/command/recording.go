package command

import (
	"errors"
	"os"
	"sync"
	"time"

	"github.com/heapspy/heapspy/internal/analysis/trend"
	"github.com/heapspy/heapspy/internal/capture/eventlog"
	"github.com/heapspy/heapspy/internal/outfile"
	"github.com/heapspy/heapspy/internal/target"
)

// provingTime is how long a run must last before it replaces an earlier recording. A wrong script's
// name, a port in use or a mistyped action ends a run well before that.
const provingTime = 10 * time.Second

// A Recording is the .jsonl file of watch or leaks, while it is being made.
type Recording struct {
	*eventlog.Recorder
	caller Caller

	mu   sync.Mutex
	dest *outfile.Dest
	// file is nil while the events are held in memory.
	file  *os.File
	ended bool
}

// NewRecording checks that the file can be written. It touches nothing until Begin.
func NewRecording(kind, output string, caller Caller) (*Recording, error) {
	dest, err := outfile.Choose(output, kind+".jsonl")
	if err != nil {
		return nil, err
	}
	recorder := eventlog.New(trend.Header{Kind: kind, Command: caller.CommandLine})
	recorder.Hold()
	return &Recording{Recorder: recorder, caller: caller, dest: dest}, nil
}

// Path is where the recording is saved. It is final after End.
func (r *Recording) Path() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.dest.Path
}

// Begin creates the file, with what was recorded while heapspy attached. If that would replace an earlier
// recording, it waits until the run has lasted provingTime or has ended well.
func (r *Recording) Begin(t *target.Target) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.Header.Versions = []string{"heapspy " + r.caller.Version}
	if main := t.Main(); main != nil {
		r.Header.Versions = append(r.Header.Versions, main.Version)
	}
	if !r.dest.Replaces() {
		return r.create()
	}
	time.AfterFunc(provingTime, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if !r.ended {
			_ = r.create() // The events stay held, and End tries again.
		}
	})
	return nil
}

func (r *Recording) create() error {
	file, err := r.dest.Begin(r.WriteHeader)
	if err != nil {
		return err
	}
	r.file = file
	r.SaveTo(file)
	return nil
}

// End completes the file, once the target is finished. A short run that failed, or read nothing, is saved
// beside an earlier recording and not over it. A full disk is among the warnings afterwards.
func (r *Recording) End(t *target.Target, failed bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.ended = true
	for _, warning := range t.Warnings() {
		r.Warn(warning)
	}
	if r.file == nil {
		if failed || len(r.Series()) == 0 {
			r.dest = r.dest.Sparing()
		}
		if err := r.create(); err != nil {
			r.Warn("the recording was not saved: " + err.Error())
			return
		}
	}
	cut := r.Recorder.End()
	if err := r.file.Close(); err != nil {
		r.Warn("the end of the recording may be missing: " + err.Error())
	} else if cut == nil {
		r.caller.note("saved " + r.dest.Path)
	}
}

// Discard takes the place of End for a program that never started. It leaves no file of this run.
func (r *Recording) Discard() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.ended = true
	_ = r.Recorder.End() // Nobody will read what was cut.
	if r.file != nil {
		_ = r.file.Close()
		r.dest.Remove()
	}
}

// CheckRead fails, with the warnings that say why, if the recording has no reading.
func (r *Recording) CheckRead() error {
	if len(r.Series()) > 0 {
		return nil
	}
	return WithWarnings(errors.New("nothing could be read"), r.Warnings())
}
