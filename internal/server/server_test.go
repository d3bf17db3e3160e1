package server

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
)

func TestIdleClientsLeaveRoomForNewOnes(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() { ended <- Run(ctx, listener, http.NotFoundHandler()) }()

	kept := 0
	for client := range maxConnections + 100 {
		conn, err := net.Dial("tcp", listener.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		_, _ = io.WriteString(conn, "GET / HTTP/1.1\r\nHost: localhost\r\n\r\n")
		response, err := http.ReadResponse(bufio.NewReader(conn), nil)
		if err != nil {
			t.Fatalf("client %d got no answer: %v", client, err)
		}
		_ = response.Body.Close()
		if response.Close {
			_ = conn.Close()
		} else {
			kept++
			t.Cleanup(func() { _ = conn.Close() })
		}
	}
	if kept != maxKeptAlive {
		t.Errorf("%d connections were kept alive, want %d", kept, maxKeptAlive)
	}
	stop()
	if err := <-ended; err != nil {
		t.Error(err)
	}
}

func TestGuardHost(t *testing.T) {
	for _, c := range []struct {
		listen, host string
		want         int
	}{
		{"127.0.0.1", "127.0.0.1:8000", 404},
		{"127.0.0.1", "LocalHost", 404},
		{"::1", "[::1]:8000", 404},
		{"127.0.0.1", "other.test:8000", 403},
		{"::1", "localhost.other.test", 403},
		{"127.0.0.1", "127.0.0.1.other.test", 403},
		{"127.0.0.1", "", 403},
		{"0.0.0.0", "pod.test:8000", 404},
	} {
		response := httptest.NewRecorder()
		GuardHost(&net.TCPAddr{IP: net.ParseIP(c.listen), Port: 8000}, http.NotFoundHandler()).ServeHTTP(response, &http.Request{Host: c.host})
		if response.Code != c.want {
			t.Errorf("Host %q on %s: got %d, want %d", c.host, c.listen, response.Code, c.want)
		}
	}
}
