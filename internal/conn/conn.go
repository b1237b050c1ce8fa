// Package conn is the engine of a connection: it dials, shakes hands, reads, writes, keeps the link
// alive and replaces it when it breaks. A link is one socket to one server, and the outbox is the
// buffer of frames that wait to be written to it.
//
// Three goroutines run while a link is up. The supervisor dials, pings and reconnects, the reader
// parses and routes, and the writer empties the outbox. None of them waits on a subscriber, and no lock
// is held over socket I/O or a user's callback.
//
// The layers above plug in through four interfaces:
//   - A [Sink] takes the messages of a subscription.
//   - A [Waiter] takes the outcome of a request.
//   - A [Member] is told when the link changes, and when the connection drains or closes.
//   - The [Holder] keeps frames back until it is flushed.
package conn

import (
	"context"
	"crypto/tls"
	"net"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/reprise-go/reprise/internal/clock"
	"github.com/reprise-go/reprise/internal/slab"
	"github.com/reprise-go/reprise/internal/wait"
	"github.com/reprise-go/reprise/internal/wire"
	"github.com/reprise-go/reprise/msg"
)

// Config holds a connection's settings, with every default filled in.
type Config struct {
	// Hello is the CONNECT frame, less its credentials.
	Hello wire.Connect
	// Credentials returns the credentials for one handshake, given the server's nonce. own is the login
	// in that server's URL, and first is the first login in any URL.
	Credentials func(ctx context.Context, nonce string, own, first Login) (wire.Credentials, error)
	// TLS returns the settings for one handshake.
	TLS  func() (*tls.Config, error)
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
	// LookupHost returns the IP addresses of a name. If it is nil, Dial gets the name.
	LookupHost func(ctx context.Context, host string) ([]string, error)
	WebSocket  WebSocket

	RequireTLS, TLSFirst   bool
	KeepOrder, NoDiscovery bool
	RetryFirstConnect      bool
	RetryAuthErrors        bool

	// MaxReconnects is the number of failures in a row after which a server leaves the pool. 0 means no
	// limit, and a negative value turns reconnecting off.
	MaxReconnects  int
	ReconnectDelay func(round int) time.Duration

	ConnectTimeout, WriteTimeout time.Duration
	// PingInterval is 0 for no keepalive.
	PingInterval time.Duration
	MaxPingsOut  int

	// ReconnectBuffer is below 0 if publishes are refused while there is no link.
	WriteBuffer, ReconnectBuffer int
	InboxPrefix                  string
	// RepliesKeepSubject reports whether the reply to a request on subject arrives under a subject of
	// its own, as the answer to a pull does. Such a reply does not say which request it answers.
	RepliesKeepSubject func(subject string) bool
	// NewHolder makes the connection's Holder, before the first dial.
	NewHolder func(*Conn) Holder

	// OnEvent is called in order, on a goroutine that does nothing else.
	OnEvent func(Event)
}

// Status is the state of a connection as its user sees it.
type Status uint8

// The states of a connection.
const (
	Connecting Status = iota + 1
	Connected
	Reconnecting
	Draining
	Closed
)

// phase is how far a connection has got with shutting down. It only ever rises.
type phase uint8

const (
	phaseOpen     phase = iota
	phaseDraining       // No new members.
	phaseFlushing       // The drain refuses publishes too.
	phaseClosing        // Only acks can be sent, so that messages can be handed back.
	phaseClosed
)

// Stats are a connection's traffic counters. Bytes are those of headers and payloads.
type Stats struct {
	InMsgs, InBytes, OutMsgs, OutBytes, Reconnects uint64
}

// Conn is a connection that outlives the links that carry it.
type Conn struct {
	cfg    Config
	clock  clock.Clock
	pool   *pool
	holder Holder
	events events
	outage outage // Only the supervisor uses it.

	stop    context.CancelFunc // Ends the supervisor.
	stopped chan struct{}      // The supervisor has joined its last link.
	done    chan struct{}      // The connection has ended.
	hurry   chan struct{}      // Ends or prevents a pause of the reader.

	info         atomic.Pointer[wire.Info]
	supervisorID atomic.Uint64
	drained      atomic.Bool // A drain has run to its end.
	inMsgs       atomic.Uint64
	inBytes      atomic.Uint64

	subs     subTable
	requests requestTable
	slab     slab.Slab[msg.Msg] // Only the reader uses it.

	idleCalls sync.Pool // Of *Call.
	shared    sync.Map  // From a type to a pointer to its one value.

	mu           sync.Mutex
	phase        phase
	drainEnd     clock.Instant // When the first drain gives up.
	link         *link         // Nil while there is none.
	links        uint64
	out          outbox
	writable     sync.Cond
	writeDue     bool // The writer has been woken.
	writing      bool // The writer, or a caller in its place, is at the socket.
	linger       clock.Alarm
	barriers     barrierQueue
	subSincePing *Sub // The subscription whose SUB was queued after the last PING, if any.
	members      map[Member]struct{}
	loops        map[uint64]int // Goroutines inside a receive loop.
	room         wait.Signal    // The outbox has been emptied.
	changed      wait.Signal    // The link, the phase or the members have changed.
	outMsgs      uint64
	outBytes     uint64
	endErr       error // What calls get once the connection is closing.
	cause        error // Why it closed by itself.
	closeErr     error // What Close could not send.
}

// Connect tries each server once, until one accepts. The context bounds only this call.
func Connect(ctx context.Context, urls string, cfg *Config) (*Conn, error) {
	servers, err := parseURLs(urls)
	if err != nil {
		return nil, err
	}
	c := &Conn{
		cfg:     *cfg,
		clock:   clock.Start(),
		pool:    newPool(servers, cfg),
		stopped: make(chan struct{}),
		done:    make(chan struct{}),
		hurry:   make(chan struct{}, 1),
		members: make(map[Member]struct{}),
		loops:   make(map[uint64]int),
	}
	c.writable.L = &c.mu
	c.linger = clock.NewAlarm(c.clock, c.EndLinger)
	c.events.deliver = cfg.OnEvent
	c.holder = cfg.NewHolder(c)
	c.requests = requestTable{conn: c, prefix: c.NewInbox() + ".", repliesKeepSubject: cfg.RepliesKeepSubject}
	c.info.Store(&wire.Info{Headers: true})

	first, err := c.dialRound(ctx, false)
	if err != nil && (!cfg.RetryFirstConnect || ctx.Err() != nil || isFinal(err)) {
		return nil, err
	}
	if first != nil {
		c.attach(first)
	} else {
		c.reportOutage(err)
	}
	life, stop := context.WithCancel(context.WithoutCancel(ctx))
	c.stop = stop
	go c.supervise(life, first)
	return c, nil
}

// Clock returns the clock of every Instant that the connection takes or gives.
func (c *Conn) Clock() clock.Clock { return c.clock }

// Shared returns the connection's one value of type T, which is zero at first. It is for
// state that the layers above keep for each connection.
func Shared[T any](c *Conn) *T {
	value, found := c.shared.Load(reflect.TypeFor[T]())
	if !found {
		value, _ = c.shared.LoadOrStore(reflect.TypeFor[T](), new(T))
	}
	typed, _ := value.(*T)
	return typed
}

// Info returns the INFO of the current or last server. The caller must not change it.
func (c *Conn) Info() *wire.Info { return c.info.Load() }

// NeedHeaders returns an error if the server does not support headers, and so cannot send statuses either.
func (c *Conn) NeedHeaders() error { return checkFits(c.Info(), 0, true) }

// Servers returns the URLs in the pool, without credentials.
func (c *Conn) Servers() []string { return c.pool.urls() }

// SetServers replaces the pool. The current link stays.
func (c *Conn) SetServers(urls string) error {
	servers, err := parseURLs(urls)
	if err == nil {
		c.pool.replace(servers)
	}
	return err
}

// Buffered returns the size of the frames that wait for the writer.
func (c *Conn) Buffered() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.out.frames)
}

// Done is closed when the connection has ended.
func (c *Conn) Done() <-chan struct{} { return c.done }

// NewInbox returns a subject that no other client uses.
func (c *Conn) NewInbox() string { return c.cfg.InboxPrefix + "." + NewID() }

// URL returns the URL of the current server without credentials, or "" between links.
func (c *Conn) URL() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.link == nil {
		return ""
	}
	return c.link.url
}

// Online reports whether a link is up.
func (c *Conn) Online() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.link != nil
}

// LinkedAt returns when the link came up, which is before anything arrived on it, or 0 between links.
func (c *Conn) LinkedAt() clock.Instant {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.link == nil {
		return 0
	}
	return c.link.upAt
}

// Status returns the connection's state.
func (c *Conn) Status() Status {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.phase >= phaseClosing:
		return Closed
	case c.phase >= phaseDraining:
		return Draining
	case c.link != nil:
		return Connected
	case c.links == 0:
		return Connecting
	}
	return Reconnecting
}

// Stats returns the traffic so far.
func (c *Conn) Stats() Stats {
	c.mu.Lock()
	defer c.mu.Unlock()
	return Stats{
		InMsgs: c.inMsgs.Load(), InBytes: c.inBytes.Load(),
		OutMsgs: c.outMsgs, OutBytes: c.outBytes,
		Reconnects: max(c.links, 1) - 1,
	}
}

// phaseError returns nil while the connection has not reached the phase from. Afterwards it returns the
// error for a call that is no longer allowed. The caller holds c.mu.
func (c *Conn) phaseError(from phase) error {
	switch {
	case c.phase < from:
		return nil
	case c.phase >= phaseClosing:
		return c.endErr
	}
	return ErrDraining
}
