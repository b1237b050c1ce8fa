package worker_test

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/deadletter"
	"github.com/reprise-go/reprise/jetstream/worker"
	"github.com/reprise-go/reprise/natstest"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

// account is a server whose one account has these JetStream limits.
func account(limits string) natstest.Config {
	return natstest.Config{Text: fmt.Sprintf("accounts {A {jetstream {%s}, users: [{user: a, password: p}]}}, no_auth_user: a", limits)}
}

func (f *workerEnv) createRetryStream(limits jetstream.StreamConfig) {
	f.T.Helper()
	limits.Name, limits.Subjects, limits.Retention = retries.Name(), []string{retries.Subjects()}, jetstream.WorkQueuePolicy
	_, err := f.JS.CreateStream(f.T.Context(), limits)
	require.NoError(f.T, err)
}

func (f *workerEnv) waitingRetries() int {
	f.T.Helper()
	s, err := f.JS.Stream(f.T.Context(), retries.Name())
	require.NoError(f.T, err)
	info, err := s.Info(f.T.Context(), &jetstream.StreamInfoOptions{Subjects: retries.Waiting()})
	require.NoError(f.T, err)
	return len(info.State.Subjects)
}

func TestAccountThatRequiresSizesGetsThem(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		limits string
		size   int64
	}{
		"by default":                   {"max_file: 1GB", 0},
		"within a small account":       {"max_file: 8MB", 0},
		"within the limit on a stream": {"max_file: 1GB, disk_max_stream_bytes: 2MB", 0},
		"as set":                       {"max_file: 1GB", 3 << 20},
	} {
		begin := func(t *testing.T) *workerEnv {
			return start(t, setup{server: account("max_bytes_required: true, " + tc.limits), stream: jetstream.StreamConfig{MaxBytes: 1 << 20}})
		}
		checkSize := func(f *workerEnv, stream string) {
			size := f.StreamInfo(stream).Config.MaxBytes
			assert.Positive(f.T, size, stream)
			assert.Equal(f.T, cmp.Or(tc.size, size), size, stream)
		}
		t.Run("parking "+name, func(t *testing.T) {
			t.Parallel()
			natstest.SkipBelow(t, "2.12")
			f, s := begin(t), newScript(moment)
			f.publish("soon")
			w := f.run(worker.Config{ParkAfter: time.Millisecond, RetryMaxBytes: tc.size}, s.handle)
			w.awaitSuccesses(s, 1)
			assert.EqualValues(t, 1, w.Stats().Parked)
			checkSize(f, retries.Name())
		})
		t.Run("letters "+name, func(t *testing.T) {
			t.Parallel()
			f, s := begin(t), newScript(0)
			q, err := deadletter.Open(t.Context(), f.JS, "S", &deadletter.Config{MaxBytes: tc.size})
			require.NoError(t, err)
			f.publish("dead")
			w := f.run(worker.Config{DeadLetter: q, RetryMaxBytes: tc.size}, s.handle)
			w.await("a letter", func() bool { return w.Stats().DeadLettered == 1 })
			f.replayOne()
			w.awaitSuccesses(s, 1)
			checkSize(f, retries.Name())
			checkSize(f, q.Name())
		})
	}
}

func TestRetryStreamHasNoSizeUnlessOneIsSet(t *testing.T) {
	t.Parallel()
	for set, want := range map[int64]int64{0: 0, 1 << 20: 1 << 20} {
		f := start(t, setup{})
		f.run(worker.Config{DeadLetter: f.queue(), RetryMaxBytes: set}, succeed).awaitPull()
		assert.Equal(t, want, max(f.StreamInfo(retries.Name()).Config.MaxBytes, 0))
		assert.LessOrEqual(t, f.StreamInfo(f.queue().Name()).Config.MaxBytes, int64(0))
	}
}

func TestBoundedRetryStreamLosesNoRetry(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.12")
	type limits = jetstream.StreamConfig
	for name, tc := range map[string]struct {
		limits  limits
		workers int
	}{
		"bytes":                {limits{MaxBytes: 100_000}, 1},
		"bytes, two workers":   {limits{MaxBytes: 100_000}, 2},
		"bytes, discard new":   {limits{MaxBytes: 100_000, Discard: jetstream.DiscardNew}, 1},
		"messages":             {limits{MaxMsgs: 60}, 1},
		"messages per subject": {limits{MaxMsgsPerSubject: 1}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f, s := start(t, setup{}), newScript(time.Second)
			f.createRetryStream(tc.limits)
			w := f.run(parking(), s.handle)
			w.awaitPull()
			if tc.workers == 2 {
				f.peer("").run(parking(), s.handle)
				testkit.Await(t, "the second worker", func() bool { return f.info().NumWaiting > 1 })
			}
			f.publish(padded("soon", 200, 1000)...)
			w.awaitSuccesses(s, 200)
			f.awaitIdle()
			if tc.limits.Discard == jetstream.DiscardNew || tc.limits.MaxMsgsPerSubject > 0 {
				assert.NotEmpty(t, w.awaitProblem(worker.ProblemRetryLimits).Cure)
			}
		})
	}
}

func TestBoundedRetryStreamKeepsRoomForWhatFallsDue(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.12")
	const size = 100_000
	f := start(t, setup{})
	f.createRetryStream(jetstream.StreamConfig{MaxBytes: size})
	f.publish(padded("day", 200, 1000)...)
	w := f.run(parking(), newScript(0).handle)
	w.awaitResults(200)
	parked := w.Stats().Parked
	assert.Positive(t, parked)
	assert.Less(t, f.StreamInfo(retries.Name()).State.Bytes, uint64(size*85/100))
	f.awaitBacklog(worker.Backlog{Parked: parked, Unacked: 200 - parked})
	w.awaitProblem(worker.ProblemRetryLimits)
}

func TestReplayIntoAFullRetryStreamPushesNothingOut(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.12")
	const parked, dead = 30, 100
	f := start(t, setup{})
	f.createRetryStream(jetstream.StreamConfig{MaxBytes: 100_000})
	f.publish(append(padded("day", parked, 1000), padded("dead", dead, 1000)...)...)
	q := f.queue()
	w := f.run(worker.Config{Concurrency: 1, ParkAfter: time.Minute, DeadLetter: q}, newScript(0).handle)
	f.awaitBacklog(worker.Backlog{Parked: parked})
	w.stop()

	n, err := q.Replay(t.Context(), nil, &deadletter.ReplayOptions{Rate: -1})
	assert.Error(t, err)
	assert.Less(t, n, dead)
	assert.Len(t, f.letters(), dead-n)
	assert.Equal(t, parked, f.waitingRetries())
	assert.Equal(t, worker.Backlog{Parked: uint64(parked + n)}, f.backlog())
}

func TestRetryThatWouldOutlastTheSourceIsParked(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.12")
	const maxAge = 3 * time.Second
	for name, tc := range map[string]struct {
		size      int
		parkAfter time.Duration
	}{
		"near the payload limit": {1<<20 - 500, time.Second},
		"with a short delay":     {100, time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f, s := start(t, setup{stream: jetstream.StreamConfig{MaxAge: maxAge}}), newScript(maxAge+time.Second)
			w := f.run(worker.Config{ParkAfter: tc.parkAfter}, s.handle)
			w.awaitPull()
			f.publish(padded("soon", 1, tc.size)...)
			require.Equal(t, worker.Parked, w.awaitResults(1)[0].Outcome)
			w.awaitSuccesses(s, 1)
			testkit.Await(t, "an empty retry stream", func() bool { return f.StreamInfo(retries.Name()).State.Msgs == 0 })
		})
	}
}

func TestRetryThatWouldOutlastTheSourceIsALetterWithoutParking(t *testing.T) {
	t.Parallel()
	f := start(t, setup{stream: jetstream.StreamConfig{MaxAge: time.Hour}})
	f.publish("job")
	w := f.run(worker.Config{Backoff: ack.Schedule{time.Millisecond, time.Hour}, DeadLetter: f.queue()}, fail)
	assert.Equal(t, []worker.Outcome{worker.Retried, worker.DeadLettered}, outcomes(w.awaitResults(2)))
	assert.Equal(t, []string{"job"}, f.letterBodies())
}

func TestDeletedLetterStreamIsMadeAnew(t *testing.T) {
	t.Parallel()
	f := start(t, setup{})
	q := f.queue()
	w := f.run(worker.Config{MaxAttempts: 1, DeadLetter: q}, fail)
	w.awaitPull()
	require.NoError(t, f.JS.DeleteStream(t.Context(), q.Name()))
	f.publish("job")
	w.await("a letter", func() bool { return w.Stats().DeadLettered == 1 })
	f.awaitIdle()
	assert.Equal(t, []string{"job"}, f.letterBodies())
}

func TestStoresWithFewerReplicasThanTheSourceAreReported(t *testing.T) {
	t.Parallel()
	f := startOn(t, natstest.StartCluster(t, nil).URL(), setup{})
	q := f.queue()
	cfg := worker.Config{DeadLetter: q}
	w := f.run(cfg, succeed)
	w.awaitPull()
	assert.Empty(t, f.diagnose(&cfg))

	scale := func(stream string) { f.UpdateStream(stream, func(cfg *jetstream.StreamConfig) { cfg.Replicas = 3 }) }
	// A stream that is being scaled may leave a request unanswered.
	awaitDiagnosis := func(ofRetries, ofLetters bool) {
		testkit.Await(t, fmt.Sprintf("a diagnosis that names the retry stream (%t) and the letters (%t)", ofRetries, ofLetters), func() bool {
			ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
			defer cancel()
			problems, err := worker.Diagnose(ctx, f.consumer, &cfg)
			text := fmt.Sprint(slices.DeleteFunc(problems, func(p worker.Problem) bool { return p.Kind != worker.ProblemReplicas }))
			return err == nil && strings.Contains(text, retries.Name()) == ofRetries && strings.Contains(text, q.Name()) == ofLetters
		})
	}
	scale("S")
	awaitDiagnosis(true, true)
	problem := w.awaitProblem(worker.ProblemReplicas)
	assert.NotEmpty(t, problem.Cure)
	assert.False(t, problem.Unsafe)
	scale(retries.Name())
	awaitDiagnosis(false, true)
	scale(q.Name())
	awaitDiagnosis(false, false)
}

func TestDeletedLetterStreamIsMadeAnewThoughAnotherClientListens(t *testing.T) {
	t.Parallel()
	f := open(start(t, setup{}).Via(jetstream.Config{Timeout: 2 * time.Second}))
	w := f.run(worker.Config{MaxAttempts: 1, DeadLetter: f.queue()}, fail)
	_, err := f.Conn.Subscribe("$REPRISE.>", nil)
	require.NoError(t, err)
	require.NoError(t, f.JS.DeleteStream(t.Context(), "REPRISE_DEAD_S"))
	f.publish("job")
	testkit.Await(t, "a letter", func() bool { return w.Stats().DeadLettered == 1 })
}

func TestMaxAgeThatIsGivenToTheRetryStreamLaterEndsTheRun(t *testing.T) {
	t.Parallel()
	f := start(t, setup{})
	w := f.run(worker.Config{DeadLetter: f.queue()}, succeed)
	w.awaitPull()
	f.UpdateStream(retries.Name(), func(cfg *jetstream.StreamConfig) { cfg.MaxAge = time.Hour })
	assert.ErrorIs(t, w.wait(), worker.ErrUnsafeConsumer)
}

func TestADeletedDueConsumerIsNotBlamedOnTheAccount(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.12")
	f := start(t, setup{})
	w := f.run(parking(), failUntil(2))
	w.awaitHealthy()
	require.NoError(t, f.JS.DeleteConsumer(t.Context(), worker.RetryStreamName("S", "C"), testkit.DueConsumer))
	assert.Contains(t, w.awaitProblem(worker.ProblemRetryStream).Cure, "do not delete")
}
