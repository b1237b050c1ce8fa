package worker_test

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/worker"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

func isUnpaced(p worker.Problem) bool { return p.Kind == worker.ProblemUnpaced }

// takeForOthers has another client hold many messages, and returns the ack subject of one.
func (f *workerEnv) takeForOthers() string {
	f.T.Helper()
	const n = 30
	f.publish(numbered("theirs", n)...)
	theirs, err := f.peer("").consumer.Fetch(f.T.Context(), n, &jetstream.FetchOptions{MaxWait: patience})
	require.NoError(f.T, err)
	require.Len(f.T, theirs, n)
	return theirs[0].Clone().Reply
}

func TestUnpacedClientIsReportedWhileRetriesWaitOnTheServer(t *testing.T) {
	f := start(t, leaseOf(time.Hour))
	ackSubject := f.takeForOthers()
	diagnosed := func() bool {
		problems, err := worker.Diagnose(t.Context(), f.consumer, nil)
		require.NoError(t, err)
		return slices.ContainsFunc(problems, isUnpaced)
	}
	assert.False(t, diagnosed())
	defer testkit.StarveTimer(t, f.URL, ackSubject)()
	testkit.Await(t, "a diagnosis", diagnosed)

	w := f.run(worker.Config{Backoff: ack.Schedule{time.Second, time.Second, 2 * time.Hour}}, fail)
	f.publish("ours")
	w.awaitResults(2)
	assert.False(t, slices.ContainsFunc(w.problems.list(), isUnpaced), "short delays do not need the server's timer")
	assert.Contains(t, w.awaitProblem(worker.ProblemUnpaced).Cure, "ParkAfter")
}

func TestPacedClientsAreNotReported(t *testing.T) {
	f := start(t, setup{consumer: jetstream.ConsumerConfig{AckWait: time.Hour, MaxAckPending: -1}})
	f.takeForOthers()
	f.publish(numbered("", 200)...)
	w := f.run(worker.Config{Backoff: ack.Exponential{Base: 400 * time.Millisecond, Factor: 1, Jitter: 0.5}}, fail)
	w.awaitResults(400)
	problems, err := worker.Diagnose(t.Context(), f.consumer, nil)
	require.NoError(t, err)
	assert.Empty(t, problems)
}

func TestManyWorkersWithLargeMessagesKeepTheirLink(t *testing.T) {
	const workers, each = 40, 10
	f := start(t, setup{stream: jetstream.StreamConfig{Storage: jetstream.MemoryStorage}})
	f.publish(slices.Repeat([]string{string(make([]byte, 900_000))}, each)...)
	relay := testkit.NewRelay(t, f.URL)
	js := dial(t, relay.URL()).JS
	var handled atomic.Int32
	w, err := worker.New(func(context.Context, *jetstream.Msg) error { handled.Add(1); return nil }, worker.Config{Logger: testkit.Silent})
	require.NoError(t, err)

	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var consumers []*jetstream.Consumer
	for i := range workers {
		c, err := js.CreateConsumer(ctx, "S", jetstream.ConsumerConfig{Durable: fmt.Sprint("C", i), AckWait: time.Hour})
		require.NoError(t, err)
		consumers = append(consumers, c)
	}
	ended := make(chan error, workers)
	for _, c := range consumers {
		go func() { ended <- w.Run(ctx, c) }()
	}
	testkit.Await(t, "every message", func() bool { return handled.Load() >= workers*each || relay.Attempts() > 1 })
	stop()
	for range workers {
		assert.NoError(t, <-ended)
	}
	assert.Equal(t, 1, relay.Attempts(), "the server has dropped the link")
	assert.EqualValues(t, workers*each, handled.Load())
}
