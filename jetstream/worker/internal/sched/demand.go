package sched

import "github.com/reprise-go/reprise/internal/clock"

const (
	// maxPull bounds what is asked of a source at once, however many slots are free.
	maxPull = 1 << 16
	// A prefetch that cannot be handed back takes at most a keptShare of MaxAckPending.
	keptShare = 4
	// maxQueuedBytes ends the prefetch of a source.
	maxQueuedBytes = 16 << 20
)

// demand is what a source has been asked for and has not delivered. Each count falls by one with each arrival.
type demand struct {
	// forSlots is what free slots have asked for. Every source is offered every free slot,
	// and keeps the offer: that is what keeps healthy messages and retries from starving each other.
	forSlots int
	// ahead is what the prefetch has asked for.
	ahead, prefetch int
	queuedBytes     int
}

// SetPrefetch sets how many jobs of a source may be requested or queued, unless Config fixes that.
func (s *Scheduler[M]) SetPrefetch(source Source, n int) {
	// What cannot be handed back would keep its MaxAckPending slots from the other workers.
	if c := &s.control; c.AttemptsLimited && !c.CanStore && c.MaxRunning > 0 {
		n = min(n, c.MaxRunning/keptShare)
	}
	if d := &s.sources[source]; !s.hasFixedPrefetch(source) {
		d.prefetch, d.ahead = n, min(d.ahead, n)
	}
}

func (s *Scheduler[M]) hasFixedPrefetch(source Source) bool {
	return source == Consumer && s.cfg.Prefetch > 0
}

// Wanted returns how many more deliveries to have requested from a source.
func (s *Scheduler[M]) Wanted(source Source, now clock.Instant) int {
	d := &s.sources[source]
	if !s.mayPull(source, now) {
		d.forSlots, d.ahead = 0, 0
	} else if queued := s.lanes[source].Len(); d.queuedBytes >= maxQueuedBytes {
		d.ahead = 0
	} else if queued+d.ahead <= d.prefetch/2 { // Waiting for half keeps the pulls few.
		d.ahead = min(d.prefetch-queued, maxPull)
	}
	return max(d.forSlots, d.ahead)
}

// WantsRescue reports whether to bring a job of the source Rescue.
func (s *Scheduler[M]) WantsRescue(now clock.Instant) bool {
	return s.mayPull(Due, now) && s.lanes[Rescue].Len() == 0
}

// mayPull leaves a pause of the Consumer to the server, whose heartbeats then go on.
func (s *Scheduler[M]) mayPull(source Source, now clock.Instant) bool {
	return s.phase == working && (source == Consumer || source == Due && !s.control.Standby && !s.paused(now))
}

// offerSlots asks each source for enough to fill the free slots.
func (s *Scheduler[M]) offerSlots(now clock.Instant) {
	free := min(s.freeSlots(), maxPull)
	for source := range Sources {
		if d := &s.sources[source]; s.mayPull(source, now) {
			d.forSlots = max(d.forSlots, free-s.lanes[source].Len())
		}
	}
}
