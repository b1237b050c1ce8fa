package retrystore

import (
	"context"
	"errors"
	"time"

	"github.com/reprise-go/reprise/internal/wait"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/internal/envelope"
	"github.com/reprise-go/reprise/jetstream/internal/startup"
)

// longestHold is how long the due consumer stays paused if the process that paused it dies.
const longestHold = 10 * time.Second

// Hold pauses the delivery of due retries while some of them are deleted. The server cannot say
// whether a deleted message had been delivered, only how far the consumer has got. While the
// consumer is paused, its position gives an exact answer.
type Hold struct {
	due    *jetstream.Consumer // nil if there is none.
	paused bool
	before jetstream.SequenceInfo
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
	h, info := &Hold{due: due}, due.CachedInfo()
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
	h.before = due.CachedInfo().Delivered
	return h, nil
}

// End lets deliveries go on. It returns the sequence up to which due retries may have been delivered.
func (h *Hold) End(ctx context.Context) (delivered uint64, _ error) {
	if h.due == nil {
		return 0, nil
	}
	after, err := h.due.Info(ctx)
	if h.paused {
		_ = h.due.Resume(ctx) // If this fails, the pause runs out by itself.
	}
	switch {
	case err != nil:
		return 0, err
	case after.Delivered.Consumer == h.before.Consumer: // No delivery, though deletes may have moved Delivered.Stream.
		return h.before.Stream, nil
	}
	return after.Delivered.Stream, nil
}
