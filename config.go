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
	// NakPacing is the period of the bursts in which delayed NAKs are sent. Each delayed NAK restarts
	// the consumer's redelivery timer on the server, so a steady flow of them stops all redelivery. The
	// gaps between bursts let that timer fire. All clients of a consumer should use the same period.
	//
	// 0 means 50 ms. A negative value sends each NAK at once, with its exact delay, as nats.zig does.
	NakPacing time.Duration
	// ServerTimedNaks leaves the timing of every delayed NAK to the server, whose timer other clients'
	// NAKs can hold up for seconds.
	//
	// By default the connection itself times a delay that ends within the message's lease, which is the
	// time that the server waits for an ack. It sends a delayed NAK with 2 s added, as a fallback, and
	// then a plain NAK when the retry is due. The server publishes two NAK advisories for such a retry.
	ServerTimedNaks bool

	// Name identifies the client in the server's monitoring.
	Name string
	// Auth holds the client's credentials. Those in a server's URL take precedence.
	Auth Auth
	// TLS asks for TLS with every server, as a tls:// URL does, and configures it.
	TLS *TLS
	// WebSocket has the settings for ws:// and wss:// URLs, which work without any.
	WebSocket WebSocket
	// Dialer opens the network connection of each link. The default dials TCP. A custom Dialer is given
	// host names as they are, not resolved to addresses.
	Dialer Dialer
	// ConnectTimeout bounds the dial and the handshake with one address of a server. 0 means 5 s.
	ConnectTimeout time.Duration

	// KeepOrder tries the servers in the order given, and the addresses of a host name in the order
	// that the resolver returns. By default both are shuffled.
	KeepOrder bool
	// NoDiscovery keeps the servers that a cluster advertises out of the pool.
	NoDiscovery bool
	// RetryFirstConnect makes Connect succeed when no server accepts, and go on
	// trying in the background.
	RetryFirstConnect bool
	// RetryAuthErrors goes on reconnecting when a server refuses the credentials.
	// By default the same refusal twice in a row closes the connection.
	RetryAuthErrors bool
	// MaxReconnects is the number of failed reconnects in a row after which a server is removed from
	// the pool. The connection closes when the pool is empty. 0 means no limit, and a negative value
	// turns reconnecting off.
	MaxReconnects int
	// ReconnectDelay returns how long to wait after a failed round, in which each server of the pool is
	// tried once. Rounds count from 1, and there is no wait before the first. The default doubles from
	// 50 ms to 2 s, with jitter.
	ReconnectDelay func(round int) time.Duration

	// PingInterval is the time between keepalive pings. Each ping also frees the buffers that a burst
	// of traffic has grown. 0 means 20 s; a negative value turns the pings off.
	PingInterval time.Duration
	// MaxPingsOut is how many pings may go unanswered before the link is replaced. 0 means 2.
	MaxPingsOut int
	// WriteTimeout is how long the server may leave 256 KiB unread before the link
	// is replaced. 0 means 10 s.
	WriteTimeout time.Duration
	// WriteBuffer is how many bytes may be queued before publishers wait. 0 means 256 KiB.
	WriteBuffer int
	// ReconnectBuffer takes the place of WriteBuffer while the link is down. 0 means 8 MiB. With a
	// negative value, publishes and requests fail with ErrDisconnected while the link is down.
	ReconnectBuffer int

	// InboxPrefix begins the subjects on which replies and pulled messages arrive.
	// The default is "_INBOX".
	InboxPrefix string
	// NoEcho stops the server from delivering the connection's own messages to its subscriptions.
	NoEcho bool

	// OnEvent is called for each event, in order, on a goroutine that does nothing else. While 1024
	// events are waiting for the callback, further ones are dropped.
	OnEvent func(Event)
	// Logger logs the events: an event with an error at level Warn, a reconnect or a server's lame duck
	// mode at level Info, and the rest at level Debug. The default is slog.Default.
	Logger *slog.Logger
}

// Dialer opens the network connection to a server. *net.Dialer implements it. A custom Dialer can go
// through a proxy, or to a server in the same process.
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
