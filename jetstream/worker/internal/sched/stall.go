package sched

import "github.com/reprise-go/reprise/internal/clock"

// Several workers can each hold a partial batch, and together take up all of MaxAckPending. No batch
// could then fill. So if deliveries stop although the consumer has more messages, the controls are read.
// If they show that MaxAckPending is reached, the partial batches start without waiting.

// stalledAt returns when a worker that is only gathering may assume that deliveries have stopped, or Never.
func (s *Scheduler[M]) stalledAt(now clock.Instant) clock.Instant {
	if !s.batches() || s.phase != working || s.running > 0 || s.sources[Consumer].queued == 0 || s.maySetAside(now) {
		return clock.Never
	}
	return max(s.deliveredAt, s.endedAt).Add(shortWait)
}

// checkStallAt returns when the controls must be read to check for such a stall, or Never.
func (s *Scheduler[M]) checkStallAt(now clock.Instant) clock.Instant {
	if at := s.stalledAt(now); s.backlogged && s.controlAt < at {
		return at
	}
	return clock.Never
}

func (s *Scheduler[M]) endGatheringIfStalled(now clock.Instant) {
	if !s.control.Full || now < s.stalledAt(now) {
		return
	}
	for _, l := range s.keys.byKey {
		if len(l.waiting) > 0 {
			l.gathersFrom = gatheringOver
			s.updateLane(l, now)
		}
	}
}
