package recordstream

import (
	"context"
	"errors"
	"math"
	"sync"
	"time"

	"github.com/reprise-go/reprise/jetstream"
)

// A stream with schedules cannot refuse new messages at its limits: it discards the oldest.
// So its writers stop short of them. The room that they leave, in sixteenths of a limit, is
// for the copy that the scheduler makes of a retry before it removes it, and for each
// other's allowances.
const (
	ceiling, urgentCeiling, sixteenths = 12, 14, 16
	// One message takes at most a largestShare of MaxBytes, so that its copy fits too.
	largestShare = 16
	// A writer may store an allowanceShare of a limit before it reads the stream's state
	// again. The room above the ceiling holds the allowances of 48 writers at once.
	allowanceShare = 256
	// refuseFor is how long a stream that is full or silent is not asked about again.
	refuseFor = 100 * time.Millisecond
	// mostRaces bounds the races with other writers that a message may lose.
	mostRaces = 20
)

// ErrFull reports a write that would take a stream too near its limits. Nothing was stored.
var ErrFull = errors.New("reprise: the stream is nearly full")

// usage is an amount of both things that a stream can limit.
type usage struct{ bytes, msgs int64 }

func (u usage) plus(v usage) usage  { return usage{u.bytes + v.bytes, u.msgs + v.msgs} }
func (u usage) within(v usage) bool { return u.bytes <= v.bytes && u.msgs <= v.msgs }

func (u usage) share(numerator, denominator int64) usage {
	of := func(n int64) int64 { return n/denominator*numerator + n%denominator*numerator/denominator }
	return usage{of(u.bytes), of(u.msgs)}
}

func limitsOf(cfg *jetstream.StreamConfig) usage {
	orNone := func(limit int64) int64 {
		if limit <= 0 {
			return math.MaxInt64
		}
		return limit
	}
	return usage{orNone(cfg.MaxBytes), orNone(cfg.MaxMsgs)}
}

func usageOf(state *jetstream.StreamState) usage { return usage{int64(state.Bytes), int64(state.Msgs)} }

func discardsOld(cfg *jetstream.StreamConfig) bool {
	return cfg.Discard != jetstream.DiscardNew && (cfg.MaxBytes > 0 || cfg.MaxMsgs > 0)
}

// NearlyFull reports whether a stream is at least half full. A quota stops at three quarters.
func NearlyFull(info *jetstream.StreamInfo) bool {
	return !usageOf(&info.State).plus(usage{1, 1}).within(limitsOf(&info.Config).share(1, 2)) && info.State.Msgs > 0
}

// quota keeps a stream below its limits.
type quota struct {
	stream *jetstream.Stream
	// writing is read-locked for a write within the allowance. Reading the state takes it
	// whole, so that the state has every earlier write of ours.
	writing sync.RWMutex
	// refusal is the answer until refuseUntil, for a stream that is full or silent.
	refusal     error
	refuseUntil time.Time

	mu     sync.Mutex
	limits usage // Those that the allowance is a share of.
	spent  usage
}

// admit calls publish if the stream has room for a message. A message that is larger than the
// allowance is stored only if nothing else has been since the state was read.
func (q *quota) admit(ctx context.Context, size int64, urgent bool, publish func(lastSeq *uint64) (jetstream.PubAck, error)) (jetstream.PubAck, error) {
	if !discardsOld(&q.stream.CachedInfo().Config) {
		return publish(nil)
	}
	cost := usage{size, 1}
	for {
		q.writing.RLock()
		if q.spend(cost) {
			defer q.writing.RUnlock()
			return publish(nil)
		}
		q.writing.RUnlock()
		if stored, done, err := q.renewOrPublish(ctx, cost, urgent, publish); done {
			return stored, err
		}
	}
}

// renewOrPublish reports false if there is an allowance to try again.
func (q *quota) renewOrPublish(ctx context.Context, cost usage, urgent bool, publish func(*uint64) (jetstream.PubAck, error)) (_ jetstream.PubAck, done bool, _ error) {
	q.writing.Lock()
	defer q.writing.Unlock()
	if q.covers(cost) { // Another write has renewed it meanwhile.
		return jetstream.PubAck{}, false, nil
	}
	if time.Now().Before(q.refuseUntil) && (!urgent || !errors.Is(q.refusal, ErrFull)) {
		return jetstream.PubAck{}, true, q.refusal
	}
	for race := 1; ; race++ {
		info, err := q.stream.Info(ctx, nil)
		if err != nil {
			return jetstream.PubAck{}, true, q.refuse(err)
		}
		limits, used, top := limitsOf(&info.Config), usageOf(&info.State), int64(ceiling)
		if allowance := limits.share(1, allowanceShare); cost.within(allowance) && used.plus(allowance).within(limits.share(top, sixteenths)) {
			q.limits, q.spent = limits, usage{}
			return jetstream.PubAck{}, false, nil
		}
		if urgent {
			top = urgentCeiling
		}
		if !used.plus(cost).within(limits.share(top, sixteenths)) {
			return jetstream.PubAck{}, true, q.refuse(ErrFull)
		}
		stored, err := publish(&info.State.LastSeq)
		if !errors.Is(err, jetstream.ErrWrongLastSeq) || race == mostRaces {
			return stored, true, err
		}
	}
}

func (q *quota) refuse(err error) error {
	q.refusal, q.refuseUntil = err, time.Now().Add(refuseFor)
	return err
}

func (q *quota) spend(cost usage) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	covered := q.covers(cost)
	if covered {
		q.spent = q.spent.plus(cost)
	}
	return covered
}

// covers needs mu, or the whole of writing.
func (q *quota) covers(cost usage) bool {
	return q.limits == limitsOf(&q.stream.CachedInfo().Config) && q.spent.plus(cost).within(q.limits.share(1, allowanceShare))
}
