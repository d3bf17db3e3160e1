package command

import (
	"github.com/heapspy/heapspy/internal/analysis/leak"
	"github.com/heapspy/heapspy/internal/analysis/trend"
	"github.com/heapspy/heapspy/internal/format/load"
	"github.com/heapspy/heapspy/internal/report"
)

func reportRecording(file *load.File, o ReportOptions) (*report.Document, error) {
	history, err := trend.Read(file)
	if err != nil {
		return nil, file.Explain(err)
	}
	if o.Rejudge {
		d, err := rejudge(history)
		return d, file.Explain(err)
	}
	d, err := RecordingReport(history, file.Path)
	return d, file.Explain(err)
}

// rejudge sets aside a recording's verdict, and judges its evidence by this release's rules.
func rejudge(history *trend.History) (*report.Document, error) {
	if history.Header.Kind != leak.RecordingKind {
		return report.Watch(history), nil // It stores no verdict.
	}
	evidence, err := leak.ReadEvidence(history)
	if err != nil {
		return nil, err
	}
	return report.LeaksOf(leak.Judge(evidence), history), nil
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
	// Most people who get a recording do not get its heap, so one that is missing is worth no warning here.
	if heap, _ := findSavedHeap(history, path); heap != nil && history.Header.Kind == leak.RecordingKind {
		report.AddSavedHeap(d, *heap, path)
	}
	asPage := []string{"heapspy", "report", path, "--html", "report.html"}
	d.Next = append(d.Next, report.Step{Command: asPage, Purpose: "charts, in one file"})
	return d, nil
}
