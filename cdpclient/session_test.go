package cdpclient_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gorilla/websocket"

	"github.com/heapspy/heapspy/cdpclient"
	"github.com/heapspy/heapspy/internal/dev/testkit"
)

func idleNode(t *testing.T) testkit.Inspected {
	return testkit.Node(t, "-e", `globalThis.threads = require("node:worker_threads"); setInterval(() => {}, 1e6); console.log("ready")`)
}

func evaluate(ctx context.Context, session *cdpclient.Session, expression string) (string, error) {
	var reply struct{ Result struct{ Value string } }
	err := session.Call(ctx, "Runtime.evaluate", map[string]any{"expression": expression, "awaitPromise": true}, &reply)
	return reply.Result.Value, err
}

func TestMessagesOfEverySize(t *testing.T) {
	t.Parallel()
	session := idleNode(t).Dial()
	// The sizes lie around the steps in a WebSocket frame's length field.
	for _, size := range []int{0, 20, 60, 65400, 65536, 1 << 20} {
		text := strings.Repeat("x", size)
		if got, err := evaluate(t.Context(), session, `"`+text+`"`); err != nil || got != text {
			t.Errorf("sent %d bytes and got %d: %v", size, len(got), err)
		}
	}
	if got, err := evaluate(t.Context(), session, `"x".repeat(110e6)`); err != nil || len(got) != 110e6 {
		t.Errorf("got %d bytes of a large reply: %v", len(got), err)
	}
}

func TestConcurrentCallsGetTheirOwnReplies(t *testing.T) {
	t.Parallel()
	session := idleNode(t).Dial()
	var calls sync.WaitGroup
	for n := range 100 {
		calls.Go(func() {
			got, err := evaluate(t.Context(), session, fmt.Sprintf(`new Promise((r) => setTimeout(r, %d, "%d"))`, 100-n, n))
			if err != nil || got != fmt.Sprint(n) {
				t.Errorf("call %d got %q: %v", n, got, err)
			}
		})
	}
	calls.Wait()
}

func TestSlowHandlerGetsEveryEventBeforeTheReply(t *testing.T) {
	t.Parallel()
	session, handled := idleNode(t).Dial(), 0
	stop := session.On("Runtime.bindingCalled", func(params json.RawMessage) {
		if event := testkit.Decode[struct{ Payload string }](t, string(params)); event.Payload != fmt.Sprint(handled) {
			t.Errorf("event %d is %q", handled, event.Payload)
		}
		if handled++; handled%2000 == 0 {
			time.Sleep(20 * time.Millisecond)
		}
	})
	testkit.Must(t, session.Call(t.Context(), "Runtime.addBinding", map[string]string{"name": "emit"}, nil))
	for range 2 {
		if _, err := evaluate(t.Context(), session, `for (let i = 0; i < 10000; i++) emit(String(i))`); err != nil || handled != 10000 {
			t.Errorf("%d events were handled: %v", handled, err)
		}
		stop()
	}
}

func TestCallEndsOnRefusalContextOrClose(t *testing.T) {
	t.Parallel()
	node := idleNode(t)
	session := node.Dial()
	if refusal, ok := errors.AsType[*cdpclient.Error](session.Call(t.Context(), "No.such", nil, nil)); !ok || refusal.Method != "No.such" {
		t.Errorf("an unknown method gives %v", refusal)
	}
	const forever = "globalThis.kept = new Promise(() => {})"
	brief, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	if _, err := evaluate(brief, session, forever); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("a call past its context gives %v", err)
	}
	wait := session.Send("Runtime.evaluate", map[string]any{"expression": forever, "awaitPromise": true})
	node.Kill()
	if err := wait(t.Context(), nil); !errors.Is(err, cdpclient.ErrClosed) {
		t.Errorf("a call to a killed target gives %v", err)
	}
	<-session.Done()
	if err := session.Call(t.Context(), "Runtime.enable", nil, nil); !errors.Is(err, cdpclient.ErrClosed) {
		t.Errorf("a later call gives %v", err)
	}
}

func TestWorkerSessionEndsWithoutItsParent(t *testing.T) {
	t.Parallel()
	session, attached := idleNode(t).Dial(), make(chan *cdpclient.Session, 1)
	session.On("NodeWorker.attachedToWorker", func(params json.RawMessage) {
		attached <- session.Child(testkit.Decode[struct{ SessionID string }](t, string(params)).SessionID)
	})
	_, err := evaluate(t.Context(), session, `new Promise((resolve) => {
	  globalThis.worker = new threads.Worker("globalThis.who = 'worker'; require('node:worker_threads').parentPort.on('message', () => {}).postMessage('')", { eval: true });
	  worker.once("message", resolve);
	})`)
	testkit.Must(t, errors.Join(err, session.Call(t.Context(), "NodeWorker.enable", map[string]bool{"waitForDebuggerOnStart": false}, nil)))
	worker := <-attached
	if who, err := evaluate(t.Context(), worker, "who"); who != "worker" {
		t.Errorf("the worker says %q: %v", who, err)
	}
	if _, err := evaluate(t.Context(), session, "worker.terminate().then(String)"); err != nil {
		t.Errorf("the parent ended too: %v", err)
	}
	<-worker.Done()
	if session.Err() != nil || !errors.Is(worker.Err(), cdpclient.ErrClosed) || session.Child("unknown").Err() == nil {
		t.Errorf("the parent has %v, and the worker %v", session.Err(), worker.Err())
	}
}

func TestPeerThatSpeaksSomethingElse(t *testing.T) {
	t.Parallel()
	url := testkit.ServeHandler(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if socket, err := (&websocket.Upgrader{}).Upgrade(w, r, nil); err == nil {
			defer socket.Close()
			_, _, _ = socket.ReadMessage()
			_ = socket.WriteMessage(websocket.TextMessage, []byte("welcome to the chat"))
		}
	}))
	session, err := cdpclient.Dial(t.Context(), strings.Replace(url, "http", "ws", 1), nil)
	testkit.Must(t, err)
	defer session.Close()
	if err := session.Call(t.Context(), "Runtime.enable", nil, nil); !errors.Is(err, cdpclient.ErrClosed) || !strings.Contains(err.Error(), "other than the DevTools protocol") {
		t.Errorf("got %v", err)
	}
}

// Chrome drops what it cannot send, so the peer must get rid of every message while a handler stands still.
func TestPeerNeverWaitsForAHandler(t *testing.T) {
	t.Parallel()
	const events, eventBytes = 100, 1 << 20
	filler := func(n int) string { return strings.Repeat(string(rune('a'+n%26)), eventBytes) }
	allSent := make(chan struct{})
	url := testkit.ServeHandler(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		socket, err := (&websocket.Upgrader{}).Upgrade(w, r, nil)
		if err != nil {
			return
		}
		defer socket.Close()
		_, _, _ = socket.ReadMessage()
		for n := range events {
			_ = socket.WriteMessage(websocket.TextMessage, []byte(`{"method":"chunk","params":"`+filler(n)+`"}`))
		}
		close(allSent)
	}))
	session, err := cdpclient.Dial(t.Context(), strings.Replace(url, "http", "ws", 1), nil)
	testkit.Must(t, err)
	defer session.Close()
	stalled, cancel := context.WithTimeout(t.Context(), testkit.Patience)
	defer cancel()
	handled := 0
	session.On("chunk", func(params json.RawMessage) {
		select {
		case <-allSent:
		case <-stalled.Done():
		}
		if string(params) != `"`+filler(handled)+`"` {
			t.Errorf("event %d is %.20s…", handled, params)
		}
		handled++
	})
	session.Send("start", nil)
	<-session.Done()
	if handled != events || stalled.Err() != nil {
		t.Errorf("%d of %d events were handled; the peer waited: %t", handled, events, stalled.Err() != nil)
	}
}
