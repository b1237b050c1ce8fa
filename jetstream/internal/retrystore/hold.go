package retrystore

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/reprise-go/reprise/internal/wait"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/internal/envelope"
	"github.com/reprise-go/reprise/jetstream/internal/recordstream"
	"github.com/reprise-go/reprise/jetstream/internal/startup"
)

// longestHold is how long the due consumer stays paused if the process that paused it dies.
const longestHold = 10 * time.Second

// Hold pauses the delivery of due retries while some of them are deleted. The server cannot say
// whether a deleted message had been delivered, only how far the consumer has got. While the
// consumer is paused, its position gives an exact answer.
type Hold struct {
	store  *Store
	due    *jetstream.Consumer // nil if there is none.
	paused bool
	before *jetstream.ConsumerInfo
}

// HoldDue begins a hold, and the caller must call [Hold.End]. If the consumer cannot be paused,
// deliveries go on during the hold.
func (s *Store) HoldDue(ctx context.Context) (*Hold, error) {
	due, err := s.stream.Client().Consumer(ctx, s.Name(), envelope.DueConsumer)
	if errors.Is(err, jetstream.ErrConsumerNotFound) {
		return new(Hold), nil
	} else if err != nil {
		return nil, err
	}
	h, info := &Hold{store: s, due: due}, due.CachedInfo()
	if !info.Paused && info.NumPending > 0 && !s.pauseRefused.Load() {
		err = due.Pause(ctx, info.Timestamp.Add(longestHold))
		h.paused = err == nil
		s.pauseRefused.Store(startup.IsForbidden(err)) // Never ask again: each refusal is logged as an error.
	}
	// A cluster answers before the consumer's leader has heard of the pause.
	const tries, between = 50, 5 * time.Millisecond
	for try := 0; h.paused && try < tries; try++ {
		if _, err := due.Info(ctx); err != nil || due.CachedInfo().Paused || wait.Sleep(ctx, between) != nil {
			break
		}
	}
	h.before = due.CachedInfo()
	return h, nil
}

// End lets deliveries go on. It returns the sequence up to which due retries may have been
// delivered, or may still be. If it cannot tell, that is the highest sequence there is.
func (h *Hold) End(ctx context.Context) (delivered uint64, _ error) {
	if h.due == nil {
		return 0, nil
	}
	if h.paused {
		defer func() { _ = h.due.Resume(ctx) }() // If this fails, the pause runs out by itself.
	}
	// A cluster's position leaves out the deliveries that wait for a quorum. With nothing pending,
	// each retry has been delivered, or is such a one, or has not yet reached the consumer's leader.
	if h.before.NumPending == 0 {
		return math.MaxUint64, nil
	}
	if reached, err := h.store.awaitReplica(ctx, leaderOf(h.before)); !reached {
		return math.MaxUint64, err
	}
	switch after, err := h.due.Info(ctx); {
	case err != nil, leaderOf(after) != leaderOf(h.before), !after.Created.Equal(h.before.Created):
		return math.MaxUint64, err
	case after.Delivered.Consumer == h.before.Delivered.Consumer: // No delivery, though deletes may have moved Delivered.Stream.
		return h.before.Delivered.Stream, nil
	default:
		return after.Delivered.Stream, nil
	}
}

func leaderOf(info *jetstream.ConsumerInfo) string {
	if info.Cluster == nil {
		return ""
	}
	return info.Cluster.Leader
}

// awaitReplica waits for about a second until a server has all changes to the stream so far, and
// reports whether it has. A consumer's leader delivers from its own server's replica, so it goes on
// delivering a message whose deletion has not reached it.
func (s *Store) awaitReplica(ctx context.Context, server string) (bool, error) {
	if s.Info().Config.Replicas <= 1 {
		return true, nil
	}
	const tries, step = 30, 2 * time.Millisecond
	for try := range tries {
		if err := wait.Sleep(ctx, time.Duration(try)*step); err != nil {
			return false, err
		}
		if info, err := s.Refresh(ctx); err != nil || isUpToDate(server, info.Cluster) {
			return err == nil, err
		}
	}
	return false, nil
}

// isUpToDate reports whether a stream's present leader says that a server has all changes.
func isUpToDate(server string, c *jetstream.ClusterInfo) bool {
	if c == nil || c.Leader == "" || recordstream.MayBeDeposed(c) {
		return false
	}
	return server == c.Leader || slices.ContainsFunc(c.Replicas, func(p jetstream.PeerInfo) bool { return p.Name == server && p.Current })
}
