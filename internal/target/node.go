package target

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"path"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/heapspy/heapspy/cdpclient"
	"github.com/heapspy/heapspy/internal/target/nodeproc"
	"github.com/heapspy/heapspy/internal/target/scripts"
)

//go:embed files.js
var filesScript string

// signalDelay is the longest that reading may hold up a signal.
const signalDelay = 3 * time.Second

// launchers matches the entry scripts that start a program without being it.
var launchers = regexp.MustCompile(
	`/(npm|npx|yarn|pnpm|pnpx|corepack|tsx|nodemon|cross-env|concurrently|dotenv)(-cli|-[\d.]+)?(/dist/cli)?(\.[cm]?js)?$`)

// arrival is what is known of a Node process before its socket is used.
type arrival struct {
	// Held is set if the preload is waiting.
	Held bool
	// Opened is set if heapspy opened the inspector.
	Opened bool
	// Port is the setting to go back to once the inspector is closed. Nil means the present one.
	Port *int
	// Limit is the heap's, if known.
	Limit float64
	// PID is the process's on this machine, if known.
	PID int
}

// process follows one Node process: its main thread and its workers.
type process struct {
	*Isolate
	arrival
	agent agent
	// age is how long it had run when it was joined.
	age time.Duration
	// resume lets a Node that waited for a debugger run on.
	resume func()
	// guarded runs at the first worker.
	guarded sync.Once
	// listed is closed once the workers that ran already have been announced.
	listed chan struct{}

	mu      sync.Mutex
	exiting bool
	threads []*thread
	// terminated has the ids of the workers that the program ended before they were announced.
	terminated map[string]bool
}

// attachNode follows a process whose address was given, with what can be reached of its children.
func (t *Target) attachNode(ctx context.Context, session *cdpclient.Session) error {
	main, err := t.join(ctx, session, arrival{})
	if err != nil {
		return err
	}
	if err := main.follow(ctx); err != nil {
		return err
	}
	if !main.Local {
		main.noteRemoteChildren(ctx)
		return nil
	}
	children := &children{target: t, root: main.Isolate.PID, known: map[int]bool{}}
	children.follow(children.reachNew(ctx))
	children.keepFollowing()
	return nil
}

// join installs the agent, and fills in who the process is. Close takes the agent out again.
func (t *Target) join(ctx context.Context, session *cdpclient.Session, how arrival) (*process, error) {
	p := &process{
		Isolate: &Isolate{Session: session, Kind: Process, Held: how.Held, target: t},
		arrival: how,
		listed:  make(chan struct{}),

		terminated: map[string]bool{},
	}
	p.agent = newAgent(p.Isolate, func(reason string) { p.whileHeld(nil, reason) })
	p.Scripts = scripts.New(session, scripts.Options{NoDebugger: t.spec.NoDebugger})
	p.resume = p.passBootstrap(ctx)
	t.atClose(p.leave)
	self, err := p.agent.bindAndJoin(ctx)
	if err != nil {
		return nil, err
	}
	switch {
	case how.Opened && how.Port != nil:
		p.agent.call("adoptInspector", *how.Port)
	case how.Opened:
		p.agent.call("adoptInspector")
	}
	p.age = time.Duration(self.Uptime * float64(time.Second))
	p.Isolate.PID = cmp.Or(how.PID, self.PID)
	p.Version = self.Version
	p.url = self.Entry
	p.Local = how.PID != 0 || nodeproc.IsHere(self.PID, p.age)
	p.SharesDisk = p.Local && nodeproc.SharesDisk(p.Isolate.PID)
	p.locateFiles(p.Scripts)
	return p, nil
}

// follow gives a joined process and its workers to the hooks, and lets it run.
func (p *process) follow(ctx context.Context) error {
	defer p.resume()
	p.chooseName()
	p.watchEvents()
	if p.target.rescues() && !p.launcher {
		p.guardHeap()
		p.learnEntry()
	}
	err := p.target.admit(ctx, p.Isolate)
	if err != nil && !p.arrival.Held {
		return err
	}
	p.listWorkers(ctx)
	p.agent.serve()
	return err
}

func (p *process) chooseName() {
	entry := strings.ReplaceAll(p.url, `\`, "/")
	launcher := launchers.FindStringSubmatch(entry)
	p.target.mu.Lock()
	defer p.target.mu.Unlock()
	// A process that the user pointed at is the program, whatever it is called.
	pointedAt := !p.arrival.Held && len(p.target.isolates) == 0
	switch {
	case launcher != nil && !pointedAt:
		p.launcher = true
		p.name = launcher[1]
	case !p.target.hasMain:
		p.target.hasMain = true
		p.name = mainName
	default:
		p.name = "process " + path.Base(cmp.Or(entry, "node"))
	}
}

func (p *process) watchEvents() {
	onEvent(p.Session, "NodeRuntime.waitingForDisconnect", func(struct{}) { p.target.spawn(func() { p.readLast(Exited) }) })
	onEvent(p.Session, "Debugger.paused", func(paused struct{ Reason string }) {
		// Pauses are skipped in this session, so any other is that of someone else's debugger.
		if paused.Reason == "OOM" {
			p.target.spawn(func() { p.readLast(OutOfMemory) })
		}
	})
	onEvent(p.Session, "NodeWorker.attachedToWorker", p.workerStarted)
	p.Session.Send("NodeRuntime.notifyWhenWaitingForDisconnect", map[string]bool{"enabled": true})
}

// listWorkers asks to be told of workers. Those that run already are set up before an action can start.
func (p *process) listWorkers(ctx context.Context) {
	listed := p.Session.Send("NodeWorker.enable", map[string]bool{"waitForDebuggerOnStart": false})
	if p.arrival.Held {
		close(p.listed)
		return
	}
	ctx, cancel := withCallTimeout(ctx)
	defer cancel()
	if err := listed(ctx, nil); errors.Is(err, errSilent) {
		p.target.noteUnseen("any worker of "+p.String(), errSilent)
	}
	close(p.listed)
	p.awaitWorkers(p.liveThreads())
}

// noteRemoteChildren asks a process on another machine for its children, since no address leads to them.
func (p *process) noteRemoteChildren(ctx context.Context) {
	ctx, cancel := withCallTimeout(ctx)
	defer cancel()
	var pids []int
	_ = p.agent.call("children")(ctx, &pids)
	for _, pid := range pids {
		p.target.noteUnseen(childName(pid), errors.New("it runs on another machine or in a container; run heapspy there, with --pid"))
	}
}

func childName(pid int) string { return fmt.Sprintf("child process %d", pid) }

// locateFiles tells the catalog of one of the process's threads whose disk its files are on.
func (p *process) locateFiles(catalog *scripts.Catalog) {
	if !p.SharesDisk {
		catalog.SetRemote(p.readFile)
	}
}

// readFile reads a source map from the disk of a process in a container or on another machine.
func (p *process) readFile(ctx context.Context, url string) (content []byte, err error) {
	ctx, cancel := withCallTimeout(ctx)
	defer cancel()
	err = p.EvalWithRequire(ctx, Invocation(filesScript, "readFile", url), &content)
	return content, err
}

// whileHeld does what an agent has stopped its thread for. held is nil for the main thread.
func (p *process) whileHeld(held *thread, reason string) {
	verb, subject, _ := strings.Cut(reason, " ")
	switch {
	case verb == "kill":
		p.beforeKill(subject)
	case verb == "test-file":
		p.beforeTestFile(held)
	case verb == "terminate":
		p.target.within(p.target.killDelay(), func() { p.beforeTerminate(subject) })
	case held != nil:
		p.readBeforeEnd(held)
	default:
		threads := p.lastThreads()
		p.target.end(Exiting, append(isolatesOf(threads), p.Isolate)...)
		p.dropThreads(threads)
	}
}

// beforeKill reads the isolates that the program is about to signal.
func (p *process) beforeKill(pidText string) {
	pid, err := strconv.Atoi(pidText)
	if err != nil {
		return
	}
	wholeGroup := pid <= 0
	signalled := p.target.filter(func(i *Isolate) bool { return wholeGroup || i.PID == pid })
	p.target.endWithin(p.target.killDelay(), Signalled, signalled...)
}

// killDelay is the longest that reading may hold up a program that ends a process or a worker.
func (t *Target) killDelay() time.Duration { return max(signalDelay, t.spec.SignalPatience) }

// readLast reads the process for the last time. It ends only once the socket is closed.
func (p *process) readLast(ending Ending) {
	p.target.end(ending, p.Isolate)
	p.dropThreads(p.lastThreads())
	_ = p.Session.Close()
}

// leave takes the agent out. The last heapspy to leave also closes an inspector that one of them opened.
func (p *process) leave() {
	p.resume()
	p.dropThreads(p.lastThreads())
	ctx, cancel := context.WithTimeout(p.target.ctx, leaveTimeout)
	defer cancel()
	wasConnected := p.Session.Err() == nil
	// A closing inspector does not reply: the socket's end is the answer.
	err := p.agent.call("leave")(ctx, nil)
	if wasConnected && (err == nil || errors.Is(err, cdpclient.ErrClosed)) {
		p.target.closer.release(p.arrival.PID)
	}
	_ = p.Session.Close()
}
