// Package field is the server of heapspy collect. It hands out field.js, takes that module's beacons
// from real users' browsers, and shows them to Prometheus. It faces the public, so it reaches no
// target, and nothing that a client sends can make it grow without bound.
package field

import (
	_ "embed"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
)

const anyOrigin = "*"

var (
	//go:embed field.js
	moduleSource string
	//go:embed field.d.ts
	moduleTypes string
	// commentLine matches what every visitor is spared from loading.
	commentLine = regexp.MustCompile(`(?m)^ *(//.*|/\*\*[^\n]*\*/|/\*\*| \*.*)\n`)
)

type collector struct {
	origins []string
	metrics *metrics
}

// New returns the collector's routes. Pages of the given origins may send beacons, and so may
// pages of the collector's own.
func New(allowOrigins []string) (http.Handler, error) {
	c := &collector{metrics: newMetrics()}
	for _, text := range allowOrigins {
		origin, err := parseOrigin(text)
		if err != nil {
			return nil, err
		}
		c.origins = append(c.origins, origin)
	}
	mux := http.NewServeMux()
	mux.Handle("GET /field.js", publicFile("text/javascript", commentLine.ReplaceAllString(moduleSource, "")))
	mux.Handle("GET /field.d.ts", publicFile("text/plain", moduleTypes))
	mux.HandleFunc("POST /beacon", c.takeBeacon)
	mux.HandleFunc("OPTIONS /beacon", c.preflight)
	mux.Handle("GET /metrics", promhttp.HandlerFor(c.metrics.registry, promhttp.HandlerOpts{MaxRequestsInFlight: 4}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	return mux, nil
}

// parseOrigin spells an origin as browsers do in the Origin header.
func parseOrigin(text string) (string, error) {
	if text == anyOrigin {
		return text, nil
	}
	origin := strings.TrimSuffix(strings.ToLower(text), "/")
	u, err := url.Parse(origin)
	isSchemeAndHost := err == nil && u.Hostname() != "" && origin == u.Scheme+"://"+u.Host
	if !isSchemeAndHost || strings.Contains(origin, anyOrigin) {
		return "", fmt.Errorf("%q is not an origin: give a scheme and a host, as in https://app.example.com, or * for any", text)
	}
	return strings.TrimSuffix(origin, map[string]string{"http": ":80", "https": ":443"}[u.Scheme]), nil
}

func publicFile(contentType, content string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", contentType+"; charset=utf-8")
		w.Header().Set("Cache-Control", "public, max-age=3600")
		// A module from another origin needs the first, and a cross-origin isolated page the second.
		w.Header().Set("Access-Control-Allow-Origin", anyOrigin)
		w.Header().Set("Cross-Origin-Resource-Policy", "cross-origin")
		_, _ = io.WriteString(w, content)
	}
}

// allow refuses a foreign Origin. Only browsers are bound to tell the truth in that header, so this
// keeps other sites' visitors out, and no one else.
func (c *collector) allow(w http.ResponseWriter, r *http.Request) bool {
	origin := r.Header.Get("Origin")
	if origin == "" {
		return true
	}
	w.Header().Set("Vary", "Origin")
	_, host, _ := strings.Cut(origin, "://")
	isOwn := host != "" && host == r.Host
	isListed := slices.Contains(c.origins, origin) || slices.Contains(c.origins, anyOrigin)
	if !isOwn && !isListed {
		c.refuse(w, http.StatusForbidden, "this origin may not send beacons; start heapspy collect with --allow-origin for it")
		return false
	}
	w.Header().Set("Access-Control-Allow-Origin", origin)
	return true
}

func (c *collector) preflight(w http.ResponseWriter, r *http.Request) {
	if c.allow(w, r) {
		w.Header().Set("Access-Control-Allow-Methods", http.MethodPost)
		w.Header().Set("Access-Control-Allow-Headers", "Content-Type")
		w.Header().Set("Access-Control-Max-Age", "86400")
		w.WriteHeader(http.StatusNoContent)
	}
}

func (c *collector) takeBeacon(w http.ResponseWriter, r *http.Request) {
	if !c.allow(w, r) {
		return
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBeaconBytes))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		c.refuse(w, http.StatusRequestEntityTooLarge, "a beacon is at most 64 KiB")
		return
	}
	var b beacon
	if err == nil {
		b, err = parseBeacon(body)
	}
	if err != nil {
		c.refuse(w, http.StatusBadRequest, err.Error())
		return
	}
	c.metrics.observe(b, time.Now())
	w.WriteHeader(http.StatusNoContent)
}

func (c *collector) refuse(w http.ResponseWriter, status int, reason string) {
	c.metrics.refuse(status)
	http.Error(w, reason, status)
}
