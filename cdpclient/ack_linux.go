package cdpclient

import (
	"net"
	"syscall"
)

// promptConn acknowledges what it reads at once. Node leaves Nagle's algorithm on, so it holds a
// second reply back until the first is acknowledged, which Linux would put off for 40 ms.
type promptConn struct {
	*net.TCPConn
	raw syscall.RawConn
}

func acknowledgePromptly(conn net.Conn) (net.Conn, error) {
	tcp, ok := conn.(*net.TCPConn)
	if !ok {
		return conn, nil
	}
	raw, err := tcp.SyscallConn()
	return promptConn{tcp, raw}, err
}

func (c promptConn) Read(p []byte) (int, error) {
	// The kernel forgets the option by itself.
	_ = c.raw.Control(func(fd uintptr) { _ = syscall.SetsockoptInt(int(fd), syscall.IPPROTO_TCP, syscall.TCP_QUICKACK, 1) })
	return c.TCPConn.Read(p)
}
