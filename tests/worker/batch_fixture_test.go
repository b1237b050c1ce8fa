package worker_test

import (
	"context"
	"slices"
	"time"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/worker"
)

// forever is a Wait that no test outlasts.
const forever = time.Hour

// batcher is a running worker from NewBatch, with the messages of each call.
type batcher struct {
	*running
	batches record[[]*jetstream.Msg]
}

func (f *workerEnv) runBatches(b worker.Batch, cfg worker.Config, h worker.BatchHandler) *batcher {
	f.T.Helper()
	w := new(batcher)
	w.running = f.launch(cfg, func(r *running, cfg worker.Config) (*worker.Worker, error) {
		return worker.NewBatch(func(ctx context.Context, msgs []*jetstream.Msg) []error {
			w.batches.add(slices.Clone(msgs))
			for _, m := range msgs {
				r.calls.add(call{m, time.Now()})
			}
			return h(ctx, msgs)
		}, b, cfg)
	})
	return w
}

func (w *batcher) sizes() (all []int) {
	for _, msgs := range w.batches.list() {
		all = append(all, len(msgs))
	}
	return all
}

func (r *running) awaitAcked(n int) {
	r.f.T.Helper()
	r.await("the acks", func() bool { return r.Stats().Acked >= uint64(n) })
}

func allSucceed(context.Context, []*jetstream.Msg) []error { return nil }

// oneByOne makes a batch handler of a plain one.
func oneByOne(h worker.Handler) worker.BatchHandler {
	return func(ctx context.Context, msgs []*jetstream.Msg) []error {
		results := make([]error, len(msgs))
		for i, m := range msgs {
			results[i] = h(ctx, m)
		}
		return results
	}
}

// untilAFailure is oneByOne as an ordered handler must be. It says nothing of what follows a failure.
func untilAFailure(h worker.Handler) worker.BatchHandler {
	return func(ctx context.Context, msgs []*jetstream.Msg) []error {
		results := make([]error, len(msgs))
		for i, m := range msgs {
			if results[i] = h(ctx, m); results[i] != nil {
				break
			}
		}
		return results
	}
}
