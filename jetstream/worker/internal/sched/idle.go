package sched

import (
	"hash/maphash"
	"maps"
	"time"

	"github.com/reprise-go/reprise/internal/clock"
	"github.com/reprise-go/reprise/jetstream/worker/internal/limit"
)

// idleKeys remembers the rate and the breaker of keys that have no work, for as long as those matter.
// Its maps are indexed by a hash of the key, so that a million keys take little memory.
type idleKeys struct {
	seed     maphash.Seed
	rates    map[uint64]limit.RateState
	breakers map[uint64]idleBreaker
	sweepAt  clock.Instant
}

type idleBreaker struct {
	limit.Breaker
	until clock.Instant
	// key and failure are for HeldKeys. They are zero unless the breaker is open.
	key     string
	failure *limit.Verdict
}

func newIdleKeys() idleKeys {
	return idleKeys{seed: maphash.MakeSeed(), rates: map[uint64]limit.RateState{}, breakers: map[uint64]idleBreaker{}, sweepAt: clock.Never}
}

func (k *idleKeys) len() int { return len(k.rates) + len(k.breakers) }

// remember takes the state of a lane that is being retired. Shared limits are stored in the retry
// stream, so of those it keeps only an open breaker, until its cooldown ends.
func (k *idleKeys) remember(l *keyLane, keys *Keys, now clock.Instant) {
	b := idleBreaker{Breaker: l.breaker, until: l.breaker.KeepUntil(now)}
	if keys.Shared {
		b.until = b.OpenUntil
	} else if keys.Interval > 0 && clock.Instant(l.rate) > now {
		k.rates[maphash.String(k.seed, l.key)] = l.rate
	}
	if b.IsOpen() {
		b.key, b.failure = l.key, l.failure
	}
	if b.until > now {
		k.breakers[maphash.String(k.seed, l.key)] = b
	}
	if k.sweepAt == clock.Never {
		k.planSweep(now)
	}
}

// recall moves what is remembered of a key into its new lane.
func (k *idleKeys) recall(l *keyLane, now clock.Instant) {
	if k.len() == 0 {
		return
	}
	hash := maphash.String(k.seed, l.key)
	if b := k.breakers[hash]; b.until > now {
		l.breaker, l.failure = b.Breaker, b.failure
	}
	l.rate = k.rates[hash]
	delete(k.rates, hash)
	delete(k.breakers, hash)
}

func (k *idleKeys) sweep(now clock.Instant) {
	if now < k.sweepAt {
		return
	}
	k.rates = without(k.rates, func(_ uint64, p limit.RateState) bool { return clock.Instant(p) <= now })
	k.breakers = without(k.breakers, func(_ uint64, b idleBreaker) bool { return b.until <= now })
	k.planSweep(now)
}

// planSweep sets the time of the next sweep. The pause grows with the number of keys, so that sweeping
// takes a small part of the time.
func (k *idleKeys) planSweep(now clock.Instant) {
	const shortest, forEachKey = time.Second, 10 * time.Microsecond
	if k.sweepAt = clock.Never; k.len() > 0 {
		k.sweepAt = now.Add(shortest + time.Duration(k.len())*forEachKey)
	}
}

// without deletes entries from a map. If few are left it returns a copy, since a map never shrinks.
func without[V any](m map[uint64]V, del func(uint64, V) bool) map[uint64]V {
	before := len(m)
	if maps.DeleteFunc(m, del); len(m) > before/4 {
		return m
	}
	return maps.Collect(maps.All(m))
}
