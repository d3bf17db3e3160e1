package target

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/heapspy/heapspy/internal/target/nodeproc"
)

const (
	// offerPoll is how often the folder is checked for new processes. It adds to each one's start.
	// Once none has come for busyOffers, idleOfferPoll spares heapspy's own CPU.
	offerPoll     = 5 * time.Millisecond
	idleOfferPoll = 40 * time.Millisecond
	busyOffers    = 3 * time.Second
	// offerPatience is how old a process may get before it is clear that it will not offer itself.
	offerPatience = 5 * time.Second
	// shortestRun tells a program that has failed to start from one that has failed later.
	shortestRun = 2 * time.Second
)

// ExitError is the failure of a launched command that ended with a status of its own.
type ExitError struct {
	error
	Status int
}

// launched is a command that heapspy has started. The preload of each of its Node processes offers its
// inspector in the folder.
type launched struct {
	*command
	target *Target
	folder string

	mu      sync.Mutex
	offered map[int]bool
	// hasRun is set once a process that is no launcher has run for shortestRun.
	hasRun bool
}

// ExitStatus returns the launched command's status, or 128 plus the signal that ended it. ok is
// false while it runs, and if heapspy ended it.
func (t *Target) ExitStatus() (status int, ok bool) {
	if t.launched == nil {
		return 0, false
	}
	return t.launched.status()
}

// StartFailure returns an *ExitError if the launched command has failed at once, as for a missing script or
// a syntax error. What was read of it is then no result. A signal or a full heap is not such a failure.
func (t *Target) StartFailure() error {
	if t.launched == nil {
		return nil
	}
	if t.Main() == nil {
		t.launched.awaitExit(grace)
	}
	status, _ := t.ExitStatus()
	t.launched.mu.Lock()
	defer t.launched.mu.Unlock()
	if status == 0 || isCrash(status) || t.launched.hasRun {
		return nil
	}
	err := fmt.Errorf("%s ended at once with status %d; check that the command works on its own", t.spec.Command[0], status)
	return &ExitError{err, status}
}

func (t *Target) launch(ctx context.Context) error {
	folder, err := os.MkdirTemp("", nodeproc.LaunchFolder)
	if err != nil {
		return fmt.Errorf("cannot make a temporary folder: %w; set TMPDIR to a writable one", err)
	}
	signals := t.catchSignals()
	command, err := t.startCommand(folder)
	if err != nil {
		_ = os.RemoveAll(folder)
		return err
	}
	t.launched = &launched{command: command, target: t, folder: folder, offered: map[int]bool{}}
	t.atClose(func() {
		// Without the folder, a process that starts from now on does not wait.
		_ = os.RemoveAll(folder)
		t.stop(command, terminate)
	})
	t.spawn(func() { t.relay(signals) })
	t.endsWith(command.exited)
	first := make(chan error, 1)
	t.spawn(func() { t.launched.acceptOffers(first) })
	return t.awaitFirstProcess(ctx, first)
}

func (t *Target) startCommand(folder string) (*command, error) {
	preload, err := installPreload()
	if err != nil {
		return nil, err
	}
	args, nodeOptions, err := withPreload(t.spec.Command, os.Getenv("NODE_OPTIONS"), preload, folder)
	if err != nil {
		return nil, err
	}
	settings := preloadSettings{Folder: folder, PID: os.Getpid()}
	if t.spec.NoInline {
		settings.Flags = noInlining
	}
	encoded, err := json.Marshal(settings)
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Stdin = os.Stdin
	cmd.Stdout, cmd.Stderr = t.spec.Stdout, t.spec.Stderr
	cmd.Env = append(os.Environ(), "NODE_OPTIONS="+nodeOptions, "HEAPSPY_LAUNCH="+string(encoded))
	command, err := start(cmd)
	if err != nil {
		return nil, fmt.Errorf("cannot run %s: %w; check the command after --", args[0], errors.Unwrap(err))
	}
	return command, nil
}

func (t *Target) awaitFirstProcess(ctx context.Context, first chan error) error {
	name := t.spec.Command[0]
	explain := func(err error) error {
		if err != nil {
			return fmt.Errorf("cannot attach to %s: %w", name, err)
		}
		return nil
	}
	select {
	case err := <-first:
		return explain(err)
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-t.done:
	}
	if len(first) > 0 {
		return explain(<-first)
	}
	status, _ := t.ExitStatus()
	return &ExitError{fmt.Errorf("%s ended with status %d before any Node process could be recorded; "+
		"the command must start Node, and pass NODE_OPTIONS on to it", name, status), status}
}

// acceptOffers follows each process that offers itself. The outcome for the first goes to first.
func (l *launched) acceptOffers(first chan<- error) {
	lastOffer := time.Now()
	for every := offerPoll; sleep(l.target.ctx, every); {
		for _, offer := range l.takeOffers() {
			lastOffer = time.Now()
			outcome := first
			first = nil
			l.target.spawn(func() {
				err := l.accept(offer)
				if outcome != nil {
					outcome <- err
				} else if err != nil {
					l.target.noteUnseenProcess(offer.PID, err)
				}
			})
		}
		every = offerPoll
		if time.Since(lastOffer) > busyOffers {
			every = idleOfferPoll
		}
	}
}

// offer is what a preload writes.
type offer struct {
	arrival
	URL string
}

func (l *launched) takeOffers() (offers []offer) {
	entries, _ := os.ReadDir(l.folder)
	for _, entry := range entries {
		pidText, isOffer := strings.CutSuffix(entry.Name(), ".json")
		pid, err := strconv.Atoi(pidText)
		if !isOffer || err != nil {
			continue
		}
		path := filepath.Join(l.folder, entry.Name())
		content, _ := os.ReadFile(path)
		found := offer{arrival: arrival{Held: true, PID: pid}}
		if err := json.Unmarshal(content, &found); err != nil {
			// It is still being written.
			continue
		}
		_ = os.Remove(path)
		offers = append(offers, found)
	}
	return offers
}

func (l *launched) accept(o offer) error {
	l.mu.Lock()
	l.offered[o.PID] = true
	l.mu.Unlock()
	t := l.target
	session, err := t.dial(t.ctx, o.URL, nil)
	if err != nil {
		return err
	}
	p, err := t.join(t.ctx, session, o.arrival)
	if err != nil {
		return err
	}
	err = p.follow(t.ctx)
	t.spawn(func() { l.oversee(p, o.URL) })
	return err
}

// oversee tells another heapspy of the same user where the process's inspector is, for as long as it runs.
func (l *launched) oversee(p *process, url string) {
	note := filepath.Join(l.folder, strconv.Itoa(p.Isolate.PID)+nodeproc.AddressSuffix)
	_ = os.WriteFile(note, []byte(url), 0o600)
	defer os.Remove(note)
	running := time.AfterFunc(shortestRun, func() {
		// The time for which heapspy holds up a process's exit is not time that it ran.
		p.mu.Lock()
		isRunning := !p.launcher && !p.exiting
		p.mu.Unlock()
		l.mu.Lock()
		defer l.mu.Unlock()
		l.hasRun = l.hasRun || isRunning
	})
	defer running.Stop()
	<-p.Session.Done()
}

// noteMissedProcesses finds the Node processes of the command that have not loaded the preload.
func (l *launched) noteMissedProcesses() {
	if !l.running() {
		return
	}
	pids, _ := nodeproc.Descendants(l.cmd.Process.Pid)
	for _, pid := range pids {
		l.mu.Lock()
		offered := l.offered[pid]
		l.mu.Unlock()
		if offered || nodeproc.Age(pid) < offerPatience {
			continue
		}
		flags := nodeproc.FlagsOf(pid)
		if flags.IsVitestWatchdog() {
			continue
		}
		reason := errors.New("it was started without heapspy's NODE_OPTIONS; pass the environment on to it, or use --pid")
		if flags.UsesPermissions() {
			reason = errors.New("it runs under Node's permission model; give it --allow-inspector, and launch it directly or use --pid")
		}
		l.target.noteUnseenProcess(pid, reason)
	}
}
