package receive

import (
	"bytes"
	"context"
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
	// With ownShare retries of our own waiting, we assume that the consumer has more
	// than crowdedScan unacked messages.
	ownShare = crowdedScan / 16
	// roomyAckPending is the MaxAckPending from which an ack that lingers for a
	// millisecond does not hold the next message up.
	roomyAckPending = 1000
)

// Acker is the way back from a consumer's deliveries to the server: through a
// connection of ours, or through another client's.
type Acker struct {
	// Either source and engine are set, or relay.
	source *Source
	engine *conn.Conn
	relay  Relay

	clock   clock.Clock
	pacer   *pace.Pacer
	limits  atomic.Pointer[Limits]
	waiting pace.Waiting
	// staleBefore is the clock.Instant up to which deliveries came from a consumer that
	// is no more. Their acks would act on the messages of its successor.
	staleBefore atomic.Int64
}

// Relay carries acks through another client.
type Relay interface {
	// Publish may keep the body.
	Publish(subject string, body []byte) error
	// Request waits for the server's answer.
	Request(ctx context.Context, subject string, body []byte) error
	// CanRequest returns why Request cannot work, or nil.
	CanRequest() error
}

// NewAcker returns an acker for deliveries that another client has received.
func NewAcker(r Relay, c clock.Clock, p *pace.Pacer, l *Limits) *Acker {
	s := &Acker{relay: r, clock: c, pacer: p}
	s.limits.Store(l)
	return s
}

// Wrap returns a delivery whose lease counts from now. header is a whole block, or empty.
func (s *Acker) Wrap(subject, reply, header string, data []byte) *Delivery {
	return &Delivery{subject: subject, reply: reply, header: header, data: data, acker: s, arrived: s.clock.Now()}
}

func (s *Acker) isStale(d *Delivery) bool { return int64(d.arrived) <= s.staleBefore.Load() }

// outgoingAck is an ack on its way out.
type outgoingAck struct {
	kind ack.Kind
	// due is when a delayed NAK's message is to come back, and asked is when it was
	// NAKed. Both are 0 for any other ack.
	due    clock.Instant
	asked  clock.Instant
	reason string
	// confirmID names the request that waits for the server's answer, or is 0.
	confirmID uint64
}

// send takes an ack that the message's guard has let through.
func (s *Acker) send(d *Delivery, a *outgoingAck) error {
	if d.gate != nil && a.kind.Final() && !s.isStale(d) && d.gate.hold(d, a) {
		return nil
	}
	return s.sendNow(d, a)
}

// sendNow queues an ack, at once or for the next burst.
func (s *Acker) sendNow(d *Delivery, a *outgoingAck) error {
	l := s.limits.Load()
	handling := conn.Lasting
	switch {
	case l.takesAcks() && s.isStale(d):
		return s.source.handle.GoneError(ack.ErrLeaseLost)
	case !l.takesAcks() && a.kind == ack.Nak:
		return ErrAckNone
	case !l.takesAcks():
		return nil
	case a.due != 0:
		if held := delayedNak(d, a, l); s.pacer.HoldNak(&held, a.asked) {
			s.waiting.AddHeld(&held, a.asked)
			return nil
		}
		s.waiting.Add(a.due, a.asked)
	case a.kind == ack.Ack && s.waiting.Any() && s.holdAck(d, a, l):
		return nil
	case a.kind == ack.Ack && a.confirmID == 0 && l.MaxAckPending >= roomyAckPending:
		handling = conn.Lingering
	case a.kind == ack.Progress:
		handling = conn.Perishable
	}

	var scratch [64]byte
	body := s.appendBody(scratch[:0], d, a)
	if s.relay != nil {
		return s.relay.Publish(d.reply, bytes.Clone(body))
	}
	return s.engine.SendTo(d.reply, a.confirmID, body, handling)
}

func (s *Acker) appendBody(dst []byte, d *Delivery, a *outgoingAck) []byte {
	switch {
	case a.kind == ack.Term:
		return acking.AppendTerm(dst, a.reason)
	case a.due != 0:
		nak := delayedNak(d, a, s.limits.Load())
		return nak.AppendBody(dst, a.asked)
	}
	return append(dst, a.kind.String()...)
}

// delayedNak compensates for BackOff: the server adds the lease of this delivery to
// the delay, less that of the first.
func delayedNak(d *Delivery, a *outgoingAck, l *Limits) pace.Held {
	lease := l.lease(d)
	return pace.Held{
		Subject: d.reply, ConfirmID: a.confirmID,
		Due: a.due, Offset: l.Leases[0] - lease, Latest: safeUntil(d, lease),
	}
}

// holdAck puts a plain ack into the bursts while many retries wait. Held acks keep
// their MaxAckPending slots, so they may take only half of those that are left.
func (s *Acker) holdAck(d *Delivery, a *outgoingAck, l *Limits) bool {
	if l.MaxAckPending <= crowdedScan || a.confirmID != 0 {
		return false
	}
	now := s.clock.Now()
	waiting := s.waiting.Count(now)
	if waiting == 0 || waiting < ownShare && l.AckPending <= crowdedScan {
		return false
	}
	room := (l.MaxAckPending - max(waiting, l.AckPending)) / 2
	held := s.pacer.HoldAck(&pace.Held{Subject: d.reply, Latest: safeUntil(d, l.lease(d))}, now, room)
	if held && waiting > crowdedScan {
		s.pacer.EndWithNak(&s.waiting)
	}
	return held
}

// safeUntil leaves a margin before the end of a lease, for the ways there and back.
func safeUntil(d *Delivery, lease time.Duration) clock.Instant {
	return d.leasedAt().Add(lease - min(lease/4, time.Second))
}
