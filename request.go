package reprise

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/reprise-go/reprise/internal/conn"
	"github.com/reprise-go/reprise/internal/wire"
	"github.com/reprise-go/reprise/msg"
)

// Request sends a message and waits for the first reply, for as long as ctx lasts.
// It fails with ErrNoResponders if nobody listens, and with ErrDisconnected if the
// link breaks first. A request made while there is no link waits for the next.
func (c *Conn) Request(ctx context.Context, subject string, data []byte) (*msg.Msg, error) {
	if err := wire.CheckFilter(subject); err != nil {
		return nil, err
	}
	return c.engine().Request(ctx, &wire.Pub{Subject: subject, Data: data}, 0)
}

// RequestMsg is Request for a message with a header. Its Reply is not used.
func (c *Conn) RequestMsg(ctx context.Context, m *msg.Msg) (*msg.Msg, error) {
	p, err := conn.Outgoing(m)
	if err != nil {
		return nil, err
	}
	return c.engine().Request(ctx, &p, 0)
}

// Respond publishes data to the reply subject of a request. To answer with a
// header, use PublishMsg.
func (c *Conn) Respond(ctx context.Context, request *msg.Msg, data []byte) error {
	if request == nil || request.Reply == "" {
		return fmt.Errorf("%w: the message has no reply subject", ErrInvalidSubject)
	}
	return c.Publish(ctx, request.Reply, data)
}

// RequestManyOptions say when the replies to one request are complete.
type RequestManyOptions struct {
	_ [0]func() // Not comparable, so that it can gain fields of any type.

	// MaxReplies ends the replies at this count. 0 means no limit.
	MaxReplies int
	// Stall ends the replies when this much time passes after a reply without another. 0 means no limit.
	Stall time.Duration
}

// RequestMany sends a request and yields its replies. The request is sent anew each time the iterator
// is ranged over.
//
// The replies end when ctx ends, when a limit in o is reached, or when the caller breaks the loop, for
// example at a reply that marks the end. The end of ctx is an error only if no reply came. If the link
// breaks, the replies that had arrived are followed by ErrDisconnected. An error is always the last item.
func (c *Conn) RequestMany(ctx context.Context, m *msg.Msg, o *RequestManyOptions) iter.Seq2[*msg.Msg, error] {
	if o == nil {
		o = new(RequestManyOptions)
	}
	return func(yield func(*msg.Msg, error) bool) {
		replies, err := c.startRequestMany(ctx, m, o)
		if err != nil {
			yield(nil, err)
			return
		}
		defer replies.Unsubscribe()
		defer c.engine().EnterLoop()()

		for count := 0; o.MaxReplies == 0 || count < o.MaxReplies; count++ {
			stall := o.Stall
			if count == 0 {
				stall = 0
			}
			reply, err := replies.nextReply(ctx, stall)
			if count > 0 && (errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled)) {
				return
			}
			if !yield(reply, err) || err != nil {
				return
			}
		}
	}
}

// nextReply waits for a reply, for no longer than stall if that is above zero. After a deadline it
// still returns the replies that have arrived, so a caller that was slow with earlier replies loses none.
func (s *Subscription) nextReply(ctx context.Context, stall time.Duration) (*msg.Msg, error) {
	wait, cancel := ctx, func() {}
	if stall > 0 {
		wait, cancel = context.WithTimeout(ctx, stall)
	}
	defer cancel()

	reply, err := s.Next(wait)
	if errors.Is(err, context.DeadlineExceeded) {
		s.cutOff(err)
		reply, err = s.TryNext()
	}
	if reply != nil && len(reply.Data) == 0 && conn.IsNoResponders(reply.Header.String()) {
		return nil, conn.NoRespondersError(s.request)
	}
	return reply, err
}

// startRequestMany sends m, and returns the subscription on which its replies arrive.
func (c *Conn) startRequestMany(ctx context.Context, m *msg.Msg, o *RequestManyOptions) (*Subscription, error) {
	if o.MaxReplies < 0 || o.Stall < 0 {
		return nil, fmt.Errorf("%w: MaxReplies and Stall must not be negative", ErrInvalidConfig)
	}
	p, err := conn.Outgoing(m)
	if err != nil {
		return nil, err
	}
	p.Reply = c.NewInbox()
	if err := wire.CheckLine(p.Subject, len(p.Reply)); err != nil {
		return nil, err
	}
	replies := newSubscription(c, p.Reply, new(SubscribeOptions))
	replies.request = p.Subject
	if err := replies.start(); err != nil {
		return nil, err
	}
	if err := c.engine().Publish(ctx, &p); err != nil {
		replies.Unsubscribe()
		return nil, err
	}
	return replies, nil
}
