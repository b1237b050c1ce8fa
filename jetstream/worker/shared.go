package worker

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/internal/clock"
	"github.com/reprise-go/reprise/jetstream/internal/envelope"
	"github.com/reprise-go/reprise/jetstream/worker/internal/limit"
	"github.com/reprise-go/reprise/jetstream/worker/internal/sched"
)

// syncLimits applies a request to the shared state of a key's limits.
func (r *run) syncLimits(sync *sched.Sync) storeOpResult {
	grant, err := r.applyToShared(sync)
	if err != nil {
		if r.requestCtx.Err() == nil {
			r.problems.report(Problem{
				Kind: ProblemSharedLimits, Err: err,
				Detail: fmt.Sprintf("the shared limits in the retry stream %s cannot be updated, so messages wait", retriesOf(r.consumer).Name()),
				Cure:   retryStreamCure,
			})
		}
		return func(s *sched.Scheduler[work], now clock.Instant) { s.NotSynced(sync, now) }
	}
	return func(s *sched.Scheduler[work], now clock.Instant) {
		for i := range grant.Changes {
			r.breakers.changed(&grant.Changes[i])
		}
		s.Synced(sync, &grant, now)
	}
}

// applyToShared updates the key's record in the retry stream by compare-and-set. It returns the grant,
// with its instants converted to the worker's clock.
func (r *run) applyToShared(sync *sched.Sync) (g limit.Grant, err error) {
	if !r.engine.Online() { // Or the request would wait in the outbox.
		return g, reprise.ErrDisconnected
	}
	ctx, cancel := context.WithTimeout(r.requestCtx, lookupTime)
	defer cancel()
	lease, key := r.claimLease(), cmp.Or(sync.Key, envelope.KeyToken(""))
	err = r.store.Load().UpdateLimit(ctx, key, func(stored []byte, serverTime time.Time) ([]byte, time.Duration, error) {
		var state limit.Shared
		if len(stored) == 0 {
			stored = []byte("{}")
		}
		if err := json.Unmarshal(stored, &state); err != nil {
			return nil, 0, fmt.Errorf("%w: the limits of the key %s: %w", envelope.ErrDamaged, key, err)
		}
		now := clock.Instant(serverTime.UnixNano())
		toLocal := r.clock.Now().Sub(now)
		g = state.Apply(&r.keys.Rules, r.id, &sync.Request, lease, now)
		// The grant ends early by a margin, so that calls can end before another worker gets their permits.
		if g.From, g.Until = g.From.Add(toLocal), g.Until.Add(toLocal-lease/8); g.IsOpen() {
			g.OpenUntil = max(g.OpenUntil.Add(toLocal), 1)
		}
		next, err := json.Marshal(&state)
		if bytes.Equal(next, stored) {
			next = nil
		}
		return next, state.KeepUntil(now).Sub(now), err
	})
	return g, err
}
