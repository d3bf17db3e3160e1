package target

import (
	"cmp"
	"context"
	_ "embed"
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

// signalDelay is the longest that reading may hold up a signal.
const signalDelay = 3 * time.Second

// launchers matches the entry scripts that start a program without being it.
var launchers = regexp.MustCompile(`/(npm|npx|yarn|pnpm|pnpx|corepack|tsx|nodemon|cross-env|concurrently|dotenv)(-cli|-[\d.]+)?(/dist/cli)?(\.[cm]?js)?$`)

// arrival is what is known of a Node process before its socket is used.
type arrival struct {
	// Held is set if the preload is waiting.
	Held bool
	// Opened is set if heapspy opened the inspector, and Port is then the one that it would have had.
	Opened bool
	Port   int
	// Limit is the heap's, if known.
	Limit float64
	// PID, if set, is the process that the socket must belong to.
	PID int
}

// process follows one Node process: its main thread and its workers.
type process struct {
	*Isolate
	arrival
	agent agent
	// guarded runs at the first worker.
	guarded sync.Once
	// listed is closed once the workers that ran already have been announced.
	listed chan struct{}

	mu      sync.Mutex
	exiting bool
	threads []*thread
	// starting has a channel for each new worker, which is closed once it is set up.
	starting []chan struct{}
}

// attachNode follows a process that was running already, with what can be reached of its children.
func (t *Target) attachNode(ctx context.Context, session *cdpclient.Session, how arrival) error {
	main, err := t.followProcess(ctx, session, how)
	if err == nil && main.Local {
		t.followChildren(ctx, main.PID)
	}
	return err
}

func (t *Target) followProcess(ctx context.Context, session *cdpclient.Session, how arrival) (*Isolate, error) {
	p := &process{Isolate: &Isolate{Session: session, Kind: Process, Held: how.Held, target: t}, arrival: how, listed: make(chan struct{})}
	p.agent = newAgent(p.Isolate, func(reason string) { p.whileHeld(nil, reason) })
	t.atClose(p.leave)
	p.Scripts = scripts.New(session, scripts.Options{NoDebugger: t.spec.NoDebugger})
	defer p.passBootstrap(ctx)()
	age, err := p.join(ctx)
	if err != nil {
		return nil, err
	}
	p.locate(p.Scripts)
	onEvent(session, "NodeRuntime.waitingForDisconnect", func(struct{}) { t.spawn(func() { p.die(Exited) }) })
	onEvent(session, "Debugger.paused", func(paused struct{ Reason string }) {
		// Pauses are skipped in this session, so any other is that of someone else's debugger.
		if paused.Reason == "OOM" {
			t.spawn(func() { p.die(OutOfMemory) })
		}
	})
	onEvent(session, "NodeWorker.attachedToWorker", p.workerStarted)

	session.Send("NodeRuntime.notifyWhenWaitingForDisconnect", map[string]bool{"enabled": true})
	if t.rescues() && !p.launcher {
		p.guardHeap(age)
		p.learnEntry()
	}
	if err = t.admit(ctx, p.Isolate); err != nil && !how.Held {
		return nil, err
	}
	listing, cancel := promptly(ctx)
	defer cancel()
	listed := session.Send("NodeWorker.enable", map[string]bool{"waitForDebuggerOnStart": false})
	if !how.Held {
		_ = listed(listing, nil)
	}
	close(p.listed)
	if !how.Held {
		// The workers that run already are set up before an action can start.
		p.awaitWorkers()
	}
	p.agent.serve(how.Opened, how.Port)
	return p.Isolate, err
}

// join installs the agent, fills in who the process is, and returns its age.
func (p *process) join(ctx context.Context) (time.Duration, error) {
	self, err := p.agent.join(ctx)
	if err != nil {
		return 0, err
	}
	age := time.Duration(self.Uptime * float64(time.Second))
	p.Isolate.PID, p.Version, p.url = cmp.Or(p.arrival.PID, self.PID), "Node "+self.Version, self.Entry
	p.hasGetBuiltin = self.HasGetBuiltin
	p.Local = p.arrival.PID != 0 || nodeproc.IsHere(self.PID, age)

	entry := strings.ReplaceAll(self.Entry, `\`, "/")
	p.target.mu.Lock()
	defer p.target.mu.Unlock()
	switch launcher := launchers.FindStringSubmatch(entry); {
	case launcher != nil && (p.arrival.Held || len(p.target.isolates) > 0):
		p.launcher, p.name = true, launcher[1]
	case !p.target.hasMain:
		p.name, p.target.hasMain = mainName, true
	default:
		p.name = "process " + path.Base(cmp.Or(entry, "node"))
	}
	return age, nil
}

// locate tells the catalog of one of the process's threads whose disk its files are on.
func (p *process) locate(catalog *scripts.Catalog) {
	if !p.Local {
		catalog.SetRemote(p.readFile)
	}
}

// readFile reads a source map from the disk of a process in a container or on another machine.
func (p *process) readFile(ctx context.Context, url string) (content []byte, err error) {
	ctx, cancel := promptly(ctx)
	defer cancel()
	err = p.EvalWithRequire(ctx, Invocation(filesScript, "readFile", url), &content)
	return content, err
}

//go:embed files.js
var filesScript string

// whileHeld does what an agent has stopped its thread for. held is nil for the main thread.
func (p *process) whileHeld(held *thread, reason string) {
	switch verb, victim, _ := strings.Cut(reason, " "); {
	case verb == "kill":
		// A pid of 0 or below is a whole group.
		if pid, err := strconv.Atoi(victim); err == nil {
			p.target.endWithin(max(signalDelay, p.target.spec.SignalPatience), Signalled, p.target.filter(func(i *Isolate) bool { return pid <= 0 || i.PID == pid })...)
		}
	case verb == "terminate":
		for _, th := range p.liveThreads() {
			if th.id == victim {
				p.awaitEnd(th)
			}
		}
	case held != nil:
		p.awaitEnd(held)
	default:
		threads := p.lastThreads()
		p.target.end(Exiting, append(isolatesOf(threads), p.Isolate)...)
		p.dropThreads(threads)
	}
}

// die reads the process for the last time. It ends only once the socket is closed.
func (p *process) die(ending Ending) {
	p.target.end(ending, p.Isolate)
	p.dropThreads(p.lastThreads())
	_ = p.Session.Close()
}

// leave takes the agent out, and closes the inspector if heapspy opened it.
func (p *process) leave() {
	p.dropThreads(p.lastThreads())
	// A closing inspector does not reply: the socket's end is the answer.
	ctx, cancel := context.WithTimeout(p.target.ctx, leaveTimeout)
	defer cancel()
	_ = p.Eval(ctx, p.agent.call(fmt.Sprintf("leave(%t)", p.Opened)), nil)
	_ = p.Session.Close()
}
