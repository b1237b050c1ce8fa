// Package host serves the console to a browser: on loopback to whoever uses the machine,
// and elsewhere only to those who know a password.
package host

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"
)

// ErrNeedsPassword refuses an address that other machines can reach.
var ErrNeedsPassword = errors.New("other machines can reach that address, so the console needs a password")

// Site is where the console is served, and to whom.
type Site struct {
	address  *net.TCPAddr
	password string
}

// NewSite checks an address of the form host:port, and a password that may be empty.
func NewSite(address, password string) (Site, error) {
	resolved, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return Site{}, fmt.Errorf("want a host and a port, such as 127.0.0.1:8383: %w", err)
	}
	site := Site{resolved, password}
	if site.Exposed() && password == "" {
		return Site{}, ErrNeedsPassword
	}
	return site, nil
}

// Exposed reports whether other machines can reach the site.
func (s Site) Exposed() bool { return !s.address.IP.IsLoopback() }

// User returns the name that came with the password of a request. It is whatever the person has typed.
func (s Site) User(r *http.Request) (name string) {
	if s.password != "" {
		name, _, _ = r.BasicAuth()
	}
	return name
}

// Serve serves a handler until ctx ends. It calls ready with the site's URL once it listens.
func (s Site) Serve(ctx context.Context, h http.Handler, logger *slog.Logger, ready func(url string) error) error {
	listener, err := net.ListenTCP("tcp", s.address)
	if err != nil {
		return err
	}
	server := &http.Server{
		Handler: s.guard(h), ErrorLog: slog.NewLogLogger(logger.Handler(), slog.LevelWarn),
		ReadTimeout: 30 * time.Second, WriteTimeout: 5 * time.Minute, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 256 << 10,
	}
	// Close at once instead of shutting down gracefully: no page takes long, and changes do not run
	// in requests.
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := ready(urlOf(listener.Addr())); err != nil {
		return errors.Join(err, listener.Close())
	}
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return errors.Join(err, server.Close())
	}
	return nil
}

// urlOf returns the URL of a listener. It uses localhost for a listener on all addresses.
func urlOf(address net.Addr) string {
	host := address.String()
	if parsed, err := netip.ParseAddrPort(host); err == nil && parsed.Addr().IsUnspecified() {
		host = fmt.Sprint("localhost:", parsed.Port())
	}
	return (&url.URL{Scheme: "http", Host: host, Path: "/"}).String()
}

// guard asks for the password if there is one. Without a password it checks the Host header,
// against DNS rebinding: any web page can point a name of its own at loopback, and would then count
// as the console's origin.
func (s Site) guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch _, given, _ := r.BasicAuth(); {
		case s.password != "" && !sameSecret(given, s.password):
			w.Header().Set("WWW-Authenticate", `Basic realm="Reprise", charset="UTF-8"`)
			http.Error(w, "The console needs its password. Give your own name with it, for the log.", http.StatusUnauthorized)
		case s.password == "" && !isLoopbackName(r.Host):
			http.Error(w, "Without a password, the console answers only under localhost or a loopback address.", http.StatusForbidden)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// sameSecret compares in constant time. It compares digests, so that the time does not reveal the
// secret's length either.
func sameSecret(a, b string) bool {
	digestA, digestB := sha256.Sum256([]byte(a)), sha256.Sum256([]byte(b))
	return subtle.ConstantTimeCompare(digestA[:], digestB[:]) == 1
}

// isLoopbackName reports whether a Host header names loopback. It accepts any port, since a tunnel
// or a container may have changed it.
func isLoopbackName(hostAndPort string) bool {
	name := strings.TrimSuffix(strings.ToLower((&url.URL{Host: hostAndPort}).Hostname()), ".")
	address, err := netip.ParseAddr(name)
	return name == "localhost" || err == nil && address.IsLoopback()
}
