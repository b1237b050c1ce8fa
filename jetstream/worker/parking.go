package worker

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/internal/envelope"
	"github.com/reprise-go/reprise/jetstream/internal/retrystore"
)

// onDemandParking is the state for creating the retry stream, or allowing schedules on it, in a worker
// whose config does not ask for that. Messages with a NotBefore or without a route need it.
type onDemandParking struct {
	// opened wakes serveRetries.
	opened chan struct{}

	mu sync.Mutex
	// refusal is the error of the last try. It is returned without a new try until retryAt.
	refusal error
	retryAt time.Time
}

// prepareParking returns nil once the run has a retry stream that takes schedules.
func (r *run) prepareParking() error {
	if r.canPark() {
		return nil
	}
	p := &r.parking
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case r.canPark():
		return nil
	case time.Now().Before(p.retryAt):
		return p.refusal
	case !r.engine.Online():
		return reprise.ErrDisconnected
	}
	if p.refusal = r.openForParking(); jetstream.IsTransient(p.refusal) {
		p.retryAt = time.Now().Add(reopenEvery)
	} else if p.refusal != nil {
		p.retryAt = time.Now().Add(recheckEvery)
	}
	return p.refusal
}

func (r *run) canPark() bool {
	store := r.store.Load()
	return store != nil && store.Info().Config.AllowMsgSchedules
}

func (r *run) parkRecord(record *envelope.Record, from time.Time, delay time.Duration) error {
	store := r.store.Load()
	if store == nil { // It has just been deleted.
		return jetstream.ErrStreamNotFound
	}
	return store.Park(r.requestCtx, record, from, delay)
}

func (r *run) openForParking() error {
	ctx, cancel := context.WithTimeout(r.requestCtx, startTime)
	defer cancel()
	o := r.cfg.retryOptions()
	o.Create, o.Park = true, true
	opened, err := r.openRetries(ctx, o)
	if err != nil {
		return err
	}
	if obstacle := retrystore.Obstacle(&opened.store.Info().Config); obstacle != "" {
		return fmt.Errorf("%w: it has %s", retrystore.ErrNoRoom, obstacle)
	}
	select {
	case r.parking.opened <- struct{}{}:
	default:
	}
	if served := r.store.Load(); served != nil {
		_, err = served.Refresh(ctx)
	} else {
		r.store.CompareAndSwap(nil, opened.store)
	}
	return err
}
