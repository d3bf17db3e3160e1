// Package server holds what heapspy's HTTP servers share. They are in the packages below it: sidecar for a
// process that a debugger reaches, field for the tabs of real users, and explorer for a saved file.
package server

import (
	"context"
	"errors"
	"net"
	"net/http"
	"sync/atomic"
	"time"
)

// These bound the memory that slow or idle clients can hold.
const (
	maxConnections = 1024
	// maxKeptAlive leaves room for new clients among browsers that send once and then say nothing.
	maxKeptAlive   = maxConnections / 2
	maxHeaderBytes = 32 << 10
	readTimeout    = 10 * time.Second
	idleTimeout    = time.Minute
	// WriteTimeout counts from the request. A handler that waits for longer moves its own deadline.
	WriteTimeout = time.Minute
	// drainTimeout is how long answers that are under way may delay the end.
	drainTimeout = 2 * time.Second
)

// Run serves until ctx ends, and closes the listener.
func Run(ctx context.Context, listener net.Listener, handler http.Handler) error {
	var open atomic.Int32
	server := &http.Server{
		MaxHeaderBytes: maxHeaderBytes, ReadTimeout: readTimeout, IdleTimeout: idleTimeout, WriteTimeout: WriteTimeout,
		BaseContext: func(net.Listener) context.Context { return ctx },
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if open.Load() > maxKeptAlive {
				w.Header().Set("Connection", "close")
			}
			handler.ServeHTTP(w, r)
		}),
		ConnState: func(conn net.Conn, state http.ConnState) {
			if state == http.StateClosed {
				open.Add(-1)
			}
			if state == http.StateNew {
				count := open.Add(1)
				if count > maxConnections {
					_ = conn.Close()
				}
			}
		},
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	draining, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainTimeout)
	defer cancel()
	if err := server.Shutdown(draining); !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	return server.Close()
}
