package worker

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/worker/internal/sched"
)

const defaultBatchWait = 100 * time.Millisecond

// BatchHandler does the work for several messages at once. It returns nil if all have succeeded. Otherwise it
// returns one result for each message, in the order of the messages, and each result means the same as that of a
// [Handler]. If it returns a slice of another length, or panics, all messages have failed.
//
// The handler may keep the slice of messages, but must not reorder it. Its context behaves like that of
// a Handler, and ends if the lease of any of the messages is lost.
type BatchHandler func(context.Context, []*jetstream.Msg) []error

// Batch says when a worker from [NewBatch] starts a batch: when it is full, or when its first
// message has waited long enough.
type Batch struct {
	_ [0]func() // Not comparable, so that it can gain fields of any type.

	// Size is how many messages make a full batch, from 1 to 65,536. The consumer's MaxAckPending must
	// have room for all batches that are filling or running at one time, over all workers.
	Size int
	// Wait is how long the first message of a batch waits for the batch to fill. 0 means 100 ms.
	Wait time.Duration
}

// NewBatch is like [New], for a handler that takes several messages at once. Each message still has its
// own result, retries, dead letter and hooks. [Config.Concurrency], [Config.Timeout] and [Config.PerKey]
// apply to whole batches. The config must have no Middleware.
//
// With a [Config.Key], all messages of a batch have the same key. Under [Limits.Ordered], the messages
// that follow a failed one in its batch are not acked. They run again after it, and lose no attempt.
//
// A panic does not show which message caused it, so a message is given up for a panic only if it was
// alone in its batch. If a batch panics and contains a retry, or MaxAttempts is 1, it runs again in two
// halves, and so on until the culprit is alone. Those calls cost no attempt.
func NewBatch(h BatchHandler, b Batch, cfg Config) (*Worker, error) {
	w, err := newWorker(cfg)
	switch {
	case err != nil:
		return nil, err
	case h == nil:
		return nil, invalidConfig("the handler is nil")
	case b.Size < 1 || b.Size > sched.MaxBatch:
		return nil, invalidConfig(fmt.Sprintf("Batch.Size is %d, and must be from 1 to %d", b.Size, sched.MaxBatch))
	case b.Wait < 0:
		return nil, invalidConfig("Batch.Wait must not be negative")
	case len(cfg.Middleware) > 0:
		return nil, invalidConfig("Middleware wraps a handler of single messages; wrap the BatchHandler yourself, or use Hooks")
	}
	w.batchHandler, w.batching = h, sched.Batching{Size: b.Size, Wait: cmp.Or(b.Wait, defaultBatchWait)}
	return w, nil
}

func (w *Worker) batchSizeProblem(c *jetstream.ConsumerConfig) (Problem, bool) {
	size := w.batching.Size
	if c.MaxAckPending <= 0 || c.MaxAckPending >= size {
		return Problem{}, false
	}
	return Problem{
		Kind:   ProblemBatchSize,
		Detail: fmt.Sprintf("MaxAckPending %d is below Batch.Size %d, so no batch has more than %[1]d messages", c.MaxAckPending, size),
		Cure:   fmt.Sprintf("raise MaxAckPending to at least %d, and by that much for each further batch that is to run at the same time", size),
	}, true
}
