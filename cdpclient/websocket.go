package cdpclient

import (
	"crypto/rand"
	"encoding/binary"
	"math"
	"time"

	"github.com/gorilla/websocket"

	"github.com/heapspy/heapspy/internal/linger"
)

// webSocket is the transport of an inspector that listens on a port.
type webSocket struct {
	conn *websocket.Conn
	// release hands the socket over to the process that keeps it open for a moment longer.
	release func()
}

func newWebSocket(conn *websocket.Conn) *webSocket {
	// Node drops a connection that sends it a pong.
	conn.SetPingHandler(func(string) error { return nil })
	return &webSocket{conn, linger.Keep(conn.NetConn())}
}

func (w *webSocket) read() ([]byte, error) {
	_, data, err := w.conn.ReadMessage()
	if err != nil {
		w.release()
	}
	return data, err
}

// write sends each message as one text frame, and all of them in one write.
//
// Node drops a connection that fragments a message, and gorilla fragments whatever exceeds its
// write buffer. One write also lets the target take a batch of calls with no work between them.
func (w *webSocket) write(messages [][]byte) error {
	var frames []byte
	for _, message := range messages {
		frames = appendFrame(frames, message)
	}
	_, err := w.conn.NetConn().Write(frames)
	return err
}

// appendFrame follows RFC 6455, section 5.2.
func appendFrame(out, payload []byte) []byte {
	const (
		finalText, masked  = 0x81, 0x80
		length16, length64 = 126, 127
	)
	switch size := len(payload); {
	case size < length16:
		out = append(out, finalText, masked|byte(size))
	case size <= math.MaxUint16:
		out = binary.BigEndian.AppendUint16(append(out, finalText, masked|length16), uint16(size))
	default:
		out = binary.BigEndian.AppendUint64(append(out, finalText, masked|length64), uint64(size))
	}
	var key [4]byte
	_, _ = rand.Read(key[:])
	out = append(out, key[:]...)
	for i, b := range payload {
		out = append(out, b^key[i%len(key)])
	}
	return out
}

func (w *webSocket) setDeadline(deadline time.Time) { _ = w.conn.NetConn().SetDeadline(deadline) }

func (w *webSocket) close(quiet bool) {
	if socket, ok := w.conn.NetConn().(interface{ CloseWrite() error }); ok && quiet {
		// The target hears this at once. A plain close waits for the copy that lingers.
		_ = socket.CloseWrite()
	}
	_ = w.conn.Close()
}
