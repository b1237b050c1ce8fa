package jetstream_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/msg"
	"github.com/reprise-go/reprise/natstest"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

// waysToPull each wait until they fail or have a message.
var waysToPull = map[string]func(context.Context, *jetstream.Consumer) error{
	"Fetch": func(ctx context.Context, c *jetstream.Consumer) error {
		return errOf(c.Fetch(ctx, 1, &jetstream.FetchOptions{MaxWait: time.Hour}))
	},
	"Messages": func(ctx context.Context, c *jetstream.Consumer) error {
		for _, err := range c.Messages(ctx, nil) {
			return err
		}
		return ctx.Err()
	},
	"Consume": func(ctx context.Context, c *jetstream.Consumer) error {
		inner, cancel := context.WithCancel(ctx)
		defer cancel()
		return cmp.Or(c.Consume(inner, func(*jetstream.Msg) { cancel() }, nil), ctx.Err())
	},
}

func eachWayToPull(t *testing.T, test func(t *testing.T, pull func(*jetstream.Consumer) error)) {
	for name, pull := range waysToPull {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx, _ := bounded(t)
			test(t, func(c *jetstream.Consumer) error { return pull(ctx, c) })
		})
	}
}

func TestPullSaysThatTheConsumerIsGone(t *testing.T) {
	t.Parallel()
	eachWayToPull(t, func(t *testing.T, pull func(*jetstream.Consumer) error) {
		f := startFlow(t, nil, jetstream.ConsumerConfig{}, 0)
		during := meanwhile(t, func() error { return pull(f.c) })
		awaitPulls(t, f.c, 1)
		require.NoError(t, f.JS.DeleteConsumer(t.Context(), "S", "C"))
		assert.ErrorIs(t, during(), jetstream.ErrConsumerNotFound)
		assert.ErrorIs(t, pull(f.c), jetstream.ErrConsumerNotFound)

		f.CreateConsumer(jetstream.ConsumerConfig{DeliverSubject: "deliver"})
		assert.ErrorIs(t, pull(f.c), jetstream.ErrPushConsumer)

		require.NoError(t, f.JS.DeleteStream(t.Context(), "S"))
		err := pull(f.c)
		assert.ErrorIs(t, err, jetstream.ErrConsumerNotFound)
		assert.ErrorIs(t, err, jetstream.ErrStreamNotFound)
	})
}

func TestShortFetchesSayThatTheConsumerIsGone(t *testing.T) {
	t.Parallel()
	f := startFlow(t, nil, jetstream.ConsumerConfig{}, 0)
	other := f.other()
	require.NoError(t, f.JS.DeleteConsumer(t.Context(), "S", "C"))
	testkit.Await(t, "a Fetch without a wait to fail", func() bool {
		return errors.Is(errOf(f.c.Fetch(t.Context(), 1, &jetstream.FetchOptions{NoWait: true})), jetstream.ErrConsumerNotFound)
	})
	testkit.Await(t, "a short Fetch to fail", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		return errors.Is(errOf(other.Fetch(ctx, 1, nil)), jetstream.ErrConsumerNotFound)
	})
}

// absentConsumer opens a consumer on whose pulls nobody listens. Its info is denied when deny says so.
func absentConsumer(t *testing.T, deny func(lookups int) bool) (*flow, *jetstream.Consumer, *atomic.Int32) {
	t.Helper()
	f := startFlow(t, nil, jetstream.ConsumerConfig{}, 0)
	sub, err := f.Conn.Subscribe("absent.CONSUMER.INFO.>", nil)
	require.NoError(t, err)
	lookups := new(atomic.Int32)
	var wg sync.WaitGroup
	t.Cleanup(wg.Wait)
	wg.Go(func() {
		_ = sub.Consume(t.Context(), func(m *msg.Msg) {
			answer := `{"stream_name":"S","name":"C","config":{"durable_name":"C"}}`
			if deny(int(lookups.Add(1))) {
				answer = `{"error":{"code":404,"err_code":10059,"description":"stream not found"}}`
			}
			_ = f.Conn.Respond(t.Context(), m, []byte(answer))
		})
	})
	js, err := jetstream.New(f.Conn, &jetstream.Config{APIPrefix: "absent", Timeout: patience})
	require.NoError(t, err)
	c, err := js.Consumer(t.Context(), "S", "C")
	require.NoError(t, err)
	return f, c, lookups
}

func TestLeaderlessConsumerIsReportedOnceAndOutlivesOneDenial(t *testing.T) {
	t.Parallel()
	f, c, lookups := absentConsumer(t, func(lookups int) bool { return lookups == 2 })
	r := receiverOf(t, c, &jetstream.PullOptions{MaxMessages: 1})
	testkit.Await(t, "lookups and a report", func() bool { return lookups.Load() > 5 && f.reported(jetstream.ErrNoLeader) > 0 })
	expectNoNext(t, r)
	assert.Equal(t, 1, f.reported(jetstream.ErrNoLeader))
}

func TestPullOutlastsARestart(t *testing.T) {
	t.Parallel()
	eachWayToPull(t, func(t *testing.T, pull func(*jetstream.Consumer) error) {
		f := startFlow(t, nil, jetstream.ConsumerConfig{}, 0)
		pulled := meanwhile(t, func() error { return pull(f.c) })
		awaitPulls(t, f.c, 1)
		require.NoError(t, f.Server.Restart(t.Context()))
		connectTo(t, f.Server.URL(), nil, nil).fill(1)
		require.NoError(t, pulled())
		awaitState(t, f.c, func(info *jetstream.ConsumerInfo) bool { return info.NumPending == 0 })
	})
}

func TestFetchWithoutALinkComesBackEmpty(t *testing.T) {
	t.Parallel()
	f := startFlow(t, nil, jetstream.ConsumerConfig{AckWait: time.Hour}, 0)
	expectNoDelivery(t, f.c)
	f.proxy.Stall()
	expectNoDelivery(t, f.c)
	f.proxy.Refuse()
	f.proxy.Cut()
	expectNoDelivery(t, f.c)
	f.proxy.Resume()
	connectTo(t, f.Server.URL(), nil, nil).fill(1)
	assert.Equal(t, "1", string(fetchOne(t, f.c).Data()))
}

func TestSilenceIsReportedAndDeliveryResumes(t *testing.T) {
	t.Parallel()
	const heartbeat = 100 * time.Millisecond
	for name, cfg := range map[string]jetstream.ConsumerConfig{
		"pull": {AckWait: time.Second},
		"push": {AckWait: time.Second, DeliverSubject: "deliver", IdleHeartbeat: heartbeat},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := startFlow(t, nil, cfg, 0)
			r := receiverOf(t, f.c, &jetstream.PullOptions{MaxMessages: 5, Heartbeat: heartbeat})
			expectNoNext(t, r)
			f.proxy.Stall()
			testkit.Await(t, "a report of the silence", func() bool { return f.reported(jetstream.ErrNoHeartbeat) > 0 })
			f.proxy.Resume()
			connectTo(t, f.Server.URL(), nil, nil).fill(1)
			assert.Equal(t, "1", string(nextMsg(t, r).Data()))
		})
	}
}

func TestPullThatIsNotPermittedFails(t *testing.T) {
	t.Parallel()
	eachWayToPull(t, func(t *testing.T, pull func(*jetstream.Consumer) error) {
		const users = `authorization { users = [
			{user: admin, password: p}
			{user: mute, password: p, permissions: {publish: {deny: "$JS.API.CONSUMER.MSG.NEXT.>"}}}
			{user: deaf, password: p, %s}
		] }`
		server := natstest.Start(t, &natstest.Config{Text: fmt.Sprintf(users, "")})
		admin := connectTo(t, "admin:p@"+server.Addr(), nil, nil)
		admin.CreateStream(jetstream.StreamConfig{})
		admin.CreateConsumer(jetstream.ConsumerConfig{})

		var refusal *reprise.PermissionError
		require.ErrorAs(t, pull(connectTo(t, "mute:p@"+server.Addr(), nil, nil).OpenConsumer()), &refusal)
		assert.Equal(t, "$JS.API.CONSUMER.MSG.NEXT.S.C", refusal.Subject)

		deaf := connectTo(t, "deaf:p@"+server.Addr(), nil, nil).OpenConsumer()
		require.NoError(t, server.Reload(t.Context(), fmt.Sprintf(users, `permissions: {subscribe: {deny: "_INBOX.>"}}`)))
		require.ErrorAs(t, pull(deaf), &refusal)
		assert.True(t, refusal.Subscribe)
	})
}
