// Package sched decides what a worker may start, and when. Work from every source passes through it, so
// no source can bypass a pause, a pin, a limit or a stop.
//
// A [Scheduler] does no I/O, reads no clock, and is not safe for concurrent use. Its driver, the dispatcher of
// package worker, tells it of events (events.go). The driver then asks it what to start (start.go), how much to
// pull (demand.go), what to request of the retry stream (store_ops.go), and what to renew or hand back (plan.go).
//
// # Terms
//
//   - A job is a message in the worker's memory, from its arrival to its end.
//   - A slot is room for one call of the handler.
//   - The controls are the consumer's pause, priority group and MaxAckPending.
//   - A lane is a queue of jobs. Lanes take turns for the slots. With keys, each key that has work has a
//     lane, and a job's rank is its place there (keys.go).
//   - A lane's gate is what the key's limits say about its next start.
//   - A shelf is a part of the retry stream that one worker owns. A message that would wait long for its key is
//     set aside there (aside.go) and read back later (readback.go). A ref stands for it in memory.
//   - A job sleeps while it waits in memory for its due time (sleep.go).
//   - A solo job is suspected of killing its process. Only one such job runs at a time.
//
// # Other files
//
//   - order.go and reset.go keep the order within a key.
//   - share.go has the limits that are shared with other workers.
//   - batch.go and stall.go group jobs into batches.
//   - early.go parks a delivery that comes before its NotBefore.
//   - held_keys.go shows an operator which keys are held up, and operator.go takes an operator's changes.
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
	// Due is the consumer of the retry stream. The server does not apply the Consumer's controls to
	// it, so the scheduler does.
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
	// Prefetch is how many jobs of the Consumer may be requested or queued. With 0, the driver sets that
	// number for each source through SetPrefetch, and the scheduler hands back prefetched jobs that wait
	// too long. With a negative value, nothing is pulled beyond the free slots.
	Prefetch int
	Keys     Keys
}

// Control is the state of the consumer's controls, as read from its info.
type Control struct {
	// PausedUntil is the end of a pause, or 0.
	PausedUntil clock.Instant
	// MaxAckPending is the consumer's, or 0 or less for no limit. It also limits the running jobs.
	MaxAckPending int
	// Full says that MaxAckPending is reached, and that more messages wait to be delivered.
	Full bool
	// Standby says that the consumer's priority group would not serve this worker, which must then leave
	// retries to others. Displaced says that the group has pinned another worker.
	Standby, Displaced bool
	// CanStore says that a job can be moved to the retry stream with its true count of attempts.
	CanStore bool
	// AttemptsLimited says that a needless delivery would bring a message nearer to its last attempt.
	AttemptsLimited bool
	// Lease is how long the server waits for the ack of a first delivery.
	Lease time.Duration
	// RemovesOutOfOrder says that the stream can remove a message by itself while it keeps older ones.
	RemovesOutOfOrder bool
}

// maxPrefetchWait is how long a speculative job may wait for a slot before it is handed back.
func (c *Control) maxPrefetchWait() time.Duration { return min(c.Lease/4, 2*time.Second) }

// Job is the driver's handle on a job. M is the driver's type for a message.
type Job[M comparable] struct {
	Msg M
	// Solo says that no other solo job runs at the same time.
	Solo bool
	// Duplicate says that the job is a second copy of the message that its ordered key has just finished.
	Duplicate bool
	// IsHalf says that the job is the first of a batch that a Split has made smaller.
	IsHalf bool
	// Probe is 0 unless the job is the probe of an open breaker. It is 1 for the first probe, and one
	// more after each that has failed.
	Probe int32
	id    int32
}

type state uint8

const (
	unused state = iota
	queued
	running
	settling  // It has left its slot, and is being acked, parked or otherwise settled.
	returning // It is being handed back.
	asleep    // It waits for its time.
	writing   // It is being set aside.
	parking   // It is early, and is being parked.
	reading   // It is being read back, and has no message yet.
)

// entry is the scheduler's state of one job.
type entry[M comparable] struct {
	msg     M
	arrived clock.Instant
	size    int
	source  Source
	state   state
	// atMaxDeliver says that the server would not deliver the message again.
	atMaxDeliver bool
	// redelivered says that the server has delivered the message before. See setAsideRedeliveries, which clears it.
	redelivered bool
	// speculative says that the automatic prefetch brought the job, and no free slot asked for it.
	speculative bool
	// unstorable says that the retry stream has refused it.
	unstorable bool
	solo       bool
	due        clock.Instant
	// early says that it has arrived before it was due, and has not started since.
	early bool
	// follows says that it runs in the slot of the first job of its batch.
	follows bool
	isHalf  bool
	// outdated says that an operator has changed the message on its shelf after it was read, or
	// while it was being written.
	outdated bool
	// undone says that the Consumer has forgotten this delivery in a reset, and will deliver the message
	// again. predatesReset says that the job is one of resetState.preResetJobs.
	undone, predatesReset bool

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
	stopping       // Pulls may still be open, so a job that was handed back now could come straight back.
	stopped
	aborted
)

// Jobs without a key wait in lanes that take turns for the slots: one lane for each source, and one for
// solo jobs. A key's lane takes part in the turn of the source that its first job came from.
const soloLane, lanes = int(Sources), int(Sources) + 1

// Scheduler holds the jobs of one run.
type Scheduler[M comparable] struct {
	cfg     Config
	phase   phase
	control Control
	// controlAt is when the controls were read. deliveredAt is when the Consumer last delivered, and
	// arrivedAt when any source did.
	controlAt, deliveredAt, arrivedAt clock.Instant
	// endedAt is when a job last ended. backlogged says that the Consumer had more messages
	// after its last delivery.
	endedAt    clock.Instant
	backlogged bool
	// unreadable says that the last attempt to read the controls has failed.
	unreadable bool

	// entries has the jobs, indexed by their ids. free has the ids that are unused.
	entries []entry[M]
	free    []int32
	lanes   [lanes]queue.Queue[int32]
	turn    int // The lane that is asked first.
	sources [Sources]demand

	keys    keyLanes
	shelves shelving
	parks   parks
	// batch has the jobs of the batch that started last.
	batch    []int32
	order    consumerOrder
	reset    resetState
	sleepers queue.Heap[clock.Instant, sleeper]
	// unsynced has the lanes that need a sync of their shared limits, and awaitingTurn those that may
	// not ask for one yet. syncing counts the syncs under way.
	unsynced, awaitingTurn queue.Queue[*keyLane]
	syncing                int
	roundTrip              roundTrip
	// Until startsExpectedUntil, the controls are kept fresh for the starts of a rate. See expectStarts.
	startsExpectedUntil clock.Instant

	inHand, running, settling, sleeping int
	settlingBytes, sleepingBytes        int
	soloRunning                         bool

	// renewAt is when leases need attention, and reviewAt when queued jobs may have to be handed back.
	renewAt, reviewAt clock.Instant
}

// New returns a scheduler that goes by the controls as they were read at the given instant.
func New[M comparable](cfg Config, c Control, now clock.Instant) *Scheduler[M] {
	s := &Scheduler[M]{cfg: cfg, renewAt: clock.Never, reviewAt: clock.Never}
	s.sources[Consumer].prefetch = max(cfg.Prefetch, 0)
	s.keys.byKey, s.keys.idle, s.shelves.reviewAt = make(map[string]*keyLane), newIdleKeys(), clock.Never
	s.MarkOutOfStep(now)
	s.ControlRead(c, now)
	return s
}

// InHand returns the number of jobs that have arrived and have not ended.
func (s *Scheduler[M]) InHand() int { return s.inHand }

// Running returns the number of jobs that have a slot.
func (s *Scheduler[M]) Running() int { return s.running }

// DeliveredAt returns when the Consumer last delivered, or 0.
func (s *Scheduler[M]) DeliveredAt() clock.Instant { return s.deliveredAt }

// Done reports whether the run has stopped, and holds nothing.
func (s *Scheduler[M]) Done() bool {
	return s.phase == aborted || s.phase == stopped && s.inHand+s.syncing+s.unsynced.Len() == 0
}

// Sleeping returns the number of jobs that wait in memory for their time.
func (s *Scheduler[M]) Sleeping() int { return s.sleeping }

// Control returns the controls as they were last read.
func (s *Scheduler[M]) Control() Control { return s.control }

// entryOf returns nil for a job that has ended.
func (s *Scheduler[M]) entryOf(j Job[M]) *entry[M] {
	if e := &s.entries[j.id]; e.state != unused && e.msg == j.Msg {
		return e
	}
	return nil
}

func (s *Scheduler[M]) job(id int32) Job[M] {
	e := &s.entries[id]
	duplicate := s.cfg.Keys.Ordered && e.lane.order.finished == e.id
	return Job[M]{Msg: e.msg, Solo: e.solo, Duplicate: duplicate, IsHalf: e.isHalf, Probe: int32(e.probe), id: id}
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
	if s.inHand += n; e.lane != nil {
		e.lane.jobs += n
	}
	if e.source == Shelf {
		s.shelves.messages += n
	}
}

// move changes a job's state, and keeps the counts up to date. If a job without a key leaves the state queued, the
// caller must take it out of its lane. If the job has a key, the caller must call updateLane.
func (s *Scheduler[M]) move(id int32, to state) {
	e := &s.entries[id]
	from := e.state
	if to != running && to != settling {
		s.clearPreReset(e)
	}
	s.count(e, -1)
	e.state = to
	s.count(e, 1)
	switch {
	case e.lane != nil:
		if in := s.waitsInLane(to); in != s.waitsInLane(from) {
			s.setInLane(id, in)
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

// count adds n, which is 1 or -1, to the counts of the job's state.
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

// filterWaiting calls keep for each job that is queued or asleep. If keep returns false, it must have
// moved or removed the job.
func (s *Scheduler[M]) filterWaiting(now clock.Instant, keep func(id int32) bool) {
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
			s.updateLane(l, now)
		}
	}
}
