package cdpclient

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"
)

const (
	// flushTimeout bounds how long closing waits for queued calls to leave.
	flushTimeout = time.Second
	// loggedBytes is how much of one message the wire log shows.
	loggedBytes = 1000
)

// message is anything that the target sends.
type message struct {
	ID        int64           `json:"id"`
	SessionID string          `json:"sessionId"`
	Method    string          `json:"method"`
	Params    json.RawMessage `json:"params"`
	Result    json.RawMessage `json:"result"`
	Error     *Error          `json:"error"`
}

type request struct {
	ID        int64  `json:"id"`
	SessionID string `json:"sessionId,omitempty"`
	Method    string `json:"method"`
	Params    any    `json:"params,omitempty"`
}

type call struct {
	session *Session
	// replies is closed if the session ends first.
	replies chan *message
}

// transport carries whole messages, over a WebSocket or a pipe.
type transport interface {
	read() ([]byte, error)
	write(messages [][]byte) error
	setDeadline(time.Time)
	// close is told whether the target has answered every call.
	close(quiet bool)
}

// conn is one connection, and routes its messages to sessions.
type conn struct {
	transport transport
	backlog   *backlog
	root      *Session
	log       io.Writer
	logMu     sync.Mutex
	// wake tells the writer that outbox has filled, and flushed that it has stopped.
	wake, flushed chan struct{}

	mu       sync.Mutex
	lastID   int64
	calls    map[int64]call
	sessions map[string]*Session
	outbox   [][]byte
	// closing is set once the last call is queued.
	closing bool
}

func newConn(transport transport, log io.Writer) *conn {
	c := &conn{
		transport: transport, backlog: newBacklog(), log: log,
		wake: make(chan struct{}, 1), flushed: make(chan struct{}),
		calls: map[int64]call{}, sessions: map[string]*Session{},
	}
	c.root = c.newSession(nil, "", false)
	c.sessions[""] = c.root
	go c.read()
	go c.dispatch()
	go c.write()
	return c
}

func (c *conn) newSession(parent *Session, id string, relayed bool) *Session {
	return &Session{conn: c, parent: parent, id: id, relayed: relayed, done: make(chan struct{}), handlers: map[string][]*handler{}}
}

// send never blocks: a target that has stopped reading must not hold up a caller past its context.
func (c *conn) send(s *Session, method string, params any) (int64, <-chan *message, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.queue(s, method, params)
}

func (c *conn) queue(s *Session, method string, params any) (int64, <-chan *message, error) {
	if s.err != nil {
		return 0, nil, s.err
	}
	if c.closing {
		return 0, nil, ErrClosed
	}
	c.lastID++
	id := c.lastID
	data, err := c.encode(s, request{ID: id, Method: method, Params: params})
	if err != nil {
		return 0, nil, err
	}
	replies := make(chan *message, 1)
	c.calls[id] = call{s, replies}
	c.outbox = append(c.outbox, data)
	select {
	case c.wake <- struct{}{}:
	default:
	}
	return id, replies, nil
}

func (c *conn) encode(s *Session, r request) ([]byte, error) {
	if !s.relayed {
		r.SessionID = s.id
		return json.Marshal(r)
	}
	inner, err := json.Marshal(r)
	if err != nil {
		return nil, err
	}
	c.lastID++
	params := map[string]string{"sessionId": s.id, "message": string(inner)}
	return c.encode(s.parent, request{ID: c.lastID, Method: "NodeWorker.sendMessageToWorker", Params: params})
}

func (c *conn) takeCall(id int64) (call, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	waiting, ok := c.calls[id]
	delete(c.calls, id)
	return waiting, ok
}

func (c *conn) write() {
	defer close(c.flushed)
	for open := true; open; {
		select {
		case <-c.wake:
		case <-c.root.done:
			open = false
		}
		c.mu.Lock()
		batch := c.outbox
		c.outbox = nil
		c.mu.Unlock()
		for _, data := range batch {
			c.logWire("→", data)
		}
		if len(batch) > 0 && c.transport.write(batch) != nil {
			// Replies may still be unread, so the sessions end only after those.
			c.transport.setDeadline(time.Now().Add(flushTimeout))
			return
		}
	}
}

// read does nothing that can wait for a caller, so the target never has to queue its messages.
func (c *conn) read() {
	defer c.backlog.end()
	defer c.transport.close(false)
	for {
		data, err := c.transport.read()
		if err != nil {
			return
		}
		c.backlog.add(data)
	}
}

// dispatch delivers the messages in order, and ends the sessions after the last.
func (c *conn) dispatch() {
	defer c.backlog.discard()
	for {
		err := c.dispatchOne()
		if err == nil {
			continue
		}
		c.end(c.root, err)
		c.transport.close(false)
		return
	}
}

func (c *conn) dispatchOne() error {
	data, err := c.backlog.take()
	if errors.Is(err, io.EOF) {
		return ErrClosed
	}
	if err != nil {
		return fmt.Errorf("%w: %w", ErrClosed, err)
	}
	c.logWire("←", data)
	if err := c.route(nil, data); err != nil {
		return fmt.Errorf("%w: it sent something other than the DevTools protocol (%w)", ErrClosed, err)
	}
	return nil
}

// route delivers one message. worker is the session that relayed it, if any.
func (c *conn) route(worker *Session, data []byte) error {
	var m message
	if err := json.Unmarshal(data, &m); err != nil {
		return err
	}
	if m.Method == "" {
		if waiting, ok := c.takeCall(m.ID); ok {
			waiting.replies <- &m
		}
		return nil
	}
	s := worker
	if s == nil {
		s = c.session(m.SessionID)
	}
	if s == nil {
		return nil
	}
	if err := c.followSessions(s, &m); err != nil {
		return err
	}
	c.mu.Lock()
	handlers := s.handlers[m.Method]
	c.mu.Unlock()
	for _, h := range handlers {
		h.handle(m.Params)
	}
	return nil
}

// followSessions acts on the events that begin, carry and end the sessions below s.
func (c *conn) followSessions(s *Session, m *message) error {
	var event struct{ SessionID, Message string }
	switch m.Method {
	case "Target.attachedToTarget", "NodeWorker.attachedToWorker":
		if json.Unmarshal(m.Params, &event) == nil {
			c.mu.Lock()
			defer c.mu.Unlock()
			if s.err == nil && c.sessions[event.SessionID] == nil {
				c.sessions[event.SessionID] = c.newSession(s, event.SessionID, m.Method == "NodeWorker.attachedToWorker")
			}
		}
	case "Target.detachedFromTarget", "NodeWorker.detachedFromWorker", "NodeWorker.receivedMessageFromWorker":
		if json.Unmarshal(m.Params, &event) != nil || event.SessionID == "" {
			return nil
		}
		child := c.session(event.SessionID)
		if child == nil {
			return nil
		}
		if event.Message != "" {
			return c.route(child, []byte(event.Message))
		}
		c.end(child, ErrClosed)
	}
	return nil
}

func (c *conn) session(id string) *Session {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.sessions[id]
}

// end fails the calls of s and of every session below it.
func (c *conn) end(s *Session, cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for id, other := range c.sessions {
		if other.isWithin(s) {
			other.err = cause
			close(other.done)
			delete(c.sessions, id)
		}
	}
	for id, waiting := range c.calls {
		if waiting.session.err != nil {
			close(waiting.replies)
			delete(c.calls, id)
		}
	}
}

func (s *Session) isWithin(ancestor *Session) bool {
	for ; s != nil; s = s.parent {
		if s == ancestor {
			return true
		}
	}
	return false
}

// close lets queued calls leave first: the last one often undoes something in the target.
// It also waits for their replies, because Node crashes if it writes one just as its socket closes.
func (c *conn) close() {
	c.mu.Lock()
	_, last, err := c.queue(c.root, "Runtime.getIsolateId", nil)
	c.closing = true
	c.mu.Unlock()
	quiet := false
	if err == nil {
		select {
		case <-last:
			quiet = true
		case <-time.After(flushTimeout):
		}
	}
	c.end(c.root, ErrClosed)
	select {
	case <-c.flushed:
	case <-time.After(flushTimeout):
	}
	c.transport.close(quiet)
	c.backlog.discard()
}

func (c *conn) logWire(direction string, data []byte) {
	if c.log == nil {
		return
	}
	var rest string
	if len(data) > loggedBytes {
		rest = fmt.Sprintf("… (%d bytes)", len(data))
		data = data[:loggedBytes]
	}
	c.logMu.Lock()
	defer c.logMu.Unlock()
	_, _ = fmt.Fprintf(c.log, "%s %s %s%s\n", time.Now().Format("15:04:05.000"), direction, data, rest)
}
