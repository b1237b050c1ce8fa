package reprise

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/reprise-go/reprise/msg"
)

// Consume calls fn for each message in turn, on the caller's goroutine. It returns
// nil when ctx or the subscription ends, and an error if the connection closes or
// the server refuses the subscription. The end of ctx does not unsubscribe.
func (s *Subscription) Consume(ctx context.Context, fn func(*msg.Msg)) error {
	if fn == nil {
		return fmt.Errorf("%w: Consume needs a function", ErrInvalidConfig)
	}
	return s.loop(ctx, func(m *msg.Msg) bool {
		if m != nil {
			fn(m)
		}
		return true
	})
}

// Messages yields each message in turn. It ends when [Subscription.Consume] would return, and yields
// the error, if there is one, as its last item. When messages have been dropped, it yields
// ErrSlowConsumer once for each gap, and goes on.
func (s *Subscription) Messages(ctx context.Context) iter.Seq2[*msg.Msg, error] {
	return func(yield func(*msg.Msg, error) bool) {
		err := s.loop(ctx, func(m *msg.Msg) bool {
			if m == nil {
				return yield(nil, ErrSlowConsumer)
			}
			return yield(m, nil)
		})
		if err != nil {
			yield(nil, err)
		}
	}
}

// loop passes messages to body until it returns false. A nil message stands for dropped ones.
func (s *Subscription) loop(ctx context.Context, body func(*msg.Msg) bool) error {
	defer s.conn.EnterLoop()()

	// A message counts as pending until body returns. It is taken off the counts when the next message
	// is taken, so that each message costs one lock.
	none := pendingSize{payload: -1}
	inHand := none
	settle := func() {
		if inHand != none {
			s.markHandled(inHand)
			inHand = none
		}
	}
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		settle()
	}()
	for {
		var m *msg.Msg
		s.mu.Lock()
		settle()
		err := s.await(ctx)
		if err == nil {
			m = s.pop()
			inHand = sizeOf(m)
		}
		s.mu.Unlock()

		if err != nil && err != ErrSlowConsumer { //nolint:errorlint // A closed connection may wrap the same sentinel.
			if ctx.Err() != nil {
				return nil
			}
			return unlessUnsubscribed(err)
		}
		if !body(m) {
			return nil
		}
	}
}

// Next waits for a message. After messages were dropped, one call fails with ErrSlowConsumer. Once the
// subscription has ended, every call fails with ErrUnsubscribed, or with the error that ended it.
func (s *Subscription) Next(ctx context.Context) (*msg.Msg, error) {
	var one [1]*msg.Msg
	_, err := s.NextBatch(ctx, one[:])
	return one[0], err
}

// TryNext is Next without the wait: it returns nil, nil if no message is there.
func (s *Subscription) TryNext() (*msg.Msg, error) {
	var one [1]*msg.Msg
	_, err := s.TryNextBatch(one[:])
	return one[0], err
}

// NextBatch waits for one message, fills batch with as many as are there, and
// returns their count. It fails as Next does.
func (s *Subscription) NextBatch(ctx context.Context, batch []*msg.Msg) (int, error) {
	if len(batch) == 0 {
		return 0, fmt.Errorf("%w: the batch slice is empty", ErrInvalidConfig)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.await(ctx); err != nil {
		return 0, err
	}
	return s.fill(batch), nil
}

// TryNextBatch is NextBatch without the wait.
func (s *Subscription) TryNextBatch(batch []*msg.Msg) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.pendingError(); err != nil {
		return 0, err
	}
	return s.fill(batch), nil
}

func (s *Subscription) fill(batch []*msg.Msg) int {
	n := min(len(batch), s.queue.Len())
	for i := range n {
		batch[i] = s.pop()
		s.markHandled(sizeOf(batch[i]))
	}
	s.queue.Shrink()
	return n
}

// pendingError returns the error to report ahead of any queued message: ErrSlowConsumer, once for each gap, or
// the reason why the subscription has ended. The caller holds s.mu.
func (s *Subscription) pendingError() error {
	if s.gapUnreported {
		s.gapUnreported = false
		return ErrSlowConsumer
	}
	return s.err
}

// await waits until a message is queued or there is an error to return. The caller holds s.mu, which is
// released during the wait.
func (s *Subscription) await(ctx context.Context) error {
	for {
		if err := ctx.Err(); err != nil {
			s.wakeWaiter()
			return err
		}
		if err := s.pendingError(); err != nil {
			s.wakeWaiter()
			return err
		}
		if s.queue.Len() > 0 {
			return nil
		}
		s.queue.Shrink()
		s.waiters++
		s.mu.Unlock()
		select {
		case <-s.ready:
		case <-s.done:
		case <-ctx.Done():
		}
		s.mu.Lock()
		s.waiters--
	}
}

func (s *Subscription) pop() *msg.Msg {
	m := s.queue.Pop()
	s.wakeWaiter()
	return m
}

// wakeWaiter wakes one waiting goroutine, if there is a message or a gap to report.
func (s *Subscription) wakeWaiter() {
	if s.waiters > 0 && (s.queue.Len() > 0 || s.gapUnreported) {
		select {
		case s.ready <- struct{}{}:
		default:
		}
	}
}

// markHandled takes a message of the given size off the pending counts.
func (s *Subscription) markHandled(size pendingSize) {
	if s.err == nil {
		s.stats.PendingMessages--
		s.stats.PendingBytes -= size.payload
		s.headerBytes -= size.header
		s.endIfEmpty()
	}
}

func unlessUnsubscribed(err error) error {
	if errors.Is(err, ErrUnsubscribed) {
		return nil
	}
	return err
}
