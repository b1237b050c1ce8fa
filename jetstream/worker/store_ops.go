package worker

import (
	"cmp"
	"context"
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

// storeOpResult tells the scheduler how a StoreOp has ended. It is called under the dispatcher's lock.
type storeOpResult func(s *sched.Scheduler[work], now clock.Instant)

// doStoreOp carries out an operation on the retry stream that the scheduler has asked for.
func (r *run) doStoreOp(op sched.StoreOp[work]) {
	var result storeOpResult
	switch op.Kind {
	case sched.Write:
		result = r.setAside(op.Job)
	case sched.Read:
		result = r.readBack(op.Job, op.Ref)
	case sched.Park:
		result = r.parkEarly(op.Job)
	case sched.SyncLimits:
		result = r.syncLimits(op.Sync)
	}
	r.dispatch.event(func(now clock.Instant) {
		r.dispatch.sched.StoreOpEnded(op.Kind)
		result(r.dispatch.sched, now)
	})
}

// setAside moves a delivery that has not started to a shelf, with its count of attempts so far.
func (r *run) setAside(j job) storeOpResult {
	a := &attempt{work: j.Msg}
	ended := func(_ *sched.Scheduler[work], now clock.Instant) { r.dispatch.end(j, &a.end, now) }
	if a.lapsed() && a.comesBack() {
		return ended
	}
	err := a.identify(r.requestCtx)
	if err == nil && (r.skipSchedule(r.requestCtx, a) || r.ackIfParked(r.requestCtx, a)) {
		return ended
	}
	if err == nil {
		if a.kept != nil {
			a.end.due = a.kept.due
		}
		if err = r.shelve(a, r.recordBeforeCall(a)); err == nil {
			return ended
		}
	}
	r.reportRetryStream("could not store a message that waits for its key, so such messages stay in the consumer and can hold up other keys", err)
	return func(s *sched.Scheduler[work], now clock.Instant) { s.NotShelved(j, a.end.ref, now) }
}

// shelve stores a delivery's message on the run's write shelf, and acks the delivery. It sets a.end.ref
// if it succeeds, and also if it fails but the message may have been stored.
func (r *run) shelve(a *attempt, record *envelope.Record) error {
	shelf, err := r.shelves.beginWrite(r.requestCtx)
	if err != nil {
		return err
	}
	id := a.id()
	place := envelope.Place{Shelf: shelf.name, Key: a.keyToken(), Sequence: id.Sequence, Born: id.Born}
	write := func() error { return shelf.store.SetAside(r.requestCtx, place, record) }
	if !record.Due.IsZero() {
		write = func() error { return shelf.store.Reshelve(r.requestCtx, place, record, nil) }
	}
	switch err = shelf.repeatWrite(r.requestCtx, write); {
	case !shelf.isHeld(): // The shelf's next owner may have listed it before this write.
		err = cmp.Or(err, errShelfLost)
	case err == nil:
		ackUncertain := r.release(a, ack.Ack) != nil // If the ack is lost, the delivery comes again as a second copy.
		a.end.how, a.end.ref, a.end.ackUncertain = endShelved, shelf.refOf(place), ackUncertain
		return nil
	case jetstream.IsTransient(err):
		a.end.ref = shelf.refOf(place)
		return err
	}
	shelf.messages.Add(-1)
	return err
}

// repeatWrite calls write until its result is final, for at most electionTime and while the shelf is held.
// Two results are not final:
//   - A transient error. The write may have been stored, and the message would then run twice.
//   - jetstream.ErrMsgNotFound. Another copy of the message had its place, and has been finished since.
//     That can happen after a reset of the consumer, and the place is free now.
func (s *shelf) repeatWrite(ctx context.Context, write func() error) error {
	for began := time.Now(); ; {
		err := write()
		final := !jetstream.IsTransient(err) && !errors.Is(err, jetstream.ErrMsgNotFound)
		if final || time.Since(began) >= electionTime || !s.isHeld() || wait.Sleep(ctx, startPause) != nil {
			return err
		}
	}
}

// readBack reads a message from its shelf. One that is not due, or cannot be read, stays there for a later read.
func (r *run) readBack(j job, ref sched.Ref) storeOpResult {
	missing := func(s *sched.Scheduler[work], now clock.Instant) { s.Missing(j, now) }
	later := func(due clock.Instant) storeOpResult {
		return func(s *sched.Scheduler[work], now clock.Instant) { s.Shelved(j, ref, due, now) }
	}
	shelf := r.shelves.numbered(ref.Queue.Value().Shelf)
	if shelf == nil {
		return missing
	}
	asked := r.clock.Now()
	message, err := shelf.store.ReadBack(r.requestCtx, shelf.placeOf(ref))
	switch {
	case errors.Is(err, jetstream.ErrMsgNotFound):
		shelf.messages.Add(-1)
		return missing
	case errors.Is(err, envelope.ErrUnknownVersion), errors.Is(err, envelope.ErrDamaged):
		r.problems.report(unreadableProblem(fmt.Sprintf("the message on %s", retriesOf(r.consumer).Aside(shelf.placeOf(ref))), shelf.store, err))
		return later(asked.Add(recheckEvery))
	case err != nil:
		r.reportRetryStream("cannot be read, so the messages that are set aside there wait", err)
		return later(r.clock.Now().Add(startPause))
	}
	if left := r.serverClock.Until(message.Due, r.clock.Time(asked)); left > 0 {
		return later(asked.Add(left))
	}
	a := &attempt{work: work{delivery: new(receive.Delivery), feed: &shelf.feed, shelved: message}}
	_ = r.findKey(r.requestCtx, a) // The record is loaded already, so this cannot fail.
	return func(s *sched.Scheduler[work], now clock.Instant) { s.ReadBack(j, a.work, message.Size(), now) }
}

// keep has a message wait with this worker for its next call: on a shelf if possible, and otherwise in
// memory, under its lease. It reports whether the message is on a shelf.
func (r *run) keep(a *attempt, delay time.Duration) (onShelf bool) {
	record := r.recordAfterCall(a)
	record.Due = r.serverClock.At(a.failedAt).Add(min(delay, retrystore.LongestWait))
	// The server's clock is known only within a round trip. A read before the later bound would be in vain.
	a.end.due = r.clock.At(a.failedAt).Add(max(delay, r.serverClock.Until(record.Due, a.failedAt)))

	var err error
	switch {
	case a.shelved != nil:
		shelf := a.feed.shelf
		r.handled.add(a.shelved.Sequence)
		if err = shelf.store.Reshelve(r.requestCtx, a.shelved.Place, record, a.shelved); err == nil {
			a.end.how, a.end.ref = endShelved, shelf.refOf(a.shelved.Place)
		}
	case r.cfg.setsAside() && r.dispatch.canSetAside() && a.feed.source != sched.Rescue && !r.isKeyless(a):
		err = r.shelve(a, record)
	}
	if a.end.how == endShelved {
		return true
	}
	if err != nil {
		r.reportRetryStream("could not store a message until its next attempt, so such messages wait in this worker's memory", err)
	}
	a.end.how, a.end.kept = endKept, &keptMessage{Record: record, due: a.end.due}
	return false
}

func (r *run) reportRetryStream(what string, err error) {
	r.reportRequest(r.retryStreamProblem(what, err))
}

// reportRequest reports a request that has failed, unless the run has ended or the link is down.
func (r *run) reportRequest(p Problem) {
	if r.requestCtx.Err() == nil && r.engine.Online() { // The connection reports its own outage.
		r.problems.report(p)
	}
}
