package sched

import (
	"slices"
	"time"

	"github.com/reprise-go/reprise/internal/clock"
	"github.com/reprise-go/reprise/jetstream/worker/internal/limit"
)

// Under shared limits a key starts only what its last sync has granted: permits for calls at
// one time, a span of the key's rate, and the breaker's probe. A worker gives back at once
// what it cannot use, and nothing tells it of what others give back, so it asks again.
//
// Thousands of keys can have a backlog on a shelf, and wait only for a slot. So they take turns
// to ask, and no more of them have a turn than could start soon.
const (
	maxSyncing = 64
	// A key that has too few permits asks again after a pause that doubles. One that has
	// enough looks every lookEvery for others that want some, and at the breaker.
	firstPause, longestPause, lookEvery = 4 * time.Millisecond, 64 * time.Millisecond, 200 * time.Millisecond
	// syncRest is the pause after a sync has failed.
	syncRest = 250 * time.Millisecond
	// reserveAhead is how much of its rate a key reserves at once. However late the
	// grant comes, it is good for leastWindow.
	reserveAhead, leastWindow = 100 * time.Millisecond, 10 * time.Millisecond
)

// share is a key's part in its shared limits.
type share struct {
	held, usable int
	// starts are reserved until windowEnd.
	starts    int
	windowEnd clock.Instant
	mayProbe  bool
	// until is when the grant ends, or 0 before the first. listed says that the shared state may have an entry of ours.
	until  clock.Instant
	listed bool

	verdicts []limit.Verdict
	// urgent says that one of those must be shared at once, and halted that nothing starts until then.
	urgent, halted bool

	// hasTurn says that the key may ask and start. awaitsTurn says that it is in the queue for that.
	hasTurn, awaitsTurn bool

	syncing bool
	// wanted is how many permits the last sync has asked for.
	wanted                     int
	pause                      time.Duration
	lookAt, renewAt, restUntil clock.Instant
}

func (sh *share) isIdle() bool { return !sh.syncing && !sh.listed && !sh.urgent }

// Sync is a request to the shared state of a key.
type Sync struct {
	Key string
	limit.Request
	lane *keyLane
}

func (l *keyLane) hasStarts(now clock.Instant) bool {
	return l.share.starts > 0 && l.pace.Next(now) < l.share.windowEnd
}

func (l *keyLane) hasPermit(r *limit.Rules, now clock.Instant) bool {
	sh := &l.share
	return sh.hasTurn && now < sh.until && !sh.halted && (!l.breaker.IsOpen() || sh.mayProbe) &&
		(r.Concurrency == 0 || l.running < sh.usable) && (r.Interval == 0 || l.hasStarts(now))
}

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
		starts := min(s.callsWaiting(l, now), int(max(reserveAhead/k.Interval, 1)))
		req.Waiting, req.Reserved = min(req.Waiting, starts), l.hasStarts(now)
		// What it reserves and cannot use is lost to all workers.
		if req.SlowCalls = l.lastCallTime == 0 || l.callTime > k.Interval; req.SlowCalls || s.awaitingTurn.Len() > 0 {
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

// planSync has a lane wait for a sync, now or at the time when it needs one.
func (s *Scheduler[M]) planSync(l *keyLane, now clock.Instant) {
	sh := &l.share
	if sh.listed && now < sh.until {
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
	if at = max(at, sh.restUntil); at > now {
		s.wake(l, at)
		return
	}
	sh.syncing = true
	s.unsynced.Push(l)
}

func (s *Scheduler[M]) syncDue(l *keyLane, now clock.Instant) clock.Instant {
	k, sh, req, at := &s.cfg.Keys, &l.share, s.requestOf(l, now), clock.Never
	if sh.listed {
		at = sh.renewAt
	}
	mayStart := (k.Concurrency == 0 || sh.usable > 0 && (!req.SlowCalls || sh.usable > l.running)) && (!l.breaker.IsOpen() || sh.mayProbe)
	switch {
	case sh.urgent, req.Keep < sh.held, sh.listed && req.Running+req.Waiting == 0:
		return now
	case req.Waiting == 0:
		return at // If its breaker is open, the lane wakes for the probe.
	case now >= sh.until, min(req.Running+req.Waiting, k.Concurrency) > sh.wanted, mayStart && req.Starts > 0:
		return now
	case req.Reserved && mayStart: // It has nothing to learn until it starts.
		return min(at, max(sh.lookAt, l.pace.Allows(&k.Rules)))
	}
	return min(at, sh.lookAt)
}

// giveTurns lets the next keys ask for grants, while few others are on their way to a slot.
func (s *Scheduler[M]) giveTurns(now clock.Instant) {
	onTheirWay := func() int {
		return s.unsynced.Len() + s.syncing + s.shelves.unread.Len() + s.shelves.reading + s.keys.ready[Shelf].Len()
	}
	for s.awaitingTurn.Len() > 0 && s.phase == working && onTheirWay() < max(min(s.cfg.Slots, maxSyncing), maxReading) {
		l := s.awaitingTurn.Pop()
		l.share.awaitsTurn, l.share.hasTurn = false, true
		s.advance(l, now)
	}
}

func (s *Scheduler[M]) nextSync(now clock.Instant) *Sync {
	l := s.unsynced.Pop()
	sync, sh := &Sync{Key: l.key, Request: s.requestOf(l, now), lane: l}, &l.share
	sync.Verdicts, sh.verdicts, sh.urgent = sh.verdicts, nil, false
	// What the request gives back must not be used meanwhile.
	sh.usable, sh.mayProbe = min(sh.usable, sync.Keep), sh.mayProbe && sync.Waiting > 0
	sh.wanted = min(sync.Running+sync.Waiting, s.cfg.Keys.Concurrency)
	return sync
}

// Synced answers a Sync with a grant, whose instants are those of this worker's clock.
func (s *Scheduler[M]) Synced(sync *Sync, g *limit.Grant, now clock.Instant) {
	l, sh := sync.lane, &sync.lane.share
	sh.syncing, sh.halted = false, sh.halted && sh.urgent
	sh.held, sh.usable, sh.listed, sh.until = g.Held, g.Usable, g.Listed, g.Until
	l.breaker, sh.mayProbe = g.Breaker, g.MayProbe && !l.probing && !sh.halted
	if g.Starts > 0 {
		sh.starts, l.pace = g.Starts, limit.Pace(g.From)
		sh.windowEnd = max(g.From.Add(time.Duration(g.Starts)*s.cfg.Keys.Interval), now.Add(leastWindow))
	}
	sh.renewAt, sh.lookAt = now.Add(max(g.Until.Sub(now)/3, firstPause)), now.Add(lookEvery)
	if g.Usable < sh.wanted || g.IsOpen() {
		sh.pause = min(max(2*sh.pause, firstPause), longestPause)
		sh.lookAt = now.Add(sh.pause)
	} else {
		sh.pause = 0
	}
	s.advance(l, now)
	s.offerSlots(now)
}

// NotSynced answers a Sync that has failed. The key keeps to what it was last granted.
func (s *Scheduler[M]) NotSynced(sync *Sync, now clock.Instant) {
	l, sh := sync.lane, &sync.lane.share
	sh.syncing, sh.restUntil, sh.renewAt = false, now.Add(syncRest), now
	sh.verdicts, sh.urgent, sh.listed = slices.Concat(sync.Verdicts, sh.verdicts), true, true
	if l.jobs+l.refs.Len() == 0 && now >= sh.until || s.phase >= stopped && l.running == 0 {
		l.share = share{restUntil: sh.restUntil, awaitsTurn: sh.awaitsTurn} // Its entry ends by itself.
	}
	s.advance(l, now)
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
