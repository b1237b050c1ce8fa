package worker_test

import (
	"cmp"
	"context"
	"net"
	"regexp"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/worker"
	"github.com/reprise-go/reprise/natstest"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

// startResettable has a lease that no test outlasts, so that nothing may rely on its end. The
// consumer is in memory, since one in a file can get a false info from a reset: see staleInfo.
func startResettable(t *testing.T, maxAckPending int) *workerEnv {
	t.Helper()
	natstest.SkipBelow(t, "2.14")
	return start(t, setup{consumer: jetstream.ConsumerConfig{AckWait: time.Hour, MaxAckPending: maxAckPending, MemoryStorage: true}})
}

// reset is an operator's, on another connection.
func (f *workerEnv) reset(from uint64) {
	f.T.Helper()
	_, err := f.peer("").consumer.Reset(f.T.Context(), from)
	require.NoError(f.T, err)
}

// assertTwoRounds checks that the calls of the key "a" rose, and then went from 1 to last once more.
func (l *keyLog) assertTwoRounds(t *testing.T, last int) {
	t.Helper()
	called := slices.Compact(slices.Clone(l.of("a").called))
	assert.Equal(t, append(upTo(len(called)-last), upTo(last)...), called)
	assert.Equal(t, 1, l.of("a").most, "calls at once")
}

func TestAWorkerGoesOnThroughAReset(t *testing.T) {
	t.Parallel()
	f, log, held := startResettable(t, 0), newKeyLog(), newGate(t)
	f.publishKeys(1, 1, "done", "held", "naked", "parked")
	later := func(delay time.Duration, key string) worker.Handler {
		return func(context.Context, *jetstream.Msg) error {
			if len(log.of(key).called) == 1 {
				return ack.RetryAfter(delay, errBoom)
			}
			return nil
		}
	}
	w := f.run(worker.Config{ParkAfter: time.Minute}, log.wrap(byKey{
		"held": held.handle, "naked": later(50*time.Second, "naked"), "parked": later(time.Hour, "parked"),
	}.handle))
	f.awaitBacklog(worker.Backlog{Unacked: 2, Parked: 1})
	f.reset(1)
	w.awaitCalls(8)
	held.open()
	f.awaitBacklog(worker.Backlog{Parked: 1})
	for _, key := range []string{"done", "held", "naked", "parked"} {
		assert.Equal(t, []int{1, 1}, log.of(key).called, key)
	}
	assert.Empty(t, w.problems.list())
}

func TestOrderedMessagesInHandGiveWayToAReset(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(*worker.Config){
		"with keys":         func(*worker.Config) {},
		"with no pull open": func(cfg *worker.Config) { cfg.Key, cfg.Concurrency, cfg.Prefetch = nil, 1, 20 },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const last = 50
			f, log, cfg, held := startResettable(t, 0), newKeyLog(), ordered(), newGate(t)
			change(&cfg)
			f.publishKeys(1, last, "a")
			var once sync.Once
			w := f.run(cfg, log.wrap(func(ctx context.Context, m *jetstream.Msg) error {
				if numberOf(m) == 5 {
					once.Do(func() { _ = held.handle(ctx, m) })
				}
				return nil
			}))
			w.await("a backlog in hand", func() bool { return len(log.of("a").called) == 5 && f.info().Delivered.Stream >= 20 })
			f.reset(1)
			held.open()
			w.await("the second round", func() bool { return len(log.of("a").called) >= 5+last })
			f.awaitIdle()
			log.assertTwoRounds(t, last)
		})
	}
}

func TestAnOrderedWorkerFinishesWhatItHoldsAndSkipsAheadWithAReset(t *testing.T) {
	t.Parallel()
	const inHand, next, last = 10, 41, 50
	f, log, cfg, held := startResettable(t, inHand), newKeyLog(), ordered(), newGate(t)
	cfg.Key, cfg.Prefetch = nil, inHand
	f.publishKeys(1, last, "a")
	w := f.run(cfg, log.wrap(held.handle))
	w.await("a backlog in hand", func() bool { return f.info().NumAckPending == inHand })
	f.reset(next)
	held.open()
	f.awaitDone(log, inHand+last-next+1)
	f.awaitIdle()
	assert.Equal(t, append(upTo(inHand), upTo(last)[next-1:]...), log.of("a").called)
}

func TestAnOrderedBatchWorkerGoesOnThroughAReset(t *testing.T) {
	t.Parallel()
	const last = 40
	f, log, held := startResettable(t, 0), newKeyLog(), newGate(t)
	f.publishKeys(1, last, "a")
	var once sync.Once
	handle := log.wrap(func(ctx context.Context, m *jetstream.Msg) (err error) {
		if numberOf(m) == 6 {
			once.Do(func() { err = cmp.Or(held.handle(ctx, m), errBoom) })
		}
		return err
	})
	w := f.launch(ordered(), func(_ *running, cfg worker.Config) (*worker.Worker, error) {
		return worker.NewBatch(func(ctx context.Context, msgs []*jetstream.Msg) []error {
			errs := make([]error, len(msgs))
			for i, m := range msgs {
				if errs[i] = errBoom; i == 0 || errs[i-1] == nil {
					errs[i] = handle(ctx, m)
				}
			}
			return errs
		}, worker.Batch{Size: 4, Wait: tick}, cfg)
	})
	w.await("the sixth message", func() bool { return len(log.of("a").called) == 6 })
	f.reset(1)
	w.await("the first message again", func() bool { return f.info().Delivered.Consumer > 0 })
	held.open()
	w.await("the last message", func() bool { return slices.Contains(log.of("a").called, last) })
	f.awaitIdle()
	log.assertTwoRounds(t, last)
}

func TestOrderedMessagesThatAreSetAsideWaitForTheirTurnAfterAReset(t *testing.T) {
	t.Parallel()
	for name, restart := range map[string]bool{"under a running worker": false, "between two workers": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const last, stuck = 30, 10
			// The other keys come one at a time, and meanwhile "a" has nothing but its shelf.
			f := startResettable(t, 1)
			log, replaying := newKeyLog(), newGate(t)
			f.publishKeys(1, 1, append([]string{"a"}, numbered("other", 20)...)...)
			f.publishKeys(2, last, "a")
			handler := log.wrap(func(ctx context.Context, m *jetstream.Msg) error {
				if key := keyOf(m); key != "a" && len(log.of(key).called) > 1 {
					replaying.open()
					workFor(2 * tick)
				}
				if numberOf(m) < stuck {
					return nil
				}
				return replaying.failUnless(ctx, m)
			})
			w := f.run(ordered(), handler)
			f.awaitSetAside(0, last-stuck+1)
			if restart {
				w.stop()
			}
			if f.reset(1); restart {
				w = f.run(ordered(), handler)
			}
			w.await("the last message", func() bool { return slices.Contains(log.of("a").called, last) })
			f.awaitIdle()
			log.assertTwoRounds(t, last)
		})
	}
}

// After a reset the worker has a message twice: on its shelf, and in a new delivery. When the first is finished,
// the consumer still counts the second, which must not keep the worker from getting into step.
func TestASecondCopyOfAFinishedMessageDoesNotStallAnOrderedWorker(t *testing.T) {
	t.Parallel()
	f, log, cfg, cured, held := startResettable(t, 0), newKeyLog(), ordered(), newGate(t), newGate(t)
	cfg.Key = nil
	var entered atomic.Bool
	f.publishKeys(1, 1, "a")
	w := f.run(cfg, log.wrap(func(ctx context.Context, m *jetstream.Msg) error {
		if err := cured.failUnless(ctx, m); err != nil {
			return err
		}
		entered.Store(true)
		return held.handle(ctx, m)
	}))
	f.awaitSetAside(0, 1)
	f.reset(1)
	w.await("the second delivery", func() bool { return f.info().NumAckPending == 1 })
	// By the time of two more calls, the worker has taken note of the reset.
	calls := len(log.of("a").called)
	w.await("more failures", func() bool { return len(log.of("a").called) > calls+2 })
	cured.open()
	w.await("the call that succeeds", entered.Load)

	// The pause keeps the second copy waiting until the first delivery on a new link puts the worker out of step.
	require.NoError(t, f.consumer.Pause(t.Context(), time.Now().Add(time.Hour)))
	time.Sleep(300 * time.Millisecond) // The worker trusts what it knows of the consumer for 100 ms.
	held.open()
	f.awaitDone(log, 1)
	f.awaitBacklog(worker.Backlog{Unacked: 1})
	require.NoError(t, f.Conn.Reconnect(t.Context()))
	f.publishKeys(2, 2, "a")
	w.await("a pull on the new link", func() bool { return f.info().NumWaiting > 0 })
	require.NoError(t, f.consumer.Resume(t.Context()))

	f.awaitDone(log, 2)
	f.awaitIdle()
}

// staleInfo is a dialer behind which a consumer's info says that 9 messages are delivered and acked, until
// more are. A server does so when a reset to sequence 1 meets a write of the consumer's file.
type staleInfo struct {
	net.Conn
	since *atomic.Bool
}

var earlyPosition = regexp.MustCompile(`"consumer_seq":\d,"stream_seq":\d\b`)

func (s staleInfo) DialContext(ctx context.Context, network, address string) (_ net.Conn, err error) {
	s.Conn, err = new(net.Dialer).DialContext(ctx, network, address)
	return s, err
}

func (s staleInfo) Read(p []byte) (int, error) {
	n, err := s.Conn.Read(p)
	if s.since.Load() {
		copy(p, earlyPosition.ReplaceAll(p[:n], []byte(`"consumer_seq":9,"stream_seq":9`)))
	}
	return n, err
}

func TestAnOrderedWorkerOutlastsAFalseInfoAfterAReset(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.14")
	const last = 9
	f, log, wasReset := start(t, leaseOf(time.Second)), newKeyLog(), new(atomic.Bool)
	w := open(testkit.Connect(t, f.URL, &reprise.Config{Dialer: staleInfo{since: wasReset}}, nil)).run(ordered(), log.wrap(succeed))
	f.publishKeys(1, last, "a")
	f.awaitDone(log, last)
	f.awaitIdle()
	wasReset.Store(true)
	f.reset(1)
	w.await("the second round", func() bool { return len(log.of("a").called) >= 2*last })
	log.assertTwoRounds(t, last)
}
