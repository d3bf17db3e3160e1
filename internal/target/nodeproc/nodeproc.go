// Package nodeproc asks the operating system about Node processes, and opens their inspectors.
package nodeproc

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/shirou/gopsutil/v4/process"
)

var nodeBinary = regexp.MustCompile(`^(node|nodejs)[\d.-]*(\.exe)?( \(deleted\))?$`)

// Process is a running Node.
type Process struct {
	PID     int
	Command string
	RSS     uint64
}

// List returns the Node processes that this user may attach to, the largest first.
func List() []Process {
	var found []Process
	for _, p := range all() {
		if !isNode(p) || !isOurs(p) {
			continue
		}
		command, _ := p.Cmdline()
		node := Process{PID: int(p.Pid), Command: strings.TrimSpace(command)}
		if memory, err := p.MemoryInfo(); err == nil {
			node.RSS = memory.RSS
		}
		found = append(found, node)
	}
	slices.SortStableFunc(found, func(a, b Process) int { return int(int64(b.RSS) - int64(a.RSS)) })
	return found
}

// Descendants lists the Node processes below pid, however many shells lie between.
func Descendants(pid int) (found []int) {
	children := map[int32][]*process.Process{}
	for _, p := range all() {
		if parent, err := p.Ppid(); err == nil && parent != p.Pid {
			children[parent] = append(children[parent], p)
		}
	}
	for queue := children[int32(pid)]; len(queue) > 0; queue = queue[1:] {
		// What runs below heapspy is an action, even if the target has started heapspy.
		if p := queue[0]; int(p.Pid) != os.Getpid() {
			if queue = append(queue, children[p.Pid]...); isNode(p) {
				found = append(found, int(p.Pid))
			}
		}
	}
	return found
}

// AnyRunning reports whether a process that matches still runs. One that has ended, and only waits
// to be collected, does not count.
func AnyRunning(matches func(pid int) bool) bool {
	return slices.ContainsFunc(all(), func(p *process.Process) bool {
		if !matches(int(p.Pid)) {
			return false
		}
		status, err := p.Status()
		return err == nil && !slices.Contains(status, process.Zombie)
	})
}

// IsHere reports whether a Node that gives this pid and age runs on this machine. One in a container
// or behind a port forward has a pid that means something else here.
func IsHere(pid int, age time.Duration) bool {
	const tolerance = 10 * time.Second
	p := &process.Process{Pid: int32(pid)}
	created, err := p.CreateTime()
	// Node's clock stops while the machine sleeps, so the process may be older than it says.
	return err == nil && isNode(p) && time.Since(time.UnixMilli(created)) > age-tolerance
}

func all() []*process.Process {
	pids, _ := process.Pids()
	processes := make([]*process.Process, len(pids))
	for i, pid := range pids {
		processes[i] = &process.Process{Pid: pid}
	}
	return processes
}

func isNode(p *process.Process) bool {
	exe, err := p.Exe()
	return err == nil && nodeBinary.MatchString(filepath.Base(exe))
}

func isOurs(p *process.Process) bool {
	uids, err := p.Uids()
	return err != nil || os.Geteuid() == 0 || slices.Contains(uids, uint32(os.Geteuid()))
}
