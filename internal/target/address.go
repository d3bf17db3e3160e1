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

func (t *Target) attachAddress(ctx context.Context) (err error) {
	address := t.spec.Address
	if address == "" {
		address, err = findDefaultInspector(ctx, t.spec.Tab)
	}
	if err != nil {
		return err
	}
	session, err := t.dialChosen(ctx, address)
	if err != nil {
		return err
	}
	t.endsWith(session.Done())
	if err := t.attachSession(ctx, session); err != nil {
		return fmt.Errorf("cannot attach to %s: %w", address, explainAttach(err))
	}
	return nil
}

// dialChosen connects to the Node process or the tab at an address.
func (t *Target) dialChosen(ctx context.Context, address string) (*cdpclient.Session, error) {
	options := &cdpclient.Options{Tab: t.spec.Tab, Describe: t.describe}
	if !cdpclient.IsBrowserSocket(address) {
		return t.dial(ctx, address, options)
	}
	// Chrome prints the browser's socket at its start, and people paste that long after its id has changed.
	socket, _ := url.Parse(address)
	overHTTP := strings.Replace(socket.Scheme, "ws", "http", 1) + "://" + socket.Host
	if _, err := cdpclient.Targets(ctx, overHTTP); err == nil {
		return t.dial(ctx, overHTTP, options)
	}
	browser, err := t.dial(ctx, address, nil)
	if err != nil {
		return nil, err
	}
	tab, err := browser.Attach(ctx, options)
	if err != nil {
		return nil, fmt.Errorf("%s %w", socket.Host, err)
	}
	return tab, nil
}

// describe masks a tab for a list of those to choose from.
func (t *Target) describe(tab cdpclient.Target) cdpclient.Target {
	tab.Title = t.spec.Mask.Text(tab.Title)
	tab.URL = t.spec.Mask.URL(tab.URL)
	return tab
}

// attachSession tells Node from Chrome by a call that only Chrome knows.
func (t *Target) attachSession(ctx context.Context, session *cdpclient.Session) error {
	asking, cancel := withCallTimeout(ctx)
	defer cancel()
	var reply struct{ TargetInfo targetInfo }
	err := session.Call(asking, "Target.getTargetInfo", nil, &reply)
	switch {
	case err == nil:
		return t.attachTab(ctx, session, reply.TargetInfo)
	case !isRefusal(err):
		return err
	case t.spec.Reload:
		return errors.New("it is Node, which --reload cannot reload; launch it through heapspy, with -- node app.js")
	}
	return t.attachNode(ctx, session)
}

// dial opens a socket that Close closes. options may be nil.
func (t *Target) dial(ctx context.Context, address string, options *cdpclient.Options) (*cdpclient.Session, error) {
	if options == nil {
		options = &cdpclient.Options{}
	}
	options.Log = t.spec.Wire
	session, err := cdpclient.Dial(ctx, address, options)
	if err == nil {
		t.atClose(func() { _ = session.Close() })
	}
	return session, err
}

// isRefusal reports whether the target has answered a call with an error.
func isRefusal(err error) bool {
	_, refused := errors.AsType[*cdpclient.Error](err)
	return refused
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

// findDefaultInspector picks the one default port that answers. Asking for a tab means Chrome's.
func findDefaultInspector(ctx context.Context, tab string) (string, error) {
	var open []string
	for _, address := range DefaultAddresses {
		if targets, err := cdpclient.Targets(ctx, address); err == nil && len(targets) > 0 {
			open = append(open, address)
		}
	}
	switch {
	case len(open) == 0:
		return "", fmt.Errorf("no inspector answers at %s; give an address, --pid N, --open URL or -- COMMAND "+
			"(heapspy targets lists Node processes)", strings.Join(DefaultAddresses, " or "))
	case len(open) > 1 && tab == "":
		return "", fmt.Errorf("inspectors answer at both %s; name the one you mean", strings.Join(open, " and "))
	}
	return open[len(open)-1], nil
}
