package cli

import (
	"os"

	"github.com/heapspy/heapspy/internal/analysis/trend"
	"github.com/heapspy/heapspy/internal/capture/eventlog"
	"github.com/heapspy/heapspy/internal/outfile"
	"github.com/heapspy/heapspy/internal/target"
)

// recording is the .jsonl file of watch or leaks.
type recording struct {
	*eventlog.Recorder
	dest *outfile.Dest
	file *os.File
}

// newRecording checks that the file can be written. It touches nothing until begin, so a target that
// cannot be reached costs no earlier recording.
func (a *app) newRecording(kind, output string) (*recording, error) {
	dest, err := outfile.Choose(output, kind+".jsonl")
	if err != nil {
		return nil, err
	}
	r := &recording{Recorder: eventlog.New(trend.Header{Kind: kind, Command: a.commandLine()}), dest: dest}
	r.Hold()
	return r, nil
}

// begin creates the file, with what was recorded while heapspy attached.
func (r *recording) begin(t *target.Target) (err error) {
	r.Header.Versions = versionsOf(t)
	if r.file, err = r.dest.Begin(r.WriteHeader); err == nil {
		r.SaveTo(r.file)
	}
	return err
}

// endRecording completes the file, once the target is finished. A full disk is among the warnings by then.
func (a *app) endRecording(r *recording, t *target.Target) {
	for _, warning := range t.Warnings() {
		r.Warn(warning)
	}
	cut := r.End()
	if err := r.file.Close(); err != nil {
		r.Warn("the end of the recording may be missing: " + err.Error())
	} else if cut == nil {
		a.note("heapspy: saved %s", r.dest.Path)
	}
}
