package worker

import (
	"context"
	"errors"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/jetstream"
)

// keeper renews the leases of all that a pool holds. It looks a few times in each
// lease, so a message that is handled sooner costs it nothing.
type keeper struct {
	pool *pool
	// shortest is the shortest lease of the consumers that feed the pool.
	shortest func() time.Duration
	// changed makes it look at once, when there is a new consumer.
	changed chan struct{}

	leases   map[*jetstream.Msg]*lease
	held     []*jetstream.Msg
	round    uint64
	renewals sync.WaitGroup
}

// lease is what the server is known to grant. A progress ack that is only queued
// proves nothing: the link may be stalled.
type lease struct {
	renewing atomic.Bool // While set, the renewal owns start and length.
	start    time.Time
	length   time.Duration
	seen     uint64 // The last round in which the pool held the message.
}

func (k *keeper) run(ctx context.Context) {
	defer k.renewals.Wait()
	k.leases = make(map[*jetstream.Msg]*lease)
	for {
		select {
		case <-time.After(max(k.shortest()/8, time.Millisecond)):
		case <-k.changed:
		case <-ctx.Done():
			return
		}
		k.look(ctx)
	}
}

func (k *keeper) look(ctx context.Context) {
	// A spare message that is still queued since the last look shows that the handlers have slowed.
	k.pool.handBack(func(j job) bool { return j.spare && k.leases[j.msg] != nil })
	k.round++
	k.held = k.pool.held(k.held[:0])
	defer clear(k.held)
	for _, m := range k.held {
		start, length := m.Lease()
		l := k.leases[m]
		if l == nil {
			l = &lease{start: start}
			k.leases[m] = l
		}
		if l.seen = k.round; !l.renewing.Load() && !m.Acked() && time.Since(l.start) >= length/4 {
			l.length = length
			l.renewing.Store(true)
			k.renewals.Go(func() { k.renew(ctx, m, l) })
		}
	}
	maps.DeleteFunc(k.leases, func(_ *jetstream.Msg, l *lease) bool { return l.seen != k.round })
}

// renew gives the message up if the server does not confirm before the lease ends.
func (k *keeper) renew(ctx context.Context, m *jetstream.Msg, l *lease) {
	defer l.renewing.Store(false)
	// The server began to count before the message arrived, and an ack needs time to reach it.
	margin := min(l.length/16, time.Second)
	inTime, cancel := context.WithDeadline(ctx, l.start.Add(l.length-margin))
	defer cancel()

	began := time.Now()
	switch err := m.InProgressConfirmed(inTime); {
	case err == nil:
		l.start = began
	case ctx.Err() != nil, errors.Is(err, ack.ErrAlreadyAcked), m.Acked():
	case inTime.Err() != nil, errors.Is(err, jetstream.ErrConsumerNotFound), errors.Is(err, ack.ErrLeaseLost):
		m.Abandon()
		k.pool.revoke(m)
	}
}

func (k *keeper) lookNow() {
	select {
	case k.changed <- struct{}{}:
	default:
	}
}
