package scripts

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/heapspy/heapspy/cdpclient"
)

const (
	fetchTimeout  = 30 * time.Second
	maxFetchBytes = 512 << 20
)

// FetchThroughPage loads URLs as the page would, with its cookies and from its network.
func FetchThroughPage(page *cdpclient.Session) func(context.Context, string) ([]byte, error) {
	return func(ctx context.Context, url string) ([]byte, error) {
		ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
		defer cancel()
		frame, err := mainFrame(ctx, page)
		if err != nil {
			return nil, err
		}
		var reply struct {
			Resource struct {
				Success              bool
				NetErrorName, Stream string
				HTTPStatusCode       int
			}
		}
		params := map[string]any{"frameId": frame, "url": url, "options": map[string]bool{"disableCache": false, "includeCredentials": true}}
		switch err := page.Call(ctx, "Network.loadNetworkResource", params, &reply); {
		case err != nil && strings.Contains(err.Error(), "CSP violation"):
			return nil, errors.New("the page's Content-Security-Policy forbids fetching it")
		case err != nil:
			return nil, err
		case reply.Resource.HTTPStatusCode >= 400:
			return nil, fmt.Errorf("HTTP %d", reply.Resource.HTTPStatusCode)
		case !reply.Resource.Success:
			return nil, errors.New(reply.Resource.NetErrorName)
		}
		return readStream(ctx, page, reply.Resource.Stream)
	}
}

func mainFrame(ctx context.Context, page *cdpclient.Session) (string, error) {
	var reply struct {
		FrameTree struct{ Frame struct{ ID string } }
	}
	err := page.Call(ctx, "Page.getFrameTree", nil, &reply)
	return reply.FrameTree.Frame.ID, err
}

func readStream(ctx context.Context, page *cdpclient.Session, handle string) (body []byte, err error) {
	defer page.Send("IO.close", map[string]string{"handle": handle})
	for len(body) <= maxFetchBytes {
		var part struct {
			Data               string
			Base64Encoded, EOF bool
		}
		if err := page.Call(ctx, "IO.read", map[string]any{"handle": handle, "size": 4 << 20}, &part); err != nil {
			return nil, err
		}
		if !part.Base64Encoded {
			body = append(body, part.Data...)
		} else if body, err = base64.StdEncoding.AppendDecode(body, []byte(part.Data)); err != nil {
			return nil, err
		}
		if part.EOF {
			return body, nil
		}
	}
	return nil, errors.New("it is over 512 MiB")
}
