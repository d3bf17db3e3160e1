package nodeproc

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"
)

const (
	// The second signal is for an inspector that opened at the first, just as an earlier heapspy was closing it.
	signals = 2
	// openTimeout is the wait after each.
	openTimeout = 2 * time.Second
	// briefly is for what takes a process no time once it gets to run.
	briefly = time.Second
	poll    = 10 * time.Millisecond
	// mostProbes spares a port that the program itself opens meanwhile.
	mostProbes = 3

	// The ports that heapspy moves inspectors to. No service is assigned one, and Linux hands out none by itself.
	firstOwnPort, ownPorts = 61000, 4000
)

// LaunchFolder is the pattern of the private temporary folder of a launched command. There each of its
// processes has a file, its pid with AddressSuffix, that holds its inspector's URL.
const (
	LaunchFolder  = "heapspy-launch-*"
	AddressSuffix = ".url"
)

// ErrNotYetOpen means that a process was signalled, and may still open its inspector.
var ErrNotYetOpen = errors.New("its inspector did not open: the program may be blocked or stopped, or handle SIGUSR1 itself; " +
	"try again when it runs, or restart it with --inspect")

// Inspector is the open inspector of one process.
type Inspector struct {
	URL  string
	Port int
	// Opened is set if it was closed before.
	Opened bool
}

// Check says why a pid is not that of a Node process which heapspy can reach.
func Check(pid int) error {
	if !IsRunning(pid) {
		return errors.New("there is no such process; heapspy targets lists the Node processes")
	}
	exe, err := byPID(pid).Exe()
	if err != nil {
		return errors.New("it has ended, or belongs to another user; run heapspy as that user")
	}
	if IsDeno(exe) {
		return ErrDeno
	}
	if !isNode(byPID(pid)) {
		return fmt.Errorf("it is %q, not Node, and the signal that opens Node's inspector would kill it; "+
			"heapspy targets lists the Node processes", exe)
	}
	return inNetworkOf(pid, func() error { return nil })
}

// FindInspector returns the process's inspector if it is open at a port that its flags point to, or
// where another heapspy has put it. The program's other ports are spared a request that they do not expect.
func FindInspector(ctx context.Context, pid int) (Inspector, bool) {
	// Whoever goes on to open the inspector meets the same error, and reports it.
	listeners, _ := listenersOf(pid)
	if inspector, found := findLaunched(pid, listeners); found {
		return inspector, true
	}
	flags := FlagsOf(pid)
	port := flags.Port()
	if port != 0 || !flags.Inspects() {
		listeners = slices.DeleteFunc(listeners, func(l Listener) bool { return l.Port != port && l.Port != ownPort(pid) })
	}
	return probe(ctx, pid, listeners)
}

// findLaunched finds the inspector of a process that another heapspy has launched, which does not list it.
func findLaunched(pid int, listeners []Listener) (Inspector, bool) {
	files, _ := filepath.Glob(filepath.Join(os.TempDir(), LaunchFolder, strconv.Itoa(pid)+AddressSuffix))
	for _, file := range files {
		content, _ := os.ReadFile(file)
		socket, err := url.Parse(string(content))
		if err != nil {
			continue
		}
		if at := slices.IndexFunc(listeners, func(l Listener) bool { return l.address() == socket.Host }); at >= 0 {
			return Inspector{URL: socket.String(), Port: listeners[at].Port}, true
		}
	}
	return Inspector{}, false
}

func ownPort(pid int) int { return firstOwnPort + pid%ownPorts }

// PortToMoveTo picks a port for an inspector that heapspy has opened. The default one is the same for all
// processes, so it has to be left free. It follows from the pid, so that a second heapspy finds it.
func PortToMoveTo(pid int) int {
	if isFree(pid, ownPort(pid)) {
		return ownPort(pid)
	}
	return 0
}

// Opening is the opening of one process's inspector. It is plain data, so that another process can see it to its end.
type Opening struct {
	PID     int
	Started int64
	// Before are the ports that the process listened on already.
	Before []Listener

	probes map[Listener]int
}

// PrepareOpening checks that a signal would open the process's inspector, and would not kill it.
func PrepareOpening(ctx context.Context, pid int) (*Opening, error) {
	if err := FlagsOf(pid).checkOpenable(); err != nil {
		return nil, err
	}
	// A Node that has only just started has not set its handler yet.
	if !eventually(ctx, briefly, func() bool { return catchesSignal(pid) }) {
		return nil, errors.New("it does not handle SIGUSR1, as under --disable-sigusr1, " +
			"so the signal that opens the inspector would kill it; restart it with --inspect")
	}
	if !eventually(ctx, briefly, func() bool { return !waitsInRead(pid) }) {
		return nil, errors.New("it waits in a synchronous read, which the signal that opens the inspector would make fail; " +
			"try again when it runs, or restart it with --inspect")
	}
	before, err := listenersOf(pid)
	return &Opening{PID: pid, Started: startTime(pid), Before: before}, err
}

// Open signals the process, and waits for its inspector.
func (o *Opening) Open(ctx context.Context) (Inspector, error) {
	port := FlagsOf(o.PID).Port()
	taken := port != 0 && !isFree(o.PID, port)
	for range signals {
		if err := signalInspector(o.PID); err != nil {
			return Inspector{}, fmt.Errorf("cannot signal it: %w; run heapspy as the process's user", err)
		}
		if inspector, open := o.Await(ctx, openTimeout); open {
			return inspector, nil
		}
	}
	// It may be open already, by inspector.open or an earlier signal. It then listens on loopback, most likely on the newest socket.
	older := slices.DeleteFunc(slices.Clone(o.Before), func(l Listener) bool { return !l.isLoopback() })
	slices.Reverse(older)
	if inspector, open := probe(ctx, o.PID, older); open {
		return inspector, nil
	}
	if taken {
		return Inspector{}, fmt.Errorf("its inspector cannot open, because another process has port %d; "+
			"free that port, or restart it with --inspect-port=0", port)
	}
	return Inspector{}, ErrNotYetOpen
}

// Await waits up to limit for an inspector that was not open before, and looks less often as time passes.
func (o *Opening) Await(ctx context.Context, limit time.Duration) (inspector Inspector, open bool) {
	eventually(ctx, limit, func() bool {
		if !o.isRunning() {
			return true
		}
		inspector, open = probe(ctx, o.PID, o.newListeners())
		return open
	})
	inspector.Opened = open
	if open {
		o.probes = nil
	}
	return inspector, open
}

// isRunning is false also if another process has got the pid.
func (o *Opening) isRunning() bool {
	// Linux derives a start from the time of boot, which shifts as the clock is adjusted.
	const tolerance = 5 * time.Second
	shift := time.Duration(startTime(o.PID)-o.Started) * time.Millisecond
	return IsRunning(o.PID) && shift.Abs() < tolerance
}

func (o *Opening) newListeners() []Listener {
	if o.probes == nil {
		o.probes = map[Listener]int{}
	}
	// PrepareOpening has shown that listing works, so it fails only for a process that is ending.
	listeners, _ := listenersOf(o.PID)
	return slices.DeleteFunc(listeners, func(l Listener) bool {
		o.probes[l]++
		return slices.Contains(o.Before, l) || o.probes[l] > mostProbes
	})
}

// AwaitClosed waits until the process no longer listens on the port.
func AwaitClosed(ctx context.Context, pid, port int) {
	eventually(ctx, briefly, func() bool {
		listeners, _ := listenersOf(pid)
		return !slices.ContainsFunc(listeners, func(l Listener) bool { return l.Port == port })
	})
}

// eventually polls until holds does. It sleeps for a tenth of the time so far, up to a second.
func eventually(ctx context.Context, limit time.Duration, holds func() bool) bool {
	began := time.Now()
	for !holds() {
		waited := time.Since(began)
		if waited > limit || ctx.Err() != nil {
			return false
		}
		time.Sleep(min(max(poll, waited/10), time.Second))
	}
	return true
}
