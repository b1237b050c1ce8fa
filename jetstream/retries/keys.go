package retries

import (
	"context"
	"errors"
	"fmt"

	"github.com/reprise-go/reprise/internal/wait"
	"github.com/reprise-go/reprise/jetstream/internal/envelope"
	"github.com/reprise-go/reprise/jetstream/internal/retrystore"
)

// PauseKey stops all workers from starting messages of a key, until [Queue.ResumeKey] is called.
// Handler calls that are already running go on. The key's messages are set aside in the retry
// stream, and use up no attempt. The pause survives restarts and deploys.
//
// PauseKey waits half a second before it returns, so that the workers which can reach the server
// have seen the pause. At most 1000 keys can be paused. It fails with [ErrNoKeys] if no worker with
// keys has run on the consumer.
func (q *Queue) PauseKey(ctx context.Context, key string) error {
	store, err := q.keyedStore(ctx)
	if err != nil {
		return err
	}
	if err := store.Pause(ctx, labelOf(key)); err != nil {
		return fmt.Errorf("retries: pause the key %q: %w", labelOf(key), err)
	}
	_ = store.Notify(ctx, &retrystore.Notice{Pauses: true}) // Workers also read the pauses every few seconds.
	return wait.Sleep(ctx, 2*retrystore.NoticePoll)
}

// ResumeKey ends the pause of a key, and reports whether there was one. Its backlog then runs within its limits.
func (q *Queue) ResumeKey(ctx context.Context, key string) (wasPaused bool, err error) {
	store, err := q.keyedStore(ctx)
	if err != nil {
		return false, err
	}
	if wasPaused, err = store.Resume(ctx, labelOf(key)); err != nil {
		return false, fmt.Errorf("retries: resume the key %q: %w", labelOf(key), err)
	}
	_ = store.Notify(ctx, &retrystore.Notice{Pauses: true}) // Workers also read the pauses every few seconds.
	return wasPaused, nil
}

// CloseBreaker closes the circuit breaker of a key in all workers, so that the key's backlog runs
// without waiting for a successful probe. It takes the full number of failures to open the breaker
// again. The key's retries still wait for their due times, unless you also call [Queue.RunNow].
func (q *Queue) CloseBreaker(ctx context.Context, key string) error {
	store, err := q.keyedStore(ctx)
	if err != nil {
		return err
	}
	label := labelOf(key)
	shared := store.CloseSharedBreaker(ctx, envelope.TokenOfLabel(label))
	if err := errors.Join(shared, store.Notify(ctx, &retrystore.Notice{CloseBreaker: label})); err != nil {
		return fmt.Errorf("retries: close the breaker of the key %q: %w", label, err)
	}
	return nil
}

func (q *Queue) keyedStore(ctx context.Context) (*retrystore.Store, error) {
	store, err := q.refresh(ctx)
	if err == nil && (store == nil || !store.MayHaveShelves()) {
		return nil, fmt.Errorf("%w %q", ErrNoKeys, q.names.Consumer)
	}
	return store, err
}

// labelOf returns the name of a key, given the key or that name.
func labelOf(key string) string {
	if envelope.TokenOfLabel(key) == key {
		return key
	}
	return envelope.KeyLabel(key)
}
