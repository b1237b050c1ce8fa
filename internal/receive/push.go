package receive

import (
	"errors"
	"sync"
	"time"

	"github.com/reprise-go/reprise/internal/clock"
	"github.com/reprise-go/reprise/internal/conn"
	"github.com/reprise-go/reprise/internal/pull"
	"github.com/reprise-go/reprise/internal/wire"
)

// maxPushBytes bounds the buffer of a push consumer that neither flow control nor MaxAckPending limits.
const maxPushBytes = 64 << 20

// Push describes the deliveries of a push consumer.
type Push struct {
	Subject, Group string
	Heartbeat      time.Duration
	// Unbounded says that the server does not hold deliveries back for a slow reader.
	Unbounded bool
	// Bound says that the consumer had a subscriber when its info was read.
	Bound bool
}

// Subscribe starts to receive from a push consumer.
func (src *Source) Subscribe(p *Push) (*Receiver, error) {
	s, err := newLockedSession(src)
	if err != nil {
		return nil, err
	}
	defer s.mu.Unlock()
	now := s.clock.Now()
	s.start(&pull.Config{Mode: pull.Push, Heartbeat: p.Heartbeat}, now)
	s.subject, s.push.shared, s.push.unbounded = p.Subject, p.Group != "", p.Unbounded
	if s.route, err = s.engine.Subscribe(p.Subject, p.Group, conn.Lasting, s); err != nil {
		s.stop(err)
		s.release()
		return nil, err
	}
	s.joinPush(p, now)
	s.sendPulls(now)
	return &Receiver{session: s}, nil
}

// ErrAlreadySubscribed is documented in package jetstream.
var ErrAlreadySubscribed = errors.New("jetstream: a push consumer without a DeliverGroup has another subscriber, and each gets every message")

// pushSubscribers counts a connection's subscribers to each subject of a push consumer without a group.
type pushSubscribers struct {
	mu     sync.Mutex
	counts map[string]int
	leftAt clock.Instant // When a subscriber last left.
}

// joinPush counts the session as a subscriber of a push consumer without a group, and reports
// ErrAlreadySubscribed if there is another. A subscriber on another connection shows only in the
// consumer's info. That is believed only if the info is recent, and if no subscriber of ours has left
// shortly before it was read.
func (s *session) joinPush(p *Push, now clock.Instant) {
	const recent = time.Second
	if p.Group != "" {
		return
	}
	all := conn.Shared[pushSubscribers](s.engine)
	all.mu.Lock()
	defer all.mu.Unlock()
	readAt := clock.Instant(s.source.confirmedAt.Load())
	elsewhere := p.Bound && now.Sub(readAt) < recent && (all.leftAt == 0 || readAt.Sub(all.leftAt) > recent)
	if all.counts[p.Subject] > 0 || elsewhere {
		s.source.report(ErrAlreadySubscribed)
	}
	if all.counts == nil {
		all.counts = make(map[string]int)
	}
	all.counts[p.Subject]++
	s.push.counted = true
}

func (s *session) leavePush() {
	if !s.push.counted {
		return
	}
	all := conn.Shared[pushSubscribers](s.engine)
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.counts[s.subject]--; all.counts[s.subject] == 0 {
		delete(all.counts, s.subject)
	}
	all.leftAt = s.clock.Now()
}

// pushState is a session's state for a push consumer.
type pushState struct {
	// subject is the reply subject of a flow-control request, or "". It is answered with an empty
	// message when after, which counts down as messages are taken from the buffer, reaches 0.
	subject string
	after   int

	shared              bool // Other members of a queue group take part of what is sent.
	unbounded, dropping bool
	dropped             uint64
	counted             bool // The session is one of the connection's pushSubscribers.
}

func (s *session) answerFlowControl() {
	if s.push.subject != "" && s.push.after <= 0 {
		// If this is lost, the next heartbeat says that the consumer is stalled.
		_ = s.engine.Send(&wire.Pub{Subject: s.push.subject}, conn.Lasting)
		s.push.subject = ""
	}
}

// overflows reports whether the buffer is full, so that d must be dropped. It emits an event for the
// first message of each run of drops.
func (s *session) overflows(d *Delivery) bool {
	full := s.push.unbounded && s.buffer.Len() > 0 && s.machine.BufferedBytes()+d.Size() > maxPushBytes
	if full {
		if s.push.dropped++; !s.push.dropping {
			s.engine.Emit(conn.Event{Kind: conn.EventSlowConsumer, Subject: s.subject, Dropped: s.push.dropped, Err: conn.ErrSlowConsumer})
		}
	}
	s.push.dropping = full
	return full
}
