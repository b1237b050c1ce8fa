package worker

import (
	"cmp"
	"math"
	"strings"
	"time"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/worker/internal/limit"
	"github.com/reprise-go/reprise/jetstream/worker/internal/sched"
)

// Limits apply to each key separately. See [Config.Key]. A message that waits for a limit loses no
// attempt, and holds up no other key. The zero value has no limits.
type Limits struct {
	_ [0]func() // Not comparable, so that it can gain fields of any type.

	// Concurrency is how many handlers may be running for one key. 0 means no limit.
	Concurrency int
	// Rate is how many calls a second may start for one key. They are evenly spaced. 0 means no limit.
	Rate float64
	// Burst is how many calls may start at once after a quiet time, despite Rate. 0 means 1.
	Burst int
	// Breaker stops calling the handler for a key that keeps failing. nil means none.
	Breaker *Breaker
	// Shared makes the limits above hold across all workers of the consumer. Without it they hold for
	// each Run separately. It costs a few requests for each message, and needs nats-server 2.12.
	Shared bool

	// Ordered starts a message only when all earlier messages of its key are finished: acked, or given
	// up. The order holds across workers, because only one Run of the consumer is active while the
	// others stand by. It needs nats-server 2.12.
	Ordered bool
}

// KeyFromToken returns a [Config.Key] that takes one token of the subject. The first token has the index 0.
// Negative indexes count from the end, so the last is -1. Subjects without that token have the key "".
func KeyFromToken(index int) func(*jetstream.Msg) string {
	return func(m *jetstream.Msg) string {
		subject, skip := m.Subject(), index
		if skip < 0 {
			skip += strings.Count(subject, ".") + 1
		}
		for token := range strings.SplitSeq(subject, ".") {
			if skip--; skip == -1 {
				return token
			}
		}
		return ""
	}
}

// KeyFromHeader returns a [Config.Key] that takes the first value of a header field. The name is
// case-sensitive. Messages without the field have the key "".
func KeyFromHeader(name string) func(*jetstream.Msg) string {
	return func(m *jetstream.Msg) string { return m.Header().Get(name) }
}

// fault returns what is wrong with the limits, or "".
func (l *Limits) fault() string {
	const century = 100 * 365 * 24 * time.Hour
	switch {
	case l.Concurrency < 0 || l.Burst < 0:
		return "PerKey.Concurrency and PerKey.Burst must not be negative"
	case l.Rate < 0 || math.IsNaN(l.Rate) || math.IsInf(l.Rate, 0):
		return "PerKey.Rate must be a number of starts a second, or 0 for no limit"
	case l.Rate == 0 && l.Burst > 0:
		return "PerKey.Burst needs a PerKey.Rate"
	case l.Rate > 0 && float64(max(l.Burst, 1))/l.Rate > century.Seconds():
		return "PerKey.Rate is so low, or PerKey.Burst so high, that a burst would take over a century to earn"
	case l.Breaker != nil && l.Breaker.Failures < 0:
		return "PerKey.Breaker.Failures must not be negative"
	case l.Ordered && l.Concurrency > 1:
		return "PerKey.Ordered runs one message of a key at a time, so PerKey.Concurrency cannot be above 1"
	case l.Shared && !l.Ordered && l.Concurrency == 0 && l.Rate == 0 && l.Breaker == nil:
		return "PerKey.Shared has nothing to share: set PerKey.Concurrency, Rate or Breaker"
	}
	return ""
}

func (l *Limits) setDefaults() {
	if l.Breaker != nil {
		l.Breaker = new(*l.Breaker) // The caller's stays as it is.
		if l.Breaker.Failures = cmp.Or(l.Breaker.Failures, defaultFailures); l.Breaker.Cooldown == nil {
			l.Breaker.Cooldown = defaultCooldown
		}
	}
}

const defaultFailures = 5

var defaultCooldown = ack.Exponential{Base: 5 * time.Second, Max: 5 * time.Minute, Jitter: 0.2}

// keys returns the worker's limits in the scheduler's form.
func (w *Worker) keys() sched.Keys {
	l := &w.cfg.PerKey
	rules := limit.Rules{Concurrency: l.Concurrency, Burst: max(l.Burst, 1)}
	if l.Rate > 0 {
		rules.Interval = time.Duration(math.Ceil(float64(time.Second) / l.Rate))
	}
	if l.Breaker != nil {
		rules.Failures = l.Breaker.Failures
	}
	return sched.Keys{Distinct: w.cfg.Key != nil, Rules: rules, Shared: l.Shared && !l.Ordered, Ordered: l.Ordered, Batch: w.batching}
}

// setsAside reports whether messages that wait go to a shelf.
func (cfg *Config) setsAside() bool { return cfg.Key != nil || cfg.PerKey.Ordered }

// storesKeys reports whether the retry stream must hold shelves or shared limits.
func (cfg *Config) storesKeys() bool { return cfg.setsAside() || cfg.PerKey.Shared }
