package jetstream_test

import (
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/natstest"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

func TestQueueGroupSharesMessagesAndHeartbeats(t *testing.T) {
	t.Parallel()
	const n, members = 200, 8
	f := startFlow(t, nil, jetstream.ConsumerConfig{DeliverSubject: "deliver", DeliverGroup: "g", IdleHeartbeat: 100 * time.Millisecond}, 0)
	ctx, cancel := bounded(t)
	var got [members][]string
	var wg sync.WaitGroup
	for i := range members {
		r := receiverOf(t, f.c, nil)
		wg.Go(func() {
			assert.NoError(t, r.Consume(ctx, jetstream.AutoAck(nil, func(m *jetstream.Msg) error {
				got[i] = append(got[i], string(m.Data()))
				return nil
			})))
		})
	}
	f.fill(n)
	awaitAllAcked(t, f.c)
	// A member that has missed its heartbeats looks the consumer up.
	lookups := len(f.publishes("$JS.API.CONSUMER.INFO."))
	testkit.Await(t, "two lookups", func() bool { return len(f.publishes("$JS.API.CONSUMER.INFO.")) > lookups+1 })
	cancel()
	wg.Wait()
	assert.ElementsMatch(t, numbered(n), slices.Concat(got[:]...))
	assert.Less(t, len(got[0]), n)
	assert.Zero(t, f.reported(jetstream.ErrNoHeartbeat))
}

func TestFlowControlFollowsTheReader(t *testing.T) {
	t.Parallel()
	const n = 60
	f := startFlow(t, nil, jetstream.ConsumerConfig{
		DeliverSubject: "deliver", AckPolicy: jetstream.AckNone, FlowControl: true, IdleHeartbeat: 100 * time.Millisecond,
	}, 0)
	f.storeSized(slices.Repeat([]int{100 << 10}, n)...)
	r := receiverOf(t, f.c, nil)
	awaitState(t, f.c, func(info *jetstream.ConsumerInfo) bool { return info.Delivered.Stream > 10 })
	delivered := func() uint64 { return f.OpenConsumer().CachedInfo().Delivered.Consumer }
	testkit.Await(t, "heartbeats without a delivery", func() bool {
		before, read := delivered(), f.Conn.Stats().InMsgs
		testkit.Await(t, "two more messages", func() bool { return f.Conn.Stats().InMsgs >= read+2 })
		return delivered() == before
	})
	info, err := f.c.Info(t.Context())
	require.NoError(t, err)
	assert.Positive(t, info.NumPending, "the server waits")
	assert.Empty(t, f.publishes("$JS.FC."))

	for i := range uint64(n) {
		require.Equal(t, i+1, nextMsg(t, r).Metadata().StreamSeq)
	}
	assert.NotEmpty(t, f.publishes("$JS.FC."))
	expectNoNext(t, r)
}

func TestPushOutlastsARestartAndEndsWithItsConsumer(t *testing.T) {
	t.Parallel()
	f := startFlow(t, nil, jetstream.ConsumerConfig{DeliverSubject: "deliver", IdleHeartbeat: 100 * time.Millisecond}, 1)
	r := receiverOf(t, f.c, nil)
	require.NoError(t, nextMsg(t, r).AckConfirmed(t.Context()))
	require.NoError(t, f.Server.Restart(t.Context()))
	other := connectTo(t, f.Server.URL(), nil, nil)
	other.fill(1)
	m := nextMsg(t, r)
	// An old server may exit halfway through saving the consumer's position.
	if m.Metadata().StreamSeq == 1 && !other.Conn.ServerInfo().AtLeast(2, 14) {
		m = nextMsg(t, r)
	}
	assert.EqualValues(t, 2, m.Metadata().StreamSeq)

	require.NoError(t, other.JS.DeleteConsumer(t.Context(), "S", "C"))
	ctx, _ := bounded(t)
	assert.ErrorIs(t, errOf(r.Next(ctx)), jetstream.ErrConsumerNotFound)
}

func TestPushThatNothingHoldsBackIsBounded(t *testing.T) {
	t.Parallel()
	f := start(t, nil)
	f.CreateStream(jetstream.StreamConfig{})
	f.CreateConsumer(jetstream.ConsumerConfig{DeliverSubject: "deliver", AckPolicy: jetstream.AckNone})
	slow := make(chan error, 1)
	reader := connectTo(t, f.Server.URL(), &reprise.Config{OnEvent: func(e reprise.Event) {
		if e.Kind == reprise.EventSlowConsumer {
			slow <- e.Err
		}
	}}, nil)
	r := receiverOf(t, reader.OpenConsumer(), nil)
	data := make([]byte, 1<<20)
	for range 66 {
		require.NoError(t, reader.Conn.Publish(t.Context(), "deliver", data))
		require.NoError(t, reader.Conn.Flush(t.Context()))
	}
	assert.ErrorIs(t, meanwhile(t, func() error { return <-slow })(), reprise.ErrSlowConsumer)
	assert.Len(t, r.StopPulling(), 63)
}

// twoAccounts has GUEST import the JetStream API, the acks and the deliveries of OWNER.
const twoAccounts = `accounts {
	OWNER {
		jetstream: on, users = [{user: owner, password: p}]
		exports = [{service: "$JS.API.>", response_type: stream}, {service: "$JS.ACK.>"}, {stream: "deliver.ORDERS"}]
	}
	GUEST {
		users = [{user: guest, password: p}]
		imports = [
			{service: {account: OWNER, subject: "$JS.API.>"}, to: "owner.api.>"}
			{service: {account: OWNER, subject: "$JS.ACK.>"}}
			{stream: {account: OWNER, subject: "deliver.ORDERS"}, to: "imported.orders"}
		]
	}
}`

func TestReceivingFromAnotherAccount(t *testing.T) {
	t.Parallel()
	for name, subject := range map[string]string{"pull": "", "push": "deliver.ORDERS"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := natstest.Start(t, &natstest.Config{Text: twoAccounts})
			owner := connectTo(t, "owner:p@"+server.Addr(), nil, nil)
			owner.CreateStream(jetstream.StreamConfig{Name: "ORDERS", Subjects: []string{"orders.*"}})
			require.NoError(t, errOf(owner.JS.CreateConsumer(t.Context(), "ORDERS", jetstream.ConsumerConfig{
				Durable: "C", DeliverSubject: subject, AckWait: time.Hour,
			})))
			guest := connectTo(t, "guest:p@"+server.Addr(), nil, &jetstream.Config{APIPrefix: "owner.api"})
			c, err := guest.JS.Consumer(t.Context(), "ORDERS", "C")
			require.NoError(t, err)

			var r *jetstream.Receiver
			if subject == "" {
				owner.storeN("orders.old", 3)
				for _, m := range testkit.Fetch(t, c, 3) {
					require.NoError(t, m.Ack())
				}
				expectNoDelivery(t, c)
				r = receiverOf(t, c, &jetstream.PullOptions{MaxMessages: 20})
			} else {
				r, err = c.Subscribe(&jetstream.PushOptions{Subject: "imported.orders"})
				require.NoError(t, err)
				defer r.Close()
				require.NoError(t, guest.Conn.Flush(t.Context()))
			}
			owner.store("orders.new")
			m := nextMsg(t, r)
			assert.Equal(t, "orders.new", m.Subject())
			asked := time.Now()
			require.NoError(t, m.NakWithDelay(200*time.Millisecond))
			m = nextMsg(t, r)
			assert.GreaterOrEqual(t, time.Since(asked), 200*time.Millisecond)
			assert.EqualValues(t, 2, m.Metadata().NumDelivered)
			require.NoError(t, m.AckConfirmed(t.Context()))
			awaitAllAcked(t, c)

			if subject == "" {
				require.NoError(t, owner.JS.DeleteConsumer(t.Context(), "ORDERS", "C"))
				ctx, _ := bounded(t)
				assert.ErrorIs(t, errOf(r.Next(ctx)), jetstream.ErrConsumerNotFound)
				assert.ErrorIs(t, errOf(c.Fetch(ctx, 1, &jetstream.FetchOptions{MaxWait: time.Hour})), jetstream.ErrConsumerNotFound)
			}
		})
	}
}
