package sched

import "github.com/reprise-go/reprise/internal/clock"

// Several workers can each hold a part of a batch, and together all of MaxAckPending. So when the
// deliveries stop though the consumer has more, the controls are read. If they show it full, the batch starts as it is.

// stalledAt returns when a worker that only gathers may take it that no more deliveries come, or Never.
func (s *Scheduler[M]) stalledAt(now clock.Instant) clock.Instant {
	if !s.batches() || s.phase != working || s.running > 0 || s.sources[Consumer].queued == 0 || s.maySetAside(now) {
		return clock.Never
	}
	return max(s.deliveredAt, s.endedAt).Add(shortWait)
}

// checkStallAt returns when to have the controls read for that, or Never.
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
			l.gathersFrom = longAgo
			s.advance(l, now)
		}
	}
}
