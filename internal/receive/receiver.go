package receive

import (
	"context"

	"github.com/reprise-go/reprise/internal/pull"
)

// Receiver is a session for callers who wait for messages. jetstream.Receiver describes its methods.
type Receiver struct {
	session *session
	renews  bool

	// The session's lock guards these.
	prefetch int // How many messages may be requested or buffered while no call waits.
	fixed    bool
	demand   int // How many messages the waiting calls have room for.
}

// ReceiverConfig describes a receiver of a pull consumer.
type ReceiverConfig struct {
	pull.Config
	// MaxMessages limits what is requested or buffered. With 0, the receiver asks only for the messages
	// that callers wait for.
	MaxMessages int
	// Strict ends the receiver with ErrInterrupted wherever a delivery may have been missed.
	Strict bool
	// Renew renews the lease of each message that a call returns, until the context of that call ends.
	Renew bool
}

// Open starts to receive from a pull consumer.
func (src *Source) Open(cfg *ReceiverConfig) (*Receiver, error) {
	s, err := newLockedSession(src)
	if err != nil {
		return nil, err
	}
	defer s.mu.Unlock()
	now := s.clock.Now()
	s.start(&cfg.Config, now)
	s.strict, s.leases.autoPrefetch = cfg.Strict, cfg.MaxMessages == 0

	r := &Receiver{session: s, renews: cfg.Renew, prefetch: cfg.MaxMessages, fixed: cfg.MaxMessages > 0}
	r.applyLimit()
	s.sendPulls(now)
	return r, nil
}

// SetPrefetch lets a receiver without a fixed limit keep n messages requested or buffered.
func (r *Receiver) SetPrefetch(n int) {
	s := r.session
	s.mu.Lock()
	defer s.mu.Unlock()
	if !r.fixed {
		r.prefetch = max(n, 0)
		if r.applyLimit(); s.machine.WantsPull() {
			s.sendPulls(s.clock.Now())
		}
	}
}

func (r *Receiver) applyLimit() {
	limit := r.prefetch
	if !r.fixed {
		limit = max(limit, r.demand)
	}
	r.session.machine.SetLimit(limit)
}

// NextBatch waits for one message, fills batch with as many as are there, and returns their count.
func NextBatch[M any](ctx context.Context, r *Receiver, batch []M, convert func(*Delivery) M) (int, error) {
	s := r.session
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := r.await(ctx, len(batch)); err != nil {
		return 0, err
	}
	n := min(len(batch), s.buffer.Len())
	if r.renews {
		s.source.handouts.add(s, n, ctx)
	}
	for i := range batch[:n] {
		batch[i] = convert(s.pop())
	}
	if s.machine.WantsPull() {
		s.sendPulls(s.clock.Now())
	}
	s.wakeWaiter()
	return n, nil
}

// await waits until a message is buffered. Meanwhile it adds room to the demand, so that so many
// messages are pulled. The caller holds the session's lock, which is released during the wait.
func (r *Receiver) await(ctx context.Context, room int) error {
	s := r.session
	if err := ctx.Err(); err != nil || s.buffer.Len() > 0 {
		return err
	}
	r.demand += room
	defer func() {
		r.demand -= room
		r.applyLimit()
		s.wakeWaiter()
	}()
	for s.buffer.Len() == 0 {
		if s.over() {
			return s.err
		}
		r.applyLimit()
		s.sendPulls(s.clock.Now())
		s.buffer.Shrink()
		if s.wait(ctx.Done()); ctx.Err() != nil {
			return ctx.Err()
		}
	}
	return nil
}

// Done returns a channel that is closed when the receiver pulls no more.
func (r *Receiver) Done() <-chan struct{} {
	s := r.session
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopped == nil {
		if s.stopped = make(chan struct{}); s.err != nil {
			close(s.stopped)
		}
	}
	return s.stopped
}

// Err returns nil until Done is closed, and then the error with which NextBatch fails.
func (r *Receiver) Err() error {
	s := r.session
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.err
}

// StopPulling ends pulling, and returns the messages that were buffered or on their way, in
// the caller's type. The receiver must still be closed.
func StopPulling[M any](r *Receiver, convert func(*Delivery) M) []M {
	s := r.session
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stop(ErrClosed)
	s.awaitFence()
	return popAll(s, convert)
}

// Close ends pulling, and hands back the messages that were buffered or on their way,
// so that another client has them at once. It may be called again.
func (r *Receiver) Close() {
	s := r.session
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stop(ErrClosed)
	if !s.released {
		s.awaitFence()
	}
	s.release()
}

// HasBuffered reports whether NextBatch would return at once.
func (r *Receiver) HasBuffered() bool {
	r.session.mu.Lock()
	defer r.session.mu.Unlock()
	return r.session.buffer.Len() > 0
}

// Report emits an error about the receiver's consumer as an event of the connection.
func (r *Receiver) Report(err error) { r.session.source.report(err) }
