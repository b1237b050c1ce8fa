package worker_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/jetstream"
	operator "github.com/reprise-go/reprise/jetstream/retries"
	"github.com/reprise-go/reprise/jetstream/worker"
	"github.com/reprise-go/reprise/natstest"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

func TestRunNowRunsWhatIsChosenOnceWithItsAttempts(t *testing.T) {
	t.Parallel()
	onOneAndThree(t, func(t *testing.T, f *workerEnv) {
		ctx, q := t.Context(), f.operate()
		f.publishKeys(1, 20, "a", "b")
		f.publishOn("s.a", "21"+strings.Repeat(" ", 900<<10))
		_, err := f.JS.Publish(ctx, "s.a", []byte("22"), &jetstream.PublishOptions{NotBefore: time.Now().Add(day)})
		require.NoError(t, err)
		log := newKeyLog()
		for range 2 {
			f.peer("").run(parking(), log.wrap(func(ctx context.Context, m *jetstream.Msg) error {
				if numberOf(m) == 22 {
					return nil
				}
				return failOnceFor(day)(ctx, m)
			}))
		}
		f.awaitBacklog(worker.Backlog{Parked: 42})

		counts := make([]int, 2) // Two operators at once.
		var both sync.WaitGroup
		for i := range counts {
			both.Go(func() {
				var err error
				counts[i], err = q.RunNow(ctx, &operator.Filter{Subject: "s.a"})
				assert.NoError(t, err)
			})
		}
		both.Wait()
		assert.Equal(t, 22, counts[0]+counts[1])
		f.awaitBacklog(worker.Backlog{Parked: 20})
		assert.ElementsMatch(t, upTo(22), log.of("a").succeeded)
		assert.Len(t, log.of("a").called, 2*21+1)
		assert.Len(t, log.of("b").called, 20)
	})
}

func TestDelayedMessageThatIsRunNowDoesNotWaitAgainOnAShelf(t *testing.T) {
	t.Parallel()
	ctx, f, hold := t.Context(), startKeyed(t, setup{}), newGate(t)
	f.publishKeys(1, 1, "a")
	_, err := f.JS.Publish(ctx, "s.a", []byte("2"), &jetstream.PublishOptions{NotBefore: time.Now().Add(day)})
	require.NoError(t, err)
	f.run(keyed(worker.Limits{Concurrency: 1}), hold.handle)
	f.awaitRetries(&operator.Filter{State: operator.Delayed}, 1)
	f.must(1)(f.operate().RunNow(ctx, nil))
	f.awaitRetries(&operator.Filter{State: operator.SetAside}, 1)
	hold.open()
	f.awaitIdle()
}

func TestRunNowAndCancelKeepAKeysOrder(t *testing.T) {
	t.Parallel()
	onOneAndThree(t, func(t *testing.T, f *workerEnv) {
		ctx, q, log := t.Context(), f.operate(), newKeyLog()
		f.publishKeys(1, 4, "now", "cancelled", "behind")
		_, err := f.JS.Publish(ctx, "s.behind", []byte("5"), &jetstream.PublishOptions{NotBefore: time.Now().Add(day)})
		require.NoError(t, err)
		for range 2 {
			f.peer("").run(keyed(worker.Limits{Ordered: true}), log.wrap(failFirstForADay))
		}
		f.awaitRetries(&operator.Filter{State: operator.Parked}, 3)
		f.awaitBacklog(worker.Backlog{Parked: 13})
		assert.WithinDuration(t, time.Now().Add(day), f.awaitHeld("now", operator.HeldByOrder, 4).Until, time.Minute)

		f.must(1)(q.RunNow(ctx, &operator.Filter{State: operator.Delayed}))
		f.must(1)(q.RunNow(ctx, &operator.Filter{Key: "now"}))
		f.must(1)(q.Cancel(ctx, &operator.Filter{Key: "cancelled", State: operator.Parked}))
		f.awaitDone(log, 4+3)
		assert.Equal(t, []int{1, 1, 2, 3, 4}, log.of("now").called)
		assert.Equal(t, []int{1, 2, 3, 4}, log.of("cancelled").called)
		assert.Equal(t, []int{1}, log.of("behind").called)

		f.must(1)(q.Cancel(ctx, &operator.Filter{StreamSeq: 9}))
		f.must(1)(q.RunNow(ctx, nil))
		f.awaitIdle()
		assert.Equal(t, []int{1, 1, 2, 4, 5}, log.of("behind").called)
	})
}

func TestRetryOnAShelfIsBroughtForward(t *testing.T) {
	t.Parallel()
	const many = 450 // More than one notice names.
	f, log := startKeyed(t, setup{}), newKeyLog()
	f.shelve(many + 1).stop()
	w := f.run(keyed(worker.Limits{}), log.wrap(failOnceFor(day)))
	w.awaitResults(many)
	f.must(many)(f.operate().RunNow(t.Context(), &operator.Filter{Key: "a"}))
	f.awaitIdle()
	assert.Len(t, log.of("a").called, 2*many)
}

// cancelAll cancels beside a worker, and checks that each of the messages has run once or is counted.
func (f *workerEnv) cancelAll(log *keyLog, messages []int) {
	f.T.Helper()
	originals, filter := make(map[uint64]int), operator.Filter{MaxID: 1}
	for _, r := range f.listRetries(nil) {
		originals[r.ID], filter.MaxID = int(r.StreamSeq), r.ID
	}
	var cancelled []int
	n, err := f.operate().CancelEach(f.T.Context(), &filter, func(id uint64) { cancelled = append(cancelled, originals[id]) })
	require.Len(f.T, cancelled, n)
	f.awaitIdle()
	time.Sleep(moment) // A message that has been removed may still be in the worker's hands, where no count shows it.
	outcomes := slices.Concat(cancelled, log.of("a").called)
	if slices.Sort(outcomes); err == nil {
		assert.Equal(f.T, messages, outcomes)
		return
	}
	require.ErrorIs(f.T, err, operator.ErrTooLate) // Of those, one that is removed need not run.
	assert.Equal(f.T, slices.Compact(slices.Clone(outcomes)), outcomes)
}

func TestMessageThatRacesWithACancelRunsOnceOrIsCancelled(t *testing.T) {
	t.Parallel()
	const n = 150
	onOneAndThree(t, func(_ *testing.T, f *workerEnv) {
		// Some run before the cancel, some wait for the one slot, some fall due during it, and some long after.
		f.publishKeys(1, n, "a")
		first := f.run(parking(), func(_ context.Context, m *jetstream.Msg) error {
			return ack.RetryAfter(time.Second+time.Duration(max(numberOf(m)-n/3, 0))*2*tick, errBoom)
		})
		first.awaitResults(n)
		first.stop()
		log := newKeyLog()
		f.run(worker.Config{Concurrency: 1}, log.wrap(taking(tick)))
		f.awaitDone(log, 1)
		f.cancelAll(log, upTo(n))
	})
}

func TestCancelCountsADueRetryThatNoWorkerHasPulled(t *testing.T) {
	t.Parallel()
	onOneAndThree(t, func(t *testing.T, f *workerEnv) {
		// A replica that the machine holds up for a second makes one cancel too late.
		testkit.Await(t, "a cancel to count", func() error {
			f.publish("one")
			w := f.run(parking(), failOnceFor(day))
			w.awaitResults(1)
			w.stop()
			f.must(1)(f.operate().RunNow(t.Context(), nil))
			f.awaitRetries(&operator.Filter{State: operator.Ready}, 1)
			n, err := f.operate().Cancel(t.Context(), nil)
			return errors.Join(err, testkit.Equal(1, n))
		})
	})
}

func TestMessageOnAShelfThatRacesWithACancelRunsOnceOrIsCancelled(t *testing.T) {
	t.Parallel()
	const n = 200
	onOneAndThree(t, func(_ *testing.T, f *workerEnv) {
		f.shelve(n).stop()
		log := newKeyLog()
		f.run(keyed(worker.Limits{Concurrency: 2}), log.wrap(taking(tick/2)))
		f.awaitDone(log, 10)
		f.cancelAll(log, upTo(n)[1:])
	})
}

func TestCancelOfWhatIsRunningComesTooLate(t *testing.T) {
	t.Parallel()
	for name, prepare := range map[string]func(*workerEnv) worker.Config{
		"from a shelf": func(f *workerEnv) worker.Config {
			f.shelve(4).stop()
			return keyed(worker.Limits{Concurrency: 1})
		},
		"a retry that was due": func(f *workerEnv) worker.Config {
			f.publishKeys(2, 4, "a")
			w := f.run(parking(), failOnceFor(day))
			w.awaitResults(3)
			w.stop()
			f.must(3)(f.operate().RunNow(f.T.Context(), nil))
			return worker.Config{Concurrency: 1, Prefetch: -1}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f, hold := startKeyed(t, setup{}), newGate(t)
			w := f.run(prepare(f), hold.handle)
			w.awaitCalls(1)
			f.awaitRetries(&operator.Filter{DueBefore: time.Now()}, 3)
			n, err := f.operate().Cancel(t.Context(), nil)
			assert.Equal(t, 2, n)
			require.ErrorIs(t, err, operator.ErrTooLate)
			hold.open()
			w.awaitResults(1)
			f.publishKeys(5, 5, "a")
			w.awaitCalls(2)
			f.awaitIdle()
			assert.Equal(t, []string{"5"}, bodies(w.calls.list())[1:], "only the message behind the cancelled ones runs")
		})
	}
}

func TestRetryThatIsFallingDueIsLeftToRun(t *testing.T) {
	t.Parallel()
	f := startKeyed(t, setup{})
	f.publish("one")
	w := f.run(parking(), failOnceFor(400*time.Millisecond))
	w.awaitResults(1)
	n, _ := f.operate().Cancel(t.Context(), &operator.Filter{State: operator.Parked})
	assert.Zero(t, n)
	f.must(0)(f.operate().RunNow(t.Context(), nil))
	assert.Equal(t, []worker.Outcome{worker.Parked, worker.Acked}, outcomes(w.awaitResults(2)))
}

func TestCancelSaysThatTheOwnerOfAShelfDoesNotAnswer(t *testing.T) {
	t.Parallel()
	f := startKeyed(t, setup{})
	f.publishKeys(1, 3, "a")
	far, proxy := f.proxied()
	far.run(oneAnHour(), succeed)
	f.awaitBacklog(worker.Backlog{Parked: 2})
	proxy.Stall()
	defer proxy.Resume()
	n, err := f.operate().Cancel(t.Context(), nil)
	assert.Zero(t, n)
	require.ErrorIs(t, err, operator.ErrTooLate)
	assert.ErrorContains(t, err, "does not answer")
}

func TestStrandedRetriesAreRemovedButNotCountedSinceAWorkerMayRescueThem(t *testing.T) {
	t.Parallel()
	f := startKeyed(t, setup{server: account("max_file: 1MB")})
	f.publish(numbered("soon", 5)...)
	w := f.run(parking(), func(context.Context, *jetstream.Msg) error { return ack.RetryAfter(strandDelay, errBoom) })
	w.awaitResults(5)
	w.stop()
	f.strand()
	q := f.operate()
	testkit.Await(t, "the cancel", func() bool {
		n, err := q.Cancel(t.Context(), nil) // For a while they may still be released, and are left alone.
		require.Zero(t, n)
		require.ErrorIs(t, err, operator.ErrTooLate)
		return f.backlog().Parked < 5
	})
}

func TestOperatorNeedsOnlyTheDocumentedPermissions(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.12")
	name := retries.Name()
	reading := []string{"$JS.API.CONSUMER.INFO.S.C", "$JS.API.STREAM.INFO." + name, "$JS.API.STREAM.MSG.GET." + name}
	changing := slices.Concat(reading, []string{
		"$REPRISE.RETRY.S.C.>", "$JS.API.STREAM.PURGE." + name, "$JS.API.STREAM.MSG.DELETE." + name, "$JS.API.CONSUMER.INFO." + name + ".due",
	})
	users := []string{"{user: admin, password: p}", userWith("worker", workerPermissions()...), userWith("reader", reading...), userWith("operator", changing...)}
	server := natstest.Start(t, &natstest.Config{Text: "accounts {A {jetstream: enabled, users: [" + strings.Join(users, ", ") + "]}}"})
	ctx, f := t.Context(), startOn(t, "admin:p@"+server.Addr(), setup{})
	as := func(user string) *workerEnv { return f.peer(user + ":p@" + server.Addr()) }
	reader, q := as("reader"), as("operator").operate()

	cfg := keyed(worker.Limits{})
	cfg.ParkAfter, cfg.History = time.Millisecond, 5
	f.publishKeys(1, 30, "a")
	w := as("worker").run(cfg, failOnceFor(day))
	w.awaitResults(30)
	require.NoError(t, q.PauseKey(ctx, "b"))
	w.stop()
	w = as("worker").run(cfg, failOnceFor(day))
	f.publishKeys(1, 2, "b")
	reader.awaitHeld("b", operator.HeldByPause, 2)
	reader.awaitRetries(nil, 32)
	f.must(2)(q.Cancel(ctx, &operator.Filter{Key: "b"}))
	require.NoError(t, q.CloseBreaker(ctx, "b"))
	w.stop()
	assert.Empty(t, w.problems.list())

	f.must(10)(q.RunNow(ctx, &operator.Filter{MaxID: reader.listRetries(nil)[9].ID}))
	reader.awaitRetries(&operator.Filter{State: operator.Ready}, 10)
	f.must(30)(q.Cancel(ctx, nil))
	f.awaitIdle()
}

func TestLargeRetriesAreSteeredThroughALeaf(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.12")
	near, far := throughLeaf(t, 64<<10, 64<<10, setup{})
	bodies := padded("m", 3, 63<<10)
	near.publish(bodies...)
	w := near.run(parking(), failOnceFor(day))
	w.awaitResults(3)
	assert.ElementsMatch(t, bodies, retryBodies(far.listRetries(nil)))
	far.must(1)(far.operate().Cancel(t.Context(), &operator.Filter{StreamSeq: 1}))
	far.must(2)(far.operate().RunNow(t.Context(), nil))
	near.awaitIdle()
	assert.Equal(t, 5, w.calls.len())
}

func TestCancelOfABlockedOrderedKeyLetsNoneOfItRun(t *testing.T) {
	t.Parallel()
	const many = 900 // Several notices name them.
	f := startKeyed(t, setup{})
	f.publishKeys(1, many, "a")
	w := f.run(keyed(worker.Limits{Ordered: true}), failFirstForADay)
	f.awaitBacklog(worker.Backlog{Parked: many})
	f.must(many)(f.operate().Cancel(t.Context(), &operator.Filter{Key: "a"}))
	f.publishKeys(many+1, many+1, "a")
	assert.Equal(t, []string{"1", "901"}, bodies(w.awaitCalls(2)))
}

func TestRunNowNeedsRoomForOneRetryInABoundedRetryStream(t *testing.T) {
	t.Parallel()
	f := startKeyed(t, setup{})
	f.publish(padded("m", 5, 10<<10)...)
	w := f.run(parking(), failOnceFor(day))
	w.awaitResults(5)
	used := int64(f.StreamInfo(retries.Name()).State.Bytes)
	f.UpdateStream(retries.Name(), func(cfg *jetstream.StreamConfig) { cfg.MaxBytes = used * 11 / 10 })
	_, err := f.operate().RunNow(t.Context(), nil)
	require.ErrorContains(t, err, "full")
	f.UpdateStream(retries.Name(), func(cfg *jetstream.StreamConfig) { cfg.MaxBytes = used * 13 / 10 })
	f.must(5)(f.operate().RunNow(t.Context(), nil))
	w.awaitResults(10)
}
