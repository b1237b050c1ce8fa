package worker

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"time"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/deadletter"
	"github.com/reprise-go/reprise/jetstream/internal/retrystore"
)

const (
	defaultConcurrency = 10
	defaultGrace       = 10 * time.Second
)

// Handler does the work for one message. The message's Metadata gives its origin,
// and NumDelivered the attempt, however often it was parked. A handler may settle
// the message itself; its result is then only reported. For a message that is ordered
// or was set aside, the worker carries that ack out when the handler returns.
//
// The context has the values of the one given to Run. It ends with the cause
// [ack.ErrLeaseLost], [ErrTimeout] or [ErrStopped], and not when the handler returns.
// The handler may change the payload: a retry or a dead letter has the original.
type Handler func(context.Context, *jetstream.Msg) error

// Middleware wraps a handler. A panic passes through it on its way to the worker.
type Middleware = func(Handler) Handler

// DeadLetterer stores the messages that a worker gives up on. [*deadletter.Queue] is one.
type DeadLetterer interface {
	// Put returns nil once the letter is safe. It can be called again for the same
	// message, and must then store no second letter.
	Put(ctx context.Context, m *jetstream.Msg, f deadletter.Failure) error
}

// Config configures a [Worker]. The zero value retries for ever, and drops nothing.
type Config struct {
	// Concurrency is how many handlers each Run may have at work. 0 means 10.
	Concurrency int
	// MaxAttempts is the attempt whose failure is final. 0 means no limit. An attempt
	// is a call of the handler that does not end in an [ack.Snooze], or a delivery whose
	// worker died or lost its lease.
	MaxAttempts int
	// Backoff gives the delay after a failure. nil means [ack.DefaultPolicy].
	Backoff ack.Policy
	// ParkAfter is the longest delay that a message spends in its consumer, where it
	// holds a MaxAckPending slot. A longer one is spent in the consumer's retry
	// stream, and so is any once retries hold half of those slots. Parking needs
	// nats-server 2.12. 0 means never.
	ParkAfter time.Duration
	// RetryMaxBytes is the MaxBytes of a retry stream that the worker creates, and raises
	// a lower limit of one that exists. 0 means no limit, or where the account requires
	// one, 256 MiB or a quarter of what the account has left.
	RetryMaxBytes int64

	// Key gives the tenant, account or whatever else a message belongs to: any text, and always the
	// same for a message. Keys with work take turns for the slots, and what must wait is set aside in
	// the retry stream. It needs nats-server 2.12. Key must be quick and safe for many goroutines;
	// its panic is that message's failure. nil gives all messages one key.
	Key func(*jetstream.Msg) string
	// PerKey limits each key.
	PerKey Limits

	// DeadLetter takes a message after its final failure. MaxAttempts and MaxAge need
	// it, or DropExhausted. With neither, even a Permanent error is retried.
	DeadLetter DeadLetterer
	// DropExhausted terminates a message after its final failure, and keeps no copy.
	DropExhausted bool
	// MaxAge makes a failure final if the next attempt would come later than this after
	// the message was published, reached its NotBefore, or was replayed. The first attempt
	// is always made. 0 means no limit.
	MaxAge time.Duration
	// History is how many of a message's last failures its retry and its dead letter tell of, in 8 KiB
	// at most. 0 means 1. Above 1, the worker stores a note in the retry stream before each NAK.
	History int

	// Timeout ends the context of each call of the handler. 0 means never.
	Timeout time.Duration
	// Grace is how long handlers may go on after a stop, before their contexts end.
	// 0 means 10 s, and a negative value not at all.
	Grace time.Duration
	// Prefetch is how many messages may be requested or wait beyond the busy slots.
	// 0 pulls only for free slots, except while handlers take less than a millisecond.
	// A negative value makes no such exception.
	Prefetch int
	// Priority is the worker's place in a priority group, if the consumer has those.
	Priority jetstream.Priority

	// Middleware wraps the handler, the first outermost.
	Middleware []Middleware
	// Hooks follow each attempt. They start in order, and finish in reverse.
	Hooks []Hook
	// OnProblem gets the warnings of the check at the start, and the trouble that the
	// worker rides out: each kind at most once a minute. It must not block.
	OnProblem func(Problem)
	// Logger gets the problems too, and the stacks of panics. The default is slog.Default.
	Logger *slog.Logger
}

// fault returns what is wrong with the config, or "".
func (cfg *Config) fault() string {
	switch letters := reflect.ValueOf(cfg.DeadLetter); {
	case cfg.Concurrency < 0 || cfg.MaxAttempts < 0 || cfg.ParkAfter < 0 || cfg.MaxAge < 0 || cfg.Timeout < 0 || cfg.RetryMaxBytes < 0 || cfg.History < 0:
		return "Concurrency, MaxAttempts, ParkAfter, RetryMaxBytes, MaxAge, History and Timeout must not be negative"
	case letters.Kind() == reflect.Pointer && letters.IsNil():
		return "DeadLetter is a nil pointer"
	case cfg.DeadLetter != nil && cfg.DropExhausted:
		return "set DeadLetter or DropExhausted, not both"
	case (cfg.MaxAttempts > 0 || cfg.MaxAge > 0) && !cfg.givesUp():
		return "MaxAttempts and MaxAge need a DeadLetter, or DropExhausted if exhausted messages may be lost"
	case slices.ContainsFunc(cfg.Middleware, func(m Middleware) bool { return m == nil }):
		return "a Middleware is nil"
	}
	return cfg.PerKey.fault()
}

func invalidConfig(fault string) error {
	return fmt.Errorf("%w for a worker: %s", jetstream.ErrInvalidConfig, fault)
}

// wrap puts the middleware around a handler. It returns nil if the handler, or one that the middleware makes, is nil.
func (cfg *Config) wrap(h Handler) Handler {
	for _, wrap := range slices.Backward(cfg.Middleware) {
		if h != nil {
			h = wrap(h)
		}
	}
	return h
}

func (cfg *Config) setDefaults() {
	cfg.Concurrency = cmp.Or(cfg.Concurrency, defaultConcurrency)
	cfg.Grace = max(cmp.Or(cfg.Grace, defaultGrace), 0)
	cfg.Logger = cmp.Or(cfg.Logger, slog.Default())
	cfg.Hooks = slices.Clone(cfg.Hooks)
	cfg.PerKey.setDefaults()
	if cfg.Backoff == nil {
		cfg.Backoff = ack.DefaultPolicy()
	}
}

// givesUp reports whether a failure can be final.
func (cfg *Config) givesUp() bool { return cfg.DeadLetter != nil || cfg.DropExhausted }

// needsRetryStream reports whether parked retries, replays, keys or notes must have a place to go.
func (cfg *Config) needsRetryStream() bool {
	return cfg.ParkAfter > 0 || cfg.DeadLetter != nil || cfg.storesKeys() || cfg.keepsNotes()
}

// retryOptions say what the config needs of the retry stream from the start.
func (cfg *Config) retryOptions() retrystore.Options {
	return retrystore.Options{
		Create: cfg.needsRetryStream(), Park: cfg.ParkAfter > 0 || cfg.storesKeys(), Keys: cfg.storesKeys(), Notes: cfg.keepsNotes(),
		MaxBytes: cfg.RetryMaxBytes,
	}
}

// concludesWithUserCode reports whether settling calls code that may count on running on the handler's goroutine.
func (cfg *Config) concludesWithUserCode() bool {
	_, ours := cfg.DeadLetter.(*deadletter.Queue)
	return cfg.DeadLetter != nil && !ours || slices.ContainsFunc(cfg.Hooks, func(h Hook) bool { return h.Finished != nil })
}
