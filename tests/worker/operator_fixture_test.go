package worker_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/jetstream"
	operator "github.com/reprise-go/reprise/jetstream/retries"
	"github.com/reprise-go/reprise/jetstream/worker"
	"github.com/reprise-go/reprise/natstest"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

const day = 24 * time.Hour

// onOneAndThree runs a test on a lone server, and on a cluster with three replicas.
func onOneAndThree(t *testing.T, test func(*testing.T, *workerEnv)) {
	t.Helper()
	natstest.SkipBelow(t, "2.12")
	t.Run("one replica", func(t *testing.T) {
		t.Parallel()
		test(t, start(t, setup{}))
	})
	t.Run("three replicas", func(t *testing.T) {
		t.Parallel()
		f := startOn(t, natstest.StartCluster(t, nil).URL(), setup{stream: jetstream.StreamConfig{Replicas: 3}})
		// While the retry stream is being created, the cluster may not answer the test's questions about it.
		creator := f.run(parking(), succeed)
		creator.awaitPull()
		creator.stop()
		test(t, f)
	})
}

func (f *workerEnv) operate() *operator.Queue {
	f.T.Helper()
	q, err := operator.Open(f.T.Context(), f.consumer)
	require.NoError(f.T, err)
	return q
}

func (f *workerEnv) listRetries(filter *operator.Filter) (all []*operator.Retry) {
	f.T.Helper()
	for retry, err := range f.operate().List(f.T.Context(), filter) {
		require.NoError(f.T, err)
		all = append(all, retry)
	}
	return all
}

// awaitRetries returns those that match once they are n.
func (f *workerEnv) awaitRetries(filter *operator.Filter, n int) (all []*operator.Retry) {
	f.T.Helper()
	testkit.Await(f.T, "the retries to be listed", func() bool { all = f.listRetries(filter); return len(all) == n })
	return all
}

func retryBodies(all []*operator.Retry) (bodies []string) {
	for _, retry := range all {
		bodies = append(bodies, string(retry.Data))
	}
	return bodies
}

// must returns a check for the count and the error of an action.
func (f *workerEnv) must(want int) func(int, error) {
	return func(got int, err error) {
		f.T.Helper()
		require.NoError(f.T, err)
		require.Equal(f.T, want, got)
	}
}

// awaitHeld waits until a key is listed with a reason and a count.
func (f *workerEnv) awaitHeld(key string, reason operator.HoldReason, waiting int) (found operator.HeldKey) {
	f.T.Helper()
	testkit.Await(f.T, "the key to be held up by "+string(reason), func() bool {
		return slices.ContainsFunc(f.heldKeys(), func(k operator.HeldKey) bool {
			found = k
			return k.Key == key && k.Reason == reason && k.Waiting == waiting
		})
	})
	return found
}

func (f *workerEnv) heldKeys() []operator.HeldKey {
	f.T.Helper()
	keys, _, err := f.operate().HeldKeys(f.T.Context())
	require.NoError(f.T, err)
	return keys
}

// failOnceFor has the first attempt ask for a retry after a delay.
func failOnceFor(delay time.Duration) worker.Handler {
	return func(_ context.Context, m *jetstream.Msg) error {
		if m.Metadata().NumDelivered == 1 {
			return ack.RetryAfter(delay, errBoom)
		}
		return nil
	}
}

// failFirstForADay fails message 1 of each key once.
func failFirstForADay(ctx context.Context, m *jetstream.Msg) error {
	if numberOf(m) == 1 {
		return failOnceFor(day)(ctx, m)
	}
	return nil
}
