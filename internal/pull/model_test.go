package pull

import (
	"fmt"

	"github.com/reprise-go/reprise/internal/clock"
)

// frame is a delivery of some size, or else a status.
type frame struct {
	id     uint64
	size   int
	status string
}

type heldPull struct {
	Request
	delivered        bool
	expires, beatsAt clock.Instant
}

// modelServer answers pulls as nats-server does, over a link that keeps order.
type modelServer struct {
	limits     Limits
	leaderless bool
	stored     []int // The sizes of undelivered messages.
	pulls      []heldPull

	inbound  []Request
	outbound []frame
}

func (s *modelServer) reply(id uint64, status string) {
	s.outbound = append(s.outbound, frame{id: id, status: status})
}

// read takes the oldest pull off the link.
func (s *modelServer) read(now clock.Instant) {
	r, l := s.inbound[0], s.limits
	s.inbound = s.inbound[1:]
	switch {
	case s.leaderless:
		s.reply(r.ID, statusBlock("503"))
	case r.Batch <= 0 || r.Expiry <= 0 || r.MaxBytes < 0 || r.Heartbeat > r.Expiry/2:
		s.reply(r.ID, statusBlock("400 Bad Request"))
	case atMost(r.Batch, l.Batch) < r.Batch:
		s.reply(r.ID, statusBlock(fmt.Sprint("409 Exceeded MaxRequestBatch of ", l.Batch)))
	case atMost(r.Expiry, l.Expiry) < r.Expiry:
		s.reply(r.ID, statusBlock(fmt.Sprint("409 Exceeded MaxRequestExpires of ", l.Expiry)))
	case atMost(r.MaxBytes, l.Bytes) < r.MaxBytes:
		s.reply(r.ID, statusBlock(fmt.Sprint("409 Exceeded MaxRequestMaxBytes of ", l.Bytes)))
	default:
		s.pulls = append(s.pulls, heldPull{Request: r, expires: now.Add(r.Expiry), beatsAt: now.Add(r.Heartbeat)})
	}
}

// deliver gives the next message to the pulls in turn, and reports whether there was anything to do.
func (s *modelServer) deliver() bool {
	if len(s.stored) == 0 || len(s.pulls) == 0 {
		return false
	}
	p, size := s.pulls[0], s.stored[0]
	s.pulls = s.pulls[1:]
	limited := p.MaxBytes > 0
	if limited && size > p.MaxBytes {
		s.reply(p.ID, countedBlock("409 Message Size Exceeds MaxBytes", p.Batch, p.MaxBytes))
		return true
	}
	s.stored, s.outbound = s.stored[1:], append(s.outbound, frame{size: size})
	if p.Batch, p.delivered = p.Batch-1, true; limited {
		p.MaxBytes -= size
	}
	switch {
	case limited && p.MaxBytes == 0:
	case p.Batch > 0:
		s.pulls = append(s.pulls, p)
	case limited:
		s.reply(p.ID, countedBlock("409 Batch Completed", 0, p.MaxBytes))
	}
	return true
}

// sweep ends the pulls whose time has come, and sends heartbeats.
func (s *modelServer) sweep(now clock.Instant) {
	var kept []heldPull
	for _, p := range s.pulls {
		switch {
		case p.expires <= now:
			s.reply(p.ID, countedBlock("408 Request Timeout", p.Batch, p.MaxBytes))
			continue
		case p.NoWait && p.delivered && len(s.stored) == 0:
			s.reply(p.ID, statusBlock("404 No Messages"))
			continue
		case p.Heartbeat > 0 && p.beatsAt <= now:
			s.reply(p.ID, statusBlock("100 Idle Heartbeat"))
			p.beatsAt = now.Add(p.Heartbeat)
		}
		kept = append(kept, p)
	}
	s.pulls = kept
}

func (s *modelServer) nextSweep() clock.Instant {
	next := clock.Never
	for _, p := range s.pulls {
		if next = min(next, p.expires); p.Heartbeat > 0 {
			next = min(next, p.beatsAt)
		}
	}
	return next
}

func (s *modelServer) changeLeader() {
	for _, p := range s.pulls {
		s.reply(p.ID, statusBlock("409 Leadership Change"))
	}
	s.pulls = nil
}

// owed returns how many messages are on their way or may yet be sent.
func (s *modelServer) owed() (n int) {
	for _, r := range s.inbound {
		n += r.Batch
	}
	for _, p := range s.pulls {
		n += p.Batch
	}
	for _, f := range s.outbound {
		if f.status == "" {
			n++
		}
	}
	return n
}
