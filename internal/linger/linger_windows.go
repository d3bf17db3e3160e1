package linger

import "net"

// Main reports false: Windows passes no sockets between processes in this way.
func Main([]string) bool { return false }

// Keep does nothing.
func Keep(net.Conn) (release func()) { return func() {} }
