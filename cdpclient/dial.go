package cdpclient

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"

	"github.com/gorilla/websocket"
)

// Options adjusts Dial. A nil *Options means the defaults.
type Options struct {
	// Tab picks among several tabs: it is a part of the URL or the title, or the whole id.
	Tab string
	// Log receives one line for each message on the wire.
	Log io.Writer
}

// Dial connects to a Node process or a Chrome tab. The address is a port on this machine,
// host:port, an http URL, or a ws URL. ctx bounds the connecting, not the session.
func Dial(ctx context.Context, address string, options *Options) (*Session, error) {
	if options == nil {
		options = &Options{}
	}
	endpoint, err := parseAddress(address)
	if err != nil {
		return nil, err
	}
	socketURL := endpoint.String()
	if !isSocket(endpoint) {
		targets, err := Targets(ctx, address)
		if err != nil {
			return nil, err
		}
		target, err := choose(targets, options.Tab)
		if err != nil {
			return nil, fmt.Errorf("%s %w", endpoint.Host, err)
		}
		socketURL = target.SocketURL
	}
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	dialer := websocket.Dialer{ReadBufferSize: 64 << 10, NetDialContext: dialTCP}
	socket, response, err := dialer.DialContext(ctx, socketURL, http.Header{"Host": {hostHeader(endpoint)}})
	if response != nil {
		_ = response.Body.Close()
	}
	if errors.Is(err, websocket.ErrBadHandshake) {
		return nil, fmt.Errorf("%s is not an inspector's socket (HTTP %s); its id changes at each start, so give only the host and port", socketURL, response.Status)
	} else if err != nil {
		return nil, explainConnection(endpoint, err)
	}
	// Node drops a connection that sends it a pong.
	socket.SetPingHandler(func(string) error { return nil })
	return newConn(socket, options.Log).root, nil
}

func dialTCP(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := (&net.Dialer{}).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return acknowledgePromptly(conn)
}

// choose picks the one Node process or tab. Workers and frames count only when asked for.
func choose(targets []Target, tab string) (Target, error) {
	var tops, matchingTops, matchingOthers []Target
	for _, target := range targets {
		top := target.Type == "page" || target.Type == "node"
		matches := strings.Contains(strings.ToLower(target.URL+"\n"+target.Title), strings.ToLower(tab))
		if top {
			tops = append(tops, target)
		}
		switch {
		case tab != "" && target.ID == tab:
			return target, nil
		case matches && top:
			matchingTops = append(matchingTops, target)
		case matches && (tab != "" || len(targets) == 1):
			matchingOthers = append(matchingOthers, target)
		}
	}
	matching := matchingTops
	if len(matching) == 0 {
		matching = matchingOthers
	}
	const remedy = "choose one with --tab and a part of its URL or title, or its id:"
	switch {
	case len(matching) == 1:
		return matching[0], nil
	case len(tops) == 0 && len(matching) == 0:
		return Target{}, errors.New("has no tab or Node process to attach to; open one first")
	case len(matching) == 0:
		return Target{}, fmt.Errorf("has no tab that matches %q; %s%s", tab, remedy, listOf(tops))
	}
	return Target{}, fmt.Errorf("has %d tabs to choose from; %s%s", len(matching), remedy, listOf(matching))
}

func listOf(targets []Target) string {
	var list strings.Builder
	for _, target := range targets {
		fmt.Fprintf(&list, "\n  %.64q  %.80q  %.200q", target.ID, target.Title, target.URL)
	}
	return list.String()
}
