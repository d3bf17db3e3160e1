package snapshot

import (
	"context"
	_ "embed"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"time"

	"github.com/heapspy/heapspy/internal/capture/memcopy"
	"github.com/heapspy/heapspy/internal/target"
)

//go:embed measure.js
var measureScript string

const (
	// answerTimeout is how long a target may take to answer at all. V8's snapshot has no limit,
	// because it takes minutes on a large heap.
	answerTimeout = 15 * time.Second
	// tinyHeap is far from any limit that V8 accepts, so the limit need not be asked for.
	tinyHeap = 12 << 20
)

var errSilent = fmt.Errorf("the target did not answer in %s: it is stopped, or in a loop that V8 cannot interrupt; try again when it runs",
	answerTimeout)

func measure(ctx context.Context, isolate *target.Isolate) (measurements, error) {
	var usage struct{ UsedSize float64 }
	if err := callPromptly(ctx, isolate.Session, "Runtime.getHeapUsage", &usage); err != nil {
		return measurements{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	m := measurements{heap: int64(usage.UsedSize)}
	if m.heap > tinyHeap {
		m.heapLimit = heapLimit(ctx, isolate)
		debug.FreeOSMemory() // An earlier graph must not count as memory in use.
	}
	m.targetRoom, m.ownRoom = rooms(ctx, isolate)
	switch process := isolate.Top(); {
	case !isolate.Kind.InNode():
		m.copyError = errBrowser
	case process.Local && runtime.GOOS != "linux":
		m.copyError = memcopy.ErrSystem
	case process.Local:
		m.traceable = memcopy.CanTrace(process.PID) == nil
	}
	return m, nil
}

func rooms(ctx context.Context, isolate *target.Isolate) (ofTarget, own Room) {
	process := isolate.Top()
	if process.Local {
		return localRooms(ctx, process.PID)
	}
	_, own = localRooms(ctx, os.Getpid())
	if !isolate.Kind.InNode() {
		// Chrome does not say which process runs a tab. One that heapspy launched shares its cgroup.
		return own, own
	}
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	return remoteRoom(ctx, process), own
}

// heapLimit is 0 if the isolate does not say.
func heapLimit(ctx context.Context, isolate *target.Isolate) int64 {
	var limit float64
	if !isolate.Kind.InNode() {
		_ = isolate.Eval(ctx, "performance.memory?.jsHeapSizeLimit", &limit)
	} else if loaded, _ := isolate.Install(ctx, `require("node:v8")`); loaded {
		_ = isolate.EvalWithRequire(ctx, target.Invocation(measureScript, "heapLimit"), &limit)
	}
	return int64(limit)
}

// remoteRoom asks a Node in a container or on another machine, since only it knows.
func remoteRoom(ctx context.Context, process *target.Isolate) Room {
	var answer struct {
		Available float64
		Files     map[string]string
	}
	if process.EvalWithRequire(ctx, target.Invocation(measureScript, "memoryFiles"), &answer) != nil {
		return unlimited
	}
	read := func(name string) string { return answer.Files[name] }
	return tightest(Room{int64(answer.Available), "its machine"}, cgroupRoom(read("/proc/self/cgroup"), read))
}
