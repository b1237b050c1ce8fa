package sched

import (
	"slices"
	"time"

	"github.com/reprise-go/reprise/internal/clock"
	"github.com/reprise-go/reprise/jetstream/worker/internal/limit"
)

// Under shared limits, a key starts only what its last sync has granted. A sync is one update of the
// key's record in the retry stream. It can grant permits for concurrent calls, a number of starts of the
// key's rate, and the breaker's probe. A worker gives back at once what it cannot use. Nothing tells it
// when other workers give something back, so it polls.
//
// Thousands of keys can have a backlog on a shelf and be waiting only for a slot. Such keys take turns
// to sync, and no more of them have a turn than could start soon.
const (
	maxSyncing = 64
	// A key that has too few permits syncs again after a pause that doubles from firstPause to longestPause. A key
	// that has enough syncs every lookEvery, to see whether other workers want permits or have opened the breaker.
	firstPause, longestPause, lookEvery = 4 * time.Millisecond, 64 * time.Millisecond, 200 * time.Millisecond
	// syncBackoff is the pause after a sync has failed.
	syncBackoff = 250 * time.Millisecond
	// reserveAhead is the span of its rate that a key reserves at once. However late a grant arrives,
	// its starts can be used for at least leastWindow.
	reserveAhead, leastWindow = 100 * time.Millisecond, 10 * time.Millisecond
	// Nothing starts during the two round trips of the next sync. So a key of a distant server
	// reserves more: the span of this many round trips.
	reserveRoundTrips = 8
	// rivalMemory is how long a key remembers that another worker has reserved starts.
	rivalMemory = 5 * time.Second
)

// share is what this worker has been granted of a key's shared limits, and the state of its syncs.
type share struct {
	held, usable int
	// starts is how many reserved starts are left. They expire at windowEnd.
	starts    int
	windowEnd clock.Instant
	mayProbe  bool
	// next is the NextAfter of the last grant. Until rivalUntil, other workers are taken to want starts too.
	next, rivalUntil clock.Instant
	// until is when the grant ends, or 0 before the first grant. hasEntry says that the shared state may
	// have an entry for this worker.
	until    clock.Instant
	hasEntry bool

	// verdicts are those that the next sync will report.
	verdicts []limit.Verdict
	// urgent says that the next sync must be at once. halted says that nothing starts until it is answered.
	urgent, halted bool

	// hasTurn says that the key may sync and start. awaitsTurn says that it is in Scheduler.awaitingTurn.
	hasTurn, awaitsTurn bool

	syncing bool
	// wanted is how many permits the last sync has asked for.
	wanted                        int
	pause                         time.Duration
	lookAt, renewAt, backoffUntil clock.Instant
}

func (sh *share) isIdle() bool { return !sh.syncing && !sh.hasEntry && !sh.urgent }

// Sync is a request to the shared state of a key.
type Sync struct {
	Key string
	limit.Request
	lane  *keyLane
	asked clock.Instant
}

func (l *keyLane) hasStarts(now clock.Instant) bool {
	return l.share.starts > 0 && l.rate.Next(now) < l.share.windowEnd
}

func (l *keyLane) hasPermit(r *limit.Rules, now clock.Instant) bool {
	sh := &l.share
	return sh.hasTurn && now < sh.until && !sh.halted && (!l.breaker.IsOpen() || sh.mayProbe) &&
		(r.Concurrency == 0 || l.running < sh.usable) && (r.Interval == 0 || l.hasStarts(now))
}

// awaitsStarts reports whether a lane is asking for starts of a shared rate. They expire, so its
// next message must be at hand when they arrive.
func (s *Scheduler[M]) awaitsStarts(l *keyLane) bool {
	return s.cfg.Keys.Interval > 0 && l.share.hasTurn
}

// noteVerdict keeps a verdict for the next sync. Of consecutive successes it keeps only the first.
func (l *keyLane) noteVerdict(v *limit.Verdict) {
	sh := &l.share
	sh.halted = sh.halted || v.Probe || v.Result == limit.Failed
	sh.urgent = sh.urgent || sh.halted || v.Result == limit.Succeeded && l.breaker.Failures > 0
	again := len(sh.verdicts) > 0 && sh.verdicts[len(sh.verdicts)-1].Result == limit.Succeeded
	if v.Probe || v.Result == limit.Failed || v.Result == limit.Succeeded && !again {
		sh.verdicts = append(sh.verdicts, *v)
	}
}

// requestOf returns what a lane would ask for now, without its verdicts.
func (s *Scheduler[M]) requestOf(l *keyLane, now clock.Instant) limit.Request {
	k := &s.cfg.Keys
	req := limit.Request{Running: l.running, Probing: l.probing}
	if l.share.hasTurn && (s.phase < stopped && l.breaker.OpenUntil <= now || s.phase == stopped && len(l.waiting) > 0) {
		req.Waiting = min(s.callsWaiting(l, now), max(s.cfg.Slots-l.running, 1))
		if s.awaitingTurn.Len() > 0 {
			req.Waiting = min(req.Waiting, 1)
		}
	}
	if k.Interval > 0 && req.Waiting > 0 {
		req.Lead = s.roundTrip.estimate
		starts := min(s.callsWaiting(l, now), int(max(max(reserveAhead, s.reserveSpan())/k.Interval, 1)))
		req.Waiting, req.Reserved = min(req.Waiting, starts), l.hasStarts(now)
		// Starts that a worker reserves and cannot use are lost to the other workers. If there
		// are none, that costs less than a sync for each start, unless a call outlasts a sync.
		slow := k.Interval
		if now >= l.share.rivalUntil {
			slow = max(slow, 3*req.Lead)
		}
		if req.SlowCalls = l.lastCallTime == 0 || l.callTime > slow; req.SlowCalls || s.awaitingTurn.Len() > 0 {
			starts = min(req.Waiting, max(s.freeSlots(), 1), s.cfg.Slots-l.running)
		}
		if !req.Reserved {
			req.Starts = starts
		}
	}
	if k.Concurrency > 0 {
		req.Keep = max(l.running, min(l.share.usable, l.running+req.Waiting))
	}
	return req
}

// planSync queues a lane for a sync if it needs one now, and otherwise sets a timer for when it will.
func (s *Scheduler[M]) planSync(l *keyLane, now clock.Instant) {
	sh := &l.share
	if sh.hasEntry && now < sh.until {
		s.wake(l, sh.until)
	}
	if !sh.hasTurn && l.backlog() > 0 {
		if e := s.first(l); e != nil && e.source != Shelf {
			sh.hasTurn = true // Deliveries are few, and must not wait.
		} else if !sh.awaitsTurn {
			sh.awaitsTurn = true
			s.awaitingTurn.Push(l)
		}
	}
	if sh.syncing {
		return
	}
	at := s.syncDue(l, now)
	if at = max(at, sh.backoffUntil); at > now {
		s.wake(l, at)
		return
	}
	sh.syncing = true
	s.unsynced.Push(l)
}

// syncDue returns when a lane needs its next sync.
func (s *Scheduler[M]) syncDue(l *keyLane, now clock.Instant) clock.Instant {
	k, sh, req, at := &s.cfg.Keys, &l.share, s.requestOf(l, now), clock.Never
	if sh.hasEntry {
		at = sh.renewAt
	}
	mayStart := (k.Concurrency == 0 || sh.usable > 0 && (!req.SlowCalls || sh.usable > l.running)) && (!l.breaker.IsOpen() || sh.mayProbe)
	switch {
	case sh.urgent, req.Keep < sh.held, sh.hasEntry && req.Running+req.Waiting == 0:
		return now
	case req.Waiting == 0:
		return at // If its breaker is open, the lane wakes for the probe.
	case now >= sh.until, min(req.Running+req.Waiting, k.Concurrency) > sh.wanted, mayStart && req.Starts > 0:
		return now
	case req.Reserved && mayStart: // A sync would tell it nothing new before its reserved start.
		return min(at, max(sh.lookAt, l.rate.Allows(&k.Rules)))
	}
	return min(at, sh.lookAt)
}

// giveTurns lets more keys sync, as long as few others are syncing, reading back or waiting for a slot.
func (s *Scheduler[M]) giveTurns(now clock.Instant) {
	onTheirWay := func() int {
		return s.unsynced.Len() + s.syncing + s.shelves.unread.Len() + s.shelves.reading + s.keys.ready[Shelf].Len()
	}
	for s.awaitingTurn.Len() > 0 && s.phase == working && onTheirWay() < max(min(s.cfg.Slots, maxSyncing), maxReading) {
		l := s.awaitingTurn.Pop()
		l.share.awaitsTurn, l.share.hasTurn = false, true
		s.updateLane(l, now)
	}
}

func (s *Scheduler[M]) nextSync(now clock.Instant) *Sync {
	l := s.unsynced.Pop()
	sync, sh := &Sync{Key: l.key, Request: s.requestOf(l, now), lane: l, asked: now}, &l.share
	sync.Verdicts, sh.verdicts, sh.urgent = sh.verdicts, nil, false
	// What the request gives back must not be used meanwhile.
	sh.usable, sh.mayProbe = min(sh.usable, sync.Keep), sh.mayProbe && sync.Waiting > 0
	sh.wanted = min(sync.Running+sync.Waiting, s.cfg.Keys.Concurrency)
	if sync.Starts > 0 {
		s.expectStarts(now.Add(s.reserveSpan()))
	}
	return sync
}

// Synced answers a Sync with a grant, whose instants are those of this worker's clock.
func (s *Scheduler[M]) Synced(sync *Sync, g *limit.Grant, now clock.Instant) {
	l, sh := sync.lane, &sync.lane.share
	s.NoteRoundTrip(now.Sub(sync.asked) / 2)
	sh.syncing, sh.halted = false, sh.halted && sh.urgent
	sh.held, sh.usable, sh.hasEntry, sh.until = g.Held, g.Usable, g.HasEntry, g.Until
	l.breaker, sh.mayProbe = g.Breaker, g.MayProbe && !l.probing && !sh.halted
	if g.NextBefore != 0 && g.NextBefore != sh.next {
		sh.rivalUntil = now.Add(rivalMemory)
	}
	if sh.next = g.NextAfter; g.Starts > 0 {
		sh.starts, l.rate = g.Starts, limit.RateState(g.From)
		sh.windowEnd = max(g.From.Add(time.Duration(g.Starts)*s.cfg.Keys.Interval), now.Add(leastWindow))
		s.expectStarts(sh.windowEnd)
	}
	sh.renewAt, sh.lookAt = now.Add(max(g.Until.Sub(now)/3, firstPause)), now.Add(lookEvery)
	if g.Usable < sh.wanted || g.IsOpen() {
		sh.pause = min(max(2*sh.pause, firstPause), longestPause)
		sh.lookAt = now.Add(sh.pause)
	} else {
		sh.pause = 0
	}
	s.updateLane(l, now)
	s.offerSlots(now)
}

// NotSynced answers a Sync that has failed. The key keeps to what it was last granted.
func (s *Scheduler[M]) NotSynced(sync *Sync, now clock.Instant) {
	l, sh := sync.lane, &sync.lane.share
	sh.syncing, sh.backoffUntil, sh.renewAt = false, now.Add(syncBackoff), now
	sh.verdicts, sh.urgent, sh.hasEntry = slices.Concat(sync.Verdicts, sh.verdicts), true, true
	if l.jobs+l.refs.Len() == 0 && now >= sh.until || s.phase >= stopped && l.running == 0 {
		l.share = share{backoffUntil: sh.backoffUntil, awaitsTurn: sh.awaitsTurn} // Give up. The worker's entry expires by itself.
	}
	s.updateLane(l, now)
}

// endLapsedCalls ends the calls of a key whose permits may have gone to another worker.
func (s *Scheduler[M]) endLapsedCalls(l *keyLane, now clock.Instant, p *Plan[M]) {
	if sh := &l.share; sh.held > 0 && now >= sh.until {
		sh.held, sh.usable = 0, 0
		for id := range int32(len(s.entries)) {
			if e := &s.entries[id]; e.lane == l && e.state == running {
				p.Lapsed = append(p.Lapsed, s.job(id))
			}
		}
	}
}
