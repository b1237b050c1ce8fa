package jetstream

import (
	"cmp"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/internal/conn"
	"github.com/reprise-go/reprise/internal/wire"
)

const (
	defaultAPIPrefix = "$JS.API"
	defaultTimeout   = 5 * time.Second
)

// Config configures a [Client]. The zero value reaches the JetStream of the
// connection's own account.
type Config struct {
	_ [0]func() // Not comparable, so that it can gain fields of any type.

	// Domain selects the JetStream of one domain, such as that of a hub seen from a leaf node.
	Domain string
	// APIPrefix is the subject under which another account's "$JS.API" is imported. It cannot be set
	// together with Domain.
	APIPrefix string
	// Timeout bounds each request whose context has no deadline. 0 means 5 s.
	Timeout time.Duration

	// PublishRetries is how many more times Publish tries when no stream answers, as during
	// a leader change, and after ErrUnavailable, ErrTooManyRequests or ErrDuplicateInFlight.
	// 0 means 2, and a negative value none.
	PublishRetries int
	// PublishRetryWait is the time between those tries. 0 means 250 ms.
	PublishRetryWait time.Duration
	// RetryAsync applies PublishRetries to PublishAsync too. The client then keeps a copy of each
	// payload until its ack arrives. A message that is retried is stored after messages that were
	// published later.
	RetryAsync bool
	// MaxAsyncPending is how many messages of PublishAsync may await their ack. At that limit, or when
	// those messages total 16 MiB, PublishAsync waits. 0 means 4096.
	MaxAsyncPending int
}

// Client is the way into JetStream. It is safe for many goroutines, and needs no closing.
type Client struct {
	nc      *reprise.Conn
	prefix  string // Without the final dot.
	timeout time.Duration
	// remoteLevel caches the API level of the JetStream behind a domain or a prefix. It is 0 until a
	// publish has needed it.
	remoteLevel atomic.Int64

	publishRetries   int
	publishRetryWait time.Duration
	pubAcks          pubAckParser
	async            asyncPublisher
}

// New returns a client on nc. It sends nothing. A nil cfg means the defaults.
func New(nc *reprise.Conn, cfg *Config) (*Client, error) {
	if nc == nil {
		return nil, fmt.Errorf("%w: the connection is nil", ErrInvalidConfig)
	}
	if cfg == nil {
		cfg = new(Config)
	}
	if cfg.Timeout < 0 || cfg.PublishRetryWait < 0 || cfg.MaxAsyncPending < 0 {
		return nil, fmt.Errorf("%w: Timeout, PublishRetryWait and MaxAsyncPending must not be negative", ErrInvalidConfig)
	}
	prefix, err := cfg.prefix()
	if err != nil {
		return nil, err
	}
	c := &Client{
		nc: nc, prefix: prefix, timeout: cmp.Or(cfg.Timeout, defaultTimeout),
		publishRetries:   max(cmp.Or(cfg.PublishRetries, 2), 0),
		publishRetryWait: cmp.Or(cfg.PublishRetryWait, 250*time.Millisecond),
	}
	c.async.init(c, cmp.Or(cfg.MaxAsyncPending, 4096), cfg.RetryAsync)
	return c, nil
}

func (c *Client) engine() *conn.Conn { return (*conn.Conn)(c.nc) }

func (cfg *Config) prefix() (string, error) {
	switch {
	case cfg.Domain != "" && cfg.APIPrefix != "":
		return "", fmt.Errorf("%w: set Domain or APIPrefix, not both", ErrInvalidConfig)
	case cfg.Domain != "":
		return "$JS." + cfg.Domain + ".API", wire.CheckName("domain", cfg.Domain)
	case cfg.APIPrefix != "":
		prefix := strings.TrimSuffix(cfg.APIPrefix, ".")
		return prefix, wire.CheckSubject(prefix)
	}
	return defaultAPIPrefix, nil
}

// Conn returns the connection that the client uses.
func (c *Client) Conn() *reprise.Conn { return c.nc }

// APIPrefix returns the subject that the client's requests start with, without a
// final dot. It is "$JS.API" unless the config names a domain or a prefix.
func (c *Client) APIPrefix() string { return c.prefix }

// Timeout returns the bound on each request whose context has no deadline.
func (c *Client) Timeout() time.Duration { return c.timeout }
