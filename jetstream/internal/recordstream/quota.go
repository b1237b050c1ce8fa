package recordstream

import (
	"context"
	"errors"
	"math"
	"sync"
	"time"

	"github.com/reprise-go/reprise/jetstream"
)

// A stream with schedules cannot be set to refuse new messages at its limits: it discards the
// oldest. So writers enforce a quota themselves, and stop at ceiling/sixteenths of each limit, or
// at urgentCeiling/sixteenths for an urgent write. The rest is needed for two things:
//   - The server's scheduler copies a retry before it removes the schedule.
//   - Each writer may spend an allowance before it sees what the others have written.
const (
	ceiling, urgentCeiling, sixteenths = 12, 14, 16
	// One message takes at most 1/largestShare of MaxBytes, so that the scheduler's copy fits too.
	largestShare = 16
	// A writer's allowance is 1/allowanceShare of each limit. It may store that much before it
	// reads the stream's state again. The room above the ceiling holds the allowances of 48
	// writers.
	allowanceShare = 256
	// refuseFor is how long writes fail without a request, after the stream was found full or its
	// info could not be read.
	refuseFor = 100 * time.Millisecond
	// maxRaces is how often a write may lose its compare-and-set to another writer.
	maxRaces = 20
)

// ErrFull reports a write that would take a stream too near its limits. Nothing was stored.
var ErrFull = errors.New("reprise: the stream is nearly full")

// usage is an amount of the two things that a stream can limit: bytes and messages.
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
	// writing is read-locked for a write within the allowance. It is write-locked to read the
	// stream's state, so that the state includes all our earlier writes.
	writing sync.RWMutex
	// refusal is the error that writes get until refuseUntil.
	refusal     error
	refuseUntil time.Time

	mu     sync.Mutex
	limits usage // The stream's limits when the allowance was granted.
	spent  usage
}

// admit calls publish if the stream has room for a message. A message that no allowance covers is
// published with the stream's expected last sequence, so it is stored only if nothing else has been
// stored since the state was read.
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

// renewOrPublish reads the stream's state. If there is room for a new allowance, it grants one and
// returns done == false, and the caller tries again. Otherwise it publishes or refuses the message.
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
		if !errors.Is(err, jetstream.ErrWrongLastSeq) || race == maxRaces {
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

// covers reports whether the rest of the allowance covers cost. The caller holds mu, or the write
// lock of writing.
func (q *quota) covers(cost usage) bool {
	return q.limits == limitsOf(&q.stream.CachedInfo().Config) && q.spent.plus(cost).within(q.limits.share(1, allowanceShare))
}
