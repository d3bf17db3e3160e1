package cdpclient

import (
	"bufio"
	"bytes"
	"os"
	"time"
)

// Pipe speaks to a Chrome that was started with --remote-debugging-pipe, and returns the browser's session.
// Closing the session closes both files, upon which Chrome exits. Of the options, only Log counts.
func Pipe(fromChrome, toChrome *os.File, options *Options) *Session {
	p := &pipe{in: fromChrome, out: toChrome, reader: bufio.NewReaderSize(fromChrome, readBufferSize)}
	return newConn(p, options.orDefaults().Log).root
}

// pipe is the transport in which a zero byte ends each message.
type pipe struct {
	in, out *os.File
	reader  *bufio.Reader
}

func (p *pipe) read() ([]byte, error) {
	data, err := p.reader.ReadBytes(0)
	return bytes.TrimSuffix(data, []byte{0}), err
}

func (p *pipe) write(messages [][]byte) error {
	_, err := p.out.Write(append(bytes.Join(messages, []byte{0}), 0))
	return err
}

func (p *pipe) setDeadline(deadline time.Time) {
	_ = p.in.SetDeadline(deadline)
	_ = p.out.SetDeadline(deadline)
}

func (p *pipe) close(bool) {
	_ = p.out.Close()
	_ = p.in.Close()
}
