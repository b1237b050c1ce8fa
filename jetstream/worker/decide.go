package worker

import "time"

// failure is what a failed attempt's error, the policy and the slot's context say.
type failure struct {
	permanent, snoozed bool
	// unrouted says that the mux has no route for the message. That is a snooze too.
	unrouted bool
	// shared says that it is the panic of a batch, which another message may have caused.
	shared bool
	// delay is the time until the next attempt. asked is the same if the error has asked for it, and 0 if not.
	delay, asked time.Duration
	// stopped and leaseLost say why the handler's context has ended, if it has.
	stopped, leaseLost bool
}

// facts are all that the fate of a failed attempt depends on.
type facts struct {
	failure
	attempt int
	// age counts from the publish, the NotBefore or the replay.
	age time.Duration
	// last says that the server would not deliver the message again.
	last bool
	// expires says that the stream's MaxAge, or the message's TTL, would remove the message before its retry.
	expires bool
	// slotsLow says that retries are about to fill the consumer's MaxAckPending.
	slotsLow bool
	// canPark says that the retry stream takes schedules. staysHere says that the message is
	// ordered or on a shelf, so that it can be neither NAKed nor parked.
	canPark, staysHere bool
}

// action is a way to settle a failed attempt.
type action uint8

const (
	// abandon sends nothing, since the message may be another worker's by now.
	abandon action = iota + 1
	handBack
	retry
	park
	// keep has the message wait with this worker.
	keep
	deadLetter
	drop
)

// fate is what becomes of a message after a failed attempt.
type fate struct {
	action action
	delay  time.Duration
	// unparked is what becomes of it if the retry stream does not take it.
	unparked action
}

// shortSnooze is the longest snooze that is not worth a park, which can be 250 ms late.
const shortSnooze = time.Second

// decide returns the fate of a failed attempt. It does no I/O, and calls none of the user's code.
func decide(cfg *Config, f *facts) fate {
	giveUp := drop
	if cfg.DeadLetter != nil {
		giveUp = deadLetter
	}
	exhausted := cfg.MaxAttempts > 0 && f.attempt >= cfg.MaxAttempts && !f.snoozed || cfg.MaxAge > 0 && f.delay > cfg.MaxAge-max(f.age, 0)
	// A NAK of such a message is its end.
	doomed := f.last || f.expires
	switch {
	case f.leaseLost && !f.last:
		return fate{action: abandon}
	case f.unrouted:
		return passOn(cfg, f)
	case f.stopped && !doomed && !f.snoozed:
		return fate{action: handBack, delay: f.asked} // The stop is the likely cause, so the policy has no say.
	case cfg.givesUp() && (f.permanent || exhausted) && !f.shared:
		return fate{action: giveUp}
	case f.staysHere:
		return fate{action: keep, delay: f.delay}
	case f.snoozed && f.canPark && (f.delay > shortSnooze || cfg.Key == nil && (f.slotsLow || doomed)):
		return fate{action: park, delay: f.delay, unparked: keep}
	case f.snoozed, cfg.Key != nil && cfg.ParkAfter == 0 && (f.slotsLow || doomed):
		return fate{action: keep, delay: f.delay}
	}

	unparked := retry
	if doomed && f.shared {
		unparked = keep
	} else if f.last && cfg.givesUp() || f.expires && cfg.DeadLetter != nil {
		unparked = giveUp
	}
	if cfg.ParkAfter > 0 && (f.delay > cfg.ParkAfter || f.slotsLow || doomed) {
		return fate{action: park, delay: f.delay, unparked: unparked}
	}
	return fate{action: unparked, delay: f.delay}
}

// passOn returns the fate of a message without a route. It should wait where any worker can get it.
func passOn(cfg *Config, f *facts) fate {
	unparked := retry
	switch doomed := f.last || f.expires; {
	case f.staysHere, doomed && cfg.DeadLetter == nil:
		unparked = keep
	case doomed:
		unparked = deadLetter
	}
	if f.canPark && !cfg.PerKey.Ordered {
		return fate{action: park, delay: f.delay, unparked: unparked}
	}
	return fate{action: unparked, delay: f.delay}
}

// occupancy is what is known of a consumer's MaxAckPending slots.
type occupancy struct {
	limit int
	// ownWaiting counts this worker's NAKed retries, exactly. The others are from the
	// consumer's info: the unacked messages that are not in this worker's hands, and those
	// that have been delivered more than once.
	ownWaiting, elsewhere, redelivered int
}

// isLow reports whether retries may hold half of the slots. A consumer with one slot is
// meant to wait for its retry.
func (o occupancy) isLow() bool {
	const mostWorkers = 32
	half := o.limit / 2
	// Messages in flight to other workers count as elsewhere too, so that alone proves nothing.
	shared := o.ownWaiting >= max(o.limit/mostWorkers, 1) && o.elsewhere >= half
	return o.limit > 1 && (o.ownWaiting >= half || o.redelivered >= half || shared)
}
