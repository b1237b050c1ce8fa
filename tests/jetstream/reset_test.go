package jetstream_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/msg"
	"github.com/reprise-go/reprise/natstest"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

func reset(t *testing.T, c *jetstream.Consumer, from uint64) uint64 {
	t.Helper()
	next, err := c.Reset(t.Context(), from)
	require.NoError(t, err)
	return next
}

func TestReset(t *testing.T) {
	onOneAndThreeReplicas(t, "2.14", func(t *testing.T, d *deployment) {
		d.CreateStream(jetstream.StreamConfig{})
		d.storeN("s.a", 6)
		c, ctx := d.CreateConsumer(jetstream.ConsumerConfig{AckWait: time.Hour}), t.Context()
		msgs := testkit.Fetch(t, c, 4)
		for _, i := range []int{0, 2} {
			require.NoError(t, msgs[i].AckConfirmed(ctx))
		}
		assert.EqualValues(t, 2, reset(t, c, 0))
		assert.Zero(t, c.CachedInfo().NumAckPending)
		again := testkit.Fetch(t, c, 3)
		assert.Equal(t, []string{"2", "3", "4"}, payloads(again))
		assert.EqualValues(t, 1, again[0].Metadata().NumDelivered)

		stream, err := d.natsGo().Stream(ctx, "S")
		require.NoError(t, err)
		theirs, err := stream.Consumer(ctx, "C")
		require.NoError(t, err)
		assert.EqualValues(t, 6, reset(t, c, 6))
		received, err := theirs.Next()
		require.NoError(t, err)
		assert.Equal(t, "6", string(received.Data()))
		require.NoError(t, errOf(stream.ResetConsumerToSequence(ctx, "C", 1)))
		assert.Equal(t, numbered(6), payloads(testkit.Fetch(t, c, 6)))

		assert.EqualValues(t, 7, reset(t, c, 7))
		assert.ErrorIs(t, errOf(c.Reset(ctx, 8)), jetstream.ErrInvalidReset, "it would skip the next message")
		late := d.CreateConsumer(jetstream.ConsumerConfig{Durable: "LATE", DeliverPolicy: jetstream.DeliverByStartSeq, OptStartSeq: 3})
		assert.ErrorIs(t, errOf(late.Reset(ctx, 2)), jetstream.ErrInvalidReset)
		require.NoError(t, d.JS.DeleteConsumer(ctx, "S", "LATE"))
		assert.ErrorIs(t, errOf(late.Reset(ctx, 0)), jetstream.ErrConsumerNotFound)
	})
}

func TestALoopGoesOnThroughAReset(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.14")
	const n, resetAt = 200, 120
	f := startFlow(t, nil, jetstream.ConsumerConfig{AckWait: time.Hour}, n)
	ctx, stop := bounded(t)
	defer stop()
	var seen []string
	require.NoError(t, f.c.Consume(ctx, func(m *jetstream.Msg) {
		assert.NoError(t, m.Ack())
		if seen = append(seen, string(m.Data())); len(seen) == resetAt {
			reset(t, f.other(), 1)
		}
		if len(seen) >= resetAt+n && slices.Equal(seen[len(seen)-n:], numbered(n)) {
			stop()
		}
	}, &jetstream.PullOptions{MaxMessages: 20, Renew: true}))
	assert.Equal(t, append(numbered(len(seen)-n), numbered(n)...), seen)
	awaitAllAcked(t, f.c)
	assert.Zero(t, f.reported(ack.ErrLeaseLost))
}

func TestAConfirmedAckReportsThatAResetHasUndoneItsDelivery(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.14")
	// A consumer in a file can go on reporting its old position after a reset to sequence 1.
	f := startFlow(t, nil, jetstream.ConsumerConfig{AckWait: time.Hour, MemoryStorage: true}, 1)
	m := fetchOne(t, f.c)
	reset(t, f.other(), 0)
	assert.ErrorIs(t, m.AckConfirmed(t.Context()), ack.ErrLeaseLost)
	assert.NoError(t, fetchOne(t, f.c).AckConfirmed(t.Context()))
}

// expectNoNakBefore waits for the plain NAK of a retry that is due later, and checks that it is the first.
func (f *flow) expectNoNakBefore(later *jetstream.Msg, delay time.Duration) {
	f.T.Helper()
	f.nakAndAwait(later, delay)
	testkit.Await(f.T, "a plain NAK", func() bool { return slices.Contains(f.proxy.AckBodies(), "-NAK") })
	first, _ := msg.ParseMetadata(f.proxy.Acks()[slices.Index(f.proxy.AckBodies(), "-NAK")].Subject)
	assert.Equal(f.T, later.Metadata(), first)
}

func TestATimedRetryDoesNotCutADeliveryAfterAResetShort(t *testing.T) {
	natstest.SkipBelow(t, "2.14")
	forEachRetrier(t, false, func(t *testing.T, f *flow, r retrier) {
		const delay = time.Second
		f.fill(1)
		f.nakAndAwait(r.next(), delay)
		reset(t, f.other(), 0)
		require.EqualValues(t, 1, r.next().Metadata().StreamSeq)
		f.expectNoNakBefore(r.next(), delay)
	})
}

func TestATimedRetryDoesNotCutAnotherClientsDeliveryAfterAResetShort(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.14")
	const delay = time.Second
	f := startFlow(t, nil, jetstream.ConsumerConfig{AckWait: time.Hour}, 2)
	f.nakAndAwait(testkit.Fetch(t, f.c, 2)[1], delay)
	other := f.other()
	reset(t, other, 0)
	fetchOne(t, f.c)
	require.EqualValues(t, 2, fetchOne(t, other).Metadata().StreamSeq)
	f.fill(1)
	f.expectNoNakBefore(fetchOne(t, f.c), delay)
}

func TestUnderAckAllAnAckAfterAResetSettlesTheEarlierMessages(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.14")
	f := startFlow(t, nil, jetstream.ConsumerConfig{AckPolicy: jetstream.AckAll, AckWait: time.Minute}, 5)
	require.NoError(t, testkit.Fetch(t, f.c, 5)[4].AckConfirmed(t.Context()))
	reset(t, f.other(), 1)
	batch, err := f.c.Fetch(t.Context(), 3, &jetstream.FetchOptions{Renew: true, MaxWait: patience})
	require.NoError(t, err)
	require.NoError(t, batch[2].Ack())
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	assert.NoError(t, f.Conn.Drain(ctx), "no message is left to wait for")
}
