package jetstream_test

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

// renewableLease is an AckWait that a test can outlast, and that a busy machine can still renew.
const renewableLease = 1500 * time.Millisecond

var renewed = &jetstream.FetchOptions{Renew: true, MaxWait: patience}

// waysToRenew each hand out n messages with Renew, under ctx.
var waysToRenew = map[string]func(ctx context.Context, t *testing.T, c *jetstream.Consumer, n int) []*jetstream.Msg{
	"Fetch": func(ctx context.Context, t *testing.T, c *jetstream.Consumer, n int) []*jetstream.Msg {
		batch, err := c.Fetch(ctx, n, renewed)
		require.NoError(t, err)
		return batch
	},
	"Messages": func(ctx context.Context, t *testing.T, c *jetstream.Consumer, n int) (all []*jetstream.Msg) {
		for m, err := range c.Messages(ctx, &jetstream.PullOptions{Renew: true}) {
			require.NoError(t, err)
			if all = append(all, m); len(all) == n {
				break
			}
		}
		return all
	},
	"Receiver": func(ctx context.Context, t *testing.T, c *jetstream.Consumer, n int) []*jetstream.Msg {
		r, all := receiverOf(t, c, &jetstream.PullOptions{Renew: true}), make([]*jetstream.Msg, n)
		defer r.Close()
		for got := 0; got < n; {
			more, err := r.NextBatch(ctx, all[got:])
			require.NoError(t, err)
			got += more
		}
		return all
	},
}

func TestRenewLastsUntilAMessageIsSettledOrAbandonedOrTheContextEnds(t *testing.T) {
	t.Parallel()
	for name, way := range waysToRenew {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := startFlow(t, nil, jetstream.ConsumerConfig{AckWait: renewableLease}, 3)
			ctx, cancel := bounded(t)
			msgs, other := way(ctx, t, f.c, 3), f.other()
			require.NoError(t, msgs[0].Ack())
			msgs[1].Abandon()
			back := fetchOne(t, other)
			assert.Equal(t, "2", string(back.Data()))
			require.NoError(t, back.Ack())
			time.Sleep(renewableLease) // Without renewals, the third lease would end.
			expectNoDelivery(t, other)
			cancel()
			assert.Equal(t, "3", string(fetchOne(t, other).Data()))
		})
	}
}

func TestTwoReplicasWithSlowBatchesHandleEachMessageOnce(t *testing.T) {
	t.Parallel()
	const n = 100
	f := startFlow(t, nil, jetstream.ConsumerConfig{AckWait: renewableLease}, n)
	ctx, cancel := bounded(t)
	var calls atomic.Int32
	var replicas sync.WaitGroup
	for _, c := range []*jetstream.Consumer{f.c, f.other()} {
		replicas.Go(func() {
			for ctx.Err() == nil {
				batch, _ := c.Fetch(ctx, n, &jetstream.FetchOptions{Renew: true, Eager: true})
				for _, m := range batch {
					calls.Add(1)
					time.Sleep(4 * renewableLease / n) // A batch takes four leases.
					assert.NoError(t, m.Ack())
				}
			}
		})
	}
	awaitAllAcked(t, f.c)
	cancel()
	replicas.Wait()
	assert.EqualValues(t, n, calls.Load())
}

func TestLeaseThatCannotBeRenewedIsReported(t *testing.T) {
	t.Parallel()
	f := startFlow(t, nil, jetstream.ConsumerConfig{AckWait: renewableLease}, 1)
	require.NoError(t, errOf(f.c.Fetch(t.Context(), 1, renewed)))
	f.proxy.Stall()
	defer f.proxy.Resume()
	testkit.Await(t, "a report of the lost lease", func() bool { return f.reported(ack.ErrLeaseLost) == 1 })
}

func TestAckAllEndsTheRenewalOfEarlierMessages(t *testing.T) {
	t.Parallel()
	f := startFlow(t, nil, jetstream.ConsumerConfig{AckPolicy: jetstream.AckAll, AckWait: time.Hour}, 3)
	batch, err := f.c.Fetch(t.Context(), 3, renewed)
	require.NoError(t, err)
	require.NoError(t, batch[2].Ack())
	ctx, _ := bounded(t)
	assert.NoError(t, f.Conn.Drain(ctx))
}

func TestNothingIsRenewedUnasked(t *testing.T) {
	t.Parallel()
	f := startFlow(t, nil, jetstream.ConsumerConfig{AckWait: renewableLease}, 1)
	fetchOne(t, f.c)
	fetchOne(t, f.other())
	assert.False(t, slices.Contains(f.acks(), "+WPI"))
}
