package cdpclient

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"html"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

const (
	// answerTimeout is how long a peer may stay silent. An inspector answers from a thread of its
	// own, however busy the program is.
	answerTimeout = 5 * time.Second
	// approvalTimeout is for a browser's socket. Under chrome://inspect/#remote-debugging, Chrome first asks its user.
	approvalTimeout = time.Minute
	maxListBytes    = 64 << 20
)

// Target is something that an inspector offers to attach to.
type Target struct {
	ID string
	// Type is "node", or one of Chrome's, such as "page", "iframe" and "service_worker".
	Type  string
	Title string
	URL   string
	// SocketURL is the address to give Dial. It is empty for a target that was listed through a browser's socket.
	SocketURL string
}

// Targets lists what the inspector at an address offers. It takes the addresses that Dial takes.
func Targets(ctx context.Context, address string) ([]Target, error) {
	return new(Options).Targets(ctx, address)
}

// Targets is the function Targets, over the connections that the options make.
func (o *Options) Targets(ctx context.Context, address string) ([]Target, error) {
	endpoint, err := parseAddress(address)
	if err != nil {
		return nil, err
	}
	targets, err := o.listOverHTTP(ctx, endpoint)
	if !errors.Is(err, errNotAnInspector) || !IsBrowserSocket(address) {
		return targets, err
	}
	browser, err := Dial(ctx, address, o)
	if err != nil {
		return nil, err
	}
	defer browser.Close()
	return browser.Targets(ctx)
}

// IsBrowserSocket reports whether an address is the socket of a whole browser, and not of one tab.
func IsBrowserSocket(address string) bool {
	endpoint, err := url.Parse(address)
	return err == nil && isSocket(endpoint) && strings.HasPrefix(endpoint.Path, "/devtools/browser")
}

// Targets asks a browser's session what it offers.
func (s *Session) Targets(ctx context.Context) ([]Target, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	var reply struct {
		TargetInfos []struct{ TargetID, Type, Title, URL string }
	}
	err := s.Call(ctx, "Target.getTargets", nil, &reply)
	var targets []Target
	for _, info := range reply.TargetInfos {
		targets = append(targets, Target{ID: info.TargetID, Type: info.Type, Title: info.Title, URL: info.URL})
	}
	return targets, err
}

func (o *Options) listOverHTTP(ctx context.Context, endpoint *url.URL) ([]Target, error) {
	listScheme, socketScheme := "http", "ws"
	if isSecure(endpoint) {
		listScheme, socketScheme = "https", "wss"
	}
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	listURL := url.URL{Scheme: listScheme, Host: endpoint.Host, Path: "/json/list"}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, listURL.String(), nil)
	if err != nil {
		return nil, err
	}
	request.Host = hostHeader(endpoint)
	// A bare transport follows no redirect and asks no proxy: only the given address is contacted.
	response, err := (&http.Transport{DisableKeepAlives: true, DialContext: o.orDefaults().DialContext}).RoundTrip(request)
	if err != nil {
		return nil, explainConnection(endpoint, err)
	}
	defer func() { _ = response.Body.Close() }()

	var rows []struct{ ID, Type, Title, URL, WebSocketDebuggerURL string }
	err = json.NewDecoder(io.LimitReader(response.Body, maxListBytes)).Decode(&rows)
	if err != nil || response.StatusCode != http.StatusOK {
		return nil, notAnInspector(endpoint)
	}
	var targets []Target
	for _, row := range rows {
		advertised, err := url.Parse(row.WebSocketDebuggerURL)
		if err != nil || !isSocket(advertised) {
			continue
		}
		// Behind a port forward the advertised host and port are those of the far side.
		socket := url.URL{Scheme: socketScheme, Host: endpoint.Host, Path: advertised.Path}
		targets = append(targets, Target{row.ID, row.Type, html.UnescapeString(row.Title), row.URL, socket.String()})
	}
	if len(targets) == 0 && len(rows) > 0 {
		return nil, notAnInspector(endpoint)
	}
	return targets, nil
}

func parseAddress(address string) (*url.URL, error) {
	text := address
	if _, err := strconv.Atoi(strings.TrimPrefix(text, ":")); err == nil {
		text = "127.0.0.1:" + strings.TrimPrefix(text, ":")
	}
	if !strings.Contains(text, "://") {
		text = "http://" + text
	}
	endpoint, err := url.Parse(text)
	if err == nil && isUsable(endpoint, text == address) {
		return endpoint, nil
	}
	return nil, &net.AddrError{Addr: address, Err: "not an inspector's; give a port (9229), host:port, or a ws:// URL"}
}

// isUsable lets only a whole URL leave its port to the scheme.
func isUsable(endpoint *url.URL, wholeURL bool) bool {
	knownScheme := isSocket(endpoint) || endpoint.Scheme == "http" || endpoint.Scheme == "https"
	if !knownScheme || endpoint.Hostname() == "" {
		return false
	}
	if endpoint.Port() == "" {
		return wholeURL
	}
	port, err := strconv.ParseUint(endpoint.Port(), 10, 16)
	return err == nil && port > 0
}

func isSecure(endpoint *url.URL) bool { return endpoint.Scheme == "https" || endpoint.Scheme == "wss" }

func isSocket(endpoint *url.URL) bool { return endpoint.Scheme == "ws" || endpoint.Scheme == "wss" }

// hostHeader gives the Host to send. Against DNS rebinding, inspectors refuse any name but localhost.
func hostHeader(endpoint *url.URL) string {
	if net.ParseIP(endpoint.Hostname()) != nil || endpoint.Port() == "" || isSecure(endpoint) {
		return endpoint.Host
	}
	return "localhost:" + endpoint.Port()
}

var errNotAnInspector = errors.New("is not an inspector")

func notAnInspector(endpoint *url.URL) error {
	return fmt.Errorf("%s answers, but %w; give the port of --inspect or --remote-debugging-port, not the application's own, "+
		"or ws://%[1]s/devtools/browser for chrome://inspect/#remote-debugging", endpoint.Host, errNotAnInspector)
}

func explainConnection(endpoint *url.URL, err error) error {
	operation, _ := errors.AsType[*net.OpError](err)
	failure, _ := errors.AsType[net.Error](err)
	switch {
	case errors.Is(err, context.Canceled):
		return err
	case errors.Is(err, context.DeadlineExceeded), failure != nil && failure.Timeout():
		return fmt.Errorf("%s does not answer; check that it is an inspector's port, and that its process is not stopped", endpoint.Host)
	case operation != nil && operation.Op == "dial":
		return fmt.Errorf("cannot connect to %s (%w); start Node with --inspect or use --pid, or start Chrome with "+
			"--remote-debugging-port and a --user-data-dir other than its default", endpoint.Host, operation.Err)
	case operation != nil, errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return fmt.Errorf("%s closed the connection unanswered; check that it is an inspector's port "+
			"or, for a port forward, that one listens on the far side", endpoint.Host)
	}
	return notAnInspector(endpoint)
}
