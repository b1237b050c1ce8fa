package worker

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/reprise-go/reprise/jetstream"
)

// reportEvery is how often a problem that lasts is reported.
const reportEvery = time.Minute

// Problem is a setting or a state that can delay or lose messages. [Diagnose] returns problems, and a
// running worker passes them to [Config.OnProblem] and its logger.
type Problem struct {
	Kind ProblemKind
	// Unsafe says that the problem would lose messages, so that Run fails with [ErrUnsafeConsumer].
	Unsafe bool
	// Detail says what is wrong, and Cure what to do about it. Both are for people. Programs should use Kind.
	Detail, Cure string
	// Err is the error behind it, if there is one.
	Err error
}

// String returns the detail and the cure.
func (p Problem) String() string {
	if p.Err != nil {
		return fmt.Sprintf("%s (%v): %s", p.Detail, p.Err, p.Cure)
	}
	return p.Detail + ": " + p.Cure
}

// ProblemKind names a problem for programs. Later releases may add kinds.
type ProblemKind string

// Problems that [Diagnose] finds. A worker reports them too.
const (
	// ProblemPush is a push consumer, which a worker cannot pull from.
	ProblemPush ProblemKind = "push"
	// ProblemAckPolicy is an ack policy under which a failed message does not come back.
	ProblemAckPolicy ProblemKind = "ack-policy"
	// ProblemMaxDeliver is a limit after which the server gives up without a dead letter.
	ProblemMaxDeliver ProblemKind = "max-deliver"
	// ProblemBackOff is a consumer with a BackOff, which replaces AckWait and lengthens the NAK
	// delays of other clients.
	ProblemBackOff ProblemKind = "backoff"
	// ProblemTemporary is a consumer that the server deletes when it is unused.
	ProblemTemporary ProblemKind = "temporary"
	// ProblemHeadersOnly is a consumer whose parked retries and dead letters would have no body.
	ProblemHeadersOnly ProblemKind = "headers-only"
	// ProblemMaxAge is a stream that removes messages by age, waiting retries included.
	ProblemMaxAge ProblemKind = "max-age"
	// ProblemStall is a consumer whose MaxAckPending is reached while more messages wait.
	ProblemStall ProblemKind = "max-ack-pending"
	// ProblemUnpaced is another client that sends delayed NAKs so often that the consumer's
	// redelivery timer does not fire.
	ProblemUnpaced ProblemKind = "unpaced"
	// ProblemOrder is a setting that conflicts with [Limits.Ordered] or with a MaxAckPending of 1. It is
	// also an ordered worker that waits for messages which another client holds.
	ProblemOrder ProblemKind = "order"
	// ProblemOverdue is a parked retry that the server has not released at its time.
	ProblemOverdue ProblemKind = "overdue"
	// ProblemRetryLimits is a retry stream that is nearly full, or whose settings allow no parking.
	ProblemRetryLimits ProblemKind = "retry-limits"
	// ProblemReplicas is a retry or dead-letter stream with fewer replicas than the source.
	ProblemReplicas ProblemKind = "replicas"
)

// Problems that a worker meets while it runs. [Diagnose] can also find ProblemRetryStream.
const (
	// ProblemPausedKey is a key that an operator has paused, although the worker has no [Config.Key] and
	// so cannot hold back that key's messages.
	ProblemPausedKey ProblemKind = "paused-key"
	// ProblemNoDeadLetter is a permanent failure under a config that never gives up.
	ProblemNoDeadLetter ProblemKind = "no-dead-letter"
	// ProblemDeadLetter is a dead letter that could not be stored.
	ProblemDeadLetter ProblemKind = "dead-letter"
	// ProblemRetryStream is a retry stream that cannot be read or written.
	ProblemRetryStream ProblemKind = "retry-stream"
	// ProblemUnreadable is a message in the retry stream of an unknown version, or a damaged one.
	ProblemUnreadable ProblemKind = "unreadable"
	// ProblemUnreachable is a server or a consumer that does not answer.
	ProblemUnreachable ProblemKind = "unreachable"
	// ProblemFilters is a filter that has been removed from the consumer.
	ProblemFilters ProblemKind = "filters"
	// ProblemOverrun is a handler that runs on after its Timeout.
	ProblemOverrun ProblemKind = "overrun"
	// ProblemSchedule is a message schedule that the consumer has delivered. It must stay unacked until
	// it fires, and counts against MaxAckPending until then.
	ProblemSchedule ProblemKind = "schedule"
	// ProblemLost is a failed message that the server will not deliver again, and that could be neither
	// parked nor stored as a dead letter.
	ProblemLost ProblemKind = "lost"
	// ProblemSharedAcks is a consumer of the same name in another JetStream domain, which gets
	// this consumer's acks too.
	ProblemSharedAcks ProblemKind = "shared-acks"
	// ProblemBreaker is a key whose circuit breaker is open.
	ProblemBreaker ProblemKind = "breaker"
	// ProblemSharedLimits means that shared limits cannot be read or updated. Messages then wait, so
	// that no limit is exceeded.
	ProblemSharedLimits ProblemKind = "shared-limits"
	// ProblemBatchSize is a MaxAckPending that has no room for a full batch.
	ProblemBatchSize ProblemKind = "batch-size"
	// ProblemNoRoute is a message that no route of a mux matches.
	ProblemNoRoute ProblemKind = "no-route"
	// ProblemNotBefore is a message with a NotBefore that cannot be parked, and waits in its consumer.
	ProblemNotBefore ProblemKind = "not-before"
	// ProblemBadNotBefore is a message whose NotBefore cannot be read, which is a permanent failure.
	ProblemBadNotBefore ProblemKind = "bad-not-before"
)

// errorIfUnsafe returns an error that explains the unsafe problems, or nil if there is none.
func errorIfUnsafe(problems []Problem) error {
	var unsafe []string
	for _, p := range problems {
		if p.Unsafe {
			unsafe = append(unsafe, p.String())
		}
	}
	if unsafe == nil {
		return nil
	}
	return fmt.Errorf("%w: %s", ErrUnsafeConsumer, strings.Join(unsafe, "; "))
}

// reporter passes the problems of one call of Run to the logger and OnProblem, each kind at
// most once in reportEvery.
type reporter struct {
	cfg      *Config
	consumer *jetstream.Consumer

	mu   sync.Mutex
	last map[ProblemKind]time.Time
}

func newReporter(cfg *Config, c *jetstream.Consumer) *reporter {
	return &reporter{cfg: cfg, consumer: c, last: make(map[ProblemKind]time.Time)}
}

// report returns false if the problem's kind has been reported too recently.
func (r *reporter) report(p Problem) bool {
	if !r.allow(p.Kind) {
		return false
	}
	attrs := []slog.Attr{slog.String("stream", r.consumer.Stream()), slog.String("consumer", r.consumer.Name()), slog.String("cure", p.Cure)}
	if p.Err != nil {
		attrs = append(attrs, slog.String("error", p.Err.Error()))
	}
	r.cfg.Logger.LogAttrs(context.Background(), slog.LevelWarn, "reprise: "+p.Detail, attrs...)
	if r.cfg.OnProblem != nil {
		r.cfg.OnProblem(p)
	}
	return true
}

// allow reports whether a problem of this kind may be reported now, and if so notes the time.
func (r *reporter) allow(kind ProblemKind) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if last, known := r.last[kind]; known && time.Since(last) < reportEvery {
		return false
	}
	r.last[kind] = time.Now()
	return true
}

func unreachableProblem(what string, err error) Problem {
	return Problem{Kind: ProblemUnreachable, Err: err, Detail: what, Cure: "check that the servers are up, and that the stream has a quorum"}
}
