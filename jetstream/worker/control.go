package worker

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/reprise-go/reprise/internal/clock"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/internal/retrystore"
	"github.com/reprise-go/reprise/jetstream/worker/internal/sched"
)

// control turns a consumer's info into what the scheduler goes by. The server applies these
// controls to its own deliveries, and the scheduler to all that the worker runs.
func (m *monitor) control(info *jetstream.ConsumerInfo) sched.Control {
	cfg, now := &info.Config, m.clock.Now()
	c := sched.Control{
		MaxRunning: cfg.MaxAckPending,
		Full:       isFull(info),
		// With one slot, the ack of a stored message would let the next overtake it.
		CanStore:        m.store.Load() != nil && (cfg.MaxAckPending != 1 || m.keys.Ordered),
		AttemptsLimited: slices.ContainsFunc(m.configs(), func(c *Config) bool { return c.MaxAttempts > 0 }) || cfg.MaxDeliver > 0,
		Lease:           cfg.Lease(1),
		RemovesAny:      removesAnyMessage(m.stream.last.Load()),
	}
	if info.Paused {
		c.PausedUntil = now.Add(info.PauseRemaining)
	}
	switch place := &m.cfg.Priority; cfg.PriorityPolicy {
	case jetstream.PriorityPinnedClient:
		pinned := pinnedClient(info, place.Group)
		c.Displaced = pinned != "" && pinned != m.source.flow.Pin()
		c.Standby = c.Displaced || pinned == "" && now >= clock.Instant(m.turn.until.Load())
	case jetstream.PriorityOverflow:
		c.Standby = (place.MinPending > 0 || place.MinAckPending > 0) &&
			(place.MinPending == 0 || info.NumPending < uint64(place.MinPending)) &&
			(place.MinAckPending == 0 || info.NumAckPending < place.MinAckPending)
	default:
	}
	return c
}

func pinnedClient(info *jetstream.ConsumerInfo, group string) string {
	for _, g := range info.PriorityGroups {
		if g.Group == group {
			return g.PinnedClientID
		}
	}
	return ""
}

// turn is this worker's claim to the retries of a pinned group in which nobody is pinned.
type turn struct {
	id string
	// until is the clock.Instant at which the turn ends, or 0 if the worker does not have it.
	until atomic.Int64
}

// takeTurn claims or renews the turn while retries wait and nobody is pinned, and otherwise ends it.
func (m *monitor) takeTurn(ctx context.Context, info *jetstream.ConsumerInfo) {
	store, now, until := m.store.Load(), m.clock.Now(), clock.Instant(m.turn.until.Load())
	var ownMarker uint64
	if until != 0 {
		ownMarker = 1
	}
	if store == nil || info.Config.PriorityPolicy != jetstream.PriorityPinnedClient ||
		pinnedClient(info, m.cfg.Priority.Group) != "" || store.Info().State.Msgs <= ownMarker && until.Sub(now) < retrystore.TurnLength/2 {
		m.endTurn(ctx)
		return
	}
	if until.Sub(now) > retrystore.TurnLength/2 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, lookupTime)
	defer cancel()
	// Without room for a claim, only running the retries can make any.
	switch won, err := store.ClaimTurn(ctx, m.turn.id); {
	case won, retrystore.LacksRoom(err):
		m.turn.until.Store(int64(now.Add(retrystore.TurnLength)))
		m.source.info.request()
	case err == nil:
		m.turn.until.Store(0)
	}
}

func (m *monitor) endTurn(ctx context.Context) {
	until, store := clock.Instant(m.turn.until.Swap(0)), m.store.Load()
	if m.clock.Now() < until && store != nil && m.engine.Online() {
		ctx, cancel := context.WithTimeout(ctx, lookupTime)
		defer cancel()
		_ = store.EndTurn(ctx) // Or it runs out.
	}
}
