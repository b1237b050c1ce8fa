package worker

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/worker/internal/sched"
)

const (
	// factsTime bounds the wait for a recent info of the consumer, without which a failure can still be settled.
	factsTime = time.Second
	// expiryMargin is how long before the stream's MaxAge a retry must be due, to be sure of its delivery.
	expiryMargin = 500 * time.Millisecond
)

// examineFailure fills in a.failure from the attempt's error and the backoff policy. cause is
// that of the slot's context.
func (w *Worker) examineFailure(a *attempt, cause error) {
	f, try := &a.failure, ack.Attempt{N: a.result.Attempt.N, Err: a.result.Err}
	f.stopped, f.leaseLost = errors.Is(cause, ErrStopped), errors.Is(cause, ack.ErrLeaseLost)
	f.unrouted = w.lacksRoute(a) && errors.Is(try.Err, ErrNoRoute)
	if f.snoozed = f.unrouted || ack.IsSnooze(try.Err); f.unrouted && a.earlier != nil {
		try.N += a.earlier.Snoozes
	}
	kind, asked := ack.Decide(ack.Schedule{}, try)
	if f.permanent, f.askedDelay = kind == ack.Term, asked; f.permanent && a.route.cfg.givesUp() {
		return
	}
	delayBy := func(p ack.Policy) {
		if _, f.delay = ack.Decide(p, try); f.permanent {
			f.delay = max(p.Delay(try), 0)
		}
	}
	if w.catchPanic(a, func() { delayBy(a.route.cfg.Backoff) }) != nil {
		delayBy(ack.DefaultPolicy())
	}
}

// needsFacts reports whether the consumer's info is too old for a decision. If a MaxDeliver has been set
// since, a NAK could be the end of the message.
func (r *run) needsFacts(a *attempt) bool {
	info := a.feed.info
	return info != nil && info.last.Load().err == nil && r.clock.Now().Sub(info.answeredAt()) > sched.ControlLife
}

// gatherFacts collects what decide needs to know of a failed attempt. It may wait for the server.
func (r *run) gatherFacts(a *attempt) facts {
	if r.needsFacts(a) && !a.failure.leaseLost {
		ctx, cancel := context.WithTimeout(r.requestCtx, factsTime)
		_ = a.feed.info.read(ctx) // Without an answer, the last info serves.
		cancel()
	}
	f := facts{failure: a.failure, attempt: a.result.Attempt.N, atMaxDeliver: !a.comesBack(), staysHere: r.staysHere(a)}
	f.leaseLost = f.leaseLost || a.lapsed()
	if f.unrouted { // Under MaxAckPending 1, the next message must not overtake it.
		f.canPark = r.consumer.CachedInfo().Config.MaxAckPending != 1 && r.prepareParking() == nil
	} else {
		f.canPark = r.canPark() && r.dispatch.canSetAside()
	}
	f.age = a.age(r.serverClock.At(time.Now()))
	if f.expires = r.expiresWithin(a, f.delay); f.stopped && !r.expiresWithin(a, f.askedDelay) {
		f.expires = false // A hand-back does not use the policy's delay.
	}
	if (f.delay <= r.cfg.ParkAfter && r.cfg.ParkAfter > 0 || r.cfg.Key != nil || f.snoozed) && a.feed.flow != nil {
		info := a.feed.info.good.Load().info
		f.ackPendingLow = ackPendingUse{
			limit: info.Config.MaxAckPending, ownWaiting: a.feed.flow.Waiting(),
			elsewhere: info.NumAckPending - r.dispatch.inHand(), redelivered: info.NumRedelivered,
		}.isLow() || a.feed.source == sched.Due && info.Config.MaxAckPending == 1 // Retries have no order to keep.
	}
	return f
}

// staysHere reports whether a message must wait for its next call with this worker, because it is from a
// shelf or must stay ahead of the later messages of its key.
func (r *run) staysHere(a *attempt) bool {
	return a.shelved != nil || r.keys.Ordered && a.feed.source != sched.Rescue
}

// expiresWithin reports whether the stream would remove the message during a delay.
func (r *run) expiresWithin(a *attempt, delay time.Duration) bool {
	if a.record != nil {
		return false
	}
	life := lifetime(r.stream.last.Load(), a.view.Header().Get("Nats-TTL"))
	if life <= 0 {
		return false
	}
	age := max(r.serverClock.At(time.Now()).Sub(a.born()), 0)
	return delay > life-age-min(expiryMargin, life/10)
}

// lifetime returns how long a stream keeps a message with this Nats-TTL, or 0 for ever. stream may be nil.
func lifetime(stream *jetstream.StreamInfo, ttl string) time.Duration {
	var maxAge time.Duration
	if stream != nil {
		if maxAge = stream.Config.MaxAge; !stream.Config.AllowMsgTTL {
			return maxAge
		}
	}
	if strings.EqualFold(ttl, "never") {
		return 0
	}
	own, err := time.ParseDuration(ttl)
	if err != nil {
		own, _ = time.ParseDuration(ttl + "s") // A bare number counts seconds.
	}
	if own <= 0 || maxAge > 0 && maxAge < own {
		return maxAge
	}
	return own
}
