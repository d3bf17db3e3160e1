package snapshot

import (
	"context"
	"fmt"
	"math"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/shirou/gopsutil/v4/mem"

	"github.com/heapspy/heapspy/internal/units"
)

// Room is the memory that a process may still take before the kernel kills one.
type Room struct {
	Bytes int64
	// Bound names what sets the limit.
	Bound string
}

var unlimited = Room{Bytes: math.MaxInt64}

func (r Room) String() string {
	return fmt.Sprintf("%s leaves %s", r.Bound, units.Bytes(max(r.Bytes, 0)))
}

func tightest(a, b Room) Room {
	if b.Bytes < a.Bytes {
		return b
	}
	return a
}

// localRooms gives the room of a process on this machine, and heapspy's own.
func localRooms(ctx context.Context, pid int) (ofTarget, own Room) {
	machine, total := unlimited, unlimited.Bytes
	if memory, err := mem.VirtualMemoryWithContext(ctx); err == nil {
		machine = Room{int64(memory.Available), "this machine"}
		total = int64(memory.Total)
	}
	ofTarget, own = cgroupRooms(pid, os.Getpid(), total, readText)
	return tightest(machine, ofTarget), tightest(machine, own)
}

// cgroupRooms takes a limit that is above the machine's memory for none.
func cgroupRooms(pid, ownPID int, machine int64, read func(name string) string) (ofTarget, own Room) {
	ofTarget, visible := processRoom(pid, read)
	own, _ = processRoom(ownPID, read)
	// A container with no limit, as kubectl debug starts, may be under that of its pod. It cannot see that limit,
	// which is about the target's.
	if !visible && own.Bytes > machine {
		own = ofTarget
	}
	return ofTarget, own
}

// processRoom also reports whether heapspy sees the process's cgroup in its own mount, and so those above it.
func processRoom(pid int, read func(name string) string) (room Room, visible bool) {
	proc := "/proc/" + strconv.Itoa(pid)
	membership := read(proc + "/cgroup")
	// A container has its own cgroup at the top of its mount.
	room = cgroupRoom(membership, func(name string) string { return read(proc + "/root" + name) })
	for _, group := range memoryGroups(membership) {
		visible = visible || read(group.file(group.usageFile)) != ""
	}
	if visible {
		room = tightest(room, cgroupRoom(membership, read))
	}
	return room, visible
}

// readText is empty for a file that is not there, as on a system with no cgroups.
func readText(name string) string {
	text, _ := os.ReadFile(name)
	return string(text)
}

// cgroup is a control group, with the names that its version gives to things.
type cgroup struct {
	path, mount, limitFile, usageFile string
	// statPrefix starts the keys of memory.stat that count the groups below too.
	statPrefix string
}

func (g cgroup) file(name string) string { return path.Join(g.mount, g.path, name) }

// memoryGroups parses /proc/PID/cgroup.
func memoryGroups(membership string) (groups []cgroup) {
	for line := range strings.Lines(membership) {
		_, rest, _ := strings.Cut(strings.TrimSpace(line), ":")
		controllers, name, ok := strings.Cut(rest, ":")
		name = path.Clean("/" + name)
		if ok && controllers == "" {
			groups = append(groups, cgroup{name, "/sys/fs/cgroup", "memory.max", "memory.current", ""})
		} else if slices.Contains(strings.Split(controllers, ","), "memory") {
			groups = append(groups, cgroup{name, "/sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_"})
		}
	}
	return groups
}

// cgroupRoom is the least that a process's control group, or any above it, has left.
func cgroupRoom(membership string, read func(name string) string) Room {
	room := unlimited
	for _, group := range memoryGroups(membership) {
		room = tightest(room, group.room(read))
		for group.path != "/" {
			group.path = path.Dir(group.path)
			room = tightest(room, group.room(read))
		}
	}
	return room
}

func (g cgroup) room(read func(name string) string) Room {
	limit, err := parseNumber(read(g.file(g.limitFile)))
	if err != nil {
		return unlimited
	}
	used, _ := parseNumber(read(g.file(g.usageFile)))
	for line := range strings.Lines(read(g.file("memory.stat"))) {
		// The kernel drops cached files before it kills. Files on tmpfs cannot be dropped, and are in neither list.
		key, value, _ := strings.Cut(line, " ")
		if key == g.statPrefix+"active_file" || key == g.statPrefix+"inactive_file" {
			cached, _ := parseNumber(value)
			used -= cached
		}
	}
	return Room{limit - max(used, 0), "its cgroup's limit"}
}

func parseNumber(text string) (int64, error) {
	return strconv.ParseInt(strings.TrimSpace(text), 10, 64)
}
