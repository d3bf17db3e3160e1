package explorer

import (
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/heapspy/heapspy/internal/command"
	"github.com/heapspy/heapspy/internal/dev/testkit"
)

func TestBeyondLoopbackOnlyPprofIsServed(t *testing.T) {
	view, err := command.OpenView(t.Context(), testkit.Data("snapshots", "node-20.heapsnapshot.gz"), t.TempDir(), command.FileOptions{})
	testkit.Must(t, err)
	site, err := New(view, Options{Address: &net.TCPAddr{IP: net.IPv4zero, Port: 8000}})
	testkit.Must(t, err)
	for path, want := range map[string]int{site.Home: http.StatusOK, "/api/overview": http.StatusNotFound, "/main.js": http.StatusNotFound} {
		reply := httptest.NewRecorder()
		site.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, path, nil))
		if reply.Code != want {
			t.Errorf("%s gets %d, want %d", path, reply.Code, want)
		}
	}
	if len(site.Warnings) != 1 {
		t.Errorf("warnings: %q", site.Warnings)
	}
}
