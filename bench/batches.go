package main

import (
	"context"
	"fmt"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/worker"
)

const batchSize = 500

func runBatches(ctx context.Context, o *options) error {
	t := table{title: "A batch sink against the plain worker", columns: []string{
		"Workload", "Times the rate", "Messages/s", "Plain: messages/s", "CPU µs", "Plain: CPU µs",
	}}
	for _, limit := range []int{1000, 10_000} {
		plain, batched := consumeLoad, consumeLoad
		plain.name, plain.prepare, plain.maxAckPending = "Plain worker", work, limit
		batched.name, batched.prepare, batched.maxAckPending = fmt.Sprintf("Batches of %d, MaxAckPending %d", batchSize, limit), sink, limit
		if !o.filter.MatchString(batched.name) || !o.wants(repriseName) {
			continue
		}
		singles, batches := o.contenders(plain, repriseName), o.contenders(batched, repriseName)
		if err := measure(ctx, o, append(singles, batches...)); err != nil {
			return err
		}
		base, got := best(singles, repriseName), best(batches, repriseName)
		t.row(batched.name, atLeast(medianRatio(base.wall, got.wall), 1), figure(1e6/median(got.wall)), figure(1e6/median(base.wall)),
			figure(median(got.cpu)), figure(median(base.cpu)))
	}
	return nil
}

func sink(ctx context.Context, w workload, s *server, c client) (trial, error) {
	return w.drain(ctx, s, c, func(t *tally) error {
		batches, err := worker.NewBatch(func(_ context.Context, msgs []*jetstream.Msg) []error {
			for _, m := range msgs {
				t.add(len(m.Data()))
			}
			return nil
		}, worker.Batch{Size: batchSize}, worker.Config{})
		if err != nil {
			return err
		}
		return c.(*repriseClient).runUntil(ctx, batches, t, func() {})
	})
}
