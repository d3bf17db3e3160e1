package target

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"
)

// Plan is how long a command works: the flags -d, --eval, --exec and --cycles.
type Plan struct {
	// Duration, if set, also cuts an action short.
	Duration   time.Duration
	Eval, Exec string
	// Cycles is how often the action runs. 0 means once.
	Cycles int
}

// HasAction reports whether there is something to run.
func (p Plan) HasAction() bool { return p.Eval != "" || p.Exec != "" }

// Run returns when the plan is done, ctx ends or the target does. Only a failed action is an error.
// afterCycle, if set, is told the number of cycles that are done.
func (p Plan) Run(ctx context.Context, t *Target, afterCycle func(done int)) error {
	ctx, cancel := t.whileAlive(ctx)
	defer cancel()
	if p.Duration > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, p.Duration)
		defer cancel()
	}
	if !p.HasAction() {
		<-ctx.Done()
		return nil
	}
	action, err := p.Prepare(ctx, t)
	for cycle := 1; err == nil && cycle <= max(p.Cycles, 1); cycle++ {
		if err = action(ctx); err == nil && afterCycle != nil {
			afterCycle(cycle)
		}
	}
	if errors.Is(err, ErrEnded) || errors.Is(context.Cause(ctx), ErrEnded) {
		t.Warn("the target ended before the action did")
		// A launched command's status is known only once it has gone.
		if t.command != nil {
			select {
			case <-ctx.Done():
			case <-time.After(grace):
			}
		}
		return nil
	}
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// Prepare waits until the target is Ready, and returns the function that runs one cycle of the
// action. A cycle leaves nothing in the target. It fails with ErrEnded if the target ends in it.
func (p Plan) Prepare(ctx context.Context, t *Target) (func(context.Context) error, error) {
	main, err := t.Ready(ctx)
	if err != nil {
		return nil, err
	}
	if p.Eval != "" {
		return t.prepareEval(ctx, main, p.Eval)
	}
	return func(ctx context.Context) error { return t.exec(ctx, p.Exec) }, nil
}

func (t *Target) exec(ctx context.Context, line string) error {
	cmd := shell(line)
	cmd.Stdout, cmd.Stderr = t.spec.Stdout, t.spec.Stderr
	if t.inspector != "" {
		cmd.Env = append(os.Environ(), "HEAPSPY_INSPECTOR="+t.inspector)
	}
	action, err := start(cmd, dieWithHeapspy)
	if err != nil {
		return fmt.Errorf("cannot run --exec: %w", err)
	}
	select {
	case <-action.exited:
	case <-ctx.Done():
		action.stop(terminate)
		return context.Cause(ctx)
	}
	if status, _ := action.status(); status != 0 {
		return fmt.Errorf("--exec %q ended with status %d; check that it works on its own", line, status)
	}
	return nil
}
