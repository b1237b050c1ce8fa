package sched

import (
	"slices"
	"strings"
	"time"

	"github.com/reprise-go/reprise/internal/clock"
	"github.com/reprise-go/reprise/internal/queue"
	"github.com/reprise-go/reprise/jetstream/worker/internal/limit"
)

// Keys says how the jobs of one key are limited.
type Keys struct {
	// Distinct says that the worker has a Key function. Otherwise all jobs have the same key.
	Distinct bool
	limit.Rules
	// Shared says that the rules hold across workers. It is never set with Ordered, which has one active worker.
	Shared  bool
	Ordered bool
	Batch   Batching
}

// InUse reports whether deliveries wait in the lanes of their keys.
func (k *Keys) InUse() bool { return k.Distinct || k.Ordered || k.Any() || k.Batch.Size > 0 }

// keyLane is the state of one key. It exists only while the key has work.
type keyLane struct {
	key string
	// waiting has the jobs in memory that have not started, sorted by rank. A job that is being written to a shelf
	// or read from one keeps its place there. refs has the messages that are only on a shelf, also by rank.
	waiting []int32
	refs    queue.Heap[uint64, Ref]
	// jobs counts all of the lane's jobs in memory. Of those in waiting, readBack counts the ones from a
	// shelf, and moving the ones that are being written or read.
	jobs, readBack, moving, running, settling int

	// gathersFrom is when the first job of the next batch arrived, or gatheringOver.
	gathersFrom clock.Instant
	splits      []split

	rate    limit.RateState
	breaker limit.Breaker
	// failure is the verdict on the last call that has counted against the breaker, or nil.
	failure *limit.Verdict
	probing bool
	paused  bool
	share   share
	order   keyOrder

	// callTime is the shorter of the key's last two calls, so that a single stall of the process does not count.
	callTime, lastCallTime time.Duration
	// movedAt is when a call last began or ended, or when the lane last ceased to be empty. reviewedAt
	// is when reviewLanes last looked at the lane.
	movedAt, reviewedAt clock.Instant

	// countedFor is the source among whose countedLanes this lane is, or nil.
	countedFor *demand
	// These say which of the scheduler's lists hold the lane. A lane is never searched for in a list, nor removed
	// from the middle: one that no longer belongs there is dropped when it reaches the front.
	inReady, inUnread, inSolo bool
	timers                    int
	wakeAt                    clock.Instant
	retired                   bool
}

func (l *keyLane) backlog() int { return len(l.waiting) + l.refs.Len() }

// Up to maxPooledLanes retired lanes are kept for reuse, if their waiting lists have no more
// capacity than maxPooledLen.
const maxPooledLanes, maxPooledLen = 4096, 64

// keyLanes are the lanes of all keys, and the lists in which they wait for their turn.
type keyLanes struct {
	byKey map[string]*keyLane
	// ready has the lanes whose first job needs only a slot, by that job's source.
	ready [Sources]queue.Queue[*keyLane]
	// behindSolo has the lanes whose first job is solo, and waits for the solo job that is running.
	behindSolo []*keyLane
	timers     queue.Heap[clock.Instant, *keyLane]
	pool       []*keyLane
	idle       idleKeys
	paused     map[string]bool
	// arrivals is the counter that gives jobs their ranks, unless they are ordered.
	arrivals uint64
}

// laneOf returns the lane of a key, which it creates if need be. The caller must add to the lane,
// and then call updateLane.
func (s *Scheduler[M]) laneOf(key string, now clock.Instant) *keyLane {
	if !s.cfg.Keys.Distinct && s.cfg.Keys.InUse() {
		key = "" // Messages that an earlier config has set aside under their keys share the one lane.
	}
	l := s.keys.byKey[key]
	if l == nil {
		if last := len(s.keys.pool) - 1; last >= 0 {
			l, s.keys.pool = s.keys.pool[last], s.keys.pool[:last]
		} else {
			l = new(keyLane)
		}
		// The key is cloned because it may be a substring of a message, which it would keep alive.
		*l = keyLane{key: strings.Clone(key), waiting: l.waiting, wakeAt: clock.Never, paused: s.keys.paused[key]}
		s.keys.idle.recall(l, now)
		s.keys.byKey[l.key] = l
	}
	if l.backlog() == 0 {
		l.movedAt, l.gathersFrom, l.rate = now, now, l.rate.From(now)
	}
	return l
}

// retire removes a lane that has no work. The lane is reused only if no list still holds it.
func (s *Scheduler[M]) retire(l *keyLane, now clock.Instant) {
	s.keys.idle.remember(l, &s.cfg.Keys, now)
	delete(s.keys.byKey, l.key)
	if l.retired = true; !l.inReady && !l.inUnread && !l.inSolo && !l.share.awaitsTurn && l.timers == 0 && len(s.keys.pool) < maxPooledLanes && cap(l.waiting) <= maxPooledLen {
		s.keys.pool = append(s.keys.pool, l)
	}
}

// nextRank returns the place in its lane of a message that joins it now.
func (s *Scheduler[M]) nextRank(id ID) uint64 {
	if s.cfg.Keys.Ordered {
		return id.Sequence
	}
	s.keys.arrivals++
	return s.keys.arrivals
}

// setInLane puts a job into its lane's waiting list, or takes it out. Of two copies of a message, the
// one from a shelf goes first, since it knows more of the message's history.
func (s *Scheduler[M]) setInLane(id int32, in bool) {
	e, step := &s.entries[id], 1
	switch l := e.lane; {
	case in:
		i := len(l.waiting)
		for ; i > 0; i-- {
			if ahead := s.entries[l.waiting[i-1]].rank; ahead < e.rank || ahead == e.rank && e.source != Shelf {
				break
			}
		}
		l.waiting = slices.Insert(l.waiting, i, id)
	case l.waiting[0] == id && len(l.waiting) > maxPooledLen: // Shifting the list would take quadratic time for a batch.
		l.waiting, step = l.waiting[1:], -1
	default:
		i := slices.Index(l.waiting, id)
		l.waiting, step = slices.Delete(l.waiting, i, i+1), -1
	}
	if e.source == Shelf {
		e.lane.readBack += step
	}
}

// first returns the job that is next in a lane, or nil if there is none or it is still on a shelf.
func (s *Scheduler[M]) first(l *keyLane) *entry[M] {
	if len(l.waiting) == 0 {
		return nil
	}
	e := &s.entries[l.waiting[0]]
	if l.refs.Len() > 0 {
		if rank, _ := l.refs.First(); rank <= e.rank {
			return nil
		}
	}
	return e
}

// gate is what a key's limits say of its next start.
type gate struct {
	// at is the earliest instant of that start. blocked says that the start must also wait for an event,
	// such as the end of a call or a permit.
	at      clock.Instant
	blocked bool
}

func (g gate) isOpen(now clock.Instant) bool { return !g.blocked && g.at <= now }

func (s *Scheduler[M]) gateOf(l *keyLane, now clock.Instant) (g gate) {
	k := &s.cfg.Keys
	g.at, g.blocked = max(l.breaker.OpenUntil, s.gathersUntil(l)), l.probing || k.Concurrency > 0 && l.running >= k.Concurrency
	if k.Interval > 0 {
		g.at = max(g.at, l.rate.Allows(&k.Rules))
	}
	switch {
	case l.paused:
		g.at = clock.Never
	case k.Ordered:
		g.at, g.blocked = max(g.at, s.firstDue(l)), g.blocked || l.running+l.settling > 0 || s.awaitsConsumer(l)
	case k.Shared:
		g.blocked = g.blocked || !l.hasPermit(&k.Rules, now)
	}
	return g
}

// isReady reports whether the first job of a lane needs only a slot.
func (s *Scheduler[M]) isReady(l *keyLane, g gate, now clock.Instant) bool {
	e := s.first(l)
	return e != nil && e.state == queued && g.isOpen(now) && (!e.solo || !s.soloRunning) && s.hasBatch(l, now)
}

// updateLane must follow each change of a lane. It puts the lane into the lists that it now belongs in,
// or retires it. l may be nil.
func (s *Scheduler[M]) updateLane(l *keyLane, now clock.Instant) {
	if l == nil || l.retired {
		return
	}
	if s.cfg.Keys.Shared {
		s.planSync(l, now)
	}
	if l.backlog() == 0 {
		if l.uncountLane(); l.jobs == 0 && l.share.isIdle() {
			s.retire(l, now)
		}
		return
	}
	g := s.gateOf(l, now)
	s.reset.awaited = s.reset.awaited || s.awaitsConsumer(l)
	s.planReadBack(l, g, now)
	switch e := s.first(l); {
	case s.isReady(l, g, now):
		if !l.inReady {
			l.inReady = true
			s.keys.ready[e.source].Push(l)
		}
		if s.batches() {
			s.countLane(l, e.source)
		}
		return
	case g.at > now:
		s.wake(l, g.at)
	case e != nil && e.solo && s.soloRunning && !l.inSolo:
		l.inSolo, s.keys.behindSolo = true, append(s.keys.behindSolo, l)
	}
	if !s.cfg.Keys.Shared || l.share.until != 0 || l.paused { // A lane that awaits its first grant is not known to be held up.
		l.uncountLane()
	}
}

func (l *keyLane) uncountLane() {
	if l.countedFor != nil {
		l.countedFor.countedLanes--
		l.countedFor = nil
	}
}

// wake sets a timer that updates the lane, no later than at.
func (s *Scheduler[M]) wake(l *keyLane, at clock.Instant) {
	if at < l.wakeAt {
		l.wakeAt = at
		l.timers++
		s.keys.timers.Push(at, l)
	}
}

func (s *Scheduler[M]) fireTimers(now clock.Instant, p *Plan[M]) {
	for timers := &s.keys.timers; firstOf(timers) <= now; {
		at, l := timers.Pop()
		if l.timers--; at == l.wakeAt && !l.retired {
			l.wakeAt = clock.Never
			s.endLapsedCalls(l, now, p)
			s.updateLane(l, now)
		}
	}
}

func firstOf[T any](timers *queue.Heap[clock.Instant, T]) clock.Instant {
	if timers.Len() == 0 {
		return clock.Never
	}
	at, _ := timers.First()
	return at
}

// dropStaleReady removes lanes that are no longer ready from the front of each ready list. It first
// updates the lanes that waited for a solo job, if that has ended.
func (s *Scheduler[M]) dropStaleReady(now clock.Instant) {
	if len(s.keys.behindSolo) > 0 && !s.soloRunning {
		for _, l := range s.keys.behindSolo {
			l.inSolo = false
			s.updateLane(l, now)
		}
		s.keys.behindSolo = nil
	}
	for source := range Sources {
		for ready := &s.keys.ready[source]; ready.Len() > 0; {
			l := *ready.At(0)
			if s.isReady(l, s.gateOf(l, now), now) && s.first(l).source == source {
				break
			}
			ready.Pop().inReady = false
			s.updateLane(l, now)
			s.offerSlots(now)
		}
	}
}

// startKeyed starts the first job of the next ready lane, which then goes to the back of the list.
func (s *Scheduler[M]) startKeyed(source Source, now clock.Instant) int32 {
	l, k := s.keys.ready[source].Pop(), &s.cfg.Keys
	id := l.waiting[0]
	s.move(id, running)
	e := &s.entries[id]
	l.inReady, l.movedAt, e.startedAt = false, now, now
	if l.uncountLane(); s.batches() {
		s.startFollowers(l, id, now)
	}
	l.share.hasTurn = s.awaitingTurn.Len() == 0
	if k.Interval > 0 {
		l.rate = l.rate.After(&k.Rules, now)
		l.share.starts = max(l.share.starts-1, 0)
		if l.backlog() > 0 {
			s.expectStarts(now.Add(s.reserveSpan()))
		}
	}
	if l.breaker.IsOpen() {
		l.probing, l.share.mayProbe, e.probe = true, false, l.breaker.Probes+1
	}
	s.updateLane(l, now)
	return id
}

// Called takes the verdict on a running job whose handler has returned. It must come before the job
// leaves its slot. It reports whether the key's breaker has changed. A shared breaker never changes
// here, but in the next sync.
func (s *Scheduler[M]) Called(j Job[M], v *limit.Verdict, now clock.Instant) (changed bool) {
	e, k := s.entryOf(j), &s.cfg.Keys
	if e == nil || e.lane == nil {
		return false
	}
	l, took := e.lane, now.Sub(e.startedAt)
	l.callTime, l.lastCallTime, l.movedAt = min(took, l.lastCallTime), took, now
	if v.Result == limit.Failed {
		l.failure = &limit.Verdict{Key: strings.Clone(v.Key), Err: v.Err} // The key may be a substring of a message.
	}
	switch v.Probe = e.probe > 0; {
	case k.Failures == 0:
		return false
	case k.Shared:
		l.noteVerdict(v)
		return false
	}
	return l.breaker.Record(&k.Rules, v, now)
}
