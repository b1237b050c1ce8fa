package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/jetstream"
)

// errEarlierFailed is the result of an ordered message that follows a failed one in its batch.
var errEarlierFailed = ack.Snooze(0, errors.New("worker: an earlier message of the batch has failed, and must go first"))

// batchCall is one call of a BatchHandler, with the attempts at its messages.
type batchCall struct {
	attempts []*attempt
	// ctx is the context that the BatchStarted hooks have made.
	ctx  context.Context
	took time.Duration
	// isHalf says that the batch is a part of one that has panicked.
	isHalf bool
	// panicked has the attempts whose failure is a panic of the whole batch.
	panicked []*attempt
}

// callBatch runs the BatchStarted and Started hooks, and then the handler. overrun may be nil.
func (w *Worker) callBatch(b *batchCall, overrun *overrunWatch) {
	first := b.attempts[0]
	for _, hook := range w.cfg.Hooks {
		if hook.BatchStarted != nil {
			if err := w.catchPanic(first, func() { b.ctx = cmp.Or(hook.BatchStarted(b.ctx, viewsOf(b.attempts)), b.ctx) }); err != nil {
				b.failWith(b.attempts, err)
			}
		}
	}
	for _, a := range b.attempts {
		a.ctx, a.result.Attempt.BatchSize = b.ctx, len(b.attempts)
		w.startHooks(a)
	}
	called := w.callable(b.attempts)
	if len(called) == 0 {
		return
	}
	var results []error
	var panicked error
	b.took, panicked = w.callWithTimeout(b.ctx, first, overrun, func(ctx context.Context) error {
		msgs := viewsOf(called)
		results = resultsOf(called, msgs, w.batchHandler(ctx, msgs))
		for i, err := range results {
			results[i] = withContextCause(ctx, err)
		}
		return nil
	})
	if panicked != nil {
		b.failWith(called, panicked)
	}
	for i, a := range called {
		if a.result.HandlerTime = b.took; panicked == nil && results != nil {
			a.result.Err = results[i]
		}
	}
}

// callable returns the attempts to pass to the handler. It leaves out those that have failed already,
// and under Ordered all that follow the first of them.
func (w *Worker) callable(attempts []*attempt) []*attempt {
	failed := func(a *attempt) bool { return a.result.Err != nil }
	switch i := slices.IndexFunc(attempts, failed); {
	case i < 0:
		return attempts
	case w.cfg.PerKey.Ordered:
		return attempts[:i]
	}
	return slices.DeleteFunc(slices.Clone(attempts), failed)
}

func viewsOf(attempts []*attempt) []*jetstream.Msg {
	msgs := make([]*jetstream.Msg, len(attempts))
	for i, a := range attempts {
		msgs[i] = a.view
	}
	return msgs
}

// resultsOf checks the handler's results. It returns nil if all have succeeded, and otherwise one result
// for each attempt. If the results cannot be matched to the messages, all have failed.
func resultsOf(called []*attempt, msgs []*jetstream.Msg, returned []error) []error {
	var fault error
	switch {
	case returned == nil:
		return nil
	case len(returned) != len(called):
		fault = fmt.Errorf("worker: the handler returned %d results for a batch of %d messages", len(returned), len(called))
	case !slices.ContainsFunc(returned, func(err error) bool { return err != nil }):
		return nil
	case !slices.EqualFunc(called, msgs, func(a *attempt, m *jetstream.Msg) bool { return a.view == m }):
		fault = errors.New("worker: the handler reordered its batch, so it is not known which messages have failed")
	default:
		return slices.Clone(returned)
	}
	return slices.Repeat([]error{fault}, len(called))
}

// failWith makes a panic the failure of those attempts that have not failed yet.
func (b *batchCall) failWith(attempts []*attempt, panicked error) {
	for _, a := range attempts {
		if a.result.Err == nil {
			a.result.Err, b.panicked = panicked, append(b.panicked, a)
		}
	}
}

// markReruns decides which messages of a batch run again at once, with no attempt lost. It reports
// whether they must run in smaller batches.
func (w *Worker) markReruns(b *batchCall) (split bool) {
	for _, a := range b.attempts {
		a.sealAcks()
	}
	isRetry := func(a *attempt) bool { return a.result.Attempt.N > 1 }
	shared := len(b.panicked) > 1
	// A first panic that cannot be a final failure is retried after the backoff, since its cause may pass.
	split = shared && (b.isHalf || w.cfg.MaxAttempts == 1 || slices.ContainsFunc(b.panicked, isRetry))
	for _, a := range b.panicked {
		a.failure.batchPanic, a.rerun = shared, split && !a.isSettled()
	}
	if w.cfg.PerKey.Ordered {
		rerunAfterFailure(b.attempts)
	}
	return split
}

// rerunAfterFailure has all attempts after the first unfinished one run again, whatever their own results.
func rerunAfterFailure(attempts []*attempt) {
	unfinished := slices.IndexFunc(attempts, func(a *attempt) bool { return a.rerun || !a.isDone() })
	if unfinished < 0 {
		return
	}
	for _, a := range attempts[unfinished+1:] {
		if !a.rerun && !errors.Is(a.result.Err, ErrCrashed) { // ErrCrashed must stay, so that the message keeps its crash markers.
			a.result.Err = errEarlierFailed
		}
		a.rerun = true
	}
}

// finishBatchHooks runs the BatchFinished hooks. The Finished hooks of the batch's messages must have run.
func (w *Worker) finishBatchHooks(b *batchCall) {
	for _, hook := range slices.Backward(w.cfg.Hooks) {
		if hook.BatchFinished == nil {
			continue
		}
		results := make([]Result, len(b.attempts))
		for i, a := range b.attempts {
			results[i] = a.result
		}
		_ = w.catchPanic(b.attempts[0], func() { hook.BatchFinished(b.ctx, viewsOf(b.attempts), results) }) // A panic is logged, and changes no outcome.
	}
}
