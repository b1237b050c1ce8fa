package jetstream_test

import (
	"context"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/jetstream"
)

// natsGo opens the consumer "C" with nats.go.
func natsGo(f *flow, options ...nats.Option) (*nats.Conn, natsjs.JetStream, natsjs.Consumer) {
	f.T.Helper()
	nc, err := nats.Connect(f.proxy.URL(), append(options, nats.Timeout(patience))...)
	require.NoError(f.T, err)
	f.T.Cleanup(nc.Close)
	js, err := natsjs.New(nc, natsjs.WithDefaultTimeout(patience))
	require.NoError(f.T, err)
	c, err := js.Consumer(f.T.Context(), "S", "C")
	require.NoError(f.T, err)
	return nc, js, c
}

func TestMessagesPassBothWaysWithNatsGo(t *testing.T) {
	t.Parallel()
	f := startFlow(t, nil, jetstream.ConsumerConfig{}, 0)
	_, js, theirs := natsGo(f)
	header := nats.Header{"Tag": {"a", "b: c"}, "tag": {"größe"}, "Nats-Msg-Id": {"theirs"}}
	data := []byte("\x00\r\nNATS/1.0\r\n\r\n\xff")

	require.NoError(t, errOf(js.PublishMsg(t.Context(), &nats.Msg{Subject: "s.a", Header: header, Data: data})))
	m := fetchOne(t, f.c)
	assert.Equal(t, data, m.Data())
	got := nats.Header{}
	for key, value := range m.Header().All() {
		got.Add(key, value)
	}
	assert.Equal(t, header, got)
	require.NoError(t, m.Ack())

	require.NoError(t, errOf(f.JS.Publish(t.Context(), "s.b", data, &jetstream.PublishOptions{Header: m.Header(), ID: "ours"})))
	received, err := theirs.Next(natsjs.FetchMaxWait(patience))
	require.NoError(t, err)
	header.Set("Nats-Msg-Id", "ours")
	assert.Equal(t, header, received.Headers())
	assert.Equal(t, data, received.Data())

	require.NoError(t, received.NakWithDelay(time.Millisecond))
	first, err := received.Metadata()
	require.NoError(t, err)
	again := fetchOne(t, f.c).Metadata()
	assert.Equal(t, first.Sequence.Stream, again.StreamSeq)
	assert.Equal(t, first.NumDelivered+1, again.NumDelivered)
	assert.True(t, first.Timestamp.Equal(again.Timestamp))
}

func TestBridgeRetriesTheMessagesOfNatsGo(t *testing.T) {
	t.Parallel()
	cfg := jetstream.ConsumerConfig{BackOff: []time.Duration{time.Hour, 2 * time.Hour}, MaxDeliver: 5}
	f := startFlow(t, nil, cfg, 1)
	nc, _, theirs := natsGo(f)
	bridge, err := jetstream.NewBridge(nc, &jetstream.BridgeConfig{
		Consumer: cfg,
		Request: func(ctx context.Context, subject string, data []byte) error {
			return errOf(nc.RequestWithContext(ctx, subject, data))
		},
	})
	require.NoError(t, err)
	next := func() *jetstream.Msg {
		received, err := theirs.Next(natsjs.FetchMaxWait(patience))
		require.NoError(t, err)
		m, err := bridge.Wrap(received.Subject(), received.Reply(), received.Headers(), received.Data())
		require.NoError(t, err)
		return m
	}

	m := next()
	for range 2 {
		asked := time.Now()
		require.NoError(t, m.NakWithDelay(150*time.Millisecond))
		assert.ErrorIs(t, m.InProgress(), ack.ErrAlreadyAcked)
		m = next()
		assert.GreaterOrEqual(t, time.Since(asked), 150*time.Millisecond)
	}
	require.NoError(t, m.InProgressConfirmed(t.Context()))
	require.NoError(t, m.AckConfirmed(t.Context()))
	awaitAllAcked(t, f.c)

	f.fill(1)
	m = next()
	require.NoError(t, bridge.Close())
	assert.ErrorIs(t, m.NakWithDelay(time.Second), reprise.ErrClosed)
	assert.False(t, m.Acked())
}

func TestBridgeTellsOfAHeldNakThatWasRefused(t *testing.T) {
	t.Parallel()
	f := startFlow(t, nil, jetstream.ConsumerConfig{}, 0)
	nc, _, _ := natsGo(f)
	bridge, err := jetstream.NewBridge(nc, nil)
	require.NoError(t, err)
	assert.ErrorIs(t, errOf(bridge.Wrap("s.a", "", nil, nil)), jetstream.ErrNoAckSubject)
	m, err := bridge.Wrap("s.a", "$JS.ACK.S.C.1.1.1.1.0", map[string][]string{"Tag": {"a", "b"}}, nil)
	require.NoError(t, err)
	assert.Equal(t, []string{"a", "b"}, m.Header().Values("Tag"))
	assert.ErrorIs(t, m.AckConfirmed(t.Context()), jetstream.ErrInvalidConfig)

	nc.Close()
	require.NoError(t, m.NakWithDelay(time.Hour))
	assert.ErrorIs(t, bridge.Flush(), nats.ErrConnectionClosed)
	assert.NoError(t, bridge.Close())
}
