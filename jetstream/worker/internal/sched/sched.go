// Package sched decides what a worker may start, and when. It is the one gate for every
// source of work, so no source can bypass a pause, a pin, a limit or a stop.
//
// It does no I/O and reads no clock. Its driver tells it of events (events.go), and asks it
// what to start (start.go), how much to pull (demand.go), what to ask of the retry stream
// (chore.go) and what else is due (plan.go).
//
// With keys, each key that has work has a lane (keys.go). What waits there is set aside
// (aside.go) and read back (readback.go), in order if need be (order.go), within limits that
// may be shared with other workers (share.go). A lane's jobs may start together (batch.go, stall.go).
// A delivery that comes before its time is parked (early.go). An operator can see which keys are
// held up (held.go), and change that (steer.go).
//
// It is not safe for concurrent use.
package sched

import (
	"time"

	"github.com/reprise-go/reprise/internal/clock"
	"github.com/reprise-go/reprise/internal/queue"
)

// Source is where a job comes from.
type Source uint8

const (
	// Consumer is the worker's own consumer. The server applies the consumer's controls to it.
	Consumer Source = iota
	// Due is the consumer of the retry stream, of whose deliveries those controls know nothing.
	Due
	// Rescue is an overdue retry that was read from the retry stream. Nothing is pulled for it.
	Rescue
	// Shelf is a message that was set aside. It is read when its key has room, and has no lease of its own.
	Shelf
	// Sources is the number of sources.
	Sources
)

// Config is what does not change during a run.
type Config struct {
	// Slots is how many jobs may run at once.
	Slots int
	// Prefetch is how many jobs of the Consumer may be requested or queued. With 0 the driver
	// sets that for each source, and the scheduler hands back what then waits for too long.
	// With less, nothing is pulled beyond the free slots.
	Prefetch int
	Keys     Keys
}

// Control is the state of the consumer's controls, as read from its info.
type Control struct {
	// PausedUntil is the end of a pause, or 0.
	PausedUntil clock.Instant
	// MaxRunning is the consumer's MaxAckPending, or 0 or less for no limit.
	MaxRunning int
	// Full says that all of those are taken, and that messages wait behind them.
	Full bool
	// Standby says that the consumer would not serve this worker, which must then leave
	// retries to others. Displaced says that it has pinned another.
	Standby, Displaced bool
	// CanStore says that a job can be moved to the retry stream with its true count of attempts.
	CanStore bool
	// AttemptsLimited says that a needless delivery would bring a message nearer to its last attempt.
	AttemptsLimited bool
	// Lease is that of a first delivery.
	Lease time.Duration
	// RemovesAny says that the stream can remove a message that is in hand, and keep older ones.
	RemovesAny bool
}

// patience is how long a job that was prefetched on a guess may wait for a slot.
func (c *Control) patience() time.Duration { return min(c.Lease/4, 2*time.Second) }

// Job names a delivery from its arrival until it is settled. M is the driver's type for it.
type Job[M comparable] struct {
	Msg M
	// Solo says that no other solo job runs at the same time.
	Solo bool
	// Repeat says that it is a second copy of the ordered message that has just been finished.
	Repeat bool
	// IsHalf says that it is the first of a batch that follows from a Split.
	IsHalf bool
	// Probe counts the probes of its key's open breaker, this one included, or is 0.
	Probe int32
	id    int32
}

type state uint8

const (
	unused state = iota
	queued
	running
	settling  // It has left its slot, and its fate is being carried out.
	returning // It is being handed back.
	asleep    // It waits for its time.
	writing   // It is being set aside.
	parking   // It is early, and is being parked.
	reading   // It is being read back, and has no message yet.
)

type entry[M comparable] struct {
	msg     M
	arrived clock.Instant
	size    int
	source  Source
	state   state
	// last says that the server would not deliver it again.
	last bool
	// spare says that it was prefetched on a guess, beyond the free slots.
	spare bool
	// unstorable says that the retry stream has refused it.
	unstorable bool
	solo       bool
	due        clock.Instant
	// early says that it has arrived before it was due, and has not started since.
	early bool
	// follows says that it runs in the slot of the first job of its batch.
	follows bool
	isHalf  bool
	// outdated says that an operator has changed its message on a shelf since it was read, or while it was written.
	outdated bool
	// undone says that it is a delivery which the Consumer has forgotten, and makes again.
	// straggles says that it has been at work since before the Consumer went back to its message.
	undone, straggles bool

	// lane is nil unless the job has a key.
	lane      *keyLane
	id        ID
	rank      uint64
	ref       Ref // Of a job from a shelf.
	startedAt clock.Instant
	probe     int
}

type phase uint8

const (
	working  phase = iota
	stopping       // Pulls may still be open, and would bring back what is handed back.
	stopped
	aborted
)

// Jobs without a key wait in lanes, which take turns for the slots: one for each source, and one
// for solo jobs. The keys whose first job is of a source take turns within that source's turn.
const soloLane, lanes = int(Sources), int(Sources) + 1

// Scheduler holds the jobs of one run.
type Scheduler[M comparable] struct {
	cfg     Config
	phase   phase
	control Control
	// controlAt is when control was read, and deliveredAt when the Consumer last delivered. arrivedAt is when any source did.
	controlAt, deliveredAt, arrivedAt clock.Instant
	// endedAt is when a job last ended. backlogged says that the Consumer had more after its last delivery.
	endedAt    clock.Instant
	backlogged bool
	// unreadable says that the last attempt to read the controls has failed.
	unreadable bool

	entries []entry[M]
	free    []int32
	lanes   [lanes]queue.Queue[int32]
	turn    int // The lane that is asked first.
	sources [Sources]demand

	keys    keyLanes
	shelves shelving
	parks   parks
	// batch has the jobs of the one that has started last.
	batch    []int32
	order    consumerOrder
	replay   replay
	sleepers queue.Heap[clock.Instant, sleeper]
	// unsynced has the lanes that need a sync, and awaitingTurn those that may not ask yet. syncing counts the syncs under way.
	unsynced, awaitingTurn queue.Queue[*keyLane]
	syncing                int

	held, running, settling, sleeping int
	settlingBytes, sleepingBytes      int
	soloRunning                       bool

	// renewAt is when leases need attention, and reviewAt when queued jobs may have to be handed back.
	renewAt, reviewAt clock.Instant
}

// New returns a scheduler that goes by the controls as they were read at the given instant.
func New[M comparable](cfg Config, c Control, now clock.Instant) *Scheduler[M] {
	s := &Scheduler[M]{cfg: cfg, renewAt: clock.Never, reviewAt: clock.Never}
	s.sources[Consumer].prefetch = max(cfg.Prefetch, 0)
	s.keys.byKey, s.keys.idle, s.shelves.reviewAt = make(map[string]*keyLane), newIdleKeys(), clock.Never
	s.Doubt(now)
	s.ControlRead(c, now)
	return s
}

// Held returns the number of jobs that have arrived and are not settled.
func (s *Scheduler[M]) Held() int { return s.held }

// Running returns the number of jobs that have a slot.
func (s *Scheduler[M]) Running() int { return s.running }

// DeliveredAt returns when the Consumer last delivered, or 0.
func (s *Scheduler[M]) DeliveredAt() clock.Instant { return s.deliveredAt }

// Done reports whether the run has stopped, and holds nothing.
func (s *Scheduler[M]) Done() bool {
	return s.phase == aborted || s.phase == stopped && s.held+s.syncing+s.unsynced.Len() == 0
}

// Sleeping returns the number of jobs that wait in memory for their time.
func (s *Scheduler[M]) Sleeping() int { return s.sleeping }

// Control returns the controls as they were last read.
func (s *Scheduler[M]) Control() Control { return s.control }

// entryOf returns nil for a job that has been settled.
func (s *Scheduler[M]) entryOf(j Job[M]) *entry[M] {
	if e := &s.entries[j.id]; e.state != unused && e.msg == j.Msg {
		return e
	}
	return nil
}

func (s *Scheduler[M]) job(id int32) Job[M] {
	e := &s.entries[id]
	repeat := s.cfg.Keys.Ordered && e.lane.order.finished == e.id
	return Job[M]{Msg: e.msg, Solo: e.solo, Repeat: repeat, IsHalf: e.isHalf, Probe: int32(e.probe), id: id}
}

func (s *Scheduler[M]) add(e entry[M]) int32 {
	s.countJob(&e, 1)
	if last := len(s.free) - 1; last >= 0 {
		id := s.free[last]
		s.free, s.entries[id] = s.free[:last], e
		return id
	}
	s.entries = append(s.entries, e)
	return int32(len(s.entries) - 1)
}

func (s *Scheduler[M]) remove(id int32) {
	s.move(id, unused)
	s.countJob(&s.entries[id], -1)
	s.entries[id] = entry[M]{}
	s.free = append(s.free, id)
}

func (s *Scheduler[M]) countJob(e *entry[M], n int) {
	if s.held += n; e.lane != nil {
		e.lane.jobs += n
	}
	if e.source == Shelf {
		s.shelves.messages += n
	}
}

// move changes a job's state, and keeps the counts. Whoever moves a job without a key out of
// queued takes it out of its lane. Whoever moves one with a key advances its lane.
func (s *Scheduler[M]) move(id int32, to state) {
	e := &s.entries[id]
	from := e.state
	if to != running && to != settling {
		s.endStraggling(e)
	}
	s.count(e, -1)
	e.state = to
	s.count(e, 1)
	switch {
	case e.lane != nil:
		if in := s.waitsInLane(to); in != s.waitsInLane(from) {
			s.line(id, in)
		}
	case to != queued:
	case e.solo:
		s.lanes[soloLane].Push(id)
	default:
		s.lanes[e.source].Push(id)
	}
}

func (s *Scheduler[M]) waitsInLane(st state) bool {
	return st == queued || st == writing || st == reading || st == asleep && s.cfg.Keys.Ordered
}

func (s *Scheduler[M]) count(e *entry[M], n int) {
	switch l := e.lane; e.state {
	case writing:
		s.shelves.messages += n
		fallthrough
	case queued, reading:
		d := &s.sources[e.source]
		if d.queued, d.queuedBytes = d.queued+n, d.queuedBytes+n*e.size; e.state != queued {
			l.moving += n
		}
	case running:
		if e.follows {
			e.follows = n > 0
			return
		}
		if s.running += n; e.solo {
			s.soloRunning = n > 0
		}
		if l != nil {
			if l.running += n; e.probe > 0 {
				l.probing, e.probe = false, 0
			}
		}
	case settling:
		s.settling, s.settlingBytes = s.settling+n, s.settlingBytes+n*e.size
		if l != nil {
			l.settling += n
		}
	case asleep, parking:
		s.sleeping, s.sleepingBytes = s.sleeping+n, s.sleepingBytes+n*e.size
	case unused, returning:
	}
}

// keepWaiting offers each job that is queued or asleep to keep, which moves those that it does not keep.
func (s *Scheduler[M]) keepWaiting(now clock.Instant, keep func(id int32) bool) {
	for i := range s.lanes {
		lane := &s.lanes[i]
		for range lane.Len() {
			if id := lane.Pop(); keep(id) {
				lane.Push(id)
			}
		}
	}
	for id := range int32(len(s.entries)) {
		e := &s.entries[id]
		if l := e.lane; (e.state == asleep || e.state == queued && l != nil) && !keep(id) {
			s.advance(l, now)
		}
	}
}
