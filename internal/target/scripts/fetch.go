package scripts

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/heapspy/heapspy/cdpclient"
)

const (
	fetchTimeout  = 30 * time.Second
	maxFetchBytes = 512 << 20
	readSize      = 4 << 20
)

// InPage gives the Options of an isolate in a browser. Its files are loaded as the page would load them,
// with its cookies and from its network.
func InPage(session *cdpclient.Session, noDebugger bool) Options {
	p := page{session}
	return Options{Remote: true, Fetch: p.fetch, MapHeader: p.mapHeader, NoDebugger: noDebugger}
}

type page struct{ *cdpclient.Session }

// A resource is a response whose body is still to be read from its stream.
type resource struct {
	Success              bool
	NetErrorName, Stream string
	HTTPStatusCode       int
	Headers              map[string]string
}

func (p page) fetch(ctx context.Context, url string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	response, err := p.open(ctx, url)
	if err != nil {
		return nil, err
	}
	defer p.closeStream(response.Stream)
	return p.readStream(ctx, response.Stream)
}

// mapHeader is needed while the debugger is off, and for workers: Chrome then does not pass the header on.
func (p page) mapHeader(ctx context.Context, url string) string {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	response, err := p.open(ctx, url)
	if err != nil {
		return ""
	}
	p.closeStream(response.Stream)
	for _, wanted := range []string{"SourceMap", "X-SourceMap"} {
		for name, value := range response.Headers {
			if strings.EqualFold(name, wanted) {
				return value
			}
		}
	}
	return ""
}

func (p page) open(ctx context.Context, url string) (resource, error) {
	frame, err := p.mainFrame(ctx)
	if err != nil {
		return resource{}, err
	}
	options := map[string]bool{"disableCache": false, "includeCredentials": true}
	var reply struct{ Resource resource }
	err = p.Call(ctx, "Network.loadNetworkResource", map[string]any{"frameId": frame, "url": url, "options": options}, &reply)
	switch {
	case err != nil && strings.Contains(err.Error(), "CSP violation"):
		return resource{}, errors.New("the page's Content-Security-Policy forbids fetching it")
	case err != nil:
		return resource{}, err
	case reply.Resource.HTTPStatusCode >= http.StatusBadRequest:
		return resource{}, fmt.Errorf("HTTP %d", reply.Resource.HTTPStatusCode)
	case !reply.Resource.Success:
		return resource{}, errors.New(reply.Resource.NetErrorName)
	}
	return reply.Resource, nil
}

func (p page) mainFrame(ctx context.Context) (string, error) {
	var reply struct {
		FrameTree struct{ Frame struct{ ID string } }
	}
	err := p.Call(ctx, "Page.getFrameTree", nil, &reply)
	return reply.FrameTree.Frame.ID, err
}

func (p page) closeStream(handle string) { p.Send("IO.close", map[string]string{"handle": handle}) }

func (p page) readStream(ctx context.Context, handle string) ([]byte, error) {
	var body []byte
	for len(body) <= maxFetchBytes {
		var part struct {
			Data               string
			Base64Encoded, EOF bool
		}
		err := p.Call(ctx, "IO.read", map[string]any{"handle": handle, "size": readSize}, &part)
		if err != nil {
			return nil, err
		}
		if part.Base64Encoded {
			body, err = base64.StdEncoding.AppendDecode(body, []byte(part.Data))
		} else {
			body = append(body, part.Data...)
		}
		if err != nil || part.EOF {
			return body, err
		}
	}
	return nil, errors.New("it is over 512 MiB")
}
