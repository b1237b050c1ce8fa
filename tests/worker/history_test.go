package worker_test

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/deadletter"
	operator "github.com/reprise-go/reprise/jetstream/retries"
	"github.com/reprise-go/reprise/jetstream/worker"
	"github.com/reprise-go/reprise/natstest"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

func failWithAttempt(_ context.Context, m *jetstream.Msg) error {
	workFor(tick)
	return fmt.Errorf("failure %d", m.Metadata().NumDelivered)
}

// assertHistory checks that it has the attempts from first to last of failWithAttempt.
func assertHistory(t *testing.T, history []deadletter.Attempt, first, last int) {
	t.Helper()
	require.Len(t, history, last-first+1, "%+v", history)
	for i, a := range history {
		assert.Equal(t, first+i, a.N)
		assert.Equal(t, fmt.Sprint("failure ", a.N), a.Error)
		assert.GreaterOrEqual(t, a.HandlerTime, tick)
		assert.Contains(t, a.Worker, fmt.Sprintf(":%d/", os.Getpid()))
		assert.True(t, i == 0 || a.Failed.After(history[i-1].Failed))
	}
}

func (f *workerEnv) awaitEmptyRetryStream() {
	f.T.Helper()
	testkit.Await(f.T, "the retry stream to be empty", func() bool { return f.StreamInfo(retries.Name()).State.Msgs == 0 })
}

func TestHistoryFollowsAMessageThroughNaksParksAndWorkers(t *testing.T) {
	t.Parallel()
	onOneAndThree(t, func(t *testing.T, f *workerEnv) {
		const naked, parked = 20 * tick, time.Hour
		cfg := worker.Config{
			History: 10, MaxAttempts: 6, DeadLetter: f.queue(), ParkAfter: time.Minute,
			Backoff: ack.Schedule{naked, naked, parked, naked, naked},
		}
		f.publish("one")
		first := f.run(cfg, failWithAttempt)
		first.awaitResults(1)
		first.stop()
		second := f.run(cfg, failWithAttempt)
		f.awaitBacklog(worker.Backlog{Parked: 1})
		second.stop()
		assertHistory(t, f.awaitRetries(nil, 1)[0].History, 1, 3)
		assert.EqualValues(t, 1, f.StreamInfo(retries.Name()).State.Msgs, "the note goes when the message is parked")

		f.run(cfg, failWithAttempt)
		f.must(1)(f.operate().RunNow(t.Context(), nil))
		f.awaitIdle()
		letter := f.letters()[0]
		assertHistory(t, letter.History, 1, 6)
		assert.NotEqual(t, letter.History[0].Worker, letter.History[5].Worker)
		assert.Equal(t, letter.History[0].Failed, letter.FirstFailed)
		f.awaitEmptyRetryStream()

		f.replayOne()
		testkit.Await(t, "the replay to be parked", func() bool { all := f.listRetries(nil); return len(all) == 1 && all[0].Attempts == 3 })
		assertHistory(t, f.listRetries(nil)[0].History, 1, 3)
	})
}

func TestLetterHasAsManyFailuresAsHistoryAsksFor(t *testing.T) {
	t.Parallel()
	ownNak := func(ctx context.Context, m *jetstream.Msg) error {
		err := failWithAttempt(ctx, m)
		if m.Metadata().NumDelivered < 4 {
			_ = m.NakWithDelay(moment) // The history would show a failure.
		}
		return err
	}
	for name, c := range map[string]struct {
		cfg     worker.Config
		handler worker.Handler
		first   int
	}{
		"by default":               {worker.Config{}, failWithAttempt, 4},
		"fewer than the attempts":  {worker.Config{History: 3}, failWithAttempt, 2},
		"NAKed by the handler":     {worker.Config{History: 9}, ownNak, 1},
		"on the shelf of an order": {worker.Config{History: 9, PerKey: worker.Limits{Ordered: true}}, failWithAttempt, 1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if c.cfg.PerKey.Ordered {
				natstest.SkipBelow(t, "2.12")
			}
			f := start(t, setup{})
			c.cfg.MaxAttempts, c.cfg.DeadLetter, c.cfg.Backoff = 4, f.queue(), ack.Schedule{tick}
			f.publish("one")
			f.run(c.cfg, c.handler).awaitResults(4)
			assertHistory(t, f.letters()[0].History, c.first, 4)
		})
	}
}

func TestHistoryCostsAHealthyMessageNothingAndLeavesNothing(t *testing.T) {
	t.Parallel()
	f := start(t, setup{})
	f.publish(numbered("good", 50)...)
	w := f.run(worker.Config{History: 5, Backoff: ack.Schedule{tick}}, func(ctx context.Context, m *jetstream.Msg) error {
		switch body := string(m.Data()); {
		case strings.HasPrefix(body, "good"):
			return nil
		case body == "acks itself" && m.Metadata().NumDelivered == 3:
			return m.Ack()
		}
		return failUntil(3)(ctx, m)
	})
	w.awaitResults(50)
	assert.Zero(t, f.StreamInfo(retries.Name()).State.LastSeq)

	f.publish("succeeds", "acks itself")
	w.awaitResults(50 + 2*3)
	state := f.StreamInfo(retries.Name()).State
	assert.EqualValues(t, 4, state.LastSeq)
	assert.Zero(t, state.Msgs)
}

func TestNoteOfAMessageThatAnotherClientHasAckedIsRemoved(t *testing.T) {
	t.Parallel()
	f := start(t, setup{})
	f.publish("acked", "waits")
	w := f.run(worker.Config{History: 5}, func(_ context.Context, m *jetstream.Msg) error {
		return ack.RetryAfter(map[string]time.Duration{"acked": shortLease, "waits": day}[string(m.Data())], errBoom)
	})
	w.awaitResults(2)
	w.stop()
	require.NoError(t, f.fetch(1)[0].AckConfirmed(t.Context()))
	f.awaitBacklog(worker.Backlog{Unacked: 1})
	f.run(worker.Config{}, succeed)
	testkit.Await(t, "one note to go", func() bool { return f.StreamInfo(retries.Name()).State.Msgs == 1 })
}

func TestHistoryIsBoundedInBytes(t *testing.T) {
	t.Parallel()
	const attempts = 60
	f := start(t, setup{})
	f.publish("one")
	cfg := worker.Config{History: 1000, MaxAttempts: attempts, DeadLetter: f.queue(), Backoff: ack.Schedule{0}}
	f.run(cfg, func(context.Context, *jetstream.Msg) error { return fmt.Errorf("%5000s", "x") }).awaitResults(attempts)
	history := f.letters()[0].History
	assert.Greater(t, len(history), 20)
	assert.Equal(t, attempts, history[len(history)-1].N)
	assert.Less(t, f.StreamInfo(f.queue().Name()).State.Bytes, uint64(4096+8192+1024))
}

func TestRetryGoesOnWhileItsNoteCannotBeStored(t *testing.T) {
	t.Parallel()
	f := start(t, setup{server: account("max_file: 1MB")})
	hold := newGate(t)
	f.publish("one")
	w := f.run(worker.Config{History: 5, Backoff: ack.Schedule{tick}}, func(ctx context.Context, m *jetstream.Msg) error {
		<-hold.opened
		return failUntil(2)(ctx, m)
	})
	w.awaitCalls(1)
	f.fillAccount()
	hold.open()
	f.awaitIdle()
	assert.Contains(t, w.awaitProblem(worker.ProblemRetryStream).Detail, "history")
}

func TestDueRetryThatIsNakedIsListedWithItsFailures(t *testing.T) {
	t.Parallel()
	f := start(t, setup{})
	f.publish("one")
	f.giveUp(jetstream.Priority{})
	w := f.run(worker.Config{History: 5, Backoff: ack.Schedule{tick, day}}, failWithAttempt)
	f.replayOne()
	w.awaitResults(2)
	got := f.awaitRetries(&operator.Filter{State: operator.Ready, ErrorContains: "failure 2"}, 1)[0]
	assert.Equal(t, 2, got.Attempts)
	assertHistory(t, got.History, 1, 2)
	f.awaitBacklog(worker.Backlog{Parked: 1})
}
