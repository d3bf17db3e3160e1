package server

import (
	"net"
	"net/http"
	"net/url"
	"strings"
)

// GuardHost makes a server on loopback refuse a foreign Host header. Otherwise any site could read
// it through a visitor's browser, by pointing a name of its own at 127.0.0.1.
func GuardHost(address net.Addr, handler http.Handler) http.Handler {
	if !IsLoopback(address.String()) {
		return handler
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !IsLoopback(r.Host) {
			http.Error(w, "this server is on loopback, and answers only to localhost or a loopback address as the Host", http.StatusForbidden)
			return
		}
		handler.ServeHTTP(w, r)
	})
}

// IsLoopback reports whether only this machine can reach a host and port.
func IsLoopback(hostPort string) bool {
	host := (&url.URL{Host: hostPort}).Hostname()
	return strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback()
}
