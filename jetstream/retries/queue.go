// Package retries lets an operator inspect and change the messages that wait in a consumer's retry
// stream: list them, run them now or cancel them, and pause or resume a key.
//
// [Open] returns the [Queue] of a consumer. It works whether or not a worker is running.
//
// A worker delays a retry in one of two ways, depending on its ParkAfter setting. It either parks
// the message, which stores a copy in the retry stream, or NAKs it with a delay. A NAKed message
// waits in the consumer itself, where the server can neither list nor change it. Only
// [Queue.Unacked] counts those messages.
package retries

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/internal/envelope"
	"github.com/reprise-go/reprise/jetstream/internal/recordstream"
	"github.com/reprise-go/reprise/jetstream/internal/retrystore"
	"github.com/reprise-go/reprise/jetstream/internal/startup"
)

// Queue gives access to the retries of one consumer. It is safe for concurrent use, and needs no
// closing.
type Queue struct {
	consumer *jetstream.Consumer
	names    envelope.Retries
	// store is nil while the consumer has no retry stream.
	store atomic.Pointer[retrystore.Store]
}

// Open returns the retries of a consumer. It creates nothing: until a worker has made the
// retry stream, the queue is empty.
func Open(ctx context.Context, c *jetstream.Consumer) (*Queue, error) {
	if c == nil {
		return nil, fmt.Errorf("%w: the consumer is nil", jetstream.ErrInvalidConfig)
	}
	q := &Queue{consumer: c, names: envelope.Retries{Stream: c.Stream(), Consumer: c.Name()}}
	if _, err := q.refresh(ctx); err != nil {
		return nil, err
	}
	return q, nil
}

// Name returns the name of the retry stream, which need not exist.
func (q *Queue) Name() string { return q.names.Name() }

// Unacked returns how many of the source consumer's messages are delivered but not acked: those
// that are being handled, and those that wait after a NAK. They are not in the retry stream, so no
// other method of Queue sees them.
func (q *Queue) Unacked(ctx context.Context) (int, error) {
	info, err := q.consumer.Info(ctx)
	if err != nil {
		return 0, err
	}
	return info.NumAckPending, nil
}

// refresh reads the retry stream's state, and waits out its creation or an election. It returns nil, nil if there is no such stream.
func (q *Queue) refresh(ctx context.Context) (*retrystore.Store, error) {
	js := q.consumer.Client()
	store, err := startup.Do(ctx, js, func(ctx context.Context) (store *retrystore.Store, err error) {
		if store = q.store.Load(); store != nil {
			_, err = store.Refresh(ctx)
		} else {
			store, err = retrystore.Find(ctx, js, q.names)
		}
		if err != nil {
			return nil, err
		}
		return store, recordstream.CheckLeader(store.Info())
	})
	if err != nil && !errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil, q.readError(err)
	}
	q.store.Store(store)
	return store, nil
}

// readError adds context to a read's error. It returns nil for nil.
func (q *Queue) readError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("retries: read %q: %w", q.Name(), err)
}
