package worker_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/worker"
)

// everyMode has one call of a key at a time in each way.
var everyMode = map[string]worker.Limits{"limited": {Concurrency: 1}, "shared": {Concurrency: 1, Shared: true}, "ordered": {Ordered: true}}

// fillAccount leaves no room for the smallest message, in a stream that no worker reads.
func (f *workerEnv) fillAccount() {
	f.T.Helper()
	_, err := f.JS.CreateStream(f.T.Context(), jetstream.StreamConfig{Name: "FILLER"})
	require.NoError(f.T, err)
	for size := 100_000; size > 0; {
		if _, err := f.JS.Publish(f.T.Context(), "FILLER", make([]byte, size), nil); err != nil {
			size /= 10
		}
	}
}

func TestFullRetryStreamLosesNoMessageThatWaits(t *testing.T) {
	t.Parallel()
	for name, limits := range everyMode {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f, log, held := startKeyed(t, setup{}), newKeyLog(), newGate(t)
			f.createRetryStream(jetstream.StreamConfig{MaxBytes: 100_000})
			f.publishOn("s.a", padded("", 200, 1000)...)
			w := f.run(keyed(limits), log.wrap(held.handle))
			assert.Contains(t, w.awaitProblem(worker.ProblemRetryStream).Detail, "can hold up other keys")
			held.open()
			f.awaitDone(log, 200)
			f.awaitIdle()
			log.assertOrdered(t, 200)
		})
	}
}

func TestBacklogLeavesRoomInTheAccountForSharedLimits(t *testing.T) {
	t.Parallel()
	f, log, held := startKeyed(t, setup{server: account("max_file: 1MB")}), newKeyLog(), newGate(t)
	f.publishOn("s.a", padded("", 600, 1000)...)
	w := f.run(keyed(everyMode["shared"]), log.wrap(held.handle))
	assert.Contains(t, w.awaitProblem(worker.ProblemRetryStream).Cure, "account")
	time.Sleep(2 * notice) // The worker tries to set more aside once a second.
	usage, err := f.JS.AccountInfo(t.Context())
	require.NoError(t, err)
	assert.LessOrEqual(t, usage.Storage, uint64(usage.Limits.MaxStorage)*7/8)
	held.open()
	f.awaitDone(log, 600)
}

func TestShelfIsWorkedOffThoughItsClaimFindsNoRoom(t *testing.T) {
	t.Parallel()
	f, log := startKeyed(t, setup{server: account("max_file: 1MB"), consumer: leaseOf(2 * shortLease).consumer}), newKeyLog()
	_ = f.shelve(20).f.Conn.Close()
	f.fillAccount()
	f.run(keyed(worker.Limits{}), log.wrap(succeed))
	f.awaitDone(log, 19)
	f.awaitIdle()
}

func TestOrderedWorkerGoesOnAndIsReplacedInAFullAccount(t *testing.T) {
	t.Parallel()
	for name, lapses := range map[string]bool{"after a stop": false, "after a lost lease and a stop": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f, log, held := startKeyed(t, setup{server: account("max_file: 1MB"), consumer: leaseOf(2 * shortLease).consumer}), newKeyLog(), newGate(t)
			f.publishKeys(1, 10, "a")
			p, proxy := f.proxied()
			var contexts record[context.Context]
			first := p.run(ordered(), log.wrap(func(ctx context.Context, m *jetstream.Msg) error {
				contexts.add(ctx)
				return held.handle(ctx, m)
			}))
			f.awaitSetAside(1, 10)
			second := f.run(ordered(), log.wrap(succeed))
			f.fillAccount()
			first.awaitProblem(worker.ProblemRetryStream)
			second.awaitProblem(worker.ProblemRetryStream) // The claim has expired, and is still the first one's.
			if lapses {
				proxy.Stall()
				first.await("the loss of its lease", func() bool { return contexts.list()[0].Err() != nil })
				proxy.Resume()
			}
			assert.Zero(t, second.calls.len())
			first.cancel()
			held.open()
			require.NoError(t, first.wait())
			f.awaitIdle()
			log.assertOrdered(t, 10)
		})
	}
}

func TestOrderedWorkerTakesOverMoreThanItCanSetAside(t *testing.T) {
	t.Parallel()
	const n = 100
	f, log := startKeyed(t, setup{stream: jetstream.StreamConfig{Storage: jetstream.MemoryStorage}}), newKeyLog()
	f.createRetryStream(jetstream.StreamConfig{MaxBytes: 1 << 20})
	f.publishOn("s.a", padded("", n, 400<<10)...)
	var unacked []*jetstream.Msg
	for len(unacked) < n {
		unacked = append(unacked, f.fetch(10)...)
	}
	for _, m := range unacked {
		require.NoError(t, m.Nak())
	}
	f.run(ordered(), log.wrap(succeed))
	f.awaitDone(log, n)
	log.assertOrdered(t, n)
}
