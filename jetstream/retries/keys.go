package retries

import (
	"context"
	"errors"
	"fmt"

	"github.com/reprise-go/reprise/internal/wait"
	"github.com/reprise-go/reprise/jetstream/internal/envelope"
	"github.com/reprise-go/reprise/jetstream/internal/retrystore"
)

// PauseKey has all workers start no message of a key until [Queue.ResumeKey]. Calls that are under way
// go on. The key's messages are set aside, and lose no attempt. The pause outlasts restarts and deploys.
//
// It returns after half a second, in which workers that can reach the server learn of it. At most 1000 keys
// can be paused. It fails with [ErrNoKeys] if the consumer has had no worker with keys.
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
func (q *Queue) ResumeKey(ctx context.Context, key string) (wasPaused bool, _ error) {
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

// CloseBreaker closes the breaker of a key in all workers, so that its backlog runs without waiting for
// a probe. The breaker opens again after as many failures as it first took. A retry of the key
// still waits for its own time, unless [Queue.RunNow] brings that forward.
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
