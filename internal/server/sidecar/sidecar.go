// Package sidecar is the server of heapspy serve. It follows one target through its restarts, and
// answers for it as a Go program would: pprof's routes, and metrics for Prometheus.
package sidecar

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/heapspy/heapspy/internal/capture/sampler"
	"github.com/heapspy/heapspy/internal/capture/wasm"
	"github.com/heapspy/heapspy/internal/server"
	"github.com/heapspy/heapspy/internal/symbol"
	"github.com/heapspy/heapspy/internal/target"
)

const (
	// DefaultInterval is that of Go's own heap profile.
	DefaultInterval = 512 << 10
	retryGap        = 500 * time.Millisecond
	// maxSaid bounds the warnings that are remembered, so that each is logged once.
	maxSaid = 1000
)

var (
	errEnded = errors.New("the target has ended")
	// nodeSocket matches the path of a Node inspector's socket, which is new at each start.
	nodeSocket = regexp.MustCompile(`^/[0-9a-f-]{36}$`)
)

// Config says what to serve.
type Config struct {
	Spec     target.Spec
	Plan     target.Plan
	Sampling sampler.Config
	Names    symbol.Options
	Wasm     wasm.Options
	// Log takes a line of progress.
	Log func(format string, args ...any)
}

type sidecar struct {
	Config
	targets, memories *labels
	// subtracting keeps many deltas from taking their memory all at once.
	subtracting sync.Mutex

	mu sync.Mutex
	// current is nil while there is no target, and why then says why.
	current         *attachment
	why             error
	attaches, reads int
	paused          time.Duration
	said            map[string]bool
}

// Serve answers on listener until ctx or the plan ends. An address is waited for whenever it does
// not answer. Any other target is served until it ends, and status is that of a launched command.
func Serve(ctx context.Context, listener net.Listener, config Config) (status int, err error) {
	s := &sidecar{Config: config, targets: newLabels(), memories: newLabels(), said: map[string]bool{}}
	s.why = errors.New("heapspy is still attaching")
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	if s.Plan.Duration > 0 {
		defer time.AfterFunc(s.Plan.Duration, stop).Stop()
	}
	served := make(chan error, 1)
	go func() {
		defer stop()
		served <- server.Run(ctx, listener, server.GuardHost(listener.Addr(), s.routes()))
	}()
	status, err = s.follow(ctx)
	stop()
	return status, errors.Join(err, <-served)
}

func (s *sidecar) follow(ctx context.Context) (int, error) {
	// A pid is not tried again, because it may belong to another program by then.
	isAddress := s.Spec.PID == 0 && s.Spec.URL == "" && len(s.Spec.Command) == 0
	comesBack := isAddress && !s.Plan.HasAction()
	for {
		a, err := s.attach(ctx)
		if err == nil {
			err = s.use(ctx, a)
			if status, _ := a.target.ExitStatus(); !comesBack {
				return status, err
			}
			s.Spec.Address = lasting(s.Spec.Address)
		} else if ctx.Err() == nil {
			if _, badAddress := errors.AsType[*net.AddrError](err); badAddress || !comesBack {
				return 0, err
			}
			s.set(nil, err)
			s.say("waiting for the target: " + err.Error())
		}
		if sleep(ctx, retryGap) != nil {
			return 0, nil
		}
	}
}

// use serves one life of the target.
func (s *sidecar) use(ctx context.Context, a *attachment) error {
	s.set(a, nil)
	if main := a.target.Main(); main != nil {
		s.Log("attached to %s", main)
	}
	err := s.Plan.Run(ctx, a.target, nil)
	s.set(nil, errEnded)
	select {
	case <-a.target.Done():
		s.Log("%v", errEnded)
	default:
	}
	a.close()
	return err
}

// lasting turns the socket of one run of a Node process into the address of any.
func lasting(address string) string {
	socket, err := url.Parse(address)
	if err != nil || !strings.HasPrefix(socket.Scheme, "ws") || !nodeSocket.MatchString(socket.Path) {
		return address
	}
	return strings.Replace(socket.Scheme, "ws", "http", 1) + "://" + socket.Host
}

func (s *sidecar) set(a *attachment, why error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.current, s.why = a, why
	if a != nil {
		s.attaches++
		clear(s.said)
	}
}

// count notes a read, and for how long it paused the target.
func (s *sidecar) count(pause time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.reads++
	s.paused += pause
}

func (s *sidecar) attached() (*attachment, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current == nil {
		return nil, fmt.Errorf("no target is attached: %w", s.why)
	}
	return s.current, nil
}

// say logs a line, unless it has been logged since the last attach.
func (s *sidecar) say(line string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.said[line] && len(s.said) < maxSaid {
		s.said[line] = true
		s.Log("%s", line)
	}
}
