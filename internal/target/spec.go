// Package target reaches a program by port, pid, command or browser, and follows every isolate in it.
//
// It is the one mechanism behind WHAT. Commands see isolates only through Hooks, and this package
// alone holds an isolate back, lets it go, and leaves it as it was found.
package target

import (
	"context"
	"io"
	"os"
	"time"

	"github.com/heapspy/heapspy/internal/mask"
)

// Spec says what to attach to. At most one of Address, PID, Command and URL is set. With none,
// the default ports on loopback are tried.
type Spec struct {
	Address, Tab string
	PID          int
	// Reload loads a tab that is open already afresh, once the hooks have it.
	Reload bool

	Command []string
	// NoInline launches V8 with inlining off.
	NoInline bool
	// RelayInterrupts passes SIGINT, SIGTERM and SIGHUP on to the command, which then decides when
	// the run ends. Without it they are the caller's to handle.
	RelayInterrupts bool
	// SignalPatience, if set, is how long the Signalled hooks may hold up a signal.
	SignalPatience time.Duration
	// Stdout and Stderr take the output of a launched command and of an action.
	Stdout, Stderr *os.File

	URL, Chrome string
	ChromeFlags []string
	Headless    bool

	// Only keeps the isolates whose name, URL or pid contains it.
	Only string
	// Rescue asks for the endings OutOfMemory and Navigating. They need the Debugger domain, which is
	// then on in tabs, and in a Node process while its heap is near the limit.
	Rescue bool
	// NoDebugger keeps the Debugger domain off whatever else is asked.
	NoDebugger bool
	// Mask hides the data in the names, URLs and messages that come from the target.
	Mask mask.Policy
	// Wire receives a log of the protocol.
	Wire io.Writer
}

// Hooks is how a command takes part. Any may be nil. The hooks of one isolate never overlap, but
// those of different isolates do. Each must bound its own calls, since the target may be waiting.
type Hooks struct {
	// Attached runs once for each isolate, before its first line if it is Held. An error fails
	// Attach if it is the first isolate's, and is a warning otherwise.
	Attached func(context.Context, *Isolate) error
	// Shared runs for a frame or a popup that lives in an isolate which is attached already.
	Shared func(context.Context, *Isolate)
	// TestFile runs before each file of Jest or Vitest, after HoldBeforeTestFiles. The isolate waits meanwhile,
	// and its other hooks may run.
	TestFile func(context.Context, *Isolate)
	// Ending runs when what the isolate knows is about to be lost. It waits until the hook returns.
	Ending func(context.Context, *Isolate, Ending)
	// Gone runs last, once the isolate's session has ended, with or without an Ending.
	Gone func(*Isolate)
}

// Ending is a reason to read an isolate now.
type Ending int

const (
	// Signalled comes before a signal that the process may or may not survive.
	Signalled Ending = iota
	// Navigating comes before a tab or a frame leaves its document. Its frames and workers get it too.
	Navigating
	// Filling comes as a worker's heap nears its limit.
	Filling
	// Exiting comes as a Node process starts on its exit listeners. JavaScript still runs, and
	// Exited follows. A worker gets both at once, just before its end.
	Exiting
	// Exited is final: the isolate has run its last line, and JavaScript may no longer run.
	Exited
	// OutOfMemory is final: the process is paused at its heap limit, or Node has ended the worker there.
	OutOfMemory
	// Leaving is final: heapspy is done, and the isolate runs on.
	Leaving
)

// Final reports whether this is the isolate's last Ending.
func (e Ending) Final() bool { return e >= Exited }
