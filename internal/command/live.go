package command

import (
	"context"
	"errors"

	"github.com/heapspy/heapspy/internal/mask"
	"github.com/heapspy/heapspy/internal/target"
)

// statusAborted is 128 plus SIGABRT, which is how Node ends when it runs out of heap.
const statusAborted = 134

// A Caller is the front that runs a command on a live program: the command line, or the MCP server.
// The zero value hears nothing, and masks.
type Caller struct {
	// Version is heapspy's, and CommandLine what the user typed, masked. Both go into a recording's header.
	Version, CommandLine string
	Mask                 mask.Policy
	// OnNote hears a line for a person, such as where a file was saved.
	OnNote func(text string)
	// OnProgress hears that the target is attached and the work has begun. It returns what to call at its end.
	OnProgress func(Progress) (stop func())
	// NextInterrupt gives a context for the steps that follow the run, which an interrupt has perhaps ended.
	NextInterrupt func() (context.Context, context.CancelFunc)
}

// Progress is a command at work.
type Progress struct {
	// Verb goes before the target's name: "recording".
	Verb   string
	Target *target.Target
	Plan   target.Plan
	// Status says in a line how far it has got. It may be nil, and is safe to call at any time.
	Status func() string
}

func (c Caller) note(text string) {
	if c.OnNote != nil {
		c.OnNote(text)
	}
}

func (c Caller) progress(p Progress) (stop func()) {
	if c.OnProgress == nil {
		return func() {}
	}
	return c.OnProgress(p)
}

// whileSaving is the context for the last reading and for source maps. When it ends, the result is saved without them.
func (c Caller) whileSaving() (context.Context, context.CancelFunc) {
	if c.NextInterrupt == nil {
		return context.WithCancel(context.Background())
	}
	return c.NextInterrupt()
}

// Attach is target.Attach for a person who may press Ctrl-C before it is done.
func Attach(ctx context.Context, spec target.Spec, hooks ...target.Hooks) (*target.Target, error) {
	t, err := target.Attach(ctx, spec, hooks...)
	if err != nil && ctx.Err() != nil {
		return nil, errors.New("interrupted before anything was read")
	}
	return t, err
}

// WithWarnings lists warnings under an error, for a run that ends with no report to show them in.
func WithWarnings(err error, warnings []string) error {
	lines := []error{err}
	for _, warning := range warnings {
		lines = append(lines, errors.New("  "+warning))
	}
	return errors.Join(lines...)
}
