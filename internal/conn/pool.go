package conn

import (
	"cmp"
	"errors"
	"math/rand/v2"
	"net"
	"net/url"
	"slices"
	"sync"
)

// maxDiscovered bounds what a server's INFO can add to the pool.
const maxDiscovered = 1024

// server is one address in the pool.
type server struct {
	host, port string
	tls        bool
	websocket  bool
	resource   url.URL // The path and the query of a WebSocket.
	login      Login
	discovered bool
	// tlsName is the name to verify when the host is an advertised IP address.
	tlsName string

	failures int
	authErr  string // The text of the server's last error, if that refused our credentials.
}

func (s *server) address() string { return net.JoinHostPort(s.host, s.port) }

// pool holds the known servers in the order in which to try them.
type pool struct {
	maxFailures int
	keepOrder   bool

	mu         sync.Mutex
	firstLogin Login
	servers    []*server
	websocket  bool // All servers are reached over WebSocket, or none.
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
	p.servers, p.firstLogin, p.websocket = servers, Login{}, servers[0].websocket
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
	for _, other := range p.servers {
		other.authErr = "" // A refusal in this outage does not count in the next.
	}
	p.secure = p.secure || secure
	if slices.Contains(p.servers, s) { // The pool may have been replaced during the dial.
		p.remove(s)
		p.servers = append(p.servers, s)
	}
}

// failed counts a failed reconnect, and removes the server from the pool once it has failed maxFailures
// times in a row.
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
	var words string
	if said, ok := errors.AsType[*ServerError](err); ok && (errors.Is(said, ErrAuthorization) || errors.Is(said, ErrAuthExpired)) {
		words = said.Text
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	again := words != "" && s.authErr == words
	s.authErr = words
	return again
}

// discover replaces the pool's discovered servers with the addresses that the server from has
// advertised. It reports whether any address is new.
func (p *pool) discover(from *server, advertised []string) bool {
	if len(advertised) == 0 {
		return false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if from.websocket != p.websocket {
		return false // SetServers has switched the pool to or from WebSocket since this link came up.
	}

	known := make(map[string]bool, len(p.servers))
	for _, s := range p.servers {
		known[s.address()] = true
	}
	listed := make(map[string]bool)
	var added []*server
	for _, address := range advertised[:min(len(advertised), maxDiscovered)] {
		host, port, err := parseAdvertised(address)
		if err != nil {
			continue
		}
		s := &server{host: host, port: port, websocket: from.websocket, resource: from.resource, discovered: true}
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

// url returns the server's URL in a form that is safe to show. It leaves out the credentials, and also
// the query, which often holds a token.
func (s *server) url(secure bool) string {
	switch {
	case s.websocket && secure:
		return "wss://" + s.address() + s.resource.EscapedPath()
	case s.websocket:
		return "ws://" + s.address() + s.resource.EscapedPath()
	case secure:
		return "tls://" + s.address()
	}
	return "nats://" + s.address()
}
