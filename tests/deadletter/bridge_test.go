package deadletter_test

import (
	"context"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/msg"
)

func TestANatsGoMessageIsRetriedAndDeadLetteredThroughTheBridge(t *testing.T) {
	t.Parallel()
	ctx, f := t.Context(), start(t)
	// Without compensation, the second NAK would be an hour late.
	cfg := jetstream.ConsumerConfig{Durable: "peer", BackOff: []time.Duration{time.Hour, 2 * time.Hour}, MaxDeliver: 10}
	ours, err := f.JS.CreateConsumer(ctx, "S", cfg)
	require.NoError(t, err)
	f.publish(&msg.Msg{Subject: "s.a", Header: header("Tag", "a", "Tag", "b"), Data: []byte("x")})

	nc, err := nats.Connect(f.Server.URL(), nats.Timeout(patience))
	require.NoError(t, err)
	defer nc.Close()
	js, err := natsjs.New(nc, natsjs.WithDefaultTimeout(patience))
	require.NoError(t, err)
	theirs, err := js.Consumer(ctx, "S", "peer")
	require.NoError(t, err)
	bridge, err := jetstream.NewBridge(nc, &jetstream.BridgeConfig{
		Consumer: cfg,
		Request: func(ctx context.Context, subject string, data []byte) error {
			_, err := nc.RequestWithContext(ctx, subject, data)
			return err
		},
	})
	require.NoError(t, err)
	defer bridge.Close()
	next := func() *jetstream.Msg {
		raw, err := theirs.Next(natsjs.FetchMaxWait(patience))
		require.NoError(t, err)
		m, err := bridge.Wrap(raw.Subject(), raw.Reply(), raw.Headers(), raw.Data())
		require.NoError(t, err)
		return m
	}

	const delay = 150 * time.Millisecond
	m := next()
	for _, nak := range []func() error{
		func() error { return m.NakWithDelay(delay) },
		func() error { return m.Settle(ack.Schedule{delay}, failed.Err) },
		func() error { return m.NakWithDelayConfirmed(ctx, delay) },
	} {
		require.NoError(t, m.InProgressConfirmed(ctx))
		asked := time.Now()
		require.NoError(t, nak())
		require.ErrorIs(t, m.InProgress(), ack.ErrAlreadyAcked)
		m = next()
		assert.GreaterOrEqual(t, time.Since(asked), delay)
	}

	require.NoError(t, f.q.Put(ctx, m, failed))
	require.NoError(t, m.TermConfirmed(ctx, "given up"))
	require.NoError(t, ours.WaitIdle(ctx))
	letter := f.only()
	assert.Equal(t, "peer s.a x", letter.Consumer+" "+letter.Subject+" "+string(letter.Data))
	assert.Equal(t, []string{"a", "b"}, letter.Header.Values("Tag"))
	assert.Equal(t, 4, letter.Attempts)
}
