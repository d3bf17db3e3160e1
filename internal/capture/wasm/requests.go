package wasm

import (
	"encoding/base64"
	"encoding/json"
	"net/http"
)

// answerRequests serves the agent's synchronous requests, which never reach a server. A page's
// session gets those of its workers too.
func (f *follower) answerRequests() {
	session := f.isolate.Session
	session.On("Fetch.requestPaused", func(params json.RawMessage) {
		var paused struct {
			RequestID string
			Request   struct{ PostDataEntries []struct{ Bytes []byte } }
		}
		if json.Unmarshal(params, &paused) != nil {
			return
		}
		var body []byte
		for _, entry := range paused.Request.PostDataEntries {
			body = append(body, entry.Bytes...)
		}
		reply := func(rewritten []byte) {
			session.Send("Fetch.fulfillRequest", map[string]any{
				"requestId": paused.RequestID, "responseCode": http.StatusOK,
				"body": base64.StdEncoding.AppendEncode([]byte(f.key), rewritten),
				"responseHeaders": []map[string]string{
					{"name": "Content-Type", "value": "text/plain"}, {"name": "Cache-Control", "value": "no-store"},
					{"name": "Access-Control-Allow-Origin", "value": "*"},
				},
			})
		}
		var o moduleInfo
		if json.Unmarshal(body, &o) != nil {
			reply(nil)
			return
		}
		f.mu.Lock()
		defer f.mu.Unlock()
		loaded := f.load(o, f.isolate)
		go func() { reply(loaded.bytesToRun()) }()
	})
	session.Send("Fetch.enable", map[string]any{"patterns": []map[string]string{{"urlPattern": "*/" + f.key}}})
}
