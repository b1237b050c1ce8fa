package worker

import (
	"fmt"
	"maps"
	"slices"
)

// Health returns nil only while the worker runs and its pulls are answered, so it can serve a
// readiness probe. It sends nothing. A paused consumer is healthy, and so is a worker whose
// slots are all busy, or that stands by for the active one of an ordered consumer.
//
// It fails with [ErrNotRunning] before Run has started and once it stops. Otherwise the error is
// the cause: reprise.ErrDisconnected, say, or [jetstream.ErrNoLeader]. Of several runs, each must be healthy.
func (w *Worker) Health() error {
	w.mu.Lock()
	runs := slices.Collect(maps.Keys(w.runs))
	w.mu.Unlock()
	if len(runs) == 0 {
		return ErrNotRunning
	}
	for _, r := range runs {
		if err := r.health(); err != nil {
			return fmt.Errorf("%w (consumer %s on stream %s)", err, r.consumer.Name(), r.consumer.Stream())
		}
	}
	return nil
}

func (r *run) health() error {
	if r.standby.Load() {
		return nil
	}
	if err := r.state.Load(); err != nil {
		return *err
	}
	if err := r.pullTrouble(); err != nil {
		return err
	}
	var err error
	if state := r.retryState.Load(); state != nil {
		err = *state
	} else if f := r.dispatch.retryFeed(); f != nil {
		err = f.flow.Trouble()
	}
	if err != nil {
		return fmt.Errorf("worker: the retry stream: %w", err)
	}
	return nil
}

// pullTrouble returns why the consumer does not answer, or nil. A worker whose slots are
// all busy has no pull open, and goes by its last read of the info.
func (r *run) pullTrouble() error {
	if err := r.source.flow.Trouble(); err != nil {
		return err
	}
	if last := r.source.info.last.Load(); last.err != nil && r.dispatch.lastDelivered() < last.asked {
		return last.err
	}
	return nil
}
