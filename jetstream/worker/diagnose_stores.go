package worker

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/deadletter"
	"github.com/reprise-go/reprise/jetstream/internal/retrystore"
)

// retryProblems checks a retry stream as it was last read. stuck is why overdue retries could
// not be released, or nil.
func retryProblems(store *retrystore.Store, overdue retrystore.Overdue, stuck error, cfg *Config) (problems []Problem) {
	info := store.Info()
	if err := store.Check(); err != nil {
		problems = append(problems, Problem{
			Kind: ProblemRetryStream, Unsafe: true, Detail: fmt.Sprintf("the retry stream %s would lose retries", store.Name()), Cure: err.Error(),
		})
	}
	if overdue.Count > 0 {
		problems = append(problems, Problem{
			Kind: ProblemOverdue, Err: stuck,
			Detail: fmt.Sprintf("the server has not released parked retries in %s at their time, as when its storage is full: at least %d overdue, by up to %v",
				store.Name(), overdue.Count, overdue.Longest.Round(time.Second)),
			Cure: "make room in the account, and keep a worker running, which releases them",
		})
	}
	if obstacle := retrystore.Obstacle(&info.Config); obstacle != "" && (cfg.ParkAfter > 0 || info.Config.Discard != jetstream.DiscardNew) {
		problems = append(problems, Problem{
			Kind:   ProblemRetryLimits,
			Detail: fmt.Sprintf("the retry stream %s has %s, so all retries wait in the consumer", store.Name(), obstacle),
			Cure:   "remove that setting and restart the workers, which by themselves keep the stream below MaxBytes and MaxMsgs",
		})
	} else if store.NearlyFull() {
		problems = append(problems, Problem{
			Kind: ProblemRetryLimits,
			Detail: fmt.Sprintf("the retry stream %s is over half full, with %d messages of %d bytes in all; from three quarters on, retries wait in the consumer",
				store.Name(), info.State.Msgs, info.State.Bytes),
			Cure: "raise its MaxBytes or MaxMsgs, or the worker's RetryMaxBytes",
		})
	}
	return problems
}

// replicasProblem compares the retry and dead-letter streams with the source. source and store may be nil.
func replicasProblem(ctx context.Context, js *jetstream.Client, source *jetstream.StreamInfo, store *retrystore.Store, cfg *Config) (Problem, bool) {
	if source == nil || source.Config.Replicas <= 1 {
		return Problem{}, false
	}
	var behind []string
	check := func(c *jetstream.StreamConfig) {
		if c.Replicas < source.Config.Replicas {
			behind = append(behind, fmt.Sprintf("%s has %d", c.Name, c.Replicas))
		}
	}
	if store != nil {
		check(&store.Info().Config)
	}
	if queue, ours := cfg.DeadLetter.(*deadletter.Queue); ours {
		if letters, err := js.Stream(ctx, queue.Name()); err == nil { // It may have been opened as another user.
			check(&letters.CachedInfo().Config)
		}
	}
	if behind == nil {
		return Problem{}, false
	}
	return Problem{
		Kind:   ProblemReplicas,
		Detail: fmt.Sprintf("the source stream has %d replicas, but %s, so the loss of a server can lose retries or dead letters", source.Config.Replicas, strings.Join(behind, " and ")),
		Cure:   fmt.Sprintf("update each with 'nats stream edit NAME --replicas %d'", source.Config.Replicas),
	}, true
}
