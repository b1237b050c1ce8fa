package conn

import (
	"cmp"
	"errors"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
)

// maxDiscovered bounds what a server's INFO can add to the pool.
const maxDiscovered = 1024

// server is one address in the pool.
type server struct {
	host, port string
	tls        bool
	login      Login
	discovered bool
	// tlsName is the name to verify when the host is an advertised IP address.
	tlsName string

	failures int
	authErr  string // The server's last word, if that was a refusal of our credentials.
}

func (s *server) address() string { return net.JoinHostPort(s.host, s.port) }

// pool holds the known servers in the order in which to try them.
type pool struct {
	maxFailures int
	keepOrder   bool

	mu         sync.Mutex
	firstLogin Login
	servers    []*server
	secure     bool // Once set, no server is spoken to in plain text.
}

func newPool(servers []*server, cfg *Config) *pool {
	p := &pool{maxFailures: cfg.MaxReconnects, keepOrder: cfg.KeepOrder, secure: cfg.RequireTLS}
	p.replace(servers)
	return p
}

// replace makes servers the whole pool. TLS, once asked for, stays.
func (p *pool) replace(servers []*server) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.servers, p.firstLogin = servers, Login{}
	for _, s := range servers {
		p.secure = p.secure || s.tls
		p.firstLogin = cmp.Or(p.firstLogin, s.login)
	}
	p.shuffle(p.servers)
}

// sharedLogin returns the first credentials that any URL gave.
func (p *pool) sharedLogin() Login {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.firstLogin
}

func (p *pool) shuffle(servers []*server) {
	if !p.keepOrder {
		rand.Shuffle(len(servers), func(i, j int) { servers[i], servers[j] = servers[j], servers[i] })
	}
}

// round returns the servers to try once each.
func (p *pool) round() []*server {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.servers)
}

// useTLS reports whether to use TLS with a server that does or does not require it.
func (p *pool) useTLS(required bool) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.secure || required
}

// connected records a handshake that succeeded. The server moves to the back, so
// that the others come first when its link breaks.
func (p *pool) connected(s *server, secure bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	s.failures, s.authErr = 0, ""
	p.secure = p.secure || secure
	if slices.Contains(p.servers, s) { // The pool may have been replaced during the dial.
		p.remove(s)
		p.servers = append(p.servers, s)
	}
}

// failed counts a failed reconnect, and drops a server that has had its share.
func (p *pool) failed(s *server) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if s.failures++; p.maxFailures > 0 && s.failures >= p.maxFailures {
		p.remove(s)
	}
}

// refusedAgain records why a link or a handshake ended, and reports whether the
// server has now refused our credentials twice in a row in the same words.
func (p *pool) refusedAgain(s *server, err error) bool {
	refusal, ok := errors.AsType[*ServerError](err)
	if !ok || !errors.Is(err, ErrAuthorization) && !errors.Is(err, ErrAuthExpired) {
		return false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	again := s.authErr == refusal.Text
	s.authErr = refusal.Text
	return again
}

// discover makes the discovered part of the pool match what the server from
// advertises, and reports whether any address is new.
func (p *pool) discover(from *server, advertised []string) bool {
	if len(advertised) == 0 {
		return false
	}
	p.mu.Lock()
	defer p.mu.Unlock()

	known := make(map[string]bool, len(p.servers))
	for _, s := range p.servers {
		known[s.address()] = true
	}
	listed := make(map[string]bool)
	var added []*server
	for _, address := range advertised[:min(len(advertised), maxDiscovered)] {
		host, port, err := parseAddress(address)
		if err != nil {
			continue
		}
		s := &server{host: host, port: port, discovered: true}
		if isIP(host) && (from.tlsName != "" || !isIP(from.host)) {
			s.tlsName = cmp.Or(from.tlsName, from.host)
		}
		if address = s.address(); !known[address] && !listed[address] {
			added = append(added, s)
		}
		listed[address] = true
	}
	p.servers = slices.DeleteFunc(p.servers, func(s *server) bool {
		return s.discovered && s != from && !listed[s.address()]
	})
	p.shuffle(added)
	at := slices.Index(p.servers, from)
	if at < 0 {
		at = len(p.servers)
	}
	p.servers = slices.Insert(p.servers, at, added...)
	return len(added) > 0
}

func (p *pool) remove(s *server) {
	p.servers = slices.DeleteFunc(p.servers, func(other *server) bool { return other == s })
}

func (p *pool) urls() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	urls := make([]string, len(p.servers))
	for i, s := range p.servers {
		urls[i] = s.url(p.secure)
	}
	return urls
}

// url leaves the credentials out, so it is safe to show.
func (s *server) url(secure bool) string {
	if secure {
		return "tls://" + s.address()
	}
	return "nats://" + s.address()
}
