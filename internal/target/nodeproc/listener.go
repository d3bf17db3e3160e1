package nodeproc

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	sockets "github.com/shirou/gopsutil/v4/net"

	"github.com/heapspy/heapspy/cdpclient"
)

const probeTimeout = 2 * time.Second

// Listener is a port on which the process itself listens. Whatever answers on any other port, or on
// that port in another network namespace, is another process, and is never contacted.
type Listener struct {
	Host string
	Port int
}

// listenersOf lists the oldest socket first, which is the inspector's under --inspect.
func listenersOf(pid int) ([]Listener, error) {
	// The variants without uids are not implemented on macOS and Windows.
	connections, err := sockets.ConnectionsPid("tcp", int32(pid))
	if err != nil {
		return nil, fmt.Errorf("cannot list its sockets: %w", err)
	}
	slices.SortFunc(connections, func(a, b sockets.ConnectionStat) int { return cmp.Compare(a.Fd, b.Fd) })
	var listeners []Listener
	for _, c := range connections {
		if c.Status == "LISTEN" && int(c.Pid) == pid {
			listeners = append(listeners, Listener{c.Laddr.IP, int(c.Laddr.Port)})
		}
	}
	return listeners, nil
}

// address is where a client reaches the listener. lsof, on macOS, writes * for any host.
func (l Listener) address() string {
	host := l.Host
	if ip := net.ParseIP(host); ip == nil || ip.IsUnspecified() {
		host = "127.0.0.1"
	}
	return net.JoinHostPort(host, strconv.Itoa(l.Port))
}

func (l Listener) isLoopback() bool { return net.ParseIP(l.Host).IsLoopback() }

// DialOptions make connections from inside the process's network namespace.
func DialOptions(pid int) *cdpclient.Options {
	dial := func(ctx context.Context, network, address string) (conn net.Conn, err error) {
		err = inNetworkOf(pid, func() (err error) {
			conn, err = new(net.Dialer).DialContext(ctx, network, address)
			return err
		})
		return conn, err
	}
	return &cdpclient.Options{DialContext: dial}
}

// isFree reports whether the process could listen on a loopback port.
func isFree(pid, port int) bool {
	return nil == inNetworkOf(pid, func() error {
		listener, err := net.Listen("tcp", Listener{Port: port}.address())
		if err != nil {
			return err
		}
		return listener.Close()
	})
}

// probe returns the first of the process's listeners that is an inspector.
func probe(ctx context.Context, pid int, listeners []Listener) (Inspector, bool) {
	for _, l := range listeners {
		if url := inspectorURL(ctx, pid, l); url != "" {
			return Inspector{URL: url, Port: l.Port}, true
		}
	}
	return Inspector{}, false
}

func inspectorURL(ctx context.Context, pid int, l Listener) string {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	options := DialOptions(pid)
	if !answersWithoutHost(ctx, options, l) {
		return ""
	}
	targets, err := options.Targets(ctx, l.address())
	if err != nil || len(targets) != 1 || targets[0].Type != "node" {
		return ""
	}
	return targets[0].SocketURL
}

// answersWithoutHost tells the inspector from the program's own HTTP server, which refuses such a
// request before any of its handlers runs.
func answersWithoutHost(ctx context.Context, options *cdpclient.Options, l Listener) bool {
	const longestStatusLine = 1 << 10
	conn, err := options.DialContext(ctx, "tcp", l.address())
	if err != nil {
		return false
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(probeTimeout))
	_, _ = io.WriteString(conn, "GET /json/version HTTP/1.1\r\n\r\n")
	status, _ := bufio.NewReader(io.LimitReader(conn, longestStatusLine)).ReadString('\n')
	return strings.Contains(status, " 200 ")
}
