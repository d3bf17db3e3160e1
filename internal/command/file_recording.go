package command

import (
	"github.com/heapspy/heapspy/internal/analysis/leak"
	"github.com/heapspy/heapspy/internal/analysis/trend"
	"github.com/heapspy/heapspy/internal/format/load"
	"github.com/heapspy/heapspy/internal/report"
)

func reportRecording(file *load.File, _ ReportOptions) (*report.Document, error) {
	history, err := trend.Read(file)
	if err != nil {
		return nil, file.Explain(err)
	}
	d, err := RecordingReport(history, file.Path)
	return d, file.Explain(err)
}

// RecordingReport is the same for a run that has just ended and for its file.
func RecordingReport(history *trend.History, path string) (d *report.Document, err error) {
	if history.Header.Kind == leak.RecordingKind {
		d, err = report.Leaks(history)
	} else {
		d = report.Watch(history)
	}
	if err != nil {
		return nil, err
	}
	d.Next = append(d.Next, report.Step{Command: []string{"heapspy", "report", path, "--html", "report.html"}, Purpose: "charts, in one file"})
	return d, nil
}
