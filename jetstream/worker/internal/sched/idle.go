package sched

import (
	"hash/maphash"
	"maps"
	"time"

	"github.com/reprise-go/reprise/internal/clock"
	"github.com/reprise-go/reprise/jetstream/worker/internal/limit"
)

// idleKeys remembers the pace and the breaker of keys that have no work, for as long as those
// matter. It goes by a hash of the key, so that a million of them take little room.
type idleKeys struct {
	seed     maphash.Seed
	paces    map[uint64]limit.Pace
	breakers map[uint64]idleBreaker
	sweepAt  clock.Instant
}

type idleBreaker struct {
	limit.Breaker
	until clock.Instant
	// These are zero unless the breaker is open, which operators want to know.
	key     string
	failure *limit.Verdict
}

func newIdleKeys() idleKeys {
	return idleKeys{seed: maphash.MakeSeed(), paces: map[uint64]limit.Pace{}, breakers: map[uint64]idleBreaker{}, sweepAt: clock.Never}
}

func (k *idleKeys) len() int { return len(k.paces) + len(k.breakers) }

// remember keeps of shared limits, which the retry stream has, only a cooldown.
func (k *idleKeys) remember(l *keyLane, keys *Keys, now clock.Instant) {
	b := idleBreaker{Breaker: l.breaker, until: l.breaker.KeepUntil(now)}
	if keys.Shared {
		b.until = b.OpenUntil
	} else if keys.Interval > 0 && clock.Instant(l.pace) > now {
		k.paces[maphash.String(k.seed, l.key)] = l.pace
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

// recall gives a new lane what is remembered of its key, and forgets that.
func (k *idleKeys) recall(l *keyLane, now clock.Instant) {
	if k.len() == 0 {
		return
	}
	hash := maphash.String(k.seed, l.key)
	if b := k.breakers[hash]; b.until > now {
		l.breaker, l.failure = b.Breaker, b.failure
	}
	l.pace = k.paces[hash]
	delete(k.paces, hash)
	delete(k.breakers, hash)
}

func (k *idleKeys) sweep(now clock.Instant) {
	if now < k.sweepAt {
		return
	}
	k.paces = without(k.paces, func(_ uint64, p limit.Pace) bool { return clock.Instant(p) <= now })
	k.breakers = without(k.breakers, func(_ uint64, b idleBreaker) bool { return b.until <= now })
	k.planSweep(now)
}

// planSweep leaves more time between longer sweeps, which keeps their share of the time small.
func (k *idleKeys) planSweep(now clock.Instant) {
	const shortest, forEachKey = time.Second, 10 * time.Microsecond
	if k.sweepAt = clock.Never; k.len() > 0 {
		k.sweepAt = now.Add(shortest + time.Duration(k.len())*forEachKey)
	}
}

// without deletes from a map, and gives its memory back if little is left.
func without[V any](m map[uint64]V, del func(uint64, V) bool) map[uint64]V {
	before := len(m)
	if maps.DeleteFunc(m, del); len(m) > before/4 {
		return m
	}
	return maps.Collect(maps.All(m))
}
