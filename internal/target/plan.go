package target

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// Plan is how long a command works: the flags -d, --eval, --exec, --click and --cycles.
type Plan struct {
	// Duration, if set, also cuts an action short.
	Duration time.Duration
	// At most one of Eval, Exec and Clicks is set. All the clicks, in order, are one cycle.
	Eval, Exec string
	Clicks     []string
	// Cycles is how often the action runs. 0 means once.
	Cycles int
}

// HasAction reports whether there is something to run.
func (p Plan) HasAction() bool { return len(p.Args()) > 0 }

// Args are the flags that give the action, and none if there is no action.
func (p Plan) Args() (args []string) {
	if p.Eval != "" {
		args = append(args, "--eval", p.Eval)
	}
	if p.Exec != "" {
		args = append(args, "--exec", p.Exec)
	}
	for _, selector := range p.Clicks {
		args = append(args, "--click", selector)
	}
	return args
}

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
	err := p.runCycles(ctx, t, afterCycle)
	if errors.Is(err, ErrEnded) || errors.Is(context.Cause(ctx), ErrEnded) {
		t.Warn("the target ended before the action did")
		// A launched command's status is known only once it has gone.
		if t.launched != nil {
			sleep(ctx, grace)
		}
		return nil
	}
	if ctx.Err() != nil {
		return nil
	}
	return err
}

func (p Plan) runCycles(ctx context.Context, t *Target, afterCycle func(done int)) error {
	action, err := p.Prepare(ctx, t)
	if err != nil {
		return err
	}
	for done := range max(p.Cycles, 1) {
		if err := action(ctx); err != nil {
			return err
		}
		if afterCycle != nil {
			afterCycle(done + 1)
		}
	}
	return nil
}

// Prepare waits until the target is Ready, and returns the function that runs one cycle of the
// action. A cycle leaves nothing in the target. It fails with ErrEnded if the target ends in it.
func (p Plan) Prepare(ctx context.Context, t *Target) (func(context.Context) error, error) {
	main, err := t.Ready(ctx)
	switch {
	case err != nil:
		return nil, err
	case p.Eval != "":
		return t.prepareEval(ctx, main, p.Eval)
	case len(p.Clicks) > 0:
		return main.prepareClicks(p.Clicks)
	}
	return func(ctx context.Context) error { return t.exec(ctx, p.Exec) }, nil
}

func (t *Target) exec(ctx context.Context, line string) error {
	cmd := shell(line)
	cmd.Stdout, cmd.Stderr = t.spec.Stdout, t.spec.Stderr
	dieWithHeapspy(cmd)
	action, err := start(cmd)
	if err != nil {
		return fmt.Errorf("cannot run --exec: %w", err)
	}
	select {
	case <-action.exited:
	case <-ctx.Done():
		t.stop(action, terminate)
		return context.Cause(ctx)
	}
	if status, _ := action.status(); status != 0 {
		return fmt.Errorf("--exec %q ended with status %d; check that it works on its own", t.spec.Mask.Text(line), status)
	}
	return nil
}
