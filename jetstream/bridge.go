package jetstream

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/internal/clock"
	"github.com/reprise-go/reprise/internal/pace"
	"github.com/reprise-go/reprise/internal/receive"
	"github.com/reprise-go/reprise/internal/wire"
	"github.com/reprise-go/reprise/msg"
)

// AckPublisher is what a [Bridge] sends acks through. The *nats.Conn of nats.go is one.
type AckPublisher interface {
	Publish(subject string, data []byte) error
}

// BridgeConfig configures a [Bridge].
type BridgeConfig struct {
	// NakPacing is as in reprise.Config: 0 means 50 ms, and a negative value is off.
	NakPacing time.Duration
	// Consumer is the config of the consumer whose messages are wrapped. Its AckPolicy,
	// AckWait, BackOff and MaxAckPending are read. The default is that of a new consumer.
	Consumer ConsumerConfig
	// Request sends a message and waits for its reply. The confirmed acks need it.
	// They are not paced, are tried once, and get 5 s if their context has no deadline.
	// While a progress ack awaits its confirmation, other acks of that message wait.
	Request func(ctx context.Context, subject string, data []byte) error
}

// Bridge gives the messages that another NATS client has received our final-ack
// guard, pacing, BackOff compensation and policies. One serves one consumer.
type Bridge struct {
	acker     *receive.Acker
	pacer     *pace.Pacer
	publisher AckPublisher
	request   func(ctx context.Context, subject string, data []byte) error
	closed    atomic.Bool

	mu      sync.Mutex
	failure error // The first held ack that the publisher refused, since the last Flush.
}

// NewBridge returns a bridge that acks through p. Close it before p.
func NewBridge(p AckPublisher, cfg *BridgeConfig) (*Bridge, error) {
	if p == nil {
		return nil, fmt.Errorf("%w: the publisher is nil", ErrInvalidConfig)
	}
	if cfg == nil {
		cfg = new(BridgeConfig)
	}
	b := &Bridge{publisher: p, request: cfg.Request}
	ticking := clock.Start()
	b.pacer = pace.New(pace.Period(cfg.NakPacing), ticking, (*bridgeSink)(b))

	const serverMaxAckPending = 1000
	consumer := cfg.Consumer
	if consumer.MaxAckPending == 0 {
		consumer.MaxAckPending = serverMaxAckPending
	}
	b.acker = receive.NewAcker((*bridgeSink)(b), ticking, b.pacer, deliveryLimits(&consumer, 0))
	return b, nil
}

// Wrap makes a Msg of a message's parts, which for nats.go are its subject, reply,
// header and data. Its lease counts from now, so wrap it as soon as it is received,
// and from then on ack it through the result alone. It fails with [ErrNoAckSubject] or
// [msg.ErrNotJetStream] for a message that no consumer delivered.
func (b *Bridge) Wrap(subject, reply string, header map[string][]string, data []byte) (*Msg, error) {
	if reply == "" {
		return nil, ErrNoAckSubject
	}
	if err := wire.CheckSubject(reply); err != nil {
		return nil, err
	}
	// An ack to any other reply subject would answer somebody's request.
	if _, err := msg.ParseMetadata(reply); err != nil {
		return nil, err
	}
	return asMsg(b.acker.Wrap(subject, reply, headerBlock(header), data)), nil
}

// headerBlock keeps every field that can have come over the wire, which is more than
// msg.Header lets a program add. Any other would forge a field, and is left out.
func headerBlock(header map[string][]string) string {
	var fields []byte
	for _, key := range slices.Sorted(maps.Keys(header)) {
		for _, value := range header[key] {
			if key != "" && !strings.ContainsAny(key, ":\r\n") && !strings.ContainsAny(value, "\r\n") {
				fields = wire.AppendField(fields, key, value)
			}
		}
	}
	if fields == nil {
		return ""
	}
	return wire.HeaderStart + string(fields) + wire.CRLF
}

// Flush passes the acks that wait for their burst to the publisher. It returns the
// first error that the publisher gave for a held ack since the last Flush.
func (b *Bridge) Flush() error {
	b.pacer.Flush()
	b.mu.Lock()
	defer b.mu.Unlock()
	err := b.failure
	b.failure = nil
	return err
}

// Close flushes. Later acks fail with reprise.ErrClosed.
func (b *Bridge) Close() error {
	b.closed.Store(true)
	b.pacer.Close()
	return b.Flush()
}

// bridgeSink is a Bridge as its acker and its pacer see it.
type bridgeSink Bridge

func (b *bridgeSink) Publish(subject string, body []byte) error {
	if b.closed.Load() {
		return reprise.ErrClosed
	}
	return b.publisher.Publish(subject, body)
}

func (b *bridgeSink) CanRequest() error {
	switch {
	case b.request == nil:
		return fmt.Errorf("%w: a confirmed ack needs BridgeConfig.Request", ErrInvalidConfig)
	case b.closed.Load():
		return reprise.ErrClosed
	}
	return nil
}

func (b *bridgeSink) Request(ctx context.Context, subject string, body []byte) error {
	if _, bounded := ctx.Deadline(); !bounded {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, defaultTimeout)
		defer cancel()
	}
	return b.request(ctx, subject, body)
}

func (*bridgeSink) Online() bool { return true }

func (b *bridgeSink) Release(acks []pace.Held, now clock.Instant) {
	for i := range acks {
		if err := b.publisher.Publish(acks[i].Subject, acks[i].AppendBody(nil, now)); err != nil {
			b.mu.Lock()
			if b.failure == nil {
				b.failure = err
			}
			b.mu.Unlock()
		}
	}
}
