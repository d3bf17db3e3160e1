package command

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/heapspy/heapspy/internal/target"
)

const othersNamed = 5

// A series takes the heaps of one isolate of a target. V8's snapshots are taken over one connection, so an
// object has the same id in all of them.
type series struct {
	count int
	// filtered says that the user has picked among the isolates.
	filtered bool
	save     func(*target.Isolate) error
	// started is closed once target is set.
	started chan struct{}
	target  *target.Target

	mu      sync.Mutex
	subject *target.Isolate
	taken   int
	err     error
	ended   bool
}

// hooks take the last heap if the isolate ends before its time.
func (s *series) hooks() target.Hooks {
	s.started = make(chan struct{})
	return target.Hooks{Ending: func(ctx context.Context, i *target.Isolate, ending target.Ending) {
		if ending != target.Exiting && ending != target.Exited {
			return
		}
		select {
		case <-s.started:
		case <-ctx.Done():
			return
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.pick() == i {
			s.take()
			s.ended = true
		}
	}}
}

// run takes one heap after the plan, or several with the plan between them. launched says that the target has yet to load.
func (s *series) run(ctx context.Context, t *target.Target, plan target.Plan, launched bool) error {
	s.target = t
	close(s.started)
	if launched {
		_, _ = t.Ready(ctx) // whatever ends the wait, the heap is still wanted
	}
	for n := range s.count {
		if waits(plan) && (n > 0 || s.count == 1) {
			if err := plan.Run(ctx, t, nil); err != nil {
				return err
			}
		}
		s.mu.Lock()
		s.take()
		done := s.ended || s.err != nil || ctx.Err() != nil
		s.mu.Unlock()
		if done {
			break
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ended = true
	if s.taken > 0 && s.taken < s.count {
		t.Warn("only %d of the %d snapshots could be taken", s.taken, s.count)
	}
	return s.err
}

func waits(plan target.Plan) bool { return plan.HasAction() || plan.Duration > 0 }

// pick returns the isolate to take, or nil if there is none.
func (s *series) pick() *target.Isolate {
	isolates, main := s.target.Isolates(), s.target.Main()
	switch {
	case s.subject != nil:
		return s.subject
	case slices.Contains(isolates, main):
		return main
	case s.filtered && len(isolates) > 0:
		return isolates[0]
	}
	return nil
}

func (s *series) take() {
	if s.ended || s.err != nil || s.taken == s.count {
		return
	}
	s.subject = s.pick()
	if s.subject == nil {
		s.err = errors.New("the target ended before the snapshot was taken")
		if s.target.Main() != nil {
			s.err = errors.New("no isolate is left to take a snapshot of; for one that starts late, wait with -d")
		}
		return
	}
	if s.taken == 0 {
		s.warnOfOthers()
	}
	s.err = s.save(s.subject)
	if s.err == nil {
		s.taken++
	}
}

func (s *series) warnOfOthers() {
	var names []string
	for _, i := range s.target.Isolates() {
		if i != s.subject && !i.IsLauncher() {
			names = append(names, i.Name())
		}
	}
	if len(names) > 0 {
		s.target.Warn("a snapshot holds one heap, that of %s; --only picks another: %s", s.subject.Name(), someOf(names))
	}
}

func someOf(names []string) string {
	if more := len(names) - othersNamed; more > 0 {
		names = append(names[:othersNamed], strconv.Itoa(more)+" more")
	}
	return strings.Join(names, ", ")
}
