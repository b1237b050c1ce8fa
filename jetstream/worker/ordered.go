package worker

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/internal/clock"
	"github.com/reprise-go/reprise/internal/receive"
	"github.com/reprise-go/reprise/internal/wait"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/internal/envelope"
	"github.com/reprise-go/reprise/jetstream/internal/retrystore"
	"github.com/reprise-go/reprise/jetstream/worker/internal/sched"
	"github.com/reprise-go/reprise/msg"
)

// Of the runs of an ordered consumer, the one that owns the ordered shelf is active. The others
// stand by and pull nothing. One that loses the shelf stops, and Worker.Run begins another.

const (
	// A standby tries to claim every standbyPause, and repeats the checks of the start every standbyCheck.
	standbyPause, standbyCheck = 200 * time.Millisecond, 5 * time.Second
	// The pause between two counts of the unacked messages doubles from the first to the longest.
	firstCountPause, longestCountPause = 2 * time.Millisecond, 100 * time.Millisecond
	// What a dead worker has held is free after a lease. A wait that lasts so much longer is reported.
	reportAfterLease = 2 * time.Second
)

// errDeposed is the cause of the stop of a run that is no longer the active one.
var errDeposed = errors.New("worker: another worker may have become the active one")

// standBy starts, and waits until this run is the active one.
func (r *run) standBy(ctx context.Context) (*retryStream, *retrystore.Claim, error) {
	for {
		retries, err := r.start(ctx)
		if err != nil {
			return nil, nil, err
		}
		for began := time.Now(); time.Since(began) < standbyCheck; {
			claim, err := r.claimActive(ctx, retries.store)
			if err == nil || errors.Is(err, reprise.ErrPermission) {
				return retries, claim, err
			}
			standing := errors.Is(err, retrystore.ErrClaimed)
			if r.standby.Store(standing); !standing && ctx.Err() == nil {
				r.state.Store(new(fmt.Errorf("%w: it cannot tell whether another worker is active: %w", ErrNotRunning, err)))
				r.problems.report(r.retryStreamProblem("does not take the lease of the active worker, without which no order can be kept", err))
			}
			if err := wait.Sleep(ctx, standbyPause); err != nil {
				return nil, nil, err
			}
		}
	}
}

func (r *run) claimActive(ctx context.Context, store *retrystore.Store) (*retrystore.Claim, error) {
	if !r.engine.Online() { // Or the request would wait in the outbox.
		return nil, reprise.ErrDisconnected
	}
	ctx, cancel := context.WithTimeout(ctx, lookupTime)
	defer cancel()
	return store.Claim(ctx, envelope.OrderedShelf, r.id, r.claimLease())
}

// depose stops a run that has lost the ordered shelf. Its handlers get no grace.
func (r *run) depose() {
	r.dispatch.event(func(clock.Instant) { r.dispatch.sched.ActiveUntil(0) })
	r.stop(errDeposed)
	r.stopHandling(ack.ErrLeaseLost)
}

// keepOrder reads what is set aside, and from then on brings the scheduler into step with
// the consumer whenever it is not. Nothing starts before both are done.
func (r *run) keepOrder(ctx context.Context, active *shelf) {
	defer r.engine.EnterLoop()()
	if r.shelves.takeOver(ctx, active); !active.listed.Load() {
		return
	}
	// Workers of an earlier config, which are stopping or have died, may have set earlier messages aside.
	for began := time.Now(); !r.shelves.adopt(ctx, math.MaxInt); {
		if time.Since(began) > r.claimLease()+reportAfterLease {
			r.problems.report(orderProblem("other workers keep messages that they have set aside"))
		}
		if wait.Sleep(ctx, standbyPause) != nil {
			return
		}
	}
	var watching sync.WaitGroup
	defer watching.Wait()
	watching.Go(func() { r.shelves.watch(ctx) })

	for ticker := time.Tick(lookEvery); ctx.Err() == nil; {
		r.getInStep(ctx)
		select {
		case <-r.dispatch.doubted:
		case <-ctx.Done():
		case <-ticker:
			r.dispatch.event(r.dispatch.sched.CheckReplay)
			if r.dispatch.isQuiet() {
				_ = r.shelves.list(ctx, active) // A former active worker's last write may have come late.
			}
		}
	}
}

// getInStep returns when the run holds all of the consumer's unacked messages.
func (r *run) getInStep(ctx context.Context) {
	began := time.Now()
	for pause := firstCountPause; r.dispatch.isOutOfStep(); pause = min(2*pause, longestCountPause) {
		read := r.source.info.request()
		select {
		case <-read.done:
		case <-ctx.Done():
			return
		}
		if read.err == nil {
			overdue := time.Since(began) > read.info.Config.Lease(1)+reportAfterLease
			if missing := r.dispatch.countUnacked(read, overdue); missing > 0 && overdue {
				r.problems.report(orderProblem(fmt.Sprintf("%d of the consumer's messages are unacked elsewhere", missing)))
			}
		}
		if r.dispatch.isOutOfStep() && wait.Sleep(ctx, pause) != nil {
			return
		}
	}
}

func orderProblem(cause string) Problem {
	return Problem{
		Kind:   ProblemOrder,
		Detail: "no ordered message can start, since " + cause,
		Cure:   "stop the consumer's clients that are not ordered workers, and wait for the retries that they have NAKed",
	}
}

func (d *dispatcher) isOutOfStep() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.sched.OutOfStep()
}

// undo ends the work on deliveries that the consumer has forgotten. It needs the dispatcher's lock.
func (d *dispatcher) undo(forgotten []job) {
	for _, j := range forgotten {
		j.Msg.delivery.Undo()
	}
	d.slots.cancel(forgotten, ack.ErrLeaseLost)
}

// countUnacked compares the consumer's count of unacked messages with those of them that the
// run holds, and returns how many are elsewhere. overdue says that what was lost must have come again by now.
func (d *dispatcher) countUnacked(read *reading, overdue bool) (missing int) {
	info := read.info
	var repeats []*receive.Delivery
	d.event(func(now clock.Instant) {
		// After a reset to sequence 1, a server can go on reporting the ack floor from before it.
		// The messages that seem to be missing are then those in hand.
		floor := info.AckFloor.Stream
		if overdue {
			d.falseFloor = floor
		}
		if floor == d.falseFloor {
			floor = 0
		}
		held := make(map[uint64]bool) // A new leader can deliver again what is in hand.
		for j := range d.sched.Unacked() {
			delivery := j.Msg.delivery
			m := delivery.Metadata()
			switch {
			case delivery.Acked() || delivery.Lapsed():
			case j.Repeat:
				repeats = append(repeats, delivery)
			case read.counts(&m, delivery.Arrived(), floor):
				held[m.StreamSeq] = true
			}
		}
		missing = info.NumAckPending - len(held)
		d.sched.Counted(sched.Count{
			Held: len(held), Missing: missing, Asked: read.asked,
			LastDelivery: info.Delivered.Consumer, Position: info.Delivered.Stream, Pending: info.NumPending,
		}, now)
	})
	// The consumer counts the second copy of a finished message only if the first came from a shelf. Nothing
	// starts while the run is out of step, so the ack that settles that question cannot wait for its turn.
	if missing > 0 {
		for _, delivery := range repeats {
			_ = delivery.Send(ack.Ack, 0) // If this is lost, the lease brings the message again.
		}
	}
	return missing
}

// counts reports whether the info must count an unacked delivery. It may lack one that came
// later, and one below the ack floor, which the stream's limits have removed.
func (r *reading) counts(m *msg.Metadata, arrived clock.Instant, floor uint64) bool {
	return (arrived < r.asked || m.ConsumerSeq <= r.info.Delivered.Consumer) && m.StreamSeq > floor
}

// removesAnyMessage reports whether a stream, whose info may be nil, by itself removes other messages than its oldest.
func removesAnyMessage(stream *jetstream.StreamInfo) bool {
	return stream == nil || stream.Config.MaxMsgsPerSubject > 0 || stream.Config.AllowMsgTTL || stream.Config.AllowRollup
}
