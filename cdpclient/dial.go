package cdpclient

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"

	"github.com/gorilla/websocket"
)

// Options adjusts Dial. A nil *Options means the defaults.
type Options struct {
	// Tab picks among several tabs: it is a part of the URL or the title, or the whole id.
	Tab string
	// Describe, if set, rewrites each tab that an error lists, as to hide what is secret.
	Describe func(Target) Target
	// Log receives one line for each message on the wire.
	Log io.Writer
	// DialContext makes the TCP connections. Nil means a net.Dialer's.
	DialContext func(ctx context.Context, network, address string) (net.Conn, error)
}

const readBufferSize = 64 << 10

func (o *Options) orDefaults() *Options {
	if o == nil {
		return &Options{}
	}
	return o
}

// Dial connects to a Node process or a Chrome tab. The address is a port on this machine,
// host:port, an http URL, or a ws URL. ctx bounds the connecting, not the session.
func Dial(ctx context.Context, address string, options *Options) (*Session, error) {
	options = options.orDefaults()
	endpoint, err := parseAddress(address)
	if err != nil {
		return nil, err
	}
	socketURL, err := options.socketURL(ctx, endpoint)
	if err != nil {
		return nil, err
	}
	patience := answerTimeout
	if IsBrowserSocket(socketURL) {
		patience = approvalTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	dialer := websocket.Dialer{ReadBufferSize: readBufferSize, NetDialContext: options.dialTCP}
	socket, response, err := dialer.DialContext(ctx, socketURL, http.Header{"Host": {hostHeader(endpoint)}})
	if response != nil {
		_ = response.Body.Close()
	}
	if errors.Is(err, websocket.ErrBadHandshake) {
		return nil, explainHandshake(socketURL, response)
	}
	if err != nil {
		return nil, explainConnection(endpoint, err)
	}
	return newConn(newWebSocket(socket), options.Log).root, nil
}

func (o *Options) socketURL(ctx context.Context, endpoint *url.URL) (string, error) {
	if isSocket(endpoint) {
		return endpoint.String(), nil
	}
	targets, err := o.listOverHTTP(ctx, endpoint)
	if err != nil {
		return "", err
	}
	target, err := o.choose(targets)
	if err != nil {
		return "", fmt.Errorf("%s %w", endpoint.Host, err)
	}
	return target.SocketURL, nil
}

func explainHandshake(socketURL string, response *http.Response) error {
	if IsBrowserSocket(socketURL) && response.StatusCode == http.StatusForbidden {
		return fmt.Errorf("%s refused the connection; allow it when Chrome asks", socketURL)
	}
	return fmt.Errorf("%s is not an inspector's socket (HTTP %s); its id changes at each start, so give only the host and port",
		socketURL, response.Status)
}

func (o *Options) dialTCP(ctx context.Context, network, address string) (net.Conn, error) {
	dial := o.DialContext
	if dial == nil {
		dial = new(net.Dialer).DialContext
	}
	conn, err := dial(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return acknowledgePromptly(conn)
}
