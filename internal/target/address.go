package target

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/heapspy/heapspy/cdpclient"
)

// DefaultAddresses are the ports of node --inspect and, by convention, of Chrome.
var DefaultAddresses = []string{"127.0.0.1:9229", "127.0.0.1:9222"}

func (t *Target) attachAddress(ctx context.Context) error {
	address := t.spec.Address
	if address == "" {
		var err error
		if address, err = findInspector(ctx, t.spec.Tab); err != nil {
			return err
		}
	}
	// Chrome prints the browser's own socket at its start, and people paste that.
	if socket, err := url.Parse(address); err == nil && strings.HasPrefix(socket.Path, "/devtools/browser") {
		address = strings.Replace(socket.Scheme, "ws", "http", 1) + "://" + socket.Host
	}
	session, err := t.dial(ctx, address, t.spec.Tab)
	if err != nil {
		return err
	}
	t.endsWith(session)
	asking, cancel := promptly(ctx)
	defer cancel()
	var reply struct{ TargetInfo targetInfo }
	err = session.Call(asking, "Target.getTargetInfo", nil, &reply)
	if _, refused := errors.AsType[*cdpclient.Error](err); refused && t.spec.Reload {
		err = errors.New("it is Node, which --reload cannot reload; launch it through heapspy, with -- node app.js")
	} else if refused {
		err = t.attachNode(ctx, session, arrival{})
	} else if err == nil {
		err = t.attachTab(ctx, session, reply.TargetInfo)
	}
	if err != nil {
		return fmt.Errorf("cannot attach to %s: %w", address, explainAttach(err))
	}
	return nil
}

// dial opens a socket that Close closes.
func (t *Target) dial(ctx context.Context, address, tab string) (*cdpclient.Session, error) {
	session, err := cdpclient.Dial(ctx, address, &cdpclient.Options{Tab: tab, Log: t.spec.Wire})
	if err == nil {
		t.atClose(func() { _ = session.Close() })
	}
	return session, err
}

func explainAttach(err error) error {
	switch {
	case errors.Is(err, cdpclient.ErrClosed):
		return errors.New("the target ended before anything was read; to catch a short run, launch it: heapspy record -- node app.js")
	case errors.Is(err, errSilent):
		return errSilent
	}
	return err
}

// findInspector picks the one default port that answers. Asking for a tab means Chrome's.
func findInspector(ctx context.Context, tab string) (string, error) {
	var open []string
	for _, address := range DefaultAddresses {
		if targets, err := cdpclient.Targets(ctx, address); err == nil && len(targets) > 0 {
			open = append(open, address)
		}
	}
	switch {
	case len(open) == 0:
		return "", fmt.Errorf("no inspector answers at %s; give an address, --pid N, --open URL or -- COMMAND (heapspy targets lists Node processes)",
			strings.Join(DefaultAddresses, " or "))
	case len(open) > 1 && tab == "":
		return "", fmt.Errorf("inspectors answer at both %s; name the one you mean", strings.Join(open, " and "))
	}
	return open[len(open)-1], nil
}
