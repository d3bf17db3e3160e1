package target

import (
	"errors"
	"slices"
	"strings"

	"github.com/heapspy/heapspy/cdpclient"
	"github.com/heapspy/heapspy/internal/target/nodeproc"
)

// Unseen is a part of the target that runs, and that heapspy could not reach.
type Unseen struct {
	// Name is such as "child process 4243".
	Name string
	// Reason says why, and what would help.
	Reason string
}

func (u Unseen) String() string { return u.Name + " is left out: " + u.Reason }

// Unseen lists the processes, workers and frames that were out of reach. Each is a warning too. It
// omits those that ended before they were reached, and those that Spec.Only leaves out.
func (t *Target) Unseen() []Unseen {
	t.checkForMissed()
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.unseen)
}

func (t *Target) checkForMissed() {
	if t.launched != nil {
		t.launched.noteMissedProcesses()
	}
}

// noteUnseenProcess is noteUnseen for a process on this machine.
func (t *Target) noteUnseenProcess(pid int, cause error) {
	switch {
	case !nodeproc.IsRunning(pid):
		cause = cdpclient.ErrClosed
	case errors.Is(cause, cdpclient.ErrClosed) && t.launched == nil:
		cause = errors.New("its inspector closed the connection")
	}
	t.noteUnseen(childName(pid), cause)
}

// noteUnseen records that something could not be followed.
func (t *Target) noteUnseen(name string, cause error) {
	if t.ctx.Err() != nil {
		return
	}
	if errors.Is(cause, cdpclient.ErrClosed) {
		t.Warn("%s", Unseen{name, "it ended before it was reached"})
		return
	}
	missed := Unseen{name, cause.Error()}
	t.Warn("%s", missed)
	wanted := strings.Contains(strings.ToLower(name), strings.ToLower(t.spec.Only))
	t.mu.Lock()
	defer t.mu.Unlock()
	if wanted && !slices.Contains(t.unseen, missed) {
		t.unseen = append(t.unseen, missed)
	}
}
