package worker

import (
	"context"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/reprise-go/reprise/jetstream"
)

// Hook observes attempts, as for logging or tracing. Any of its functions may be nil. Started and
// Finished get the message as the handler sees it, with its original header. Except in a batch, they run
// on the handler's goroutine.
type Hook struct {
	// Started is called before the handler. It returns ctx or a child of it, which goes to the later hooks, the
	// handler and Finished. The DeadLetterer gets that context's values. A panic here is the attempt's failure.
	Started func(ctx context.Context, m *jetstream.Msg, a Attempt) context.Context
	// Finished is called once for each call of Started, when the attempt's outcome is known. If the
	// retry's delay is short, the next attempt may be under way by then, or even over.
	Finished func(ctx context.Context, m *jetstream.Msg, r Result)
	// BreakerChanged is called for each change of a key's [Breaker], in order and on a
	// goroutine of the worker's. It must not block.
	BreakerChanged func(ctx context.Context, c BreakerChange)
	// BatchStarted is called for a batch, before Started is called for each of its messages. It returns
	// ctx or a child of it, which goes to the later hooks and the handler. In a batch, the context that
	// Started returns does not reach the handler. A panic here counts as a panic of the batch.
	BatchStarted func(ctx context.Context, msgs []*jetstream.Msg) context.Context
	// BatchFinished is called once for each call of BatchStarted, after Finished has been called for each message.
	BatchFinished func(ctx context.Context, msgs []*jetstream.Msg, results []Result)
}

// Attempt says how a message came to the handler.
type Attempt struct {
	// N is the number of the attempt, from 1. The count goes on when the message is parked, and begins
	// again when it is replayed as a dead letter.
	N int
	// Replays is how often the message has been replayed as a dead letter.
	Replays int
	// Unparked says that the message came from the retry stream: it was parked, replayed, set aside or handed back.
	Unparked bool
	// Key is what [Config.Key] has returned for the message.
	Key string
	// BatchSize is the number of messages in its batch, or 0 unless the worker is from [NewBatch].
	BatchSize int
}

// Result says how an attempt ended.
type Result struct {
	Attempt Attempt
	Outcome Outcome
	// Err is the failure or the snooze: what the handler returned, a [*PanicError] or [ErrCrashed]. If
	// the worker had ended the handler's context, Err also matches that context's cause.
	Err error
	// Delay is the time until the next attempt, for Retried, Parked and Snoozed.
	Delay time.Duration
	// HandlerTime is the time spent in the handler and its middleware. Each message of a batch has the
	// time of the whole batch.
	HandlerTime time.Duration
}

// Outcome is what became of a message after an attempt. Later releases may add outcomes.
type Outcome uint8

const (
	// Acked means that the handler succeeded.
	Acked Outcome = iota + 1
	// Retried means that the message waits in its consumer for another attempt.
	Retried
	// Parked means that the message waits in the retry stream for another attempt.
	Parked
	// DeadLettered means that the DeadLetterer has stored the message.
	DeadLettered
	// Dropped means that the message was terminated under [Config.DropExhausted].
	Dropped
	// LeaseLost means that no ack was sent, so the server delivers the message again.
	LeaseLost
	// HandedBack means that a stop cut the attempt short, and that another worker may have the message at once.
	HandedBack
	// Settled means that the handler sent a final ack itself.
	Settled
	// Snoozed means that the message comes back, and that the attempt does not count. The handler
	// has returned an [ack.Snooze], no route matches, or the message's batch must run again.
	Snoozed
)

var outcomeNames = [...]string{
	Acked: "acked", Retried: "retried", Parked: "parked", DeadLettered: "dead-lettered", Dropped: "dropped",
	LeaseLost: "lease lost", HandedBack: "handed back", Settled: "settled", Snoozed: "snoozed",
}

// String returns the outcome's name in lower case.
func (o Outcome) String() string {
	if o == 0 || int(o) >= len(outcomeNames) {
		return "Outcome(" + strconv.Itoa(int(o)) + ")"
	}
	return outcomeNames[o]
}

// Stats counts a worker's attempts, over all its runs.
type Stats struct {
	// Started is the sum of the outcomes and of the attempts under way.
	Started uint64
	// Each of these counts the attempts with the [Outcome] of the same name.
	Acked, Retried, Parked, DeadLettered, Dropped, LeaseLost, HandedBack, Settled uint64
	// HandlerTime is the total time of the handlers that have returned.
	HandlerTime time.Duration
	// Snoozed counts the attempts with the outcome [Snoozed].
	Snoozed uint64
}

type counters struct {
	started     atomic.Uint64
	outcomes    [len(outcomeNames)]atomic.Uint64
	handlerTime atomic.Int64
}

// Stats returns the counts since the worker was made.
func (w *Worker) Stats() Stats {
	of := &w.counters.outcomes
	return Stats{
		Acked: of[Acked].Load(), Retried: of[Retried].Load(), Parked: of[Parked].Load(),
		DeadLettered: of[DeadLettered].Load(), Dropped: of[Dropped].Load(), LeaseLost: of[LeaseLost].Load(),
		HandedBack: of[HandedBack].Load(), Settled: of[Settled].Load(), Snoozed: of[Snoozed].Load(),
		HandlerTime: time.Duration(w.counters.handlerTime.Load()),
		Started:     w.counters.started.Load(), // Last, so that it is never below the sum.
	}
}
