package retrystore

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/reprise-go/reprise/internal/wait"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/internal/recordstream"
)

// LimitChange takes the stored state of a key's shared limits, which is nil if there is none, and
// the server's time. It returns the next state, or nil to leave it, and how long the stream must keep that.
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
