package worker

import (
	"context"
	"errors"
	"runtime/debug"
	"slices"
	"time"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/internal/envelope"
	"github.com/reprise-go/reprise/jetstream"
)

// attempt is the work of a slot on one job.
type attempt struct {
	job
	ctx context.Context
	// view is what the handler sees: the delivery itself, or the original that it holds.
	view *jetstream.Msg
	// record is nil unless the delivery is from the retry stream.
	record *envelope.Record
	// deliveries counts those of the delivery's own consumer.
	deliveries uint64
	result     Result
	trial      trial
	inHandler  bool
}

// serveSlot is the life of a handler goroutine.
func (r *run) serveSlot(s *slot) {
	var a attempt
	defer func() {
		if a.inHandler { // The handler has called runtime.Goexit.
			a.result.Err = r.panicked(&a, "runtime.Goexit was called")
			r.conclude(&a)
			go r.serveSlot(s)
		}
	}()
	for {
		took := a.result.HandlerTime
		a = attempt{} // An idle slot keeps no message alive.
		j, ok := r.pool.next(s, took)
		if !ok {
			return
		}
		a.job, a.ctx, a.view = j, s.ctx, j.msg
		r.attempt(&a)
	}
}

func (r *run) attempt(a *attempt) {
	if !r.identify(a) || r.ackIfParked(a) {
		return
	}
	r.counters.started.Add(1)
	for i := range r.cfg.Hooks {
		if started := r.cfg.Hooks[i].Started; started != nil {
			if ctx := started(a.ctx, a.view, a.result.Attempt); ctx != nil {
				a.ctx = ctx
			}
		}
	}
	if a.lost {
		a.result.Err = ack.ErrLeaseLost
	} else if a.result.Err = r.beginTrial(a); a.result.Err == nil {
		r.callHandler(a)
	}
	r.conclude(a)
}

// identify finds out which attempt at which message this is. It reports false for
// a record that it cannot read, which it keeps for a later try, or a later release.
func (r *run) identify(a *attempt) bool {
	metadata := a.msg.Metadata()
	a.deliveries = metadata.NumDelivered
	if a.from.unparks {
		record, err := r.retries.Load(a.ctx, r.js, a.msg.Data())
		if err != nil {
			r.keepUnread(a, err)
			return false
		}
		metadata = record.Metadata(metadata)
		a.record, a.view = record, a.msg.With(record.Content(), metadata)
		a.result.Attempt = Attempt{Replays: record.Replays, Unparked: true}
	}
	a.result.Attempt.N = count(metadata.NumDelivered)
	return true
}

func (r *run) callHandler(a *attempt) {
	ctx := a.ctx
	if r.cfg.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, r.cfg.Timeout, ErrTimeout)
		defer cancel()
	}
	began := r.clock.Now()
	defer func() {
		a.result.HandlerTime = r.clock.Now().Sub(began)
		if !a.inHandler {
			return
		}
		if value := recover(); value != nil {
			a.inHandler, a.result.Err = false, r.panicked(a, value)
		}
	}()
	a.inHandler = true
	if a.result.Err = r.handler(ctx, a.view); a.result.Err != nil {
		examine(a.result.Err)
	}
	a.inHandler = false
}

// examine calls the methods of a handler's error while their panic is still the
// handler's. Those of a nil pointer that was returned as an error often do panic.
func examine(err error) {
	_, _ = err.Error(), errors.Is(err, ErrCrashed)
}

func (r *run) panicked(a *attempt, value any) error {
	err := &PanicError{Value: value, Stack: string(debug.Stack())}
	r.cfg.Logger.ErrorContext(a.ctx, "reprise: a handler panicked",
		"stream", r.source.Stream(), "consumer", r.source.Name(), "sequence", a.view.Metadata().StreamSeq,
		"panic", value, "stack", err.Stack)
	return err
}

// conclude settles the message, and tells the counters and the hooks.
func (r *run) conclude(a *attempt) {
	r.endTrial(a)
	a.result.Outcome = r.settle(a)
	r.counters.handlerTime.Add(int64(a.result.HandlerTime))
	r.counters.outcomes[a.result.Outcome].Add(1)
	for _, hook := range slices.Backward(r.cfg.Hooks) {
		if hook.Finished != nil {
			hook.Finished(a.ctx, a.view, a.result)
		}
	}
}

func (a *attempt) origin() envelope.Origin { return envelope.OriginOf(a.view.Metadata()) }

// firstFailed is zero if an earlier attempt failed and left no record.
func (a *attempt) firstFailed(now time.Time) time.Time {
	switch {
	case a.result.Attempt.N == 1:
		return now
	case a.record != nil:
		return a.record.FirstFailed
	}
	return time.Time{}
}

// born is when the message's age began.
func (a *attempt) born() time.Time {
	if a.record != nil && !a.record.Replayed.IsZero() {
		return a.record.Replayed
	}
	return a.view.Metadata().Timestamp
}

// count makes an int of a delivery count, on 32 bits too.
func count(deliveries uint64) int { return int(min(max(deliveries, 1), 1<<31-1)) }
