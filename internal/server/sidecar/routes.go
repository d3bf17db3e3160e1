package sidecar

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/heapspy/heapspy/internal/heap"
	"github.com/heapspy/heapspy/internal/server"
)

const (
	// minSeconds leaves room for a delta's two reads.
	minSeconds = int(2 * minGap / time.Second)
	maxSeconds = 24 * 60 * 60
	// sameMoment is how old a read may be and still start a delta, so that clients who come together share it.
	sameMoment = 50 * time.Millisecond
)

var profilePaths = map[heap.Mode]string{heap.Live: "/debug/pprof/heap", heap.Alloc: "/debug/pprof/allocs"}

// ProfilePath is the route that answers in this mode.
func (c Config) ProfilePath() string { return profilePaths[c.mode()] }

func (c Config) mode() heap.Mode {
	if c.Sampling.Live {
		return heap.Live
	}
	return heap.Alloc
}

func (s *sidecar) routes() http.Handler {
	mux := http.NewServeMux()
	for mode, path := range profilePaths {
		mux.HandleFunc("GET "+path, func(w http.ResponseWriter, r *http.Request) {
			if mode != s.mode() {
				fail(w, http.StatusConflict, "V8 has one sampler, and it is serving %s; for %s, start heapspy serve with --mode %s",
					s.ProfilePath(), path, mode)
				return
			}
			s.serveProfile(w, r)
		})
	}
	index := s.ProfilePath() + "\n" + s.ProfilePath() + "?seconds=30\n/metrics\n/healthz\n"
	for _, path := range []string{"/{$}", "/debug/pprof/{$}"} {
		mux.HandleFunc("GET "+path, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, index) })
	}
	mux.HandleFunc("GET /debug/pprof/{other}", func(w http.ResponseWriter, _ *http.Request) {
		fail(w, http.StatusNotFound, "heapspy has no such profile; ask for %s", s.ProfilePath())
	})
	mux.HandleFunc("GET /metrics", s.serveMetrics)
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		if _, err := s.attached(); err != nil {
			unavailable(w, err)
			return
		}
		_, _ = io.WriteString(w, "ok\n")
	})
	return mux
}

func (s *sidecar) serveProfile(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	seconds, err := strconv.Atoi(query.Get("seconds"))
	inRange := err == nil && seconds >= minSeconds && seconds <= maxSeconds
	if query.Get("seconds") != "" && !inRange {
		fail(w, http.StatusBadRequest, "seconds must be a whole number from %d to %d", minSeconds, maxSeconds)
		return
	}
	if debug := query.Get("debug"); debug != "" && debug != "0" {
		fail(w, http.StatusBadRequest, "there is no text form; leave debug out, and use go tool pprof -top")
		return
	}
	p, err := s.profile(r.Context(), time.Duration(seconds)*time.Second)
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(server.WriteTimeout))
	if err != nil {
		unavailable(w, err)
		return
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Content-Disposition", `attachment; filename="heap.pb.gz"`)
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("Age", strconv.Itoa(int(time.Since(p.taken).Seconds())))
	_, _ = w.Write(p.data)
}

// profile is the cumulative one for a length of 0, and otherwise the change over that time.
func (s *sidecar) profile(ctx context.Context, length time.Duration) (encoded, error) {
	a, err := s.attached()
	switch {
	case err != nil:
		return encoded{}, err
	case length == 0:
		return profileOf(a.rounds.recent(ctx))
	}
	return s.delta(ctx, a, length)
}

// delta never spans a restart: its waits end with the attachment.
func (s *sidecar) delta(ctx context.Context, a *attachment, length time.Duration) (encoded, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(a.life, func() { cancel(errEnded) })()
	earlier, err := profileOf(a.rounds.since(ctx, time.Now().Add(-sameMoment)))
	if err != nil {
		return encoded{}, err
	}
	end := later(earlier.taken.Add(length), time.Now())
	if err := sleep(ctx, time.Until(end)); err != nil {
		return encoded{}, err
	}
	latest, err := profileOf(a.rounds.since(ctx, end))
	if err != nil {
		return encoded{}, err
	}
	s.subtracting.Lock()
	defer s.subtracting.Unlock()
	return subtract(earlier, latest)
}

func profileOf(r *round, err error) (encoded, error) {
	if err != nil {
		return encoded{}, err
	}
	return r.profile()
}

func unavailable(w http.ResponseWriter, err error) {
	w.Header().Set("Retry-After", "1")
	fail(w, http.StatusServiceUnavailable, "%v", err)
}

func fail(w http.ResponseWriter, status int, format string, args ...any) {
	// With this header, go tool pprof shows the reason.
	w.Header().Set("X-Go-Pprof", "1")
	http.Error(w, fmt.Sprintf(format, args...), status)
}
