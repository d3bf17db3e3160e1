//go:build !linux

package cdpclient

import "net"

func acknowledgePromptly(conn net.Conn) (net.Conn, error) { return conn, nil }
