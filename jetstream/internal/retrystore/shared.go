package retrystore

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/reprise-go/reprise/internal/wait"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/internal/envelope"
	"github.com/reprise-go/reprise/jetstream/internal/recordstream"
)

// LimitChange computes the next state of a key's shared limits. It gets the stored state, which is
// nil if there is none, and the server's time. It returns the next state, or nil for no change, and
// how long the stream must keep it.
type LimitChange func(state []byte, now time.Time) (next []byte, keep time.Duration, err error)

// UpdateLimit applies a change to the shared limits of a key, which is an envelope.KeyToken. If another
// worker changes them meanwhile, it calls change again.
func (s *Store) UpdateLimit(ctx context.Context, key string, change LimitChange) error {
	const firstPause, longestPause = 200 * time.Microsecond, 50 * time.Millisecond
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		err := s.outage.guard(func() error { return s.tryUpdateLimit(ctx, s.names.Limit(key), change) })
		if !errors.Is(err, jetstream.ErrWrongLastSeq) {
			return err
		}
		if err := wait.Sleep(ctx, rand.N(pause)); err != nil {
			return err
		}
	}
}

func (s *Store) tryUpdateLimit(ctx context.Context, subject string, change LimitChange) error {
	last, err := s.stream.GetLastMsg(ctx, subject, recordstream.FromLeader)
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		last = new(jetstream.StoredMsg)
	} else if err != nil {
		return err
	}
	next, keep, err := change(last.Data, s.Now())
	if next == nil || err != nil {
		return err
	}
	o := replacing()
	o.ExpectLastSubjectSeq, o.TTL = &last.Sequence, max(keep, time.Second)
	_, err = s.stream.Publish(ctx, subject, next, &o, true)
	return err
}

// CloseSharedBreaker removes the breaker's fields from the shared limits of a key, if it has any.
// It keeps the fields for permits and the rate unchanged.
func (s *Store) CloseSharedBreaker(ctx context.Context, key string) error {
	return s.UpdateLimit(ctx, key, func(state []byte, now time.Time) ([]byte, time.Duration, error) {
		var kept struct {
			Workers json.RawMessage `json:"workers,omitempty"`
			Next    int64           `json:"next_ns,omitempty"`
		}
		if len(state) == 0 {
			return nil, 0, nil
		} else if err := json.Unmarshal(state, &kept); err != nil {
			return nil, 0, fmt.Errorf("%w: the limits of the key %s: %w", envelope.ErrDamaged, key, err)
		}
		next, err := json.Marshal(&kept)
		return next, max(time.Unix(0, kept.Next).Sub(now), NoticeLife), err // No permit lasts as long as that.
	})
}
