package sched

import "github.com/reprise-go/reprise/internal/clock"

const (
	// maxPull bounds what is asked of a source at once, however many slots are free.
	maxPull = 1 << 16
	// A prefetch that cannot be handed back takes at most MaxAckPending/keptDivisor.
	keptDivisor = 4
	// A source is not prefetched from while maxQueuedBytes of it are queued.
	maxQueuedBytes = 16 << 20
	// With keys a prefetch is at most maxKeyedPrefetch, and nothing more is pulled while twice as many wait.
	maxKeyedPrefetch = 2048
	// maxSearch is how many messages are pulled at once in search of another key.
	maxSearch = 256
)

// demand is the account of one source: what it has been asked for and has not yet delivered, and
// how much of it is queued.
type demand struct {
	// forSlots is how many deliveries are wanted for free slots. Every source is offered every free
	// slot, and the offer stands even if another source fills the slot first. That keeps new messages
	// and retries from starving each other.
	forSlots int
	// ahead is how many deliveries are wanted for the prefetch, whose size is prefetch.
	ahead, prefetch     int
	queued, queuedBytes int

	// With keys, a delivery whose key already has work does not reduce forSlots. So pulling goes on
	// through one key's backlog, to reach the keys behind it.
	//
	// countedLanes is the number of lanes whose first job has reduced forSlots and has not started.
	// search is the size of a larger pull, which grows with each delivery that does not reduce forSlots.
	countedLanes, search int
}

// arrived accounts for a delivery. meetsDemand says that it can fill a free slot.
func (d *demand) arrived(meetsDemand bool, pending uint64) {
	if d.ahead = max(d.ahead-1, 0); meetsDemand {
		d.forSlots, d.search = max(d.forSlots-1, 0), d.search/2
	} else {
		d.search = int(min(uint64(d.search+1), pending, maxSearch))
	}
}

// maySearch reports whether pulls may grow while deliveries arrive that cannot fill a slot. Without
// keys, only early deliveries are of that kind. A larger pull may then bring too much, so it is allowed
// only if the surplus can be handed back at no cost in attempts.
func (s *Scheduler[M]) maySearch() bool {
	k := &s.cfg.Keys
	return k.Distinct || s.control.CanStore && s.cfg.Prefetch == 0 && !k.Ordered && !s.batches()
}

// SetPrefetch sets how many jobs of a source may be requested or queued, unless Config fixes that.
func (s *Scheduler[M]) SetPrefetch(source Source, n int) {
	// A prefetch that cannot be handed back would keep its part of MaxAckPending from the other workers.
	if c := &s.control; c.AttemptsLimited && !c.CanStore && c.MaxAckPending > 0 {
		n = min(n, c.MaxAckPending/keptDivisor)
	}
	if k := &s.cfg.Keys; k.InUse() {
		if n = min(n, maxKeyedPrefetch); !k.Distinct && k.Interval > 0 {
			n = min(n, int(readAheadTime/k.Interval))
		}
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
	switch {
	case !s.mayPull(source, now):
		d.forSlots, d.ahead = 0, 0
	case source == Consumer && s.order.outOfStep && (!s.isFull(source) || now < s.shelves.backoffUntil):
		// Pull for the missing deliveries. Do so even with full memory if the shelf refuses writes,
		// since only getting back in step can then make room.
		return min(s.order.missing, maxKeyedPrefetch)
	case s.isFull(source):
		return 0
	case s.batches() && s.cfg.Keys.Distinct: // It is not known how many deliveries it takes to fill a batch.
		if d.countedLanes > s.freeSlots() {
			return 0
		}
		return max(s.fullBatch(), maxSearch)
	case d.queuedBytes >= maxQueuedBytes:
		d.ahead = 0
	case d.queued+d.ahead <= d.prefetch/2: // Waiting for half keeps the pulls few.
		d.ahead = min(d.prefetch-d.queued, maxPull)
	}
	if d.forSlots > 0 {
		return max(d.forSlots, d.ahead, d.search)
	}
	return d.ahead
}

// isFull reports whether so much waits in memory that even a free slot gets no pull.
func (s *Scheduler[M]) isFull(source Source) bool {
	d, k := &s.sources[source], &s.cfg.Keys
	return s.sleepersFull() || s.parks.toPark.Len() >= maxKeyedPrefetch ||
		(k.Distinct || k.Ordered) && d.queued >= s.fullBatch() && (d.queued >= max(2*maxKeyedPrefetch, s.cfg.Prefetch) || d.queuedBytes >= maxQueuedBytes)
}

// WantsRescue reports whether the driver may bring a job of the source Rescue.
func (s *Scheduler[M]) WantsRescue(now clock.Instant) bool {
	return s.mayPull(Due, now) && s.waitingFor(Rescue) == 0
}

// mayPull reports whether to pull from a source. A paused Consumer is still pulled from: the server
// enforces that pause, and its heartbeats go on.
func (s *Scheduler[M]) mayPull(source Source, now clock.Instant) bool {
	return s.phase == working && (source == Consumer || source == Due && !s.control.Standby && !s.paused(now))
}

// offerSlots asks each source for enough to fill the free slots.
func (s *Scheduler[M]) offerSlots(now clock.Instant) {
	free := int(min(int64(min(s.freeSlots(), maxPull))*int64(s.fullBatch()), maxPull))
	if s.control.MaxAckPending > 0 {
		free = min(free, s.control.MaxAckPending)
	}
	if s.cfg.Keys.Distinct && s.cfg.Slots == 1 {
		free++ // Without one more, no delivery would ever find its key busy, which is what starts a search for other keys.
	}
	for _, source := range [...]Source{Consumer, Due} {
		if d := &s.sources[source]; s.mayPull(source, now) {
			d.forSlots = max(d.forSlots, free-s.waitingFor(source))
		}
	}
}

// waitingFor returns how many jobs of a source count against the free slots.
func (s *Scheduler[M]) waitingFor(source Source) int {
	switch k := &s.cfg.Keys; {
	case k.Distinct && source != Rescue:
		return s.sources[source].countedLanes
	case k.InUse():
		return s.sources[source].queued
	}
	return s.lanes[source].Len()
}
