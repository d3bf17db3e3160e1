package cli

import (
	"fmt"
	"sync"
	"time"

	"golang.org/x/term"

	"github.com/heapspy/heapspy/internal/command"
	"github.com/heapspy/heapspy/internal/report"
	"github.com/heapspy/heapspy/internal/target"
	"github.com/heapspy/heapspy/internal/units"
)

const progressEvery = 200 * time.Millisecond

// progress keeps a line up to date on a terminal, and wipes it at stop. Elsewhere it shows nothing,
// nor does it if the terminal is shared: a launched command or an action writes there too.
func (a *app) progress(shared bool, line func() string) (stop func()) {
	if shared || a.verbose || !term.IsTerminal(int(a.stderr.Fd())) {
		return func() {}
	}
	done := make(chan struct{})
	var drawing sync.WaitGroup
	drawing.Go(func() {
		for ticks := time.Tick(progressEvery); ; {
			text := report.Printable(line())
			if width, _, err := term.GetSize(int(a.stderr.Fd())); err == nil && width > 0 {
				text = report.Clip(text, width-1)
			}
			_, _ = fmt.Fprintf(a.stderr, "\r%s\x1b[K", text)
			select {
			case <-ticks:
			case <-done:
				_, _ = fmt.Fprint(a.stderr, "\r\x1b[K")
				return
			}
		}
	})
	return sync.OnceFunc(func() {
		close(done)
		drawing.Wait()
	})
}

// sharesTerminal reports whether another program writes to heapspy's terminal.
func sharesTerminal(spec target.Spec, plan target.Plan) bool {
	return len(spec.Command) > 0 || plan.Exec != ""
}

// announce says what has begun and what will end it. A script can wait for this line.
func (a *app) announce(verb string, t *target.Target, plan target.Plan) {
	what, until := "the target", "until Ctrl-C or its end"
	if main := t.Main(); main != nil {
		what = main.String()
	}
	switch {
	case plan.Cycles > 1:
		until = "for " + units.Plural(plan.Cycles, "cycle")
	case plan.HasAction():
		until = "while the action runs"
	case plan.Duration > 0:
		until = "for " + units.Seconds(plan.Duration.Seconds())
	}
	a.note("heapspy: %s %s %s", verb, what, until)
}

// caller is the command line as the front of a command on the spec's target.
func (a *app) caller(spec target.Spec) command.Caller {
	return command.Caller{
		Version:       version(),
		CommandLine:   a.commandLine(),
		Mask:          a.mask,
		NextInterrupt: interruptible,
		OnNote:        func(text string) { a.note("heapspy: %s", text) },
		OnProgress: func(p command.Progress) (stop func()) {
			a.announce(p.Verb, p.Target, p.Plan)
			if p.Status == nil {
				return func() {}
			}
			return a.progress(sharesTerminal(spec, p.Plan), p.Status)
		},
	}
}
