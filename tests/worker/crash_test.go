package worker_test

import (
	"context"
	"os"
	"os/exec"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/deadletter"
	"github.com/reprise-go/reprise/jetstream/worker"
	"github.com/reprise-go/reprise/natstest"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

// doomedVariable makes the test binary a worker for the server at that URL.
const (
	doomedVariable = "REPRISE_TEST_DOOMED_WORKER"
	exitPoisoned   = 42
	// doomedInBatches is the description of a consumer whose doomed worker takes batches.
	doomedInBatches = "batches"
)

// doomedWorker dies of the message "poison". Other messages take long enough to
// be in flight with it. It exits with 0 once it has dead-lettered one, and is idle.
func doomedWorker(url string) {
	check := func(err error) {
		if err != nil {
			panic(err)
		}
	}
	ctx, stop := context.WithTimeout(context.Background(), patience)
	nc, err := reprise.Connect(ctx, url, nil)
	check(err)
	js, err := jetstream.New(nc, &jetstream.Config{Timeout: patience})
	check(err)
	c, err := js.Consumer(ctx, "S", "C")
	check(err)
	q, err := deadletter.Open(ctx, js, "S", nil)
	check(err)
	handle := func(_ context.Context, m *jetstream.Msg) error {
		if string(m.Data()) == "poison" {
			workFor(moment / 4)
			os.Exit(exitPoisoned)
		}
		workFor(moment)
		return nil
	}
	cfg := worker.Config{MaxAttempts: 1, DeadLetter: q}
	w, err := worker.New(handle, cfg)
	if c.CachedInfo().Config.Description == doomedInBatches {
		w, err = worker.NewBatch(oneByOne(handle), worker.Batch{Size: 10}, cfg)
	}
	check(err)
	go func() {
		defer stop()
		_ = testkit.Poll(patience, func() bool { // The test finds out if work is left.
			backlog, err := worker.ReadBacklog(ctx, c)
			return err == nil && backlog.Total() == 0
		})
	}()
	check(w.Run(ctx, c))
	os.Exit(0)
}

// restartDoomedWorker runs one process after another until one survives.
func (f *workerEnv) restartDoomedWorker() (deaths int) {
	self, err := os.Executable()
	require.NoError(f.T, err)
	for ; ; deaths++ {
		require.Less(f.T, deaths, 6)
		cmd := exec.CommandContext(f.T.Context(), self)
		cmd.Env = append(os.Environ(), doomedVariable+"="+f.URL, "GORACE=atexit_sleep_ms=0")
		output, err := cmd.CombinedOutput()
		if err == nil {
			return deaths
		}
		require.Equal(f.T, exitPoisoned, cmd.ProcessState.ExitCode(), "%s", output)
	}
}

func TestMessageThatKillsTheProcessIsALetterBeforeMaxDeliverEndsIt(t *testing.T) {
	t.Parallel()
	f := start(t, setup{consumer: jetstream.ConsumerConfig{AckWait: shortLease, MaxDeliver: 3}})
	f.publish("poison")
	assert.Equal(t, 2, f.restartDoomedWorker())
	assert.Equal(t, []string{"poison"}, f.letterBodies())
}

func TestMessageThatKillsTheProcessIsDeadLetteredAndABystanderIsNot(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"single messages", doomedInBatches} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			f := start(t, setup{consumer: jetstream.ConsumerConfig{AckWait: shortLease, Description: kind}})
			f.publish("poison", "bystander")
			assert.GreaterOrEqual(t, f.restartDoomedWorker(), 2)
			letters := f.letters()
			require.Len(t, letters, 1)
			assert.Equal(t, "poison", string(letters[0].Data))
			assert.Equal(t, worker.ErrCrashed.Error(), letters[0].Error)
			assert.Zero(t, f.StreamInfo(retries.Name()).State.Msgs, "a replay starts without notes")
		})
	}
}

func TestDeathBetweenTheLetterAndTheTerm(t *testing.T) {
	t.Parallel()
	f := start(t, setup{stream: jetstream.StreamConfig{Retention: jetstream.WorkQueuePolicy}, consumer: leaseOf(shortLease).consumer})
	q := f.queue()
	letterStream := f.StreamInfo(q.Name()).Config
	letterStream.Duplicates = 100 * time.Millisecond
	_, err := f.JS.UpdateStream(t.Context(), letterStream)
	require.NoError(t, err)
	f.publish("job")

	doomed := f.peer("")
	w := doomed.run(worker.Config{MaxAttempts: 1, DeadLetter: putFunc(func(ctx context.Context, m *jetstream.Msg, failure deadletter.Failure) error {
		defer doomed.Conn.Close()
		return q.Put(ctx, m, failure)
	})}, fail)
	require.ErrorIs(t, w.wait(), reprise.ErrClosed)
	require.Len(t, f.letters(), 1)
	require.EqualValues(t, 1, f.StreamInfo("S").State.Msgs)

	f.run(worker.Config{MaxAttempts: 1, DeadLetter: q}, fail)
	testkit.Await(t, "an empty source", func() bool { return f.StreamInfo("S").State.Msgs == 0 })
	assert.Len(t, f.letters(), 1)
}

// parkWithoutAck leaves the stream's first message as a worker does that dies between the park and the ack.
func (f *workerEnv) parkWithoutAck(body string) (redeliver func()) {
	f.T.Helper()
	f.publish(body)
	w := f.run(parking(), func(_ context.Context, m *jetstream.Msg) error {
		m.Abandon()
		return ack.RetryAfter(time.Hour, errBoom)
	})
	w.awaitResults(1)
	w.stop()
	return func() { require.NoError(f.T, f.Conn.Publish(f.T.Context(), "$JS.ACK.S.C.1.1.1.0.0", []byte("-NAK"))) }
}

// A delivery that is abandoned in the handler gets no ack after its park, just as when the worker dies there.
func TestDeathBetweenTheParkAndTheAck(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.12")
	for name, lostAt := range map[string]uint64{"of the original": 1, "of a due retry": 2} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := start(t, leaseOf(shortLease))
			f.publish("job")
			w := f.run(worker.Config{ParkAfter: time.Millisecond}, func(_ context.Context, m *jetstream.Msg) error {
				if m.Metadata().NumDelivered < lostAt {
					return ack.RetryAfter(2*time.Millisecond, errBoom)
				}
				m.Abandon()
				return ack.RetryAfter(time.Hour, errBoom)
			})
			w.awaitResults(int(lostAt))
			f.awaitBacklog(worker.Backlog{Parked: 1})
			assert.Equal(t, int(lostAt), w.calls.len(), "the repeated delivery is not an attempt")
		})
	}
}

func TestLargeRetryStaysWholeUntilItsAckIsConfirmed(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.12")
	f := start(t, setup{server: natstest.Config{Text: "max_payload: 4096"}, consumer: leaseOf(shortLease).consumer})
	body := padded("job", 1, 4000)
	f.publish(body...)
	w := f.run(worker.Config{ParkAfter: time.Millisecond, Backoff: ack.Schedule{10 * time.Millisecond}}, func(ctx context.Context, m *jetstream.Msg) error {
		if m.Metadata().NumDelivered == 2 {
			m.Abandon()
		}
		return failUntil(2)(ctx, m)
	})
	assert.Equal(t, slices.Repeat(body, 3), bodies(w.awaitCalls(3)))
}
