// Package nodeproc asks the operating system about Node processes, and opens their inspectors.
package nodeproc

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/shirou/gopsutil/v4/process"
)

var (
	nodeBinary = regexp.MustCompile(`(?i)^(node|nodejs)[\d.-]*(\.exe)?( \(deleted\))?$`)
	denoBinary = regexp.MustCompile(`(?i)^deno(\.exe)?( \(deleted\))?$`)
)

// ErrDeno is the answer to a pid or a command that is Deno's.
var ErrDeno = errors.New("it is Deno, which heapspy reaches only by address; " +
	"start it with deno run --inspect=127.0.0.1:PORT, and give PORT")

// IsDeno reports whether a program's path is Deno's.
func IsDeno(path string) bool { return denoBinary.MatchString(filepath.Base(path)) }

// Process is a running Node.
type Process struct {
	PID  int
	Args []string
	RSS  uint64
}

// List returns the Node processes that this user may attach to, the largest first.
func List() ([]Process, error) {
	processes, err := all()
	var found []Process
	for _, p := range processes {
		if !isNode(p) || !isOurs(p) {
			continue
		}
		// A process that ends meanwhile is listed with what is known of it.
		args, _ := p.CmdlineSlice()
		node := Process{PID: int(p.Pid), Args: slices.DeleteFunc(args, func(arg string) bool { return strings.TrimSpace(arg) == "" })}
		if memory, err := p.MemoryInfo(); err == nil {
			node.RSS = memory.RSS
		}
		found = append(found, node)
	}
	slices.SortStableFunc(found, func(a, b Process) int { return cmp.Compare(b.RSS, a.RSS) })
	return found, err
}

// Descendants lists the Node processes below pid, however many shells lie between. Parents come first.
func Descendants(pid int) ([]int, error) {
	family, err := Family(pid)
	return slices.DeleteFunc(family, func(member int) bool { return !isNode(byPID(member)) }), err
}

// Family lists the processes of any kind below pid. Parents come first.
func Family(pid int) ([]int, error) {
	processes, err := all()
	children := map[int][]int{}
	for _, p := range processes {
		// What runs below heapspy is an action, even if the target has started heapspy.
		if parent, err := p.Ppid(); err == nil && int(p.Pid) != os.Getpid() {
			children[int(parent)] = append(children[int(parent)], int(p.Pid))
		}
	}
	started := startTime
	if runtime.GOOS != "windows" {
		// Elsewhere a parent's pid is never stale, and in a container two readings of one start can differ by a second.
		started = func(int) int64 { return 0 }
	}
	return below(pid, children, started), err
}

// below walks a table of children. Windows keeps the pid of a parent that has ended, and gives it to
// another process. So a child that is older than its parent is a stranger, and the table may have a loop.
func below(root int, children map[int][]int, started func(pid int) int64) []int {
	family := []int{root}
	for next := 0; next < len(family); next++ {
		parent := family[next]
		for _, child := range children[parent] {
			if started(child) >= started(parent) && !slices.Contains(family, child) {
				family = append(family, child)
			}
		}
	}
	return family[1:]
}

// AnyRunning reports whether a process that matches still runs.
func AnyRunning(matches func(pid int) bool) bool {
	processes, _ := all()
	return slices.ContainsFunc(processes, func(p *process.Process) bool { return matches(int(p.Pid)) && IsRunning(int(p.Pid)) })
}

// IsRunning is false also for a process that has ended, and only waits to be collected.
func IsRunning(pid int) bool {
	exists, _ := process.PidExists(int32(pid))
	if !exists {
		return false
	}
	// Windows has no status to give, and no such processes.
	status, _ := byPID(pid).Status()
	return !slices.Contains(status, process.Zombie)
}

// Age is how long the process has run.
func Age(pid int) time.Duration { return time.Since(time.UnixMilli(startTime(pid))) }

// IsHere reports whether a Node or a Deno that gives this pid and age runs on this machine. One in a container
// or behind a port forward has a pid that means something else here.
func IsHere(pid int, age time.Duration) bool {
	const tolerance = 10 * time.Second
	exe, _ := byPID(pid).Exe()
	isRuntime := isNode(byPID(pid)) || IsDeno(exe)
	// Node's clock stops while the machine sleeps, so the process may be older than it says.
	return isRuntime && Age(pid) > age-tolerance
}

// startTime is in Unix milliseconds, and 0 for a process that is gone or that may not be asked.
func startTime(pid int) int64 {
	started, _ := byPID(pid).CreateTime()
	return started
}

func byPID(pid int) *process.Process { return &process.Process{Pid: int32(pid)} }

func all() ([]*process.Process, error) {
	pids, err := process.Pids()
	processes := make([]*process.Process, len(pids))
	for i, pid := range pids {
		processes[i] = byPID(int(pid))
	}
	return processes, err
}

func isNode(p *process.Process) bool {
	exe, err := p.Exe()
	return err == nil && nodeBinary.MatchString(filepath.Base(exe))
}

// isOurs is true on Windows, which has no uids. There, another user's process does not tell its executable.
func isOurs(p *process.Process) bool {
	uids, err := p.Uids()
	return err != nil || os.Geteuid() == 0 || slices.Contains(uids, uint32(os.Geteuid()))
}
