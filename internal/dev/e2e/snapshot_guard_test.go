package e2e

import (
	"bytes"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gorilla/websocket"

	"github.com/heapspy/heapspy/internal/dev/testkit"
)

func expectPrivate(t *testing.T, path string) {
	t.Helper()
	info, err := os.Stat(path)
	testkit.Must(t, err)
	if info.Mode().Perm() != 0o600 {
		t.Errorf("%s has the mode %s", path, info.Mode())
	}
}

func TestSnapshotNearTheHeapLimitNeedsForce(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	node := testkit.Node(t, "--max-old-space-size=32", "--max-semi-space-size=1", testkit.Data("copy", "ledger.js"), "idle", "16")
	refused := testkit.Heapspy(t, dir, "snapshot", node.Address, "--via", "v8").Expect(1, "over half of its limit", "--force-snapshot")
	if strings.Contains(refused.Stderr, "pauses") {
		t.Errorf("a refused snapshot was begun: %s", refused.Stderr)
	}
	testkit.Heapspy(t, dir, "snapshot", node.Address, "--via", "v8", "--force-snapshot").
		Expect(0, "pauses for up to", "needs memory of up to")
	expectPrivate(t, filepath.Join(dir, "heap.heapsnapshot"))
}

// dropChunk relays an inspector's socket, and loses one piece of a snapshot, as Chrome does when its queue is full.
func dropChunk(t *testing.T, socketURL string, lost int) string {
	relay := func(from, to *websocket.Conn) {
		defer to.Close()
		for chunks := 0; ; {
			kind, message, err := from.ReadMessage()
			if err != nil {
				return
			}
			if bytes.Contains(message, []byte("addHeapSnapshotChunk")) {
				chunks++
				if chunks == lost {
					continue
				}
			}
			_ = to.WriteMessage(kind, message)
		}
	}
	dialer := websocket.Dialer{WriteBufferSize: 1 << 20} // Node takes no message in fragments.
	return "ws" + strings.TrimPrefix(testkit.ServeHandler(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		client, err := (&websocket.Upgrader{}).Upgrade(w, r, nil)
		if err != nil {
			return
		}
		node, _, err := dialer.Dial(socketURL, nil) //nolint:bodyclose // It is the socket.
		if err == nil {
			go relay(client, node)
			relay(node, client)
		}
	})), "http") + "/relay"
}

func TestSnapshotWithAHoleIsNotSaved(t *testing.T) {
	t.Parallel()
	node, dir := testkit.Node(t, testkit.Data("snapshots", "app.js")), t.TempDir()
	testkit.WriteFile(t, dir, "out.heapsnapshot", "precious")
	lossy := dropChunk(t, node.Await(`ws://\S+`), 3)
	testkit.Heapspy(t, dir, "snapshot", lossy, "--via", "v8", "-o", "out.heapsnapshot").Expect(1, "not whole")
	expectUntouched(t, dir, "out.heapsnapshot", "precious")
}
