// Package cdpclient speaks the Chrome DevTools Protocol to Node and Chrome.
//
// One connection carries many sessions: Chrome's flat sessions and Node's workers. Every call ends
// on its context, or when its session or the socket closes. The package knows nothing of heaps.
package cdpclient

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
)

// ErrClosed is the cause of every call that failed because its session or the socket ended.
var ErrClosed = errors.New("the target closed the connection")

// Error is a call's refusal by the target.
type Error struct {
	Method  string `json:"-"`
	Code    int    `json:"code"`
	Message string `json:"message"`
}

func (e *Error) Error() string { return e.Method + ": " + e.Message }

// Session is a conversation with one target. It is safe for concurrent use.
type Session struct {
	conn   *conn
	parent *Session
	id     string
	// relayed is set for a Node worker, whose messages travel inside its parent's.
	relayed bool
	done    chan struct{}

	// conn.mu guards these.
	err      error
	handlers map[string][]*handler
}

type handler struct{ handle func(json.RawMessage) }

// Call sends a method with its params, which may be nil, and decodes the reply into result, unless
// that is nil.
func (s *Session) Call(ctx context.Context, method string, params, result any) error {
	return s.Send(method, params)(ctx, result)
}

// Send queues a call and returns the function that waits for its reply. The target takes calls in
// the order in which they were sent, so several can be under way with no round trip between them.
func (s *Session) Send(method string, params any) (wait func(ctx context.Context, result any) error) {
	id, replies, err := s.conn.send(s, method, params)
	return func(ctx context.Context, result any) error {
		if err != nil {
			return fmt.Errorf("%s: %w", method, err)
		}
		var reply *message
		select {
		case reply = <-replies:
		case <-ctx.Done():
			s.conn.takeCall(id)
			return fmt.Errorf("%s: %w", method, context.Cause(ctx))
		}
		switch {
		case reply == nil:
			return fmt.Errorf("%s: %w", method, s.Err())
		case reply.Error != nil:
			reply.Error.Method = method
			return reply.Error
		case result == nil:
			return nil
		}
		if err := json.Unmarshal(reply.Result, result); err != nil {
			return fmt.Errorf("%s: unexpected reply: %w", method, err)
		}
		return nil
	}
}

// On calls handle with the params of each event of that method, until stop is called.
//
// Handlers run one at a time, in the order of the messages. So every event that precedes a reply is
// handled before its call returns, and none is dropped. A slow handler holds up later replies, but not
// the target: messages wait in memory, and past 32 MiB in a temporary file. A handler may Send, but
// must leave waiting for a reply to another goroutine.
func (s *Session) On(method string, handle func(params json.RawMessage)) (stop func()) {
	h := &handler{handle}
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	s.handlers[method] = append(slices.Clip(s.handlers[method]), h)
	return func() {
		s.conn.mu.Lock()
		defer s.conn.mu.Unlock()
		s.handlers[method] = slices.DeleteFunc(slices.Clone(s.handlers[method]), func(other *handler) bool { return other == h })
	}
}

// Child returns the session that a Target.attachedToTarget or NodeWorker.attachedToWorker event on
// s announced. It ends when the target detaches it.
func (s *Session) Child(sessionID string) *Session {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	if child := s.conn.sessions[sessionID]; child != nil {
		return child
	}
	gone := s.conn.newSession(s, sessionID, false)
	gone.err = ErrClosed
	close(gone.done)
	return gone
}

// Done is closed when the session has ended.
func (s *Session) Done() <-chan struct{} { return s.done }

// Err is nil until the session has ended, and then wraps ErrClosed.
func (s *Session) Err() error {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	return s.err
}

// Close ends the session and those below it. Closing the session that Dial returned closes the
// socket, upon which V8 undoes whatever was switched on through it.
func (s *Session) Close() error {
	if s.parent == nil {
		s.conn.close()
		return nil
	}
	method := "Target.detachFromTarget"
	if s.relayed {
		method = "NodeWorker.detach"
	}
	if s.Err() == nil {
		s.parent.Send(method, map[string]string{"sessionId": s.id})
		s.conn.end(s, ErrClosed)
	}
	return nil
}
