package cdpclient

import (
	"crypto/rand"
	"encoding/binary"
	"io"
)

// writeFrames sends each message as one WebSocket text frame, and all of them in one write.
//
// Node drops a connection that fragments a message, and gorilla fragments whatever exceeds its
// write buffer. One write also lets the target take a batch of calls with no work between them.
func writeFrames(w io.Writer, messages [][]byte) error {
	const finalText, masked = 0x81, 0x80
	var out []byte
	for _, payload := range messages {
		switch size := len(payload); {
		case size < 126:
			out = append(out, finalText, masked|byte(size))
		case size < 1<<16:
			out = binary.BigEndian.AppendUint16(append(out, finalText, masked|126), uint16(size))
		default:
			out = binary.BigEndian.AppendUint64(append(out, finalText, masked|127), uint64(size))
		}
		var key [4]byte
		_, _ = rand.Read(key[:])
		out = append(out, key[:]...)
		for i, b := range payload {
			out = append(out, b^key[i%4])
		}
	}
	_, err := w.Write(out)
	return err
}
