package nodeproc

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	sockets "github.com/shirou/gopsutil/v4/net"
	"github.com/shirou/gopsutil/v4/process"

	"github.com/heapspy/heapspy/cdpclient"
)

const (
	defaultPort  = 9229
	openTimeout  = 4 * time.Second
	probeTimeout = time.Second
	poll         = 10 * time.Millisecond
)

var (
	inspectFlag = regexp.MustCompile(`(?:^|\s)--inspect(?:-brk|-wait)?(?:=|\s|$)`)
	portFlag    = regexp.MustCompile(`--(?:inspect(?:-brk|-wait|-port)?|debug-port)[= ](?:\S*:)?(\d+)\b`)
)

// Inspector is the open inspector of one process.
type Inspector struct {
	URL  string
	Port int
	// Opened is set if it was closed before.
	Opened bool
}

// listener is a port on which the process itself listens. Whatever answers on any other port is
// another process, so no other is ever contacted.
type listener struct {
	host string
	port int
}

// FindInspector returns the process's inspector if it is open at a port that its flags point to.
// The program's other ports are spared a request that they do not expect.
func FindInspector(ctx context.Context, pid int) (Inspector, bool) {
	flags := flagsOf(pid)
	port := portOf(flags)
	listeners := listenersOf(pid)
	if port == 0 && inspectFlag.MatchString(flags) {
		return probe(ctx, listeners)
	}
	return probe(ctx, slices.DeleteFunc(listeners, func(l listener) bool { return l.port != port }))
}

// OpenInspector returns the process's inspector, and opens it if it is closed. It never signals a
// process that the signal would kill.
func OpenInspector(ctx context.Context, pid int) (Inspector, error) {
	if err := checkNode(pid); err != nil {
		return Inspector{}, err
	}
	if inspector, open := FindInspector(ctx, pid); open {
		return inspector, nil
	}
	flags, before := flagsOf(pid), listenersOf(pid)
	if strings.Contains(flags, "--disable-sigusr1") {
		return Inspector{}, errors.New("it runs with --disable-sigusr1, so its inspector cannot be opened; restart it with --inspect")
	}
	// A Node that has only just started has not set its handler yet.
	if !eventually(ctx, time.Second, func() bool { return catchesSignal(pid) }) {
		return Inspector{}, errors.New("it does not handle SIGUSR1, as under --disable-sigusr1, so the signal that opens the inspector would kill it; restart it with --inspect")
	}
	port := portOf(flags)
	taken := port != 0 && isTaken(port)
	if err := signalInspector(pid); err != nil {
		return Inspector{}, fmt.Errorf("cannot signal it: %w; run heapspy as the process's user", err)
	}
	var inspector Inspector
	timeout := openTimeout
	if taken {
		timeout = time.Second
	}
	if eventually(ctx, timeout, func() (open bool) {
		inspector, open = probe(ctx, slices.DeleteFunc(listenersOf(pid), func(l listener) bool { return slices.Contains(before, l) }))
		return open
	}) {
		inspector.Opened = true
		return inspector, nil
	}
	// It may be open already, by inspector.open or an earlier signal. It then listens on loopback, most likely on the newest socket.
	slices.Reverse(before)
	if inspector, open := probe(ctx, slices.DeleteFunc(before, func(l listener) bool { return !net.ParseIP(l.host).IsLoopback() })); open {
		return inspector, nil
	}
	if taken {
		return Inspector{}, fmt.Errorf("its inspector cannot open, because another process has port %d; free that port, or restart it with --inspect-port=0", port)
	}
	return Inspector{}, errors.New("its inspector did not open: the program may handle SIGUSR1 itself, be stopped or blocked, " +
		"or have a network of its own, as in a container; restart it with --inspect, or run heapspy beside it")
}

// AwaitClosed waits until the process no longer listens on the port.
func AwaitClosed(ctx context.Context, pid, port int) {
	eventually(ctx, time.Second, func() bool {
		return !slices.ContainsFunc(listenersOf(pid), func(l listener) bool { return l.port == port })
	})
}

func checkNode(pid int) error {
	p, err := process.NewProcess(int32(pid))
	if err != nil {
		return errors.New("there is no such process; heapspy targets lists the Node processes")
	}
	exe, err := p.Exe()
	if err != nil {
		return errors.New("it has ended, or belongs to another user; run heapspy as that user")
	}
	if !isNode(p) {
		return fmt.Errorf("it is %q, not Node, and the signal that opens Node's inspector would kill it; heapspy targets lists the Node processes", exe)
	}
	return nil
}

func flagsOf(pid int) string {
	p := &process.Process{Pid: int32(pid)}
	flags, _ := p.Cmdline()
	environment, _ := p.Environ()
	for _, variable := range environment {
		if options, ok := strings.CutPrefix(variable, "NODE_OPTIONS="); ok {
			flags = options + " " + flags
		}
	}
	return flags
}

func portOf(flags string) int {
	port := defaultPort
	for _, match := range portFlag.FindAllStringSubmatch(flags, -1) {
		port, _ = strconv.Atoi(match[1])
	}
	return port
}

// listenersOf lists the oldest socket first, which is the inspector's under --inspect.
func listenersOf(pid int) (listeners []listener) {
	connections, _ := sockets.ConnectionsPidWithoutUids("tcp", int32(pid))
	slices.SortFunc(connections, func(a, b sockets.ConnectionStat) int { return cmp.Compare(a.Fd, b.Fd) })
	for _, c := range connections {
		if c.Status == "LISTEN" && int(c.Pid) == pid {
			listeners = append(listeners, listener{c.Laddr.IP, int(c.Laddr.Port)})
		}
	}
	return listeners
}

func isTaken(port int) bool {
	connections, _ := sockets.ConnectionsWithoutUids("tcp")
	return slices.ContainsFunc(connections, func(c sockets.ConnectionStat) bool { return c.Status == "LISTEN" && int(c.Laddr.Port) == port })
}

func probe(ctx context.Context, listeners []listener) (Inspector, bool) {
	for _, l := range listeners {
		if ip := net.ParseIP(l.host); ip == nil || ip.IsUnspecified() {
			l.host = "127.0.0.1"
		}
		address := net.JoinHostPort(l.host, strconv.Itoa(l.port))
		if !answersWithoutHost(address) {
			continue
		}
		asking, cancel := context.WithTimeout(ctx, probeTimeout)
		targets, _ := cdpclient.Targets(asking, address)
		cancel()
		if len(targets) == 1 && targets[0].Type == "node" {
			return Inspector{URL: targets[0].SocketURL, Port: l.port}, true
		}
	}
	return Inspector{}, false
}

// answersWithoutHost tells the inspector from the program's own HTTP server, which refuses such a
// request before any of its handlers runs.
func answersWithoutHost(address string) bool {
	conn, err := net.DialTimeout("tcp", address, probeTimeout)
	if err != nil {
		return false
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(probeTimeout))
	_, _ = io.WriteString(conn, "GET /json/version HTTP/1.1\r\n\r\n")
	status, _ := bufio.NewReader(io.LimitReader(conn, 1<<10)).ReadString('\n')
	return strings.Contains(status, " 200 ")
}

func eventually(ctx context.Context, limit time.Duration, holds func() bool) bool {
	for deadline := time.Now().Add(limit); !holds(); time.Sleep(poll) {
		if time.Now().After(deadline) || ctx.Err() != nil {
			return false
		}
	}
	return true
}
