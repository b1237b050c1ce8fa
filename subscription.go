package reprise

import (
	"cmp"
	"context"
	"fmt"
	"sync"

	"github.com/reprise-go/reprise/internal/conn"
	"github.com/reprise-go/reprise/internal/queue"
	"github.com/reprise-go/reprise/internal/slab"
	"github.com/reprise-go/reprise/internal/wire"
	"github.com/reprise-go/reprise/msg"
)

// SubscribeOptions adjust a subscription.
type SubscribeOptions struct {
	_ [0]func() // Not comparable, so that it can gain fields of any type.

	// Queue is the name of a queue group. Each message goes to only one of the group's subscribers.
	Queue string
	// UnsubscribeAfter ends the subscription after so many messages. 0 means never.
	UnsubscribeAfter int
	// PendingMessages and PendingBytes limit the messages that may wait to be received. Messages beyond
	// a limit are dropped, which is reported as ErrSlowConsumer. 0 means 500,000 messages and 64 MiB of
	// headers and payloads; a negative value means no limit.
	PendingMessages, PendingBytes int
}

// Subscription queues the messages of a subject until they are received through Consume, Messages, Next
// or one of Next's variants. It is restored after a reconnect.
type Subscription struct {
	conn           *conn.Conn
	subject, group string
	request        string // The subject whose replies come here, for RequestMany.
	ready          chan struct{}
	done           chan struct{}
	incoming       []*msg.Msg          // Collected by Deliver for Commit. Only the connection's reader uses it.
	slab           *slab.Slab[msg.Msg] // Only the reader uses it. Nil until there has been a backlog.

	mu                      sync.Mutex
	route                   *conn.Sub
	queue                   queue.Queue[*msg.Msg]
	stats                   SubscriptionStats
	headerBytes             int // Of the pending messages.
	maxMsgs, maxBytes       int
	limit                   uint64 // The count at which it ends, or 0.
	waiters                 int
	dropping, gapUnreported bool  // The last message was dropped; a gap has not been reported to a receiver yet.
	behind                  bool  // It has dropped messages, and has not got down to half its limits since.
	draining, sealed        bool  // It has unsubscribed; nothing more arrives.
	cause                   error // What to end with after the last message.
	err                     error // Why it ended.
}

// SubscriptionStats counts a subscription's messages.
type SubscriptionStats struct {
	// PendingMessages counts the messages that wait to be received, and PendingBytes their payloads. A
	// message that a callback or a loop's body is handling counts until that code returns. The byte
	// limit in [SubscribeOptions] counts headers too.
	PendingMessages, PendingBytes int
	// Arrived counts all messages that came from the server. Dropped counts those of them that exceeded
	// a pending limit.
	Arrived, Dropped uint64
}

// Subscribe starts to queue the messages of subject, in which "*" stands for one token and a final ">"
// for the rest. It does not wait for the server. Call [Conn.Flush] to know that the server has the subscription.
func (c *Conn) Subscribe(subject string, o *SubscribeOptions) (*Subscription, error) {
	if o == nil {
		o = new(SubscribeOptions)
	}
	if err := wire.CheckSubscribe(subject, o.Queue); err != nil {
		return nil, err
	}
	if o.UnsubscribeAfter < 0 {
		return nil, fmt.Errorf("%w: UnsubscribeAfter is negative", ErrInvalidConfig)
	}
	s := newSubscription(c, subject, o)
	if err := s.start(); err != nil {
		return nil, err
	}
	return s, nil
}

func newSubscription(c *Conn, subject string, o *SubscribeOptions) *Subscription {
	s := &Subscription{
		conn: c.engine(), subject: subject, group: o.Queue,
		ready: make(chan struct{}, 1), done: make(chan struct{}),
		limit: uint64(max(o.UnsubscribeAfter, 0)), cause: ErrUnsubscribed,
	}
	s.SetPendingLimits(o.PendingMessages, o.PendingBytes)
	return s
}

// start registers the subscription with the connection and subscribes. It holds s.mu throughout, so
// that a concurrent drain never sees the subscription before s.route is set.
func (s *Subscription) start() (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.conn.Join((*subscriber)(s)); err != nil {
		return err
	}
	if s.request != "" {
		s.route, err = s.conn.SubscribeToReplies(s.subject, (*subscriber)(s))
	} else {
		s.route, err = s.conn.Subscribe(s.subject, s.group, conn.Lasting, (*subscriber)(s))
	}
	if err != nil {
		s.end(err)
		return err
	}
	if s.limit > 0 {
		s.conn.Limit(s.route, s.limit)
	}
	return nil
}

// Subject returns the subject that was subscribed to.
func (s *Subscription) Subject() string { return s.subject }

// Done is closed when the subscription has ended.
func (s *Subscription) Done() <-chan struct{} { return s.done }

// Stats returns the subscription's counts.
func (s *Subscription) Stats() SubscriptionStats {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.stats
}

// SetPendingLimits changes PendingMessages and PendingBytes. Messages that already wait stay.
func (s *Subscription) SetPendingLimits(messages, bytes int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.maxMsgs, s.maxBytes = cmp.Or(messages, 500_000), cmp.Or(bytes, 64<<20)
}

// Unsubscribe ends the subscription and drops the messages that wait. It may be
// called again, and from a callback.
func (s *Subscription) Unsubscribe() { (*subscriber)(s).Close(ErrUnsubscribed) }

// UnsubscribeAfter ends the subscription once total messages have arrived since it began. If that many
// have arrived already, no more are taken. Queued messages can still be received. An earlier limit can
// be lowered but not raised.
func (s *Subscription) UnsubscribeAfter(total int) error {
	if total <= 0 {
		return fmt.Errorf("%w: UnsubscribeAfter needs a count above zero", ErrInvalidConfig)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err != nil {
		return s.err
	}
	if s.limit > 0 && uint64(total) > s.limit { // The server may have ended it already.
		return fmt.Errorf("%w: the limit of %d messages cannot be raised", ErrInvalidConfig, s.limit)
	}
	if s.limit = uint64(total); s.stats.Arrived >= s.limit {
		s.seal()
	} else {
		s.conn.Limit(s.route, s.limit)
	}
	return nil
}

// Drain unsubscribes, and returns once every message that the server had sent has
// been received and its callback has returned. If ctx ends first, or the call comes
// from the body of a receive loop, the drain goes on in the background; see Done.
func (s *Subscription) Drain(ctx context.Context) error {
	(*subscriber)(s).Drain()
	if s.conn.InLoop() {
		return nil
	}
	select {
	case <-s.done:
		return unlessUnsubscribed(s.err)
	case <-ctx.Done():
		return ctx.Err()
	}
}

// seal unsubscribes and takes no further message. The subscription ends once its last pending message
// has been handled.
func (s *Subscription) seal() {
	s.sealed = true
	s.conn.Unsubscribe(s.route)
	s.endIfEmpty()
}

// cutOff seals the subscription, and makes cause the error that follows the queued messages.
func (s *Subscription) cutOff(cause error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.sealed {
		s.cause = cause
		s.seal()
	}
}

func (s *Subscription) endIfEmpty() {
	if s.sealed && s.stats.PendingMessages == 0 {
		s.end(s.cause)
	}
}

func (s *Subscription) end(err error) {
	if s.err != nil {
		return
	}
	s.err, s.sealed = err, true
	s.queue = queue.Queue[*msg.Msg]{}
	s.stats.PendingMessages, s.stats.PendingBytes = 0, 0
	if s.route != nil {
		s.conn.Unsubscribe(s.route)
	}
	s.conn.Leave((*subscriber)(s))
	close(s.done)
}
