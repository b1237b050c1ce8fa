package jetstream

import (
	"sync/atomic"
	"time"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/internal/acking"
	"github.com/reprise-go/reprise/internal/clock"
	"github.com/reprise-go/reprise/internal/conn"
	"github.com/reprise-go/reprise/internal/pace"
)

const (
	// crowdedScan is the count of unacked messages above which a server gives up
	// its search for due retries, for 100 ms, whenever an ack is queued.
	crowdedScan = 1024
	// ownShare is as many waiting retries as make us suspect such a crowd, of which
	// other clients hold the rest.
	ownShare = crowdedScan / 16
	// roomyAckPending is the MaxAckPending from which an ack that lingers for a
	// millisecond does not hold the next message up.
	roomyAckPending = 1000
)

// source is the way back from a consumer's messages to the server: through a
// connection of ours, or through a bridge to another client's.
type source struct {
	consumer *Consumer
	engine   *conn.Conn
	bridge   *Bridge

	clock   clock.Clock
	pacer   *pace.Pacer
	terms   atomic.Pointer[terms]
	waiting pace.Waiting
}

// answer is an ack on its way out.
type answer struct {
	kind ack.Kind
	// due is when a delayed NAK's message is to come back, and asked is when it was
	// NAKed. Both are 0 for any other ack.
	due    clock.Instant
	asked  clock.Instant
	reason string
	// confirmID names the request that waits for the server's answer, or is 0.
	confirmID uint64
}

// send queues a, which the message's guard has let through, now or for the next burst.
func (s *source) send(m *Msg, a *answer) error {
	t := s.terms.Load()
	handling := conn.Lasting
	switch {
	case !t.takesAcks() && a.kind == ack.Nak:
		return ErrAckNone
	case !t.takesAcks():
		return nil
	case a.due != 0:
		if held := delayedNak(m, a, t); s.pacer.HoldNak(&held, a.asked) {
			s.waiting.AddHeld(&held, a.asked)
			return nil
		}
		s.waiting.Add(a.due, a.asked)
	case a.kind == ack.Ack && s.waiting.Any() && s.holdAck(m, a, t):
		return nil
	case a.kind == ack.Ack && a.confirmID == 0 && t.maxAckPending >= roomyAckPending:
		handling = conn.Lingering
	case a.kind == ack.Progress:
		handling = conn.Perishable
	}

	var scratch [64]byte
	body := s.appendBody(scratch[:0], m, a)
	if s.bridge != nil {
		return s.bridge.publish(m.reply, body)
	}
	return s.engine.SendTo(m.reply, a.confirmID, body, handling)
}

func (s *source) appendBody(dst []byte, m *Msg, a *answer) []byte {
	switch {
	case a.kind == ack.Term:
		return acking.AppendTerm(dst, a.reason)
	case a.due != 0:
		nak := delayedNak(m, a, s.terms.Load())
		return nak.AppendBody(dst, a.asked)
	}
	return append(dst, a.kind.String()...)
}

// delayedNak compensates for BackOff: the server adds the lease of this delivery to
// the delay, less that of the first.
func delayedNak(m *Msg, a *answer, t *terms) pace.Held {
	lease := t.lease(m)
	return pace.Held{
		Subject: m.reply, ConfirmID: a.confirmID,
		Due: a.due, Offset: t.firstLease - lease, Latest: safeUntil(m, lease),
	}
}

// holdAck puts a plain ack into the bursts while many retries wait. Held acks keep
// their MaxAckPending slots, so they may take only half of those that are left.
func (s *source) holdAck(m *Msg, a *answer, t *terms) bool {
	if t.maxAckPending <= crowdedScan || a.confirmID != 0 {
		return false
	}
	now := s.clock.Now()
	waiting := s.waiting.Count(now)
	if waiting == 0 || waiting < ownShare && t.ackPending <= crowdedScan {
		return false
	}
	room := (t.maxAckPending - max(waiting, t.ackPending)) / 2
	held := s.pacer.HoldAck(&pace.Held{Subject: m.reply, Latest: safeUntil(m, t.lease(m))}, now, room)
	if held && waiting > crowdedScan {
		s.pacer.EndWithNak(&s.waiting)
	}
	return held
}

// safeUntil leaves a margin before the end of a lease, for the ways there and back.
func safeUntil(m *Msg, lease time.Duration) clock.Instant {
	return m.leasedAt().Add(lease - min(lease/4, time.Second))
}
