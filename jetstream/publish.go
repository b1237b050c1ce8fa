package jetstream

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/internal/wait"
	"github.com/reprise-go/reprise/internal/wire"
)

// PubAck is a stream's confirmation that it has stored a message.
type PubAck struct {
	Stream   string `json:"stream"`
	Sequence uint64 `json:"seq"`
	Domain   string `json:"domain,omitempty"`
	// Duplicate says that the stream had the message's ID already, at Sequence.
	Duplicate bool `json:"duplicate,omitempty"`
	// Value is a counter's new value, on a stream with AllowMsgCounter.
	Value string `json:"val,omitempty"`
}

// Publish stores a message in the stream that has its subject, and waits for the ack.
//
// After an *APIError or ErrNoStreamResponse this call has stored nothing. After a timeout
// or reprise.ErrDisconnected it may have; with an ID it is then safe to publish again.
func (c *Client) Publish(ctx context.Context, subject string, data []byte, o *PublishOptions) (PubAck, error) {
	p, err := c.outgoing(ctx, subject, data, o)
	if err != nil {
		return PubAck{}, err
	}
	ctx, cancel := c.withTimeout(ctx)
	defer cancel()

	for retries := c.retriesFor(o); ; retries-- {
		ack, err := c.publishOnce(ctx, &p)
		if err == nil || retries == 0 || !isRetryableRefusal(err) {
			return ack, err
		}
		if wait.Sleep(ctx, c.publishRetryWait) != nil {
			return PubAck{}, fmt.Errorf("%w: %w", err, ctx.Err())
		}
	}
}

func (c *Client) publishOnce(ctx context.Context, p *wire.Pub) (PubAck, error) {
	reply, err := c.engine().Request(ctx, p, 0)
	if err != nil {
		return PubAck{}, publishError(p.Subject, err)
	}
	ack, err := c.pubAcks.parse(p.Subject, reply.Data)
	return ack.expand(), err
}

// isRetryableRefusal reports whether err means that the message was not stored, and that a retry may succeed.
func isRetryableRefusal(err error) bool {
	return errors.Is(err, ErrNoStreamResponse) || errors.Is(err, ErrUnavailable) ||
		errors.Is(err, ErrTooManyRequests) || errors.Is(err, ErrDuplicateInFlight)
}

func (c *Client) retriesFor(o *PublishOptions) int {
	if o != nil && o.NoRetry {
		return 0
	}
	return c.publishRetries
}

func publishError(subject string, err error) error {
	if errors.Is(err, reprise.ErrNoResponders) {
		return fmt.Errorf("%w: %w", ErrNoStreamResponse, err)
	}
	return fmt.Errorf("jetstream: publish to %q: %w", subject, err)
}

// pubAckParser decodes publish acks. The acks of one stream differ only in the sequence at their end.
// So the parser remembers the text before the sequence, and skips the JSON decoder when the next ack
// begins with the same text.
type pubAckParser struct {
	last atomic.Pointer[pubAckPattern]
}

type pubAckPattern struct {
	head string
	ack  PubAck
}

// compactAck is a PubAck that shares all but its sequence with others, which keeps futures small.
type compactAck struct {
	shared   *PubAck
	sequence uint64
}

func (c compactAck) expand() (ack PubAck) {
	if c.shared != nil {
		ack = *c.shared
		ack.Sequence = c.sequence
	}
	return ack
}

func (p *pubAckParser) parse(subject string, data []byte) (compactAck, error) {
	head, sequence, plain := cutSequence(data)
	if last := p.last.Load(); plain && last != nil && last.head == string(head) {
		return compactAck{&last.ack, sequence}, nil
	}
	var ack PubAck
	if err := decodeReply(subject, data, &ack); err != nil {
		return compactAck{}, err
	}
	if ack.Stream == "" {
		return compactAck{}, fmt.Errorf("%w to the publish on %q: it is not a stream's ack", ErrInvalidReply, subject)
	}
	if ack.Duplicate && ack.Sequence == 0 {
		return compactAck{}, ErrDuplicateInFlight // A 2.10 cluster reports this as a duplicate at sequence 0.
	}
	if plain && ack.Sequence == sequence {
		p.last.Store(&pubAckPattern{string(head), ack})
	}
	return compactAck{&ack, ack.Sequence}, nil
}

// cutSequence splits JSON that ends in `"seq":N}` before N.
func cutSequence(data []byte) (head []byte, sequence uint64, ok bool) {
	body, closed := bytes.CutSuffix(data, []byte("}"))
	colon := bytes.LastIndexByte(body, ':') + 1
	sequence, ok = wire.ParseUint(bytes.TrimPrefix(body[colon:], []byte(" ")))
	return body[:colon], sequence, ok && closed && bytes.HasSuffix(body[:colon], []byte(`"seq":`))
}
