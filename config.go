package reprise

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net"
	"time"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/internal/acking"
	"github.com/reprise-go/reprise/internal/conn"
	"github.com/reprise-go/reprise/internal/pull"
	"github.com/reprise-go/reprise/internal/version"
	"github.com/reprise-go/reprise/internal/wire"
)

// Config holds the settings of a connection. The zero value is a good default.
type Config struct {
	// NakPacing is the period of the bursts in which delayed NAKs are sent, so that
	// the server finds time to redeliver. All clients of a consumer should share
	// one period. 0 means 50 ms; a negative value sends each NAK at once, with its
	// exact delay, as nats.zig does.
	NakPacing time.Duration
	// ServerTimedNaks leaves every delay to the server's timer, which other clients' NAKs can
	// hold up for seconds. By default the connection keeps the time of a delay that ends within
	// the message's lease: it sends a delayed NAK with 2 s added, as a fallback, and a plain NAK
	// when the retry is due. The server then publishes two NAK advisories for the retry.
	ServerTimedNaks bool

	// Name identifies the client in the server's monitoring.
	Name string
	// Auth says who the client is. Credentials in a server's URL come before it.
	Auth Auth
	// TLS asks for TLS with every server, as a tls:// URL does, and configures it.
	TLS *TLS
	// WebSocket has the settings for ws:// and wss:// URLs, which work without any.
	WebSocket WebSocket
	// Dialer opens the links. The default dials TCP. Another gets host names unresolved.
	Dialer Dialer
	// ConnectTimeout bounds the dial and the handshake with one address of a server. 0 means 5 s.
	ConnectTimeout time.Duration

	// KeepOrder tries the servers in the order given, and the addresses of a name
	// in the resolver's. By default both are shuffled.
	KeepOrder bool
	// NoDiscovery keeps the servers that a cluster advertises out of the pool.
	NoDiscovery bool
	// RetryFirstConnect makes Connect succeed when no server accepts, and go on
	// trying in the background.
	RetryFirstConnect bool
	// RetryAuthErrors goes on reconnecting when a server refuses the credentials.
	// By default the same refusal twice in a row closes the connection.
	RetryAuthErrors bool
	// MaxReconnects is how many failures in a row take a server out of the pool.
	// The connection closes when the pool is empty. 0 means that it tries for
	// ever, and a negative value that it never reconnects.
	MaxReconnects int
	// ReconnectDelay gives the wait after the n-th failed round of the pool, from 1.
	// The first round has no wait. The default doubles from 50 ms to 2 s, with jitter.
	ReconnectDelay func(round int) time.Duration

	// PingInterval is the time between keepalive pings, which also free the buffers
	// that a burst has left. 0 means 20 s; a negative value turns them off.
	PingInterval time.Duration
	// MaxPingsOut is how many pings may go unanswered before the link is replaced. 0 means 2.
	MaxPingsOut int
	// WriteTimeout is how long the server may leave 256 KiB unread before the link
	// is replaced. 0 means 10 s.
	WriteTimeout time.Duration
	// WriteBuffer is how many bytes may be queued before publishers wait. 0 means 256 KiB.
	WriteBuffer int
	// ReconnectBuffer is the same limit while there is no link. 0 means 8 MiB.
	// With a negative value, publishes and requests then fail with ErrDisconnected.
	ReconnectBuffer int

	// InboxPrefix begins the subjects on which replies and pulled messages arrive.
	// The default is "_INBOX".
	InboxPrefix string
	// NoEcho keeps the connection's own messages from its subscriptions.
	NoEcho bool

	// OnEvent is called for each event, in order, on a goroutine that does nothing
	// else. Events are dropped while 1024 of them wait for it.
	OnEvent func(Event)
	// Logger gets the events too: trouble as a warning, a reconnect as information,
	// the rest for debugging. The default is slog.Default.
	Logger *slog.Logger
}

// Dialer opens a link to a server. *net.Dialer is one; another can go through a
// proxy, or to a server in the same process.
type Dialer interface {
	DialContext(ctx context.Context, network, address string) (net.Conn, error)
}

// resolve checks the config and fills in its defaults. It copies what it needs, so
// the caller may change the config afterwards.
func (c *Config) resolve() (*conn.Config, error) {
	if err := c.check(); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrInvalidConfig, err)
	}
	auth, logger, onEvent := c.Auth, c.Logger, c.OnEvent
	var secure TLS
	if c.TLS != nil {
		secure = *c.TLS
	}
	resolved := &conn.Config{
		Hello: wire.Connect{
			Name: c.Name, Lang: "go", Version: version.Module(), Protocol: 1, Echo: !c.NoEcho,
		},
		Credentials:        auth.credentials,
		TLS:                secure.load,
		Dial:               new(net.Dialer).DialContext,
		LookupHost:         net.DefaultResolver.LookupHost,
		WebSocket:          c.WebSocket.resolve(c.Dialer != nil),
		RequireTLS:         c.TLS != nil,
		TLSFirst:           secure.HandshakeFirst,
		KeepOrder:          c.KeepOrder,
		NoDiscovery:        c.NoDiscovery,
		RetryFirstConnect:  c.RetryFirstConnect,
		RetryAuthErrors:    c.RetryAuthErrors,
		MaxReconnects:      c.MaxReconnects,
		ReconnectDelay:     defaultReconnectDelay,
		ConnectTimeout:     cmp.Or(c.ConnectTimeout, 5*time.Second),
		WriteTimeout:       cmp.Or(c.WriteTimeout, 10*time.Second),
		PingInterval:       max(cmp.Or(c.PingInterval, 20*time.Second), 0),
		MaxPingsOut:        cmp.Or(c.MaxPingsOut, 2),
		WriteBuffer:        cmp.Or(c.WriteBuffer, 256<<10),
		ReconnectBuffer:    cmp.Or(c.ReconnectBuffer, 8<<20),
		InboxPrefix:        cmp.Or(c.InboxPrefix, "_INBOX"),
		RepliesKeepSubject: pull.IsRequestSubject,
		NewHolder:          acking.Settings{Pacing: c.NakPacing, ServerTimed: c.ServerTimedNaks}.Attach,
		OnEvent:            func(e conn.Event) { notify(logger, onEvent, e) },
	}
	if c.Dialer != nil {
		resolved.Dial, resolved.LookupHost = c.Dialer.DialContext, nil
	}
	if c.ReconnectDelay != nil {
		resolved.ReconnectDelay = c.ReconnectDelay
	}
	return resolved, nil
}

func (c *Config) check() error {
	for _, field := range []struct {
		name  string
		value int64
	}{
		{"ConnectTimeout", int64(c.ConnectTimeout)},
		{"WriteTimeout", int64(c.WriteTimeout)},
		{"MaxPingsOut", int64(c.MaxPingsOut)},
		{"WriteBuffer", int64(c.WriteBuffer)},
	} {
		if field.value < 0 {
			return fmt.Errorf("%s is negative", field.name)
		}
	}
	if c.InboxPrefix != "" {
		if len(c.InboxPrefix) > wire.MaxName {
			return fmt.Errorf("InboxPrefix is longer than %d bytes", wire.MaxName)
		}
		if err := wire.CheckSubject(c.InboxPrefix); err != nil {
			return fmt.Errorf("InboxPrefix: %w", err)
		}
	}
	if c.TLS != nil {
		if _, err := c.TLS.load(); err != nil {
			return err
		}
	}
	return cmp.Or(c.WebSocket.check(), c.Auth.check())
}

func defaultReconnectDelay(round int) time.Duration {
	return ack.Exponential{Base: 50 * time.Millisecond, Max: 2 * time.Second, Jitter: 0.5}.Delay(ack.Attempt{N: round})
}
