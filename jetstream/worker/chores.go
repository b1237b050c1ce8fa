package worker

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/internal/clock"
	"github.com/reprise-go/reprise/internal/receive"
	"github.com/reprise-go/reprise/internal/wait"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/internal/envelope"
	"github.com/reprise-go/reprise/jetstream/internal/retrystore"
	"github.com/reprise-go/reprise/jetstream/worker/internal/sched"
)

// electionTime is how long a stream may take to get a new leader.
const electionTime = 3 * time.Second

// answer tells the scheduler of a chore's result. It is called under the dispatcher's lock.
type answer func(s *sched.Scheduler[work], now clock.Instant)

// doChore makes one request of the retry stream for the scheduler.
func (r *run) doChore(c sched.Chore[work]) {
	var result answer
	switch c.Kind {
	case sched.Write:
		result = r.setAside(c.Job)
	case sched.Read:
		result = r.readBack(c.Job, c.Ref)
	case sched.Park:
		result = r.parkEarly(c.Job)
	case sched.Share:
		result = r.syncLimits(c.Sync)
	}
	r.dispatch.event(func(now clock.Instant) {
		r.dispatch.sched.ChoreEnded(c.Kind)
		result(r.dispatch.sched, now)
	})
}

// setAside moves a delivery that has not started to a shelf, with the attempts that it has had.
func (r *run) setAside(j job) answer {
	a := &attempt{work: j.Msg}
	ended := func(_ *sched.Scheduler[work], now clock.Instant) { r.dispatch.end(j, &a.end, now) }
	if a.lapsed() && a.comesBack() {
		return ended
	}
	err := a.identify(r.settling)
	if err == nil && (r.passSchedule(r.settling, a) || r.ackIfParked(r.settling, a)) {
		return ended
	}
	if err == nil {
		if a.kept != nil {
			a.end.due = a.kept.due
		}
		if err = r.shelve(a, r.uncalled(a)); err == nil {
			return ended
		}
	}
	r.reportShelves("takes no message that is set aside, so those wait in the consumer and can hold up other keys", err)
	return func(s *sched.Scheduler[work], now clock.Instant) { s.NotShelved(j, a.end.ref, now) }
}

// shelve stores a delivery's message on the worker's own shelf, and lets go of the delivery.
// If the write has failed and may have been stored all the same, it sets a.end.ref too.
func (r *run) shelve(a *attempt, record *envelope.Record) error {
	shelf, err := r.shelves.beginWrite(r.settling)
	if err != nil {
		return err
	}
	id := a.id()
	place := envelope.Place{Shelf: shelf.name, Key: a.keyToken(), Sequence: id.Sequence, Born: id.Born}
	write := func() error { return shelf.store.SetAside(r.settling, place, record) }
	if !record.Due.IsZero() {
		write = func() error { return shelf.store.Reshelve(r.settling, place, record, nil) }
	}
	// A write without an answer may have been stored, and the message would then run twice. So it is repeated.
	began := time.Now()
	for err = write(); jetstream.IsTransient(err) && time.Since(began) < electionTime && shelf.isHeld(); err = write() {
		if wait.Sleep(r.settling, startPause) != nil {
			break
		}
	}
	switch {
	case !shelf.isHeld(): // Its next owner may have listed it before this write.
		err = cmp.Or(err, errShelfLost)
	case err == nil:
		doubtful := r.release(a, ack.Ack) != nil // The delivery then comes again, as a second copy.
		a.end.how, a.end.ref, a.end.doubtful = shelved, shelf.refOf(place), doubtful
		return nil
	case jetstream.IsTransient(err):
		a.end.ref = shelf.refOf(place)
		return err
	}
	shelf.messages.Add(-1)
	return err
}

// readBack reads a message from its shelf.
func (r *run) readBack(j job, ref sched.Ref) answer {
	missing := func(s *sched.Scheduler[work], now clock.Instant) { s.Missing(j, now) }
	later := func(due clock.Instant) answer {
		return func(s *sched.Scheduler[work], now clock.Instant) { s.Shelved(j, ref, due, now) }
	}
	shelf := r.shelves.numbered(ref.Queue.Value().Shelf)
	if shelf == nil {
		return missing
	}
	asked := r.clock.Now()
	message, err := shelf.store.ReadBack(r.settling, shelf.placeOf(ref))
	switch {
	case errors.Is(err, jetstream.ErrMsgNotFound):
		shelf.messages.Add(-1)
		return missing
	case errors.Is(err, envelope.ErrUnknownVersion), errors.Is(err, envelope.ErrDamaged):
		r.problems.report(unreadableProblem(fmt.Sprintf("the message on %s", retriesOf(r.consumer).Aside(shelf.placeOf(ref))), shelf.store, err))
		return later(asked.Add(lookEvery))
	case err != nil:
		r.reportShelves("cannot be read, so what is set aside waits", err)
		return later(r.clock.Now().Add(startPause))
	}
	if left := message.Due.Sub(r.serverClock.At(r.clock.Time(asked))); left > 0 {
		return later(asked.Add(left))
	}
	a := &attempt{work: work{delivery: new(receive.Delivery), feed: &shelf.feed, shelved: message}}
	_ = r.findKey(r.settling, a) // It has nothing to load, and so cannot fail.
	return func(s *sched.Scheduler[work], now clock.Instant) { s.ReadBack(j, a.work, message.Size(), now) }
}

// keep has a message wait with this worker for its next call: on a shelf if it can, and
// otherwise in memory, under its lease. It returns whether the message is on a shelf.
func (r *run) keep(a *attempt, delay time.Duration) (onShelf bool) {
	record := r.called(a)
	record.Due = r.serverClock.At(a.failedAt).Add(min(delay, retrystore.LongestWait))
	a.end.due = r.clock.At(a.failedAt).Add(delay)

	var err error
	switch {
	case a.shelved != nil:
		shelf := a.feed.shelf
		r.spent.add(a.shelved.Sequence)
		if err = shelf.store.Reshelve(r.settling, a.shelved.Place, record, a.shelved); err == nil {
			a.end.how, a.end.ref = shelved, shelf.refOf(a.shelved.Place)
		}
	case r.cfg.setsAside() && r.dispatch.canSetAside() && a.feed.source != sched.Rescue && !r.isKeyless(a):
		err = r.shelve(a, record)
	}
	if a.end.how == shelved {
		return true
	}
	if err != nil {
		r.reportShelves("takes no message that must wait, so those wait in this worker's memory", err)
	}
	a.end.how, a.end.kept = kept, &keptMessage{Record: record, due: a.end.due}
	return false
}

func (r *run) reportShelves(what string, err error) { r.reportRequest(r.retryStreamProblem(what, err)) }

// reportRequest reports a request that has failed, unless the run has ended or the link is down.
func (r *run) reportRequest(p Problem) {
	if r.settling.Err() == nil && r.engine.Online() { // The connection reports its own outage.
		r.problems.report(p)
	}
}
