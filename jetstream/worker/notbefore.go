package worker

import (
	"fmt"
	"time"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/internal/clock"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/internal/envelope"
	"github.com/reprise-go/reprise/jetstream/internal/retrystore"
	"github.com/reprise-go/reprise/jetstream/worker/internal/sched"
)

// holdIfEarly looks at the NotBefore of a delivery of the worker's own consumer. If that time is still to come, it
// makes the work a kept message without attempts, and returns when it is due. Otherwise it returns 0.
func (r *run) holdIfEarly(w *work, now clock.Instant) (due clock.Instant) {
	m := (*jetstream.Msg)(w.delivery)
	notBefore, _ := m.NotBefore() // checkNotBefore fails the attempt if it is malformed.
	if notBefore.IsZero() || m.Header().Get(scheduleHeader) != "" {
		return 0
	}
	delay := min(r.serverClock.Until(notBefore, r.clock.Time(now)), retrystore.LongestWait)
	if delay <= 0 || !notBefore.After(m.Metadata().Timestamp) {
		return 0
	}
	due = now.Add(delay)
	w.kept = &keptMessage{due: due, Record: &envelope.Record{
		Subject: m.Subject(), Header: m.Header(), Data: m.Data(), Origin: envelope.OriginOf(m.Metadata()),
		Key: w.keyLabel(), Due: r.serverClock.At(r.clock.Time(due)),
	}}
	return due
}

// parkEarly moves a message that has come before its NotBefore to the retry stream.
func (r *run) parkEarly(j job) storeOpResult {
	a := &attempt{work: j.Msg}
	ended := func(_ *sched.Scheduler[work], now clock.Instant) { r.dispatch.end(j, &a.end, now) }
	if a.lapsed() && a.comesBack() {
		return ended
	}
	err := r.prepareParking()
	if err == nil {
		err = r.parkRecord(a.kept.Record, time.Now(), r.delayLeft(&a.work))
	}
	if err == nil {
		_ = r.release(a, ack.Ack) // If this fails, the next delivery is parked in its place.
		return ended
	}
	r.reportRequest(Problem{
		Kind: ProblemNotBefore, Err: err,
		Detail: "messages with a NotBefore cannot be parked, so they wait in the consumer, where they hold MaxAckPending slots and the stream's limits or MaxDeliver can end them",
		Cure:   "use nats-server 2.12 or later, give the worker the permissions of ParkAfter, and check that the retry stream has a leader and room",
	})
	return func(s *sched.Scheduler[work], now clock.Instant) { s.NotParked(j, now) }
}

// checkNotBefore fails an attempt whose NotBefore is malformed. A replay is exempt, since an operator
// has asked to run it anyway.
func (a *attempt) checkNotBefore() (malformed error) {
	if a.result.Attempt.Replays > 0 || a.result.Err != nil {
		return nil
	}
	if _, malformed = a.view.NotBefore(); malformed != nil {
		a.result.Err = ack.Permanent(malformed)
	}
	return malformed
}

func malformedNotBeforeProblem(a *attempt, err error) Problem {
	return Problem{
		Kind: ProblemBadNotBefore, Err: err,
		Detail: fmt.Sprintf("message %d on %q has a NotBefore header that cannot be read, so it has failed", a.metadata.StreamSeq, a.view.Subject()),
		Cure:   "correct its publisher; a replay of its dead letter runs it at once",
	}
}

// age returns the time since the message was published, was replayed or reached its NotBefore, whichever
// is latest. now is on the server's clock.
func (a *attempt) age(now time.Time) time.Duration {
	age := now.Sub(a.born())
	if notBefore, _ := a.view.NotBefore(); !notBefore.IsZero() {
		return min(age, now.Sub(notBefore))
	}
	return age
}
