package snapshot

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/heapspy/heapspy/internal/outfile"
	"github.com/heapspy/heapspy/internal/target"
)

const othersNamed = 5

// A Series saves snapshots of one isolate of a target. They are taken over one connection, so an
// object has the same id in all of them.
type Series struct {
	// Dest takes the first. The others are numbered after it.
	Dest  *outfile.Dest
	Count int
	// Filtered says that the user has picked among the isolates.
	Filtered bool
	// Save writes one snapshot.
	Save func(*target.Isolate, io.Writer) error

	mu      sync.Mutex
	target  *target.Target
	started chan struct{}
	subject *target.Isolate
	files   []File
	err     error
	ended   bool
}

// File is a saved snapshot.
type File struct {
	Path string
	Size int64
}

// Hooks take the last snapshot if the isolate ends before its time.
func (s *Series) Hooks() target.Hooks {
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

// Run takes the snapshots: one after the plan, or several with the plan between them. launched says
// that the target has yet to load. Files has what was saved, even after an error.
func (s *Series) Run(ctx context.Context, t *target.Target, plan target.Plan, launched bool) error {
	s.target = t
	close(s.started)
	if launched {
		_, _ = t.Ready(ctx) // whatever ends the wait, the snapshot is still wanted
	}
	waits := plan.HasAction() || plan.Duration > 0
	for n := range s.Count {
		if waits && (n > 0 || s.Count == 1) {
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
	if s.ended = true; len(s.files) > 0 && len(s.files) < s.Count {
		t.Warn("only %d of the %d snapshots could be taken", len(s.files), s.Count)
	}
	return s.err
}

// Files lists what has been saved.
func (s *Series) Files() []File {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.files)
}

// pick returns the isolate to take, or nil if there is none.
func (s *Series) pick() *target.Isolate {
	isolates, main := s.target.Isolates(), s.target.Main()
	switch {
	case s.subject != nil:
		return s.subject
	case slices.Contains(isolates, main):
		return main
	case s.Filtered && len(isolates) > 0:
		return isolates[0]
	}
	return nil
}

func (s *Series) take() {
	if s.ended || s.err != nil || len(s.files) == s.Count {
		return
	}
	if s.subject = s.pick(); s.subject == nil {
		s.err = errors.New("the target ended before the snapshot was taken")
		if s.target.Main() != nil {
			s.err = errors.New("no isolate is left to take a snapshot of; for one that starts late, wait with -d")
		}
		return
	}
	dest := s.Dest
	if len(s.files) > 0 {
		dest = dest.Numbered(len(s.files) + 1)
	} else {
		s.warnOfOthers()
	}
	var file countingWriter
	s.err = cmp.Or(s.err, dest.Write(func(w io.Writer) error {
		file.w = w
		return s.Save(s.subject, &file)
	}))
	if s.err == nil {
		s.files = append(s.files, File{dest.Path, file.size})
	}
}

func (s *Series) warnOfOthers() {
	var names []string
	for _, i := range s.target.Isolates() {
		if i != s.subject && !i.IsLauncher() {
			names = append(names, i.Name())
		}
	}
	if more := len(names) - othersNamed; more > 0 {
		names = append(names[:othersNamed], strconv.Itoa(more)+" more")
	}
	if len(names) > 0 {
		s.target.Warn("a snapshot holds one heap, that of %s; --only picks another: %s", s.subject.Name(), strings.Join(names, ", "))
	}
}

type countingWriter struct {
	w    io.Writer
	size int64
}

func (c *countingWriter) Write(p []byte) (int, error) {
	n, err := c.w.Write(p)
	c.size += int64(n)
	return n, err
}
