package target

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/heapspy/heapspy/cdpclient"
	"github.com/heapspy/heapspy/internal/target/scripts"
)

// Kind is what an isolate runs.
type Kind string

// The kinds of isolate.
const (
	Process       Kind = "process"
	Thread        Kind = "thread"
	Tab           Kind = "tab"
	Frame         Kind = "frame"
	Worker        Kind = "worker"
	SharedWorker  Kind = "shared worker"
	ServiceWorker Kind = "service worker"
)

// InNode reports whether the isolate is a Node process's main thread or one of its workers.
func (k Kind) InNode() bool { return k == Process || k == Thread }

// HasDOM reports whether the isolate has a document.
func (k Kind) HasDOM() bool { return k == Tab || k == Frame }

// mainName labels the first Node process that is no launcher.
const mainName = "main"

// Isolate is one JavaScript heap.
type Isolate struct {
	Session *cdpclient.Session
	Scripts *scripts.Catalog
	Kind    Kind
	// PID is 0 in Chrome, which does not say which process runs a tab.
	PID int
	// Parent is a thread's process, or the tab or frame that a frame or worker was found through.
	Parent *Isolate
	// Held is set if the isolate had not run its first line when it was attached.
	Held bool
	// Local is set for a Node process on this machine, whose PID holds here.
	Local bool
	// SharesDisk is set if its paths hold here too. They do not if it has mounts of its own, as in a container.
	SharesDisk bool
	// Version is the runtime's, such as "Node v22.1.0".
	Version string

	target *Target
	// launcher is set for npm and the like, which start the program but are not it.
	launcher bool
	// hasGetBuiltin is set for a runtime with process.getBuiltinModule, which came with Node 20.16.
	hasGetBuiltin bool
	// loading follows a tab's navigations.
	loading *loading
	// busy is set, once settled, for a Node process whose event loop does not turn.
	settled sync.Once
	busy    bool
	// isFull is set while a worker's heap is near its limit, and endsByChoice once the program has begun to end it.
	isFull, endsByChoice atomic.Bool

	// target.mu guards these.
	name, url     string
	named, hooked bool
	workers       []*cdpclient.Session

	// hookMu keeps hooks from overlapping, and guards the rest.
	hookMu sync.Mutex
	// entered are the hooks that took the isolate.
	entered  []Hooks
	finished bool
}

// Name is the isolate's label: "main", "worker pool.js", "tab localhost/cart". It is unique in the run.
func (i *Isolate) Name() string {
	i.target.mu.Lock()
	defer i.target.mu.Unlock()
	return i.name
}

// URL is the isolate's entry script or document, masked for showing.
func (i *Isolate) URL() string { return i.target.spec.Mask.URL(i.rawURL()) }

// Masked hides the secrets in text that the isolate's program chose, such as a mark's name.
func (i *Isolate) Masked(text string) string { return i.target.spec.Mask.Text(text) }

func (i *Isolate) rawURL() string {
	i.target.mu.Lock()
	defer i.target.mu.Unlock()
	return i.url
}

// Top is the process or the tab that the isolate belongs to.
func (i *Isolate) Top() *Isolate {
	for i.Parent != nil {
		i = i.Parent
	}
	return i
}

// Workers counts the isolate's running workers from the moment that they are announced.
// The hooks get one only when it is set up, which takes several cycles on a busy machine.
func (i *Isolate) Workers() int {
	i.target.mu.Lock()
	defer i.target.mu.Unlock()
	i.workers = slices.DeleteFunc(i.workers, hasEnded)
	return len(i.workers)
}

func (i *Isolate) noteWorker(worker *cdpclient.Session) {
	i.target.mu.Lock()
	defer i.target.mu.Unlock()
	i.workers = append(slices.DeleteFunc(i.workers, hasEnded), worker)
}

func hasEnded(session *cdpclient.Session) bool { return session.Err() != nil }

// IsLauncher reports whether the isolate is npm or the like, which starts the program but is not it.
func (i *Isolate) IsLauncher() bool { return i.launcher }

// String names the isolate in a message.
func (i *Isolate) String() string {
	if i.PID == 0 {
		return i.Name()
	}
	return fmt.Sprintf("%s (pid %d)", i.Name(), i.PID)
}

// Warn adds to the target's warnings.
func (i *Isolate) Warn(format string, args ...any) { i.target.Warn(format, args...) }

// matches applies --only. A project's folder can be called anything, "main" and "worker" too, so
// the folders of a file count only for a text that is a path.
func (i *Isolate) matches(text string) bool {
	if text == mainName && i.Kind.InNode() {
		return i.name == mainName
	}
	if i.PID != 0 && strconv.Itoa(i.PID) == text {
		return true
	}
	where := i.url
	onDisk := i.Kind.InNode() || strings.HasPrefix(where, "file:")
	if onDisk && !strings.ContainsAny(text, `/\`) {
		where = fileLabel(strings.ReplaceAll(where, `\`, "/"))
	}
	return strings.Contains(strings.ToLower(i.name+"\n"+where), strings.ToLower(text))
}

// onEvent decodes each event of a method for handle, which runs on the socket's reader.
func onEvent[T any](session *cdpclient.Session, method string, handle func(T)) (stop func()) {
	return session.On(method, func(params json.RawMessage) {
		var event T
		if len(params) > 0 {
			if err := json.Unmarshal(params, &event); err != nil {
				return
			}
		}
		handle(event)
	})
}
