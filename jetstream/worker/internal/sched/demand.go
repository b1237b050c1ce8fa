package sched

import "github.com/reprise-go/reprise/internal/clock"

const (
	// maxPull bounds what is asked of a source at once, however many slots are free.
	maxPull = 1 << 16
	// A prefetch that cannot be handed back takes at most a keptShare of MaxAckPending.
	keptShare = 4
	// maxQueuedBytes ends the prefetch of a source.
	maxQueuedBytes = 16 << 20
	// With keys a prefetch is at most maxKeyedPrefetch, and nothing more is pulled while twice as many wait.
	maxKeyedPrefetch = 2048
	// maxSearch is how many messages are pulled at once in search of another key.
	maxSearch = 256
)

// demand is what a source has been asked for and has not delivered. Each count falls by one with each arrival.
type demand struct {
	// forSlots is what free slots have asked for. Every source is offered every free slot,
	// and keeps the offer: that is what keeps healthy messages and retries from starving each other.
	forSlots int
	// ahead is what the prefetch has asked for.
	ahead, prefetch     int
	queued, queuedBytes int

	// A delivery for a key that has work already does not meet forSlots. So the pulling goes on
	// through one key's backlog, to the other keys behind it. newcomers counts the queued jobs
	// that have met it, and search is a larger pull that follows from many that have not.
	newcomers, search int
}

func (d *demand) arrived(meetsDemand bool, pending uint64) {
	if d.ahead = max(d.ahead-1, 0); meetsDemand {
		d.forSlots, d.search = max(d.forSlots-1, 0), d.search/2
	} else {
		d.search = int(min(uint64(d.search+1), pending, maxSearch))
	}
}

// maySearch reports whether pulls may grow through deliveries that meet no demand. Without keys
// those are the early ones, and what a pull then brings too much must be free to hand back.
func (s *Scheduler[M]) maySearch() bool {
	k := &s.cfg.Keys
	return k.Distinct || s.control.CanStore && s.cfg.Prefetch == 0 && !k.Ordered && !s.batches()
}

// SetPrefetch sets how many jobs of a source may be requested or queued, unless Config fixes that.
func (s *Scheduler[M]) SetPrefetch(source Source, n int) {
	// What cannot be handed back would keep its MaxAckPending slots from the other workers.
	if c := &s.control; c.AttemptsLimited && !c.CanStore && c.MaxRunning > 0 {
		n = min(n, c.MaxRunning/keptShare)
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
	case source == Consumer && s.order.outOfStep && (!s.isFull(source) || now < s.shelves.restUntil):
		// If the shelf takes nothing, only getting into step can make room there.
		return min(s.order.missing, maxKeyedPrefetch)
	case s.isFull(source):
		return 0
	case s.batches() && s.cfg.Keys.Distinct: // It is not known how many deliveries it takes to fill a batch.
		if d.newcomers > s.freeSlots() {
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

// WantsRescue reports whether to bring a job of the source Rescue.
func (s *Scheduler[M]) WantsRescue(now clock.Instant) bool {
	return s.mayPull(Due, now) && s.waitingFor(Rescue) == 0
}

// mayPull leaves a pause of the Consumer to the server, whose heartbeats then go on.
func (s *Scheduler[M]) mayPull(source Source, now clock.Instant) bool {
	return s.phase == working && (source == Consumer || source == Due && !s.control.Standby && !s.paused(now))
}

// offerSlots asks each source for enough to fill the free slots.
func (s *Scheduler[M]) offerSlots(now clock.Instant) {
	free := int(min(int64(min(s.freeSlots(), maxPull))*int64(s.fullBatch()), maxPull))
	if s.control.MaxRunning > 0 {
		free = min(free, s.control.MaxRunning)
	}
	if s.cfg.Keys.Distinct && s.cfg.Slots == 1 {
		free++ // Or no delivery would ever find its key at work, and start a search for others.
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
		return s.sources[source].newcomers
	case k.InUse():
		return s.sources[source].queued
	}
	return s.lanes[source].Len()
}
