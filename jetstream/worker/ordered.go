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
	"github.com/reprise-go/reprise/jetstream/internal/recordstream"
	"github.com/reprise-go/reprise/jetstream/internal/retrystore"
	"github.com/reprise-go/reprise/jetstream/worker/internal/sched"
	"github.com/reprise-go/reprise/msg"
)

// Among the runs of an ordered consumer, the one that owns the ordered shelf is active. The others stand
// by, and pull nothing. A run that loses the shelf stops, and Worker.Run begins a new one.
//
// The active run is "in step" while it holds every message that the consumer counts as unacked. No
// message starts while it is out of step. internal/sched/order.go says why.

const (
	// A standby tries to claim the ordered shelf every standbyPause, and repeats the checks of the
	// start every standbyCheck.
	standbyPause, standbyCheck = 200 * time.Millisecond, 5 * time.Second
	// The pause between two counts of the unacked messages doubles from the first to the longest.
	firstCountPause, longestCountPause = 2 * time.Millisecond, 100 * time.Millisecond
	// The messages of a dead worker are free after one lease. If the wait for them lasts
	// reportAfterLease longer, it is reported.
	reportAfterLease = 2 * time.Second
)

// errNotActive is the cause of the stop of a run that has lost the ordered shelf.
var errNotActive = errors.New("worker: another worker may have become the active one")

// standBy makes the checks of the start, and waits until this run is the active one.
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
				r.problems.report(r.retryStreamProblem("could not store the lease that makes one ordered worker the active one, so this worker cannot start", err))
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

// deactivate stops a run that has lost the ordered shelf. Its handlers get no grace period.
func (r *run) deactivate() {
	r.dispatch.event(func(clock.Instant) { r.dispatch.sched.ActiveUntil(0) })
	r.stop(errNotActive)
	r.stopHandling(ack.ErrLeaseLost)
}

// keepOrder takes over all messages that are set aside. From then on it brings the run back in step
// whenever it is out of step. No message starts before both are done.
func (r *run) keepOrder(ctx context.Context, active *shelf) {
	defer r.engine.EnterLoop()()
	if r.shelves.takeOver(ctx, active); !active.listed.Load() {
		return
	}
	// Workers of an earlier config, which are stopping or have died, may have set earlier messages aside.
	for began := time.Now(); !r.shelves.adopt(ctx, math.MaxInt); {
		if time.Since(began) > r.claimLease()+reportAfterLease {
			r.problems.report(orderProblem("other workers still own messages that they have set aside"))
		}
		if wait.Sleep(ctx, standbyPause) != nil {
			return
		}
	}
	var watching sync.WaitGroup
	defer watching.Wait()
	watching.Go(func() { r.shelves.watch(ctx) })

	for ticker := time.Tick(recheckEvery); ctx.Err() == nil; {
		r.getInStep(ctx)
		select {
		case <-r.dispatch.outOfStep:
		case <-ctx.Done():
		case <-ticker:
			r.dispatch.event(r.dispatch.sched.CheckPosition)
			if r.dispatch.holdsNothing() {
				_ = r.shelves.list(ctx, active) // A former active worker's last write may have come late.
			}
		}
	}
}

// getInStep counts the consumer's unacked messages again and again, until the run holds all of them.
func (r *run) getInStep(ctx context.Context) {
	began := time.Now()
	for pause := firstCountPause; r.dispatch.isOutOfStep(); pause = min(2*pause, longestCountPause) {
		read := r.consumerFeed.info.request()
		select {
		case <-read.done:
		case <-ctx.Done():
			return
		}
		// A former leader knows nothing of the latest deliveries, so it counts too few.
		if read.err == nil && !recordstream.MayBeDeposed(read.info.Cluster) {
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

// countUnacked compares the consumer's count of unacked messages with those that the run holds, and
// returns how many are elsewhere. overdue says that the wait has outlasted a lease, so that lost
// deliveries should have come again.
func (d *dispatcher) countUnacked(read *infoRead, overdue bool) (missing int) {
	info := read.info
	var duplicates []*receive.Delivery
	d.event(func(now clock.Instant) {
		// After a reset to sequence 1, a server can go on reporting the ack floor from before the reset.
		// Messages that the run holds then lie below the floor, and seem to be missing. So once the wait
		// is overdue, that floor is ignored.
		floor := info.AckFloor.Stream
		if overdue {
			d.falseFloor = floor
		}
		if floor == d.falseFloor {
			floor = 0
		}
		held := make(map[uint64]bool) // By stream sequence, since a new leader can redeliver a message that the run holds.
		for j := range d.sched.Unacked() {
			delivery := j.Msg.delivery
			m := delivery.Metadata()
			switch {
			case delivery.Acked() || delivery.Lapsed():
			case j.Duplicate:
				duplicates = append(duplicates, delivery)
			case read.mustCount(&m, delivery.Arrived(), floor):
				held[m.StreamSeq] = true
			}
		}
		missing = info.NumAckPending - len(held)
		d.sched.Counted(sched.Count{
			Held: len(held), Missing: missing, Asked: read.asked,
			LastDelivery: info.Delivered.Consumer, Position: info.Delivered.Stream, Pending: info.NumPending,
		}, now)
	})
	// A duplicate of a finished message counts as unacked only if the first copy came from a shelf,
	// which is not known here. Acking it removes the doubt. That cannot wait until the duplicate starts,
	// since nothing starts while the run is out of step.
	if missing > 0 {
		for _, delivery := range duplicates {
			_ = delivery.Send(ack.Ack, 0) // If this is lost, the lease brings the message again.
		}
	}
	return missing
}

// mustCount reports whether the info's count of unacked messages must include a delivery. It may lack a delivery
// that was made after the request, and one at or below the ack floor, which the stream's limits have removed.
func (r *infoRead) mustCount(m *msg.Metadata, arrived clock.Instant, floor uint64) bool {
	return (arrived < r.asked || m.ConsumerSeq <= r.info.Delivered.Consumer) && m.StreamSeq > floor
}

// removesOutOfOrder reports whether a stream can, by itself, remove a message while it keeps older ones.
// If stream is nil, that is assumed.
func removesOutOfOrder(stream *jetstream.StreamInfo) bool {
	return stream == nil || stream.Config.MaxMsgsPerSubject > 0 || stream.Config.AllowMsgTTL || stream.Config.AllowRollup
}
