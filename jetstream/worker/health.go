package worker

import (
	"fmt"
	"maps"
	"slices"
)

// Health returns nil only while the worker is running and the server answers its pulls, so it can serve
// a readiness probe. It sends nothing. These states are healthy too: the consumer is paused, all
// handlers are busy, or the worker stands by under [Limits.Ordered].
//
// Health fails with [ErrNotRunning] before Run has started, and from when it begins to stop. Any other
// error wraps its cause, such as reprise.ErrDisconnected or [jetstream.ErrNoLeader]. If several calls of
// Run are under way, all must be healthy.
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
	if err := r.consumerFeed.flow.Trouble(); err != nil {
		return err
	}
	if last := r.consumerFeed.info.last.Load(); last.err != nil && r.dispatch.lastDelivered() < last.asked {
		return last.err
	}
	return nil
}
