package leak

import (
	"context"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path"
	"strconv"
	"strings"

	"github.com/shirou/gopsutil/v4/mem"

	"github.com/heapspy/heapspy/internal/units"
)

const (
	// V8 builds a snapshot outside its heap. For small objects that takes several times the heap's size.
	snapshotFactor, snapshotBase = 7, 32 << 20
	// largestHeap is where a snapshot's pause gets long enough for a supervisor to end the target.
	largestHeap = 1 << 30
)

// room is the memory that a process may still take, and what sets that bound.
type room struct {
	bytes float64
	bound string
}

// danger says why a snapshot might kill the isolate, or is empty.
func (t *tracker) danger(ctx context.Context) string {
	pid := os.Getpid() // A Chrome that heapspy launched shares its cgroup.
	if t.isolate.Local {
		pid = t.isolate.PID
	}
	rooms := []room{{cgroupRoom(os.DirFS("/"), pid), "its cgroup's limit"}}
	if machine, err := mem.VirtualMemoryWithContext(ctx); err == nil {
		rooms = append(rooms, room{float64(machine.Available), "this machine"})
	}
	if t.isolate.Kind.InNode() && !t.isolate.Local {
		// In a container or on another machine, only the target knows.
		const ask = "process.availableMemory?.() ?? (process.constrainedMemory?.() || NaN) - process.memoryUsage.rss()"
		ctx, cancel := t.patient(ctx)
		defer cancel()
		var bytes *float64
		if t.isolate.Eval(ctx, ask, &bytes) == nil && bytes != nil {
			rooms = append(rooms, room{*bytes, "its machine or container"})
		}
	}
	return dangerOf(t.gauge.get(), rooms)
}

func dangerOf(now levels, rooms []room) string {
	const override = "; --force-snapshot takes them anyway"
	if now.limit > 0 && 2*now.heap > now.limit {
		return fmt.Sprintf("its heap of %s is over half of its limit of %s%s", size(now.heap), size(now.limit), override)
	}
	if now.heap > largestHeap {
		return fmt.Sprintf("its heap of %s would be paused for minutes%s", size(now.heap), override)
	}
	for _, r := range rooms {
		if need := snapshotFactor*now.heap + snapshotBase; need > r.bytes {
			return fmt.Sprintf("one could take %s, and %s leaves %s%s", size(need), r.bound, size(r.bytes), override)
		}
	}
	return ""
}

func size(bytes float64) string { return units.Bytes(max(bytes, 0)) }

// cgroupRoom is the least that a process's control group, or any above it, has left. Without a limit,
// or without Linux, it is infinite.
func cgroupRoom(root fs.FS, pid int) float64 {
	read := func(name ...string) string { text, _ := fs.ReadFile(root, path.Join(name...)); return string(text) }
	number := func(text string) (float64, error) { return strconv.ParseFloat(strings.TrimSpace(text), 64) }
	least := math.Inf(1)
	for line := range strings.Lines(read("proc", strconv.Itoa(pid), "cgroup")) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) < 3 || fields[1] != "" && !strings.Contains(fields[1], "memory") {
			continue
		}
		mount, limitFile, usageFile, cacheKey := "sys/fs/cgroup", "memory.max", "memory.current", "\ninactive_file "
		if fields[1] != "" {
			mount, limitFile, usageFile, cacheKey = "sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "\ntotal_inactive_file "
		}
		for group := path.Clean("/" + fields[2]); ; group = path.Dir(group) {
			if limit, err := number(read(mount, group, limitFile)); err == nil {
				usage, _ := number(read(mount, group, usageFile))
				// The kernel drops cached files before it kills.
				_, rest, _ := strings.Cut(read(mount, group, "memory.stat"), cacheKey)
				first, _, _ := strings.Cut(rest, "\n")
				cache, _ := number(first)
				least = min(least, limit-usage+cache)
			}
			if group == "/" {
				break
			}
		}
	}
	return least
}
