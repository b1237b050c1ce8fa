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

// control extracts the controls from a consumer's info: its pause, priority group and MaxAckPending. The server
// applies them only to that consumer's deliveries. The scheduler applies them to all that the worker runs.
func (m *monitor) control(info *jetstream.ConsumerInfo) sched.Control {
	cfg, now := &info.Config, m.clock.Now()
	c := sched.Control{
		MaxAckPending: cfg.MaxAckPending,
		Full:          isFull(info),
		// Under MaxAckPending 1, acking a message that was moved to the retry stream would let
		// the next one overtake it.
		CanStore:          m.store.Load() != nil && (cfg.MaxAckPending != 1 || m.keys.Ordered),
		AttemptsLimited:   slices.ContainsFunc(m.configs(), func(c *Config) bool { return c.MaxAttempts > 0 }) || cfg.MaxDeliver > 0,
		Lease:             cfg.Lease(1),
		RemovesOutOfOrder: removesOutOfOrder(m.stream.last.Load()),
	}
	if info.Paused {
		c.PausedUntil = now.Add(info.PauseRemaining)
	}
	switch place := &m.cfg.Priority; cfg.PriorityPolicy {
	case jetstream.PriorityPinnedClient:
		pinned := pinnedClient(info, place.Group)
		c.Displaced = pinned != "" && pinned != m.consumerFeed.flow.Pin()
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

// retryTurn is this worker's right to run the retries of a pinned priority group while no worker is
// pinned. The workers elect one of them through a marker in the retry stream.
type retryTurn struct {
	id string
	// until is the clock.Instant at which the turn ends, or 0 if the worker does not have it.
	until atomic.Int64
}

// takeTurn claims or renews the turn while retries wait and no worker is pinned. Otherwise it ends the turn.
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
	// If there is no room for the marker, take the turn anyway, since only running the retries can make room.
	switch won, err := store.ClaimTurn(ctx, m.turn.id); {
	case won, retrystore.LacksRoom(err):
		m.turn.until.Store(int64(now.Add(retrystore.TurnLength)))
		m.consumerFeed.info.request()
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
