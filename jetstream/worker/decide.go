package worker

import "time"

// failure is what a failed attempt's error, the backoff policy and the slot's context say about it.
type failure struct {
	permanent, snoozed bool
	// unrouted says that the mux has no route for the message. snoozed is then set too.
	unrouted bool
	// batchPanic says that the failure is a panic of a batch, which another message may have caused.
	batchPanic bool
	// delay is the time until the next attempt. askedDelay is the same if the error has asked for
	// that delay, and 0 if not.
	delay, askedDelay time.Duration
	// stopped and leaseLost say why the handler's context has ended, if it has.
	stopped, leaseLost bool
}

// facts are all that the decision about a failed attempt depends on, apart from the config.
type facts struct {
	failure
	attempt int
	// age counts from the publish, the NotBefore or the replay.
	age time.Duration
	// atMaxDeliver says that the server would not deliver the message again.
	atMaxDeliver bool
	// expires says that the stream's MaxAge, or the message's TTL, would remove the message before its retry.
	expires bool
	// ackPendingLow says that retries are on their way to filling the consumer's MaxAckPending.
	ackPendingLow bool
	// canPark says that the retry stream takes schedules. staysHere says that the message is ordered or
	// from a shelf, and so must wait with this worker.
	canPark, staysHere bool
}

// action is a way to settle a failed attempt.
type action uint8

const (
	// abandon sends nothing, since the message may be another worker's by now.
	abandon action = iota + 1
	// handBack returns the message at a stop, without the policy's delay.
	handBack
	// retry NAKs the message with its delay.
	retry
	// park stores the message in the retry stream, as a schedule.
	park
	// keep has the message wait with this worker, on a shelf or in memory.
	keep
	deadLetter
	drop
)

// decision is what becomes of a message after a failed attempt.
type decision struct {
	action action
	delay  time.Duration
	// fallback is the action to take if a park fails.
	fallback action
}

// shortSnooze is the longest snooze that is spent in memory by preference. A parked message can be 250 ms late.
const shortSnooze = time.Second

// decide returns what becomes of a message after a failed attempt. It does no I/O, and calls
// none of the user's code.
func decide(cfg *Config, f *facts) decision {
	giveUp := drop
	if cfg.DeadLetter != nil {
		giveUp = deadLetter
	}
	exhausted := cfg.MaxAttempts > 0 && f.attempt >= cfg.MaxAttempts && !f.snoozed || cfg.MaxAge > 0 && f.delay > cfg.MaxAge-max(f.age, 0)
	// A doomed message would not come back after a NAK.
	doomed := f.atMaxDeliver || f.expires
	switch {
	case f.leaseLost && !f.atMaxDeliver:
		return decision{action: abandon}
	case f.unrouted:
		return decideUnrouted(cfg, f)
	case f.stopped && !doomed && !f.snoozed:
		return decision{action: handBack, delay: f.askedDelay} // The stop is the likely cause of the failure, so no backoff applies.
	case cfg.givesUp() && (f.permanent || exhausted) && !f.batchPanic:
		return decision{action: giveUp}
	case f.staysHere:
		return decision{action: keep, delay: f.delay}
	case f.snoozed && f.canPark && (f.delay > shortSnooze || cfg.Key == nil && (f.ackPendingLow || doomed)):
		return decision{action: park, delay: f.delay, fallback: keep}
	case f.snoozed, cfg.Key != nil && cfg.ParkAfter == 0 && (f.ackPendingLow || doomed):
		return decision{action: keep, delay: f.delay}
	}

	fallback := retry
	if doomed && f.batchPanic {
		fallback = keep
	} else if f.atMaxDeliver && cfg.givesUp() || f.expires && cfg.DeadLetter != nil {
		fallback = giveUp
	}
	if cfg.ParkAfter > 0 && (f.delay > cfg.ParkAfter || f.ackPendingLow || doomed) {
		return decision{action: park, delay: f.delay, fallback: fallback}
	}
	return decision{action: fallback, delay: f.delay}
}

// decideUnrouted is decide for a message without a route. If possible, it waits where any worker can get it.
func decideUnrouted(cfg *Config, f *facts) decision {
	fallback := retry
	switch doomed := f.atMaxDeliver || f.expires; {
	case f.staysHere, doomed && cfg.DeadLetter == nil:
		fallback = keep
	case doomed:
		fallback = deadLetter
	}
	if f.canPark && !cfg.PerKey.Ordered {
		return decision{action: park, delay: f.delay, fallback: fallback}
	}
	return decision{action: fallback, delay: f.delay}
}

// ackPendingUse is what is known of a consumer's unacked messages. limit is its MaxAckPending.
type ackPendingUse struct {
	limit int
	// ownWaiting is the exact count of the retries that this worker has NAKed. The other two come from
	// the consumer's info. elsewhere counts the unacked messages that this worker does not hold, and
	// redelivered the ones that have been delivered more than once.
	ownWaiting, elsewhere, redelivered int
}

// isLow reports whether retries may take up half of MaxAckPending. It is false under MaxAckPending 1,
// where the consumer is meant to wait for its retry.
func (u ackPendingUse) isLow() bool {
	const mostWorkers = 32
	half := u.limit / 2
	// elsewhere includes what other workers are handling, so it counts only if this worker has many retries too.
	shared := u.ownWaiting >= max(u.limit/mostWorkers, 1) && u.elsewhere >= half
	return u.limit > 1 && (u.ownWaiting >= half || u.redelivered >= half || shared)
}
