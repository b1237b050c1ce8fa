package worker_test

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/worker"
	"github.com/reprise-go/reprise/natstest"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

// The tests of keys publish on "s.<key>", with the message's number within its key as the body.
var keyOf = worker.KeyFromToken(1)

func startKeyed(t *testing.T, s setup) *workerEnv {
	t.Helper()
	natstest.SkipBelow(t, "2.12")
	return start(t, s)
}

func keyed(limits worker.Limits) worker.Config { return worker.Config{Key: keyOf, PerKey: limits} }

// publishKeys publishes the messages first to last of each key, the keys taking turns.
func (f *workerEnv) publishKeys(first, last int, keys ...string) {
	f.T.Helper()
	for n := first; n <= last; n++ {
		for _, key := range keys {
			_, err := f.JS.PublishAsync(f.T.Context(), "s."+key, []byte(strconv.Itoa(n)), nil)
			require.NoError(f.T, err)
		}
	}
	require.NoError(f.T, f.JS.WaitPublished(f.T.Context()))
}

func numberOf(m *jetstream.Msg) int {
	n, _ := strconv.Atoi(strings.TrimSpace(string(m.Data())))
	return n
}

func upTo(n int) (all []int) {
	for i := range n {
		all = append(all, i+1)
	}
	return all
}

// keyLog records the calls of each key, over all the workers that share it.
type keyLog struct {
	mu        sync.Mutex
	keys      map[string]*keyCalls
	successes int
}

type keyCalls struct {
	began []time.Time
	// called and succeeded have the messages' numbers, in the order of the calls.
	called, succeeded []int
	running, most     int
}

func newKeyLog() *keyLog { return &keyLog{keys: map[string]*keyCalls{}} }

func (l *keyLog) wrap(h worker.Handler) worker.Handler {
	return func(ctx context.Context, m *jetstream.Msg) error {
		l.mu.Lock()
		k, n := l.keys[keyOf(m)], numberOf(m)
		if k == nil {
			k = new(keyCalls)
			l.keys[keyOf(m)] = k
		}
		k.running++
		k.began, k.called, k.most = append(k.began, time.Now()), append(k.called, n), max(k.most, k.running)
		l.mu.Unlock()

		err := h(ctx, m)
		l.mu.Lock()
		defer l.mu.Unlock()
		if k.running--; err == nil {
			if !slices.Contains(k.succeeded, n) {
				l.successes++
			}
			k.succeeded = append(k.succeeded, n)
		}
		return err
	}
}

func (l *keyLog) of(key string) keyCalls {
	l.mu.Lock()
	defer l.mu.Unlock()
	if k := l.keys[key]; k != nil {
		return *k // The slices are only appended to.
	}
	return keyCalls{}
}

// done counts the messages that have succeeded, each once.
func (l *keyLog) done() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.successes
}

func (f *workerEnv) awaitDone(l *keyLog, n int) {
	f.T.Helper()
	f.awaitCount(n, "successes", l.done)
}

// assertOrdered checks that each key's calls went from 1 to last, one at a time. A message may be called again at once.
func (l *keyLog) assertOrdered(t *testing.T, last int) {
	t.Helper()
	l.mu.Lock()
	keys := slices.Collect(maps.Keys(l.keys))
	l.mu.Unlock()
	for _, key := range keys {
		l.assertKeyOrdered(t, key, last)
	}
}

func (l *keyLog) assertKeyOrdered(t *testing.T, key string, last int) {
	t.Helper()
	k := l.of(key)
	assert.Equal(t, upTo(last), slices.Compact(slices.Clone(k.called)), "the calls of %s", key)
	assert.Equal(t, 1, k.most, "calls of %s at once", key)
}

// assertNoneEarly checks that no message of a key was called before those ahead of it. Any may be repeated.
func (l *keyLog) assertNoneEarly(t *testing.T, key string) {
	t.Helper()
	k, highest := l.of(key), 0
	for _, n := range k.called {
		assert.LessOrEqual(t, n, highest+1, "the calls of %s: %v", key, k.called)
		highest = max(highest, n)
	}
	assert.Equal(t, 1, k.most, "calls of %s at once", key)
}

// assertPaced checks that no call has come before its time, counted from an instant before the first could.
// A call can be recorded late, so the time between two calls proves nothing.
func (k keyCalls) assertPaced(t *testing.T, from time.Time, rate float64, burst int) {
	t.Helper()
	for i, began := range k.began {
		earliest := time.Duration(float64(i+1-burst) / rate * float64(time.Second))
		if !assert.GreaterOrEqual(t, began.Sub(from), earliest, "call %d", i+1) {
			return
		}
	}
}

// byKey has a handler for some keys. The others succeed.
type byKey map[string]worker.Handler

func (handlers byKey) handle(ctx context.Context, m *jetstream.Msg) error {
	if h := handlers[keyOf(m)]; h != nil {
		return h(ctx, m)
	}
	return nil
}

func taking(d time.Duration) worker.Handler {
	return func(context.Context, *jetstream.Msg) error { workFor(d); return nil }
}

// failUnless fails until the gate is opened.
func (g gate) failUnless(context.Context, *jetstream.Msg) error {
	select {
	case <-g.opened:
		return nil
	default:
		return errBoom
	}
}

// awaitSetAside waits until the consumer has no more than the running messages, and the retry stream all others.
func (f *workerEnv) awaitSetAside(running, all int) {
	f.T.Helper()
	testkit.Await(f.T, "the backlog to be set aside", func() bool {
		b, err := worker.ReadBacklog(f.T.Context(), f.consumer)
		return err == nil && b.Undelivered == 0 && b.Unacked <= uint64(running) && b.Total() == uint64(all)
	})
}

func (r *running) attempts() (all []int) {
	for _, result := range r.results.list() {
		all = append(all, result.Attempt.N)
	}
	return all
}
