package jetstream

import (
	"fmt"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/internal/conn"
	"github.com/reprise-go/reprise/internal/pull"
	"github.com/reprise-go/reprise/internal/wire"
)

// maxPushBytes bounds the buffer of a push consumer that nothing else holds back.
const maxPushBytes = 64 << 20

// PushOptions adjust a subscription to a push consumer.
type PushOptions struct {
	_ [0]func() // Not comparable, so that it can gain fields of any type.

	// Subject is where the deliveries arrive, if an import from another account maps
	// them away from the consumer's DeliverSubject.
	Subject string
}

// Subscribe receives from a push consumer, as one of its DeliverGroup if it has one.
// Heartbeats are watched, and flow control is answered as messages are taken. The
// caller closes the receiver. To ack by a handler's result, see [AutoAck].
//
// A consumer with neither FlowControl nor a MaxAckPending can outrun its reader.
// Messages beyond 64 MiB are then dropped, which the connection reports as an event.
func (c *Consumer) Subscribe(o *PushOptions) (*Receiver, error) {
	cfg := &c.CachedInfo().Config
	if cfg.DeliverSubject == "" {
		return nil, fmt.Errorf("%w: %s has no DeliverSubject", ErrPullConsumer, c.name)
	}
	subject := cfg.DeliverSubject
	if o != nil && o.Subject != "" {
		subject = o.Subject
	}
	if err := wire.CheckSubscribe(subject, cfg.DeliverGroup); err != nil {
		return nil, err
	}
	s, err := newLockedSession(c)
	if err != nil {
		return nil, err
	}
	defer s.mu.Unlock()
	now := s.clock.Now()
	s.start(&pull.Config{Mode: pull.Push, Heartbeat: cfg.IdleHeartbeat}, now)
	s.subject, s.flow.shared = subject, cfg.DeliverGroup != ""
	s.flow.unbounded = !cfg.FlowControl && (cfg.MaxAckPending <= 0 || !s.terms().takesAcks())
	if s.route, err = s.engine.Subscribe(subject, cfg.DeliverGroup, conn.Lasting, s); err != nil {
		s.stop(err)
		s.release()
		return nil, err
	}
	s.pump(now)
	return &Receiver{session: s}, nil
}

// flowControl is the state with which a session holds a push consumer back.
type flowControl struct {
	// subject awaits an empty message once so many more messages have been taken.
	subject string
	after   int

	shared              bool // Other members of a queue group take part of what is sent.
	unbounded, dropping bool
	dropped             uint64
}

func (s *session) answerFlowControl() {
	if s.flow.subject != "" && s.flow.after <= 0 {
		// If this is lost, the next heartbeat says that the consumer is stalled.
		_ = s.engine.Send(&wire.Pub{Subject: s.flow.subject}, conn.Lasting)
		s.flow.subject = ""
	}
}

// overflows reports whether m must be dropped, and tells of the first in each run.
func (s *session) overflows(m *Msg) bool {
	full := s.flow.unbounded && s.buffer.Len() > 0 && s.machine.BufferedBytes()+m.size() > maxPushBytes
	if full {
		if s.flow.dropped++; !s.flow.dropping {
			s.engine.Emit(conn.Event{Kind: conn.EventSlowConsumer, Subject: s.subject, Dropped: s.flow.dropped, Err: reprise.ErrSlowConsumer})
		}
	}
	s.flow.dropping = full
	return full
}
