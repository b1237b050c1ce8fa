package jetstream_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

// confirmedAcks has every confirmed form. Only "nak" brings the message back.
var confirmedAcks = []struct {
	name string
	send func(*jetstream.Msg, context.Context) error
}{
	{"ack", (*jetstream.Msg).AckConfirmed},
	{"progress", (*jetstream.Msg).InProgressConfirmed},
	{"term", func(m *jetstream.Msg, ctx context.Context) error { return m.TermConfirmed(ctx, "why") }},
	{"delayed nak", func(m *jetstream.Msg, ctx context.Context) error { return m.NakWithDelayConfirmed(ctx, time.Hour) }},
	{"nak", (*jetstream.Msg).NakConfirmed},
}

func TestConfirmedAcksWaitForTheServer(t *testing.T) {
	t.Parallel()
	f := startFlow(t, nil, jetstream.ConsumerConfig{}, len(confirmedAcks))
	for i, m := range testkit.Fetch(t, f.c, len(confirmedAcks)) {
		form := confirmedAcks[i]
		require.NoError(t, form.send(m, t.Context()), form.name)
		sent := f.proxy.Acks()
		require.Len(t, sent, i+1)
		assert.NotEmpty(t, sent[i].Reply)
		assert.Regexp(t, []string{`^\+ACK$`, `^\+WPI$`, `^\+TERM why$`, `^-NAK {"delay": 3\d{12}}$`, `^-NAK$`}[i], sent[i].Data)
		if assert.Equal(t, form.name != "progress", m.Acked()); m.Acked() {
			assert.ErrorIs(t, form.send(m, t.Context()), ack.ErrAlreadyAcked)
		}
	}
	assert.Equal(t, "5", string(fetchOne(t, f.c).Data()))
	expectNoDelivery(t, f.c)
}

func TestConfirmedAcksFailOnADeletedConsumer(t *testing.T) {
	t.Parallel()
	f := startFlow(t, nil, jetstream.ConsumerConfig{}, len(confirmedAcks))
	msgs := testkit.Fetch(t, f.c, len(confirmedAcks))
	require.NoError(t, f.JS.DeleteConsumer(t.Context(), "S", "C"))
	for i, form := range confirmedAcks {
		assert.ErrorIs(t, form.send(msgs[i], t.Context()), jetstream.ErrConsumerNotFound, form.name)
		assert.False(t, msgs[i].Acked(), form.name)
	}
}

func TestConfirmedAcksAfterALostLink(t *testing.T) {
	t.Parallel()
	for _, form := range confirmedAcks {
		t.Run(form.name, func(t *testing.T) {
			t.Parallel()
			f := startFlow(t, unpaced, jetstream.ConsumerConfig{}, 1)
			m := fetchOne(t, f.c)
			f.proxy.Stall()
			sent := f.Conn.Stats().OutMsgs
			result := meanwhile(t, func() error { return form.send(m, t.Context()) })
			testkit.Await(t, "the ack to be sent", func() bool { return f.Conn.Stats().OutMsgs > sent })
			f.proxy.Cut()
			f.proxy.Resume()
			if form.name == "nak" { // A second one could act on the next delivery.
				assert.ErrorIs(t, result(), reprise.ErrDisconnected)
				assert.False(t, m.Acked())
				return
			}
			require.NoError(t, result())
			assert.NotEmpty(t, f.proxy.Acks())
		})
	}
}

func TestThroughChangesOfLeader(t *testing.T) {
	t.Parallel()
	const rounds = 40
	cluster := testkit.StartClusterToBreak(t, nil)
	f := connectTo(t, cluster.URL(), nil, &jetstream.Config{PublishRetries: 100, PublishRetryWait: 50 * time.Millisecond})
	f.CreateStream(jetstream.StreamConfig{Replicas: 3, Storage: jetstream.MemoryStorage})
	c := f.CreateConsumer(jetstream.ConsumerConfig{AckWait: time.Hour, FilterSubject: "s.a"})
	f.fill(rounds * len(confirmedAcks))
	msgs := testkit.Fetch(t, c, rounds*len(confirmedAcks))

	stepped := meanwhile(t, func() error { return cluster.StepDownConsumer(t.Context(), "S", "C") })
	var wg sync.WaitGroup
	for i, m := range msgs {
		form := confirmedAcks[i%len(confirmedAcks)]
		wg.Go(func() {
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			defer cancel()
			if form.name != "nak" {
				assert.NoError(t, form.send(m, ctx), form.name)
				return
			}
			// A leader that steps down can swallow a plain NAK, which is not safe to repeat.
			ctx, cancel = context.WithTimeout(ctx, 3*time.Second)
			defer cancel()
			if err := form.send(m, ctx); err != nil {
				assert.ErrorIs(t, err, context.DeadlineExceeded)
				assert.False(t, m.Acked())
			}
		})
		time.Sleep(time.Millisecond) // The acks are spread over the election.
	}
	require.NoError(t, stepped())
	wg.Wait()
	awaitState(t, c, func(info *jetstream.ConsumerInfo) bool { return info.NumAckPending == 3*rounds })

	live := f.CreateConsumer(jetstream.ConsumerConfig{Durable: "LIVE", FilterSubject: "s.b"})
	r := receiverOf(t, live, &jetstream.PullOptions{MaxMessages: 10})
	awaitPulls(t, live, 1)
	fetched := f.CreateConsumer(jetstream.ConsumerConfig{Durable: "FETCHED", FilterSubject: "s.b"})
	fetch := meanwhile(t, func() error {
		msgs, err := fetched.Fetch(t.Context(), 1, &jetstream.FetchOptions{MaxWait: patience})
		assert.Equal(t, []string{"after"}, payloads(msgs))
		return err
	})
	awaitPulls(t, fetched, 1)
	require.NoError(t, cluster.StepDownConsumer(t.Context(), "S", "LIVE"))
	require.NoError(t, cluster.StepDownConsumer(t.Context(), "S", "FETCHED"))
	require.NoError(t, cluster.StepDownStream(t.Context(), "S"))
	require.NoError(t, errOf(f.JS.Publish(t.Context(), "s.b", []byte("after"), nil)))
	assert.Equal(t, "after", string(nextMsg(t, r).Data()))
	require.NoError(t, fetch())
}
