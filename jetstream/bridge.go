package jetstream

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/reprise-go/reprise/internal/acking"
	"github.com/reprise-go/reprise/internal/receive"
	"github.com/reprise-go/reprise/internal/wire"
	"github.com/reprise-go/reprise/msg"
)

// AckPublisher is what a [Bridge] sends acks through. The *nats.Conn of nats.go implements it.
//
// A bridge times retries itself only if it can check that the publisher's link to the server is alive
// and has not been replaced. For that the publisher also needs the methods ConnectedServerId,
// GetClientID and FlushTimeout of *nats.Conn.
type AckPublisher interface {
	Publish(subject string, data []byte) error
}

// BridgeConfig configures a [Bridge].
type BridgeConfig struct {
	// NakPacing is as in reprise.Config: 0 means 50 ms, and a negative value is off.
	NakPacing time.Duration
	// ServerTimedNaks is as in reprise.Config.
	ServerTimedNaks bool
	// Consumer is the config of the consumer whose messages are wrapped. Its AckPolicy,
	// AckWait, BackOff, MaxDeliver and MaxAckPending are read. The default is that of a new consumer.
	Consumer ConsumerConfig
	// Request sends a message and waits for its reply. The confirmed acks need it.
	// They are not paced, are tried once, and get 5 s if their context has no deadline.
	// While a progress ack awaits its confirmation, other acks of that message wait.
	Request func(ctx context.Context, subject string, data []byte) error
}

// Bridge lets a program that receives messages with another NATS client, such as nats.go, ack them
// through this package. A wrapped message takes only one final ack, can be settled by a policy, and has
// its delayed NAKs paced, timed and corrected for BackOff like those of any [Msg]. Use one Bridge for
// each consumer.
type Bridge struct{ relay *acking.Relay }

// NewBridge returns a bridge that acks through p. Close it before p.
func NewBridge(p AckPublisher, cfg *BridgeConfig) (*Bridge, error) {
	if p == nil {
		return nil, fmt.Errorf("%w: the publisher is nil", ErrInvalidConfig)
	}
	if cfg == nil {
		cfg = new(BridgeConfig)
	}
	const serverMaxAckPending = 1000
	consumer := cfg.Consumer
	if consumer.MaxAckPending == 0 {
		consumer.MaxAckPending = serverMaxAckPending
	}
	settings := acking.Settings{Pacing: cfg.NakPacing, ServerTimed: cfg.ServerTimedNaks}
	return &Bridge{acking.NewRelay(p, cfg.Request, defaultTimeout, settings, &deliveryLimits(&consumer, 0).Limits)}, nil
}

// Wrap makes a Msg of a message's parts, which for nats.go are its subject, reply, header and data. Its
// lease counts from now, so wrap it as soon as it is received, and from then on ack it only through the
// returned Msg. It fails with [ErrNoAckSubject] or [msg.ErrNotJetStream] for a message that no consumer
// delivered.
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
	return asMsg(receive.Wrap(b.relay.Acker(), subject, reply, headerBlock(header), data)), nil
}

// headerBlock encodes a header map in its wire form. It keeps every field that can have been received,
// including some that msg.Header.Add would refuse. It leaves out a field with an empty key, a colon in
// its key or a line break, which would be read back as a different field.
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

// Flush publishes the acks that the bridge is holding for a burst. For each retry that the bridge is
// timing, it publishes a NAK with the exact remaining delay, after waiting up to 2 s for the server to
// answer a ping. It returns the first error that the publisher gave for a held ack since the last Flush.
func (b *Bridge) Flush() error { return b.relay.Flush() }

// Close flushes. Later acks fail with reprise.ErrClosed.
func (b *Bridge) Close() error { return b.relay.Close() }
