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

// Handler does the work for one message. It returns nil to have the message acked, or an error to have
// it retried or given up, as the package's documentation describes.
//
// The message's Metadata is that of the original message, even after a time in the retry stream, and its
// NumDelivered is the number of this attempt. The handler may change the payload: a retry or a dead
// letter still has the original.
//
// A handler may also ack, NAK or terminate the message itself. Its result is then only reported. If the
// message is ordered or was set aside, the worker carries out that ack when the handler returns.
//
// The context has the values of the one given to [Worker.Run]. It ends with the cause
// [ack.ErrLeaseLost], [ErrTimeout] or [ErrStopped]. It does not end when the handler returns.
type Handler func(context.Context, *jetstream.Msg) error

// Middleware wraps a handler. The worker recovers a panic outside all middleware, so middleware can see it first.
type Middleware = func(Handler) Handler

// DeadLetterer stores dead letters: the messages that a worker gives up on. [*deadletter.Queue] implements it.
type DeadLetterer interface {
	// Put returns nil once the letter is safely stored. It can be called again for the same message, and
	// must then store no second letter.
	Put(ctx context.Context, m *jetstream.Msg, f deadletter.Failure) error
}

// Config configures a [Worker]. The zero value retries for ever, and drops nothing.
type Config struct {
	// Concurrency is how many handlers each Run may have running at once. 0 means 10.
	Concurrency int
	// MaxAttempts is the number of the last attempt: if that one fails, the message is given up. 0 means
	// no limit. An attempt is a call of the handler that does not end in an [ack.Snooze]. A delivery
	// whose worker died or lost its lease counts as one too.
	MaxAttempts int
	// Backoff gives the delay after a failure. nil means [ack.DefaultPolicy].
	Backoff ack.Policy
	// ParkAfter is the longest delay that a retry spends in its consumer, where it counts against MaxAckPending. A
	// retry with a longer delay is parked: it waits in the consumer's retry stream. Once retries take up half of
	// MaxAckPending, shorter delays are parked too. Parking needs nats-server 2.12. 0 means never.
	ParkAfter time.Duration
	// RetryMaxBytes is the MaxBytes of the retry stream. The worker sets it on a stream that it creates,
	// and raises a lower limit of an existing stream to it. 0 means no limit. If the account requires a
	// limit, 0 means 256 MiB or a quarter of what the account has left.
	RetryMaxBytes int64

	// Key returns the key of a message: the tenant, account or whatever else it belongs to. Keys with work take
	// turns for the handlers, so one key's backlog does not hold up the others. A message that must wait for its
	// key is set aside in the retry stream. Keys need nats-server 2.12. nil gives all messages the same key.
	//
	// A key may be any text. The function must return the same key for a message every time, be quick,
	// and be safe for concurrent use. If it panics, that message's attempt fails.
	Key func(*jetstream.Msg) string
	// PerKey has the limits that apply to each key.
	PerKey Limits

	// DeadLetter stores a message after its final failure. MaxAttempts and MaxAge need either DeadLetter
	// or DropExhausted. With neither, nothing is given up, and even an [ack.Permanent] error is retried.
	DeadLetter DeadLetterer
	// DropExhausted terminates a message after its final failure, and keeps no copy.
	DropExhausted bool
	// MaxAge makes a failure final if the next attempt would come later than this after
	// the message was published, reached its NotBefore, or was replayed. The first attempt
	// is always made. 0 means no limit.
	MaxAge time.Duration
	// History is how many of a message's latest failures are recorded with its parked retry and its dead
	// letter, in 8 KiB at most. 0 means 1. Above 1, the worker writes the history to the retry stream
	// before each NAK, since a NAK cannot carry it.
	History int

	// Timeout is how long each call of the handler may take before its context ends with the cause
	// [ErrTimeout]. 0 means no limit.
	Timeout time.Duration
	// Grace is how long running handlers may go on after a stop, before their contexts end with the
	// cause [ErrStopped]. 0 means 10 s, and a negative value ends them at once.
	Grace time.Duration
	// Prefetch is how many messages may be requested or waiting in the worker, beyond those that are
	// being handled. With 0, the worker pulls only for handlers that are free, but prefetches by itself
	// while handlers take less than a millisecond. With a negative value it never prefetches.
	Prefetch int
	// Priority names the worker's priority group, and has its settings for that group. It is for a
	// consumer with such groups.
	Priority jetstream.Priority

	// Middleware wraps the handler. The first is the outermost.
	Middleware []Middleware
	// Hooks observe each attempt. They start in this order, and finish in reverse.
	Hooks []Hook
	// OnProblem is told of the warnings from the check at the start, and of trouble that the worker
	// survives. It gets each kind at most once a minute. It must not block.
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

// needsRetryStream reports whether the config needs a retry stream from the start: for parked retries,
// replays, keys or history notes.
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

// concludesWithUserCode reports whether concluding an attempt calls the user's code, which may rely on
// running on the handler's goroutine.
func (cfg *Config) concludesWithUserCode() bool {
	_, ours := cfg.DeadLetter.(*deadletter.Queue)
	return cfg.DeadLetter != nil && !ours || slices.ContainsFunc(cfg.Hooks, func(h Hook) bool { return h.Finished != nil })
}
