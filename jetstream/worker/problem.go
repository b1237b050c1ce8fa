package worker

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"time"
)

// reportEvery is how often a problem that lasts is reported.
const reportEvery = time.Minute

// Problem is a setting or a state that delays or loses retries.
type Problem struct {
	Kind ProblemKind
	// Unsafe says that Run refuses the consumer.
	Unsafe bool
	// Detail says what is wrong, and Cure what to do about it. Both are for people.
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

// Problems that [Diagnose] finds.
const (
	// ProblemPush is a push consumer, which a worker cannot pull from.
	ProblemPush ProblemKind = "push"
	// ProblemAckPolicy is an ack policy under which a failed message does not come back.
	ProblemAckPolicy ProblemKind = "ack-policy"
	// ProblemMaxDeliver is a limit after which the server gives up without a dead letter.
	ProblemMaxDeliver ProblemKind = "max-deliver"
	// ProblemBackOff is a BackOff, which sets the leases and distorts other clients' delays.
	ProblemBackOff ProblemKind = "backoff"
	// ProblemTemporary is a consumer that the server deletes when it is unused.
	ProblemTemporary ProblemKind = "temporary"
	// ProblemHeadersOnly is a consumer whose parked retries and dead letters would have no body.
	ProblemHeadersOnly ProblemKind = "headers-only"
	// ProblemMaxAge is a stream that removes messages by age, waiting retries included.
	ProblemMaxAge ProblemKind = "max-age"
	// ProblemStall is a full MaxAckPending with messages behind it. A worker watches for it too.
	ProblemStall ProblemKind = "max-ack-pending"
)

// Problems that a worker meets at work.
const (
	// ProblemNoDeadLetter is a permanent failure under a config that never gives up.
	ProblemNoDeadLetter ProblemKind = "no-dead-letter"
	// ProblemDeadLetter is a dead letter that could not be stored.
	ProblemDeadLetter ProblemKind = "dead-letter"
	// ProblemRetryStream is a retry stream that cannot be read or written.
	ProblemRetryStream ProblemKind = "retry-stream"
	// ProblemRetryLimits is a retry stream that was given limits, at which it discards retries.
	ProblemRetryLimits ProblemKind = "retry-limits"
	// ProblemUnreadable is a message in the retry stream of an unknown version, or a damaged one.
	ProblemUnreadable ProblemKind = "unreadable"
)

// refuse returns an error that explains the unsafe ones of the problems, if there are any.
func refuse(problems []Problem) error {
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

func (r *run) report(p Problem) {
	now := time.Now()
	if last, known := r.reported.LoadOrStore(p.Kind, now); known {
		if now.Sub(last.(time.Time)) < reportEvery || !r.reported.CompareAndSwap(p.Kind, last, now) {
			return
		}
	}
	attrs := []slog.Attr{slog.String("stream", r.source.Stream()), slog.String("consumer", r.source.Name()), slog.String("cure", p.Cure)}
	if p.Err != nil {
		attrs = append(attrs, slog.String("error", p.Err.Error()))
	}
	r.cfg.Logger.LogAttrs(context.Background(), slog.LevelWarn, "reprise: "+p.Detail, attrs...)
	if r.cfg.OnProblem != nil {
		r.cfg.OnProblem(p)
	}
}
