package jetstream

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/internal/wire"
)

// AdvisoryKind says what happened to a delivery. Its value is the server's name for the advisory's schema.
type AdvisoryKind string

const (
	// AdvisoryNak reports a NAK, with or without a delay.
	AdvisoryNak AdvisoryKind = "io.nats.jetstream.advisory.v1.nak"
	// AdvisoryTerminated reports a TERM, or that the stream removed a message that was unacked.
	AdvisoryTerminated AdvisoryKind = "io.nats.jetstream.advisory.v1.terminated"
	// AdvisoryMaxDeliveries reports that the consumer gave up on a message at MaxDeliver. It comes when
	// the next delivery would have been due, and the server may send it only while a pull is open.
	AdvisoryMaxDeliveries AdvisoryKind = "io.nats.jetstream.advisory.v1.max_deliver"
)

// advisoryTokens holds the token by which each kind is known in its subject.
var advisoryTokens = map[AdvisoryKind]string{
	AdvisoryNak:           "MSG_NAKED",
	AdvisoryTerminated:    "MSG_TERMINATED",
	AdvisoryMaxDeliveries: "MAX_DELIVERIES",
}

// ErrNotAdvisory reports data that is none of the advisories of [AdvisoryKind].
var ErrNotAdvisory = errors.New("jetstream: not a delivery advisory")

// Advisory is the server's report that the delivery of a message failed.
type Advisory struct {
	Kind AdvisoryKind `json:"type"`
	// ID is unique to the advisory.
	ID       string    `json:"id"`
	Time     time.Time `json:"timestamp"`
	Domain   string    `json:"domain,omitempty"`
	Stream   string    `json:"stream"`
	Consumer string    `json:"consumer"`
	// StreamSeq finds the message with [Stream.GetMsg], while the stream holds it.
	StreamSeq uint64 `json:"stream_seq"`
	// ConsumerSeq is 0 for AdvisoryMaxDeliveries.
	ConsumerSeq uint64 `json:"consumer_seq,omitempty"`
	// Deliveries counts how often the message has been delivered.
	Deliveries uint64 `json:"deliveries"`
	// Reason is the text that came with a TERM.
	Reason string `json:"reason,omitempty"`
}

// ParseAdvisory decodes the body of an advisory, such as one that a stream has
// stored. It fails with [ErrNotAdvisory] for anything else.
func ParseAdvisory(data []byte) (*Advisory, error) {
	a := new(Advisory)
	if err := json.Unmarshal(data, a); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNotAdvisory, err)
	}
	if _, ok := advisoryTokens[a.Kind]; !ok {
		return nil, fmt.Errorf("%w: its type is %.64q", ErrNotAdvisory, a.Kind)
	}
	return a, nil
}

// AdvisoryFilter selects advisories. A field that is left empty selects all.
type AdvisoryFilter struct {
	Stream, Consumer string
	Kinds            []AdvisoryKind
}

func (f *AdvisoryFilter) subject() (string, error) {
	for _, kind := range f.Kinds {
		if _, ok := advisoryTokens[kind]; !ok {
			return "", fmt.Errorf("%w: unknown advisory kind %q", ErrInvalidConfig, kind)
		}
	}
	for kind, name := range map[string]string{"stream": f.Stream, "consumer": f.Consumer} {
		if err := wire.CheckName(kind, name); name != "" && err != nil {
			return "", err
		}
	}
	// One subscription keeps advisories of several kinds in order.
	token := "*"
	if len(f.Kinds) == 1 {
		token = advisoryTokens[f.Kinds[0]]
	}
	return "$JS.EVENT.ADVISORY.CONSUMER." + token + "." + cmp.Or(f.Stream, "*") + "." + cmp.Or(f.Consumer, "*"), nil
}

// AdvisoryWatcher receives advisories until it is closed.
type AdvisoryWatcher struct {
	sub   *reprise.Subscription
	kinds []AdvisoryKind
}

// WatchAdvisories watches the advisories of the connection's account from the moment
// that it returns. ctx bounds only the start, and f may be nil.
//
// The server does not keep advisories, so those sent while the connection is down are
// missed. To miss none, store "$JS.EVENT.ADVISORY.CONSUMER.>" in a stream and read
// it with [ParseAdvisory].
func (c *Client) WatchAdvisories(ctx context.Context, f *AdvisoryFilter) (*AdvisoryWatcher, error) {
	if f == nil {
		f = new(AdvisoryFilter)
	}
	subject, err := f.subject()
	if err != nil {
		return nil, err
	}
	sub, err := c.nc.Subscribe(subject, nil)
	if err != nil {
		return nil, err
	}
	w := &AdvisoryWatcher{sub: sub, kinds: slices.Clone(f.Kinds)}
	ctx, cancel := c.withTimeout(ctx)
	defer cancel()
	if err := c.engine().Sync(ctx); err != nil {
		w.Close()
		return nil, err
	}
	return w, nil
}

// Next waits for the next advisory. It fails with [ErrReceiverClosed] after Close or a
// drain, and otherwise as [reprise.Subscription.Next] does.
func (w *AdvisoryWatcher) Next(ctx context.Context) (*Advisory, error) {
	for {
		m, err := w.sub.Next(ctx)
		if errors.Is(err, reprise.ErrUnsubscribed) {
			return nil, ErrReceiverClosed
		}
		if err != nil {
			return nil, err
		}
		if a := w.selected(m.Data); a != nil {
			return a, nil
		}
	}
}

// Advisories yields each advisory, and ends as [reprise.Subscription.Messages] does.
func (w *AdvisoryWatcher) Advisories(ctx context.Context) iter.Seq2[*Advisory, error] {
	return func(yield func(*Advisory, error) bool) {
		for m, err := range w.sub.Messages(ctx) {
			var a *Advisory
			if err == nil {
				a = w.selected(m.Data)
			}
			if (a != nil || err != nil) && !yield(a, err) {
				return
			}
		}
	}
}

// Close ends the watch. It may be called more than once.
func (w *AdvisoryWatcher) Close() { w.sub.Unsubscribe() }

// selected parses an advisory. It returns nil for a kind that the filter does not ask for, which the
// subscription's wildcard also matches.
func (w *AdvisoryWatcher) selected(data []byte) *Advisory {
	a, err := ParseAdvisory(data)
	if err != nil || len(w.kinds) > 0 && !slices.Contains(w.kinds, a.Kind) {
		return nil
	}
	return a
}
