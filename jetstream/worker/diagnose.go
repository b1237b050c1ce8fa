package worker

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/jetstream"
)

// Diagnose reads a consumer and its stream, and returns what would delay or lose
// retries under a worker with this config. A nil cfg means the zero config. It changes
// nothing. It leaves out the stream's problems if it may not read the stream's info.
func Diagnose(ctx context.Context, c *jetstream.Consumer, cfg *Config) ([]Problem, error) {
	if cfg == nil {
		cfg = new(Config)
	}
	info, err := c.Info(ctx)
	if err != nil {
		return nil, err
	}
	problems := consumerProblems(&info.Config, cfg)
	if isFull(info) {
		problems = append(problems, stallProblem(info))
	}

	stream, err := c.Client().Stream(ctx, c.Stream())
	if errors.Is(err, reprise.ErrPermission) || errors.Is(err, jetstream.ErrNotEnabled) { // The latter: not imported.
		return problems, nil
	} else if err != nil {
		return nil, err
	}
	if age := stream.CachedInfo().Config.MaxAge; age > 0 && !outlives(age, cfg) {
		problems = append(problems, Problem{
			Kind:   ProblemMaxAge,
			Detail: fmt.Sprintf("the stream's MaxAge removes a message after %v, even while it waits for a retry", age),
			Cure:   "raise it, or give the worker a DeadLetter and a shorter MaxAge, or park long delays with ParkAfter",
		})
	}
	return problems, nil
}

// outlives reports whether a stream keeps a failing message until the worker has moved it or given up.
func outlives(streamAge time.Duration, cfg *Config) bool {
	if cfg.MaxAge > 0 && cfg.MaxAge < streamAge {
		return true
	}
	const mostAttempts = 10_000
	failure, left := errors.New("worker: a supposed failure"), streamAge
	for n := 1; n <= mostAttempts && left > 0; n++ {
		_, delay := ack.Decide(cfg.Backoff, ack.Attempt{N: n, Err: failure})
		if n == cfg.MaxAttempts || cfg.ParkAfter > 0 && delay > cfg.ParkAfter {
			return true
		}
		left -= delay
	}
	return false
}

func consumerProblems(c *jetstream.ConsumerConfig, cfg *Config) (problems []Problem) {
	add := func(kind ProblemKind, unsafe bool, detail, cure string) {
		problems = append(problems, Problem{Kind: kind, Unsafe: unsafe, Detail: detail, Cure: cure})
	}
	const explicit = "create the consumer with AckExplicit"
	if c.DeliverSubject != "" {
		add(ProblemPush, true, "it is a push consumer, whose pace a worker cannot set", "create the consumer without a DeliverSubject")
	}
	switch {
	case c.Lease(1) == 0:
		add(ProblemAckPolicy, true, "under AckNone or AckFlowControl a failed message never comes back", explicit)
	case c.AckPolicy == jetstream.AckAll && c.MaxAckPending != 1:
		add(ProblemAckPolicy, true, "under AckAll the ack of a later message discards a waiting retry", explicit+", or set MaxAckPending to 1")
	}

	const unlimited = "set MaxDeliver to -1, and limit attempts with the worker's MaxAttempts and DeadLetter"
	switch {
	case c.MaxDeliver <= 0, cfg.DropExhausted:
	case cfg.DeadLetter == nil:
		add(ProblemMaxDeliver, true, fmt.Sprintf("after MaxDeliver %d the server gives a message up, with no dead letter", c.MaxDeliver), unlimited)
	case cfg.MaxAttempts == 0 || c.MaxDeliver <= cfg.MaxAttempts:
		add(ProblemMaxDeliver, true, fmt.Sprintf("MaxDeliver %d is not above MaxAttempts, so it can end a message before its dead letter", c.MaxDeliver), unlimited)
	default:
		add(ProblemMaxDeliver, false, fmt.Sprintf("a worker that dies at the last of MaxDeliver %d deliveries leaves no dead letter", c.MaxDeliver), unlimited)
	}

	if len(c.BackOff) > 0 {
		add(ProblemBackOff, false, "BackOff replaces AckWait, and lengthens the NAK delays of clients that do not compensate for it",
			"remove it, and set the worker's Backoff")
	}
	if c.InactiveThreshold > 0 {
		add(ProblemTemporary, false, fmt.Sprintf("the server deletes the consumer, with its waiting retries, once it is unused for %v", c.InactiveThreshold),
			"create it as Durable, without an InactiveThreshold")
	}
	if c.HeadersOnly && cfg.needsRetryStream() {
		add(ProblemHeadersOnly, false, "under HeadersOnly, parked retries and dead letters have no body", "turn HeadersOnly off")
	}
	return problems
}
