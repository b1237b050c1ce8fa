package core_test

import (
	"context"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/msg"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

func numbers(n int) []string {
	all := make([]string, n)
	for i := range all {
		all[i] = strconv.Itoa(i)
	}
	return all
}

func TestWildcards(t *testing.T) {
	t.Parallel()
	c := connect(t, serve(t, "").URL())
	exact, one, rest := c.subscribe("a.b", nil), c.subscribe("a.*", nil), c.subscribe("a.>", nil)
	for _, subject := range []string{"a", "a.b", "a.c", "a.b.c", "a.*"} {
		c.publish(subject, subject)
	}
	assert.Equal(t, []string{"a.b"}, waiting(exact))
	assert.Equal(t, []string{"a.b", "a.c", "a.*"}, waiting(one))
	assert.Equal(t, []string{"a.b", "a.c", "a.b.c", "a.*"}, waiting(rest))
}

func TestLoopsDeliverInOrderAndEndWithTheSubscription(t *testing.T) {
	t.Parallel()
	c := connect(t, serve(t, "").URL())
	o := &reprise.SubscribeOptions{UnsubscribeAfter: 100}
	byCallback, byIterator := c.subscribe("a", o), c.subscribe("a", o)
	c.queue("a", numbers(110)...)

	var got []string
	require.NoError(t, byCallback.Consume(patient(t), func(m *msg.Msg) { got = append(got, string(m.Data)) }))
	assert.Equal(t, numbers(100), got)
	got, err := gather(byIterator.Messages(patient(t)))
	require.NoError(t, err)
	assert.Equal(t, numbers(100), got)
	testkit.Receive(t, byCallback.Done())
	testkit.Receive(t, byIterator.Done())
}

func TestLeavingALoopKeepsTheSubscription(t *testing.T) {
	t.Parallel()
	c := connect(t, serve(t, "").URL())
	sub := c.subscribe("a", nil)
	c.publish("a", "break", "cancel", "panic", "left")

	for _, err := range sub.Messages(patient(t)) {
		require.NoError(t, err)
		break
	}
	ctx, cancel := context.WithCancel(t.Context())
	require.NoError(t, sub.Consume(ctx, func(*msg.Msg) { cancel() }))
	assert.Panics(t, func() { _ = sub.Consume(patient(t), func(*msg.Msg) { panic("handler") }) })

	assert.Equal(t, 1, sub.Stats().PendingMessages)
	assert.Equal(t, []string{"left"}, waiting(sub))
}

func TestBlockingNonBlockingAndBatchReceive(t *testing.T) {
	t.Parallel()
	c := connect(t, serve(t, "").URL())
	sub := c.subscribe("a", nil)
	batch := make([]*msg.Msg, 3)

	m, err := sub.TryNext()
	require.NoError(t, err)
	assert.Nil(t, m)
	n, err := sub.TryNextBatch(batch)
	require.NoError(t, err)
	assert.Zero(t, n)
	_, err = sub.Next(within(t, moment))
	assert.ErrorIs(t, err, context.DeadlineExceeded)

	first := start(func() (err error) {
		n, err = sub.NextBatch(t.Context(), batch)
		return err
	})
	requireSilent(t, first)
	c.publish("a", "alone")
	require.NoError(t, testkit.Receive(t, first))
	assert.Equal(t, 1, n, "a batch waits for its first message only")

	c.publish("a", numbers(5)...)
	n, err = sub.NextBatch(patient(t), batch)
	require.NoError(t, err)
	assert.Equal(t, 3, n)
	assert.Equal(t, "2", string(batch[2].Data))
	n, err = sub.TryNextBatch(batch)
	require.NoError(t, err)
	assert.Equal(t, 2, n)
	assert.Equal(t, "4", string(batch[1].Data))
}

func TestEveryWaitingReceiverIsWoken(t *testing.T) {
	t.Parallel()
	const receivers = 16
	c := connect(t, serve(t, "").URL())
	sub := c.subscribe("a", nil)

	got := make([]string, receivers)
	var wg sync.WaitGroup
	for i := range got {
		wg.Go(func() {
			if m, err := sub.Next(patient(t)); assert.NoError(t, err) {
				got[i] = string(m.Data)
			}
		})
	}
	c.flush()
	c.publish("a", numbers(receivers)...)
	wg.Wait()
	assert.ElementsMatch(t, numbers(receivers), got)
}

func TestQueueGroupSharesMessages(t *testing.T) {
	t.Parallel()
	c := connect(t, serve(t, "").URL())
	group := &reprise.SubscribeOptions{Queue: "workers.v1"}
	a, b, plain := c.subscribe("jobs", group), c.subscribe("jobs", group), c.subscribe("jobs", nil)
	c.publish("jobs", numbers(100)...)

	toA, toB := waiting(a), waiting(b)
	assert.NotEmpty(t, toA)
	assert.NotEmpty(t, toB)
	assert.ElementsMatch(t, numbers(100), slices.Concat(toA, toB))
	assert.Equal(t, numbers(100), waiting(plain))
}

func TestUnsubscribeDropsWhatWaits(t *testing.T) {
	t.Parallel()
	c := connect(t, serve(t, "").URL())
	sub := c.subscribe("a", nil)
	c.publish("a", "1")
	sub.Unsubscribe()
	sub.Unsubscribe()
	c.publish("a", "2")

	_, err := sub.Next(patient(t))
	assert.ErrorIs(t, err, reprise.ErrUnsubscribed)
	assert.Equal(t, reprise.SubscriptionStats{Arrived: 1}, sub.Stats())
	assert.EqualValues(t, 1, c.Stats().InMsgs, "the server knows too")
}

func TestUnsubscribeAfterCountsFromTheStart(t *testing.T) {
	t.Parallel()
	c := connect(t, serve(t, "").URL())
	sub, passed := c.subscribe("a", nil), c.subscribe("a", nil)
	c.publish("a", "1", "2")
	assert.Equal(t, "1", string(next(t, sub).Data))

	assert.ErrorIs(t, sub.UnsubscribeAfter(0), reprise.ErrInvalidConfig)
	require.NoError(t, sub.UnsubscribeAfter(4))
	require.NoError(t, sub.UnsubscribeAfter(3))
	assert.ErrorIs(t, sub.UnsubscribeAfter(4), reprise.ErrInvalidConfig)
	require.NoError(t, passed.UnsubscribeAfter(1))
	c.publish("a", "3", "4")

	assert.Equal(t, []string{"2", "3"}, waiting(sub))
	assert.Equal(t, []string{"1", "2"}, waiting(passed))
	_, err := sub.Next(patient(t))
	assert.ErrorIs(t, err, reprise.ErrUnsubscribed)
	assert.ErrorIs(t, passed.UnsubscribeAfter(9), reprise.ErrUnsubscribed)
	assert.EqualValues(t, 5, c.Stats().InMsgs)
}

func TestPendingCountsPayloadsUntilHandled(t *testing.T) {
	t.Parallel()
	c := connect(t, serve(t, "").URL())
	sub := c.subscribe("a", &reprise.SubscribeOptions{UnsubscribeAfter: 4})
	assert.Zero(t, sub.Stats())

	require.NoError(t, c.PublishMsg(t.Context(), &msg.Msg{Subject: "a", Header: header("K", "v"), Data: []byte("1")}))
	c.publish("a", "22", "333", "4444")
	assert.Equal(t, reprise.SubscriptionStats{PendingMessages: 4, PendingBytes: 10, Arrived: 4}, sub.Stats())
	next(t, sub)

	var inHandler [][2]int
	require.NoError(t, sub.Consume(patient(t), func(*msg.Msg) {
		inHandler = append(inHandler, [2]int{sub.Stats().PendingMessages, sub.Stats().PendingBytes})
	}))
	assert.Equal(t, [][2]int{{3, 9}, {2, 7}, {1, 4}}, inHandler)
	assert.Equal(t, reprise.SubscriptionStats{Arrived: 4}, sub.Stats())
}

func TestASubscriptionThatStaysBehindRaisesOneEvent(t *testing.T) {
	t.Parallel()
	c := connect(t, serve(t, "").URL())
	sub := c.subscribe("a", &reprise.SubscribeOptions{PendingMessages: 10})
	c.publish("a", numbers(10)...)
	for range 5 {
		next(t, sub)
		c.publish("a", "taken", "dropped")
		_, err := sub.Next(patient(t))
		assert.ErrorIs(t, err, reprise.ErrSlowConsumer, "the receiver hears of each gap")
	}
	require.NoError(t, c.Close())
	assert.Len(t, c.seen(reprise.EventSlowConsumer), 1)
}

func TestSlowConsumerIsReportedOnceForEachRun(t *testing.T) {
	t.Parallel()
	c := connect(t, serve(t, "").URL())
	sub := c.subscribe("a", &reprise.SubscribeOptions{PendingMessages: 2})

	c.publish("a", numbers(5)...)
	assert.Equal(t, reprise.SubscriptionStats{PendingMessages: 2, PendingBytes: 2, Arrived: 5, Dropped: 3}, sub.Stats())
	_, err := sub.Next(patient(t))
	assert.ErrorIs(t, err, reprise.ErrSlowConsumer)
	c.publish("a", "dropped in the same run")
	assert.Equal(t, []string{"0", "1"}, waiting(sub))

	c.publish("a", "x", "y", "dropped in a new run")
	require.NoError(t, c.Close())
	assert.Equal(t, []reprise.Event{
		{Kind: reprise.EventSlowConsumer, Subject: "a", Dropped: 1, Err: reprise.ErrSlowConsumer},
		{Kind: reprise.EventSlowConsumer, Subject: "a", Dropped: 5, Err: reprise.ErrSlowConsumer},
	}, c.seen(reprise.EventSlowConsumer))
}

func TestPendingByteLimit(t *testing.T) {
	t.Parallel()
	c := connect(t, serve(t, "").URL())
	sub := c.subscribe("a", &reprise.SubscribeOptions{PendingBytes: 10, UnsubscribeAfter: 4})
	c.publish("a", "11111111", "22222222", "33333333")
	assert.Equal(t, reprise.SubscriptionStats{PendingMessages: 1, PendingBytes: 8, Arrived: 3, Dropped: 2}, sub.Stats())

	sub.SetPendingLimits(-1, -1)
	c.publish("a", "44444444")
	got, err := gather(sub.Messages(patient(t)))
	assert.ErrorIs(t, err, reprise.ErrSlowConsumer)
	assert.Equal(t, []string{"11111111", "44444444"}, got, "the loop goes on after the report")
}

func TestBadOptionsAreRefused(t *testing.T) {
	t.Parallel()
	c := connect(t, serve(t, "").URL())
	_, err := c.Subscribe("a", &reprise.SubscribeOptions{UnsubscribeAfter: -1})
	assert.ErrorIs(t, err, reprise.ErrInvalidConfig)
	_, err = gather(c.RequestMany(patient(t), &msg.Msg{Subject: "a"}, &reprise.RequestManyOptions{Stall: -1}))
	assert.ErrorIs(t, err, reprise.ErrInvalidConfig)

	sub := c.subscribe("a", nil)
	assert.ErrorIs(t, sub.Consume(patient(t), nil), reprise.ErrInvalidConfig)
	_, err = sub.NextBatch(patient(t), nil)
	assert.ErrorIs(t, err, reprise.ErrInvalidConfig)
}
