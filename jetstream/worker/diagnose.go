package worker

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/internal/retrystore"
	"github.com/reprise-go/reprise/jetstream/internal/startup"
)

// Diagnose checks a consumer, its stream and its retry stream. It returns the problems that would delay
// or lose retries under a worker with this config. A nil cfg means the zero config. It changes nothing,
// and skips what it has no permission to read.
//
// It can take some seconds. To find overdue retries, it reads up to 5000 parked ones, for five seconds
// at most. If enough messages are unacked, it listens to the consumer's NAKs for up to 1.5 s.
func Diagnose(ctx context.Context, c *jetstream.Consumer, cfg *Config) ([]Problem, error) {
	if cfg == nil {
		cfg = new(Config)
	}
	info, err := c.Info(ctx)
	if err != nil {
		return nil, err
	}
	stream, err := (&sourceStream{consumer: c}).read(ctx)
	if err != nil {
		return nil, err
	}
	problems := settingsProblems(&info.Config, stream, cfg)
	if isFull(info) {
		problems = append(problems, stallProblem(info))
	}
	if info.NumAckPending >= starvingUnacked {
		if p, found, err := findStarvation(ctx, c); found {
			problems = append(problems, p)
		} else if err != nil && !errors.Is(err, reprise.ErrPermission) {
			return nil, err
		}
	}

	store, err := retrystore.Find(ctx, c.Client(), retriesOf(c))
	if err == nil {
		var overdue retrystore.Overdue
		overdue, err = store.FindOverdue(ctx)
		problems = append(problems, retryProblems(store, overdue, nil, cfg)...)
	}
	if err != nil && !startup.IsNotFound(err) && !startup.IsForbidden(err) {
		return nil, err
	}
	if p, found := replicasProblem(ctx, c.Client(), stream, store, cfg); found {
		problems = append(problems, p)
	}
	return problems, nil
}

// settingsProblems checks a consumer and its stream, whose info may be nil.
func settingsProblems(c *jetstream.ConsumerConfig, stream *jetstream.StreamInfo, cfg *Config) []Problem {
	problems := consumerProblems(c, cfg)
	if p, found := maxAgeProblem(stream, cfg); found {
		problems = append(problems, p)
	}
	return problems
}

// settingsProblems checks a consumer and its stream against each of the worker's routes, and returns the
// worst problem of each kind.
func (w *Worker) settingsProblems(c *jetstream.ConsumerConfig, stream *jetstream.StreamInfo) (problems []Problem) {
	for _, cfg := range w.configs() {
		for _, p := range settingsProblems(c, stream, cfg) {
			if i := slices.IndexFunc(problems, func(known Problem) bool { return known.Kind == p.Kind }); i < 0 {
				problems = append(problems, p)
			} else if p.Unsafe {
				problems[i] = p
			}
		}
	}
	if p, found := w.batchSizeProblem(c); found {
		problems = append(problems, p)
	}
	return problems
}

func maxAgeProblem(stream *jetstream.StreamInfo, cfg *Config) (Problem, bool) {
	if stream == nil || stream.Config.MaxAge <= 0 || streamKeepsLongEnough(stream.Config.MaxAge, cfg) {
		return Problem{}, false
	}
	return Problem{
		Kind:   ProblemMaxAge,
		Detail: fmt.Sprintf("the stream's MaxAge removes a message after %v, even while it waits for a retry", stream.Config.MaxAge),
		Cure:   "raise it, or give the worker a DeadLetter and a shorter MaxAge, or park long delays with ParkAfter",
	}, true
}

// streamKeepsLongEnough reports whether a stream with this MaxAge keeps a message that always fails
// until the worker has moved it to the retry stream or given it up.
func streamKeepsLongEnough(streamAge time.Duration, cfg *Config) bool {
	// The policy may expect only the handler's own errors. If it panics, the result is false.
	defer func() { _ = recover() }()
	if cfg.MaxAge > 0 && cfg.MaxAge < streamAge || cfg.setsAside() {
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
	switch {
	case cfg.PerKey.Ordered && c.PriorityPolicy != jetstream.PriorityNone:
		add(ProblemOrder, true, "PerKey.Ordered chooses the active worker itself, and priority groups would choose another",
			"create the consumer without priority groups")
	case cfg.PerKey.Ordered || c.MaxAckPending != 1:
	case cfg.Key != nil:
		add(ProblemOrder, false, "under MaxAckPending 1 nothing is set aside, so a key that waits holds up all others",
			"raise MaxAckPending, and set PerKey.Ordered if the order matters")
	case cfg.ParkAfter > 0:
		add(ProblemOrder, false, "MaxAckPending 1 keeps the stream's order, which is given up whenever a retry is parked",
			"remove the worker's ParkAfter if the order matters, or else raise MaxAckPending")
	}
	if c.HeadersOnly && cfg.needsRetryStream() {
		add(ProblemHeadersOnly, false, "under HeadersOnly, parked retries and dead letters have no body", "turn HeadersOnly off")
	}
	return problems
}

// isFull reports whether MaxAckPending is reached while more messages wait. It is false under
// MaxAckPending 1, where messages are meant to wait.
func isFull(info *jetstream.ConsumerInfo) bool {
	limit := info.Config.MaxAckPending
	return limit > 1 && info.NumAckPending >= limit && info.NumPending > 0
}

const stallCure = "set the worker's ParkAfter, so that waiting retries hold no slot, or raise MaxAckPending"

func stallProblem(info *jetstream.ConsumerInfo) Problem {
	return Problem{
		Kind: ProblemStall,
		Detail: fmt.Sprintf("all %d of MaxAckPending are taken by waiting retries or messages in flight, and %d messages wait behind them",
			info.Config.MaxAckPending, info.NumPending),
		Cure: stallCure,
	}
}
