// Package explorer serves one saved file to the browser: its own pages for a heap or a leak, and pprof's under /ui/.
package explorer

import (
	"embed"
	"errors"
	"io/fs"
	"net"
	"net/http"
	"path/filepath"
	"sync"

	"github.com/heapspy/heapspy/internal/command"
	"github.com/heapspy/heapspy/internal/server"
	"github.com/heapspy/heapspy/internal/server/viewer"
)

//go:embed page/*.html page/*.css page/*.js page/*.svg
var embedded embed.FS

// The pages run their own scripts and no other, and load nothing from elsewhere. So even text that
// became markup by mistake could do nothing.
const contentPolicy = "default-src 'self'; frame-ancestors 'none'; base-uri 'none'; form-action 'none'"

// Options say where a file came from, and where it is served.
type Options struct {
	File string
	// Sources is the folder that command.OpenView wrote to.
	Sources string
	Address net.Addr
	// Masked is whether data shows only as its shape.
	Masked bool
}

// A Site is the pages of one file.
type Site struct {
	http.Handler
	// Home is the path of the page that has the answer.
	Home     string
	Warnings []string
}

// New fails if nothing of the file can be shown at that address.
func New(view *command.View, o Options) (*Site, error) {
	routes := http.NewServeMux()
	site := &Site{Handler: server.GuardHost(o.Address, routes), Home: viewer.Home, Warnings: view.Warnings}
	explorable := view.Heap != nil || view.Leaks != nil
	if explorable && !server.IsLoopback(o.Address.String()) {
		const reason = "a heap holds secrets, so the explorer is served on loopback only; forward a port to reach it from elsewhere"
		if view.Leaks != nil {
			return nil, errors.New(reason)
		}
		explorable = false
		site.Warnings = append(site.Warnings, reason)
	}
	if view.Pprof != nil {
		pprof := pprofPages(view, o)
		// A damaged profile should fail now. A heap's is made when it is first asked for.
		if view.IsProfile {
			if _, err := pprof(); err != nil {
				return nil, err
			}
		}
		routes.Handle("/ui/", lazily(pprof))
	}
	if !explorable {
		routes.Handle("/{$}", http.RedirectHandler(viewer.Home, http.StatusFound))
		return site, nil
	}
	if !view.IsProfile {
		site.Home = "/"
	}
	page, err := fs.Sub(embedded, "page")
	routes.Handle("/", withPolicy(http.FileServerFS(page)))
	addAPI(routes, view, o)
	return site, err
}

func pprofPages(view *command.View, o Options) func() (http.Handler, error) {
	return sync.OnceValues(func() (http.Handler, error) {
		encoded, err := view.Pprof()
		if err != nil {
			return nil, err
		}
		return viewer.Handler(encoded, o.Sources+string(filepath.ListSeparator)+filepath.Dir(o.File))
	})
}

func lazily(handler func() (http.Handler, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ready, err := handler()
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		ready.ServeHTTP(w, r)
	})
}

func withPolicy(handler http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", contentPolicy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cross-Origin-Resource-Policy", "same-origin")
		// Another file may be served at this port tomorrow, and a heap's contents should not lie in a cache.
		w.Header().Set("Cache-Control", "no-store")
		handler.ServeHTTP(w, r)
	})
}
