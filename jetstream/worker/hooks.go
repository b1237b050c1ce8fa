package worker

import (
	"context"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/reprise-go/reprise/jetstream"
)

// Hook follows attempts. Any function may be nil. Started and Finished get the message as the
// handler sees it, with its original header. Outside a batch they run on the handler's goroutine.
type Hook struct {
	// Started is called when the worker takes up a message. It returns ctx, or a child
	// of it, for later hooks, the handler and Finished. The DeadLetterer gets its values.
	// A panic here is the attempt's failure.
	Started func(ctx context.Context, m *jetstream.Msg, a Attempt) context.Context
	// Finished is called once for each Started, when the message's fate is decided.
	// After a short delay, the next attempt may be under way by then, or even over.
	Finished func(ctx context.Context, m *jetstream.Msg, r Result)
	// BreakerChanged is called for each change of a key's [Breaker], in order and on a
	// goroutine of the worker's. It must not block.
	BreakerChanged func(ctx context.Context, c BreakerChange)
	// BatchStarted is called before Started is for each message of a batch. It returns ctx, or
	// a child of it, for later hooks and the handler. What Started returns for one message
	// of a batch does not reach the handler. A panic here is a panic of the batch.
	BatchStarted func(ctx context.Context, msgs []*jetstream.Msg) context.Context
	// BatchFinished is called once for each BatchStarted, after Finished has been for each message.
	BatchFinished func(ctx context.Context, msgs []*jetstream.Msg, results []Result)
}

// Attempt says how a message came to the handler.
type Attempt struct {
	// N counts the attempts across parks, from 1. A replay starts it afresh.
	N int
	// Replays is how often the message has been replayed as a dead letter.
	Replays int
	// Unparked says that the message came from the retry stream: it was parked, replayed, set aside or handed back.
	Unparked bool
	// Key is what [Config.Key] has returned for the message.
	Key string
	// Batch is the number of messages in its batch, or 0 unless the worker is from [NewBatch].
	Batch int
}

// Result says how an attempt ended.
type Result struct {
	Attempt Attempt
	Outcome Outcome
	// Err is the failure or the snooze: what the handler returned, a [*PanicError] or [ErrCrashed].
	// If the worker had ended the handler's context, it also matches the cause.
	Err error
	// Delay is the time until the next attempt, for Retried, Parked and Snoozed.
	Delay time.Duration
	// HandlerTime is the time in the handler and its middleware. The messages of a batch all have the batch's.
	HandlerTime time.Duration
}

// Outcome is what became of a message after an attempt. Later releases may add outcomes.
type Outcome uint8

const (
	// Acked means that the handler succeeded.
	Acked Outcome = iota + 1
	// Retried means that the message waits in its consumer for another attempt.
	Retried
	// Parked means that it waits in the retry stream, as a schedule or set aside.
	Parked
	// DeadLettered means that the DeadLetterer has it.
	DeadLettered
	// Dropped means that it was terminated under [Config.DropExhausted].
	Dropped
	// LeaseLost means that no ack was sent, so the server delivers the message again.
	LeaseLost
	// HandedBack means that a stop cut the attempt short, and another worker may have it at once.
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
	// There is one count for each [Outcome].
	Acked, Retried, Parked, DeadLettered, Dropped, LeaseLost, HandedBack, Settled uint64
	// HandlerTime is the total time of the handlers that have returned.
	HandlerTime time.Duration
	// Snoozed is the count for that outcome.
	Snoozed uint64
}

type counters struct {
	started     atomic.Uint64
	outcomes    [len(outcomeNames)]atomic.Uint64
	handlerTime atomic.Int64
}

// Stats returns the counts since New.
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
