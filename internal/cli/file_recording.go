package cli

import (
	"context"
	"os"

	"github.com/heapspy/heapspy/internal/analysis/leak"
	"github.com/heapspy/heapspy/internal/analysis/trend"
	"github.com/heapspy/heapspy/internal/capture/eventlog"
	"github.com/heapspy/heapspy/internal/format/load"
	"github.com/heapspy/heapspy/internal/outfile"
	"github.com/heapspy/heapspy/internal/report"
	"github.com/heapspy/heapspy/internal/target"
)

func init() {
	fileKinds[load.Recording] = fileKind{report: func(_ context.Context, file *load.File, _ *reportOptions) (*report.Document, error) {
		history, err := trend.Read(file)
		if err != nil {
			return nil, err
		}
		return recordingReport(history, file.Path)
	}}
}

// recordingReport is the same for a run that has just ended and for its file.
func recordingReport(history *trend.History, path string) (d *report.Document, err error) {
	if history.Header.Kind != leak.RecordingKind {
		d = report.Watch(history)
	} else if d, err = report.Leaks(history); err != nil {
		return nil, err
	}
	d.Next = append(d.Next, report.Step{Command: []string{"heapspy", "report", path, "--html", "report.html"}, Purpose: "charts, in one file"})
	return d, nil
}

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
