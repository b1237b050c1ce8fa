package worker_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/natstest"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

func TestSharedLimitsAndOrderHoldThroughElections(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.12")
	for _, name := range []string{"shared", "ordered"} {
		t.Run(name, func(t *testing.T) {
			const each = 40
			cluster, log, keys := testkit.StartClusterToBreak(t, nil), newKeyLog(), numbered("k", 4)
			f := startOn(t, cluster.URL(), setup{stream: jetstream.StreamConfig{Replicas: 3}, consumer: leaseOf(5 * shortLease).consumer})
			f.publishKeys(1, each, keys...)
			cfg := keyed(everyMode[name])
			cfg.Backoff = ack.Schedule{tick}
			for range 2 {
				// A leader that steps down can swallow a request, whose key then waits for the timeout.
				open(dial(t, cluster.URL()).Via(jetstream.Config{Timeout: 3 * time.Second})).run(cfg, log.wrap(func(ctx context.Context, m *jetstream.Msg) error {
					workFor(4 * tick)
					return unreliable(ctx, m)
				}))
			}
			f.awaitDone(log, each)
			require.NoError(t, cluster.StepDownStream(t.Context(), retries.Name()))
			f.awaitDone(log, 2*each)
			require.NoError(t, cluster.StepDownConsumer(t.Context(), "S", "C"))
			f.awaitDone(log, each*len(keys))
			for _, key := range keys {
				if require.Equal(t, 1, log.of(key).most); cfg.PerKey.Ordered {
					log.assertNoneEarly(t, key)
				}
			}
		})
	}
}
