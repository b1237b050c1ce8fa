package jetstream_test

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/natstest"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

// counted is a stream and a consumer whose backlog a test follows.
type counted struct {
	*streamEnv
	s *jetstream.Stream
	c *jetstream.Consumer
}

func (f *streamEnv) counted(stream jetstream.StreamConfig, consumer jetstream.ConsumerConfig) counted {
	f.T.Helper()
	return counted{f, f.CreateStream(stream), f.CreateConsumer(consumer)}
}

// expect waits for the running counts, since acks and deletes reach them a little later, and then recounts.
func (b counted) expect(undelivered, unacked uint64) {
	b.T.Helper()
	want := jetstream.Backlog{Undelivered: undelivered, Unacked: unacked}
	testkit.Await(b.T, "the backlog", func() error {
		got, err := b.c.Backlog(b.T.Context())
		return cmp.Or(err, testkit.Equal(want, got))
	})
	require.Equal(b.T, want, b.recount())
}

func (b counted) recount() jetstream.Backlog {
	b.T.Helper()
	backlog, err := b.c.Recount(b.T.Context())
	require.NoError(b.T, err)
	return backlog
}

func (b counted) remove(sequences ...uint64) {
	b.T.Helper()
	for _, seq := range sequences {
		require.NoError(b.T, b.s.DeleteMsg(b.T.Context(), seq))
	}
}

func (b counted) take(n int) []*jetstream.Msg {
	b.T.Helper()
	msgs, err := b.c.Fetch(b.T.Context(), n, &jetstream.FetchOptions{MaxWait: patience})
	require.NoError(b.T, err)
	require.Len(b.T, msgs, n)
	return msgs
}

func (b counted) finish(n int) (bodies []string) {
	b.T.Helper()
	for _, m := range b.take(n) {
		bodies = append(bodies, string(m.Data()))
		require.NoError(b.T, m.Ack())
	}
	return bodies
}

// drain acks what is there to be fetched, and returns how many that was.
func (b counted) drain() (n uint64) {
	b.T.Helper()
	for {
		msgs, err := b.c.Fetch(b.T.Context(), 100, &jetstream.FetchOptions{NoWait: true})
		require.NoError(b.T, err)
		if len(msgs) == 0 {
			return n
		}
		for _, m := range msgs {
			require.NoError(b.T, m.Ack())
			n++
		}
	}
}

func (b counted) expectBusy() {
	b.T.Helper()
	ctx, cancel := context.WithTimeout(b.T.Context(), 100*time.Millisecond)
	defer cancel()
	require.ErrorIs(b.T, b.c.WaitIdle(ctx), context.DeadlineExceeded)
}

func (b counted) expectIdle() {
	b.T.Helper()
	ctx, cancel := context.WithTimeout(b.T.Context(), patience)
	defer cancel()
	require.NoError(b.T, b.c.WaitIdle(ctx))
}

var retentions = []jetstream.RetentionPolicy{jetstream.LimitsPolicy, jetstream.InterestPolicy, jetstream.WorkQueuePolicy}

func TestBacklogOnEveryRetention(t *testing.T) {
	t.Parallel()
	for name, row := range map[string]struct {
		consumer jetstream.ConsumerConfig
		run      func(counted)
	}{
		"deletes, then a fetch": {run: func(b counted) {
			b.storeN("s.a", 3)
			b.expect(3, 0)
			b.remove(2)
			b.expect(2, 0)
			b.remove(1)
			b.expect(1, 0)
			b.take(1)
			b.expect(0, 1)
		}},
		"scattered deletes": {run: func(b counted) {
			b.storeN("s.a", 10)
			b.remove(1, 3, 5, 7)
			b.expect(6, 0)
			assert.Equal(b.T, []string{"2", "4", "6", "8", "9", "10"}, b.finish(6))
			b.expect(0, 0)
		}},
		"a filter": {jetstream.ConsumerConfig{FilterSubject: "s.a"}, func(b counted) {
			b.CreateConsumer(jetstream.ConsumerConfig{Durable: "OTHER", FilterSubject: "s.b"})
			b.store("s.a", "s.b", "s.a", "s.b", "s.a")
			b.expect(3, 0)
			b.remove(1)
			b.expect(2, 0)
			b.remove(2)
			b.expect(2, 0)
			b.remove(5)
			b.expect(1, 0)
		}},
		"several filters": {jetstream.ConsumerConfig{FilterSubjects: []string{"s.a", "s.b.*"}}, func(b counted) {
			b.store("s.a", "s.c", "s.b.1", "s.b.2", "s.c", "s.a")
			b.expect(4, 0)
			b.take(1)
			b.expect(3, 1)
		}},
		"a delete of an unacked message": {run: func(b counted) {
			b.storeN("s.a", 3)
			b.take(1)
			b.expect(2, 1)
			b.remove(1)
			b.expect(2, 0)
		}},
		"a purge": {run: func(b counted) {
			b.storeN("s.a", 20)
			b.expect(20, 0)
			require.NoError(b.T, errOf(b.s.Purge(b.T.Context(), nil)))
			b.expect(0, 0)
			b.storeN("s.a", 5)
			b.expect(5, 0)
		}},
		"a waiting retry": {run: func(b counted) {
			b.store("s.a")
			require.NoError(b.T, b.take(1)[0].NakWithDelay(time.Hour))
			require.NoError(b.T, b.Conn.Flush(b.T.Context()))
			b.expect(0, 1)
			assert.EqualValues(b.T, 1, b.recount().Total())
			b.expectBusy()
		}},
		"messages that were given up on": {jetstream.ConsumerConfig{MaxDeliver: 1, FilterSubjects: []string{"s.a", "s.b"}}, func(b counted) {
			b.store("s.a", "s.b", "s.a", "s.b", "s.a", "s.b", "s.a", "s.b")
			naks, err := b.JS.WatchAdvisories(b.T.Context(), nil)
			require.NoError(b.T, err)
			for _, m := range b.take(2) {
				require.NoError(b.T, m.Nak())
				require.NoError(b.T, errOf(naks.Next(b.T.Context())))
			}
			b.take(1)
			b.expect(5, 1)
			b.take(4)
			b.expect(1, 5)
		}},
	} {
		for _, retention := range retentions {
			t.Run(name+"/"+retention.String(), func(t *testing.T) {
				t.Parallel()
				row.run(start(t, nil).counted(jetstream.StreamConfig{Retention: retention}, row.consumer))
			})
		}
	}
}

func TestBacklogWithoutAcks(t *testing.T) {
	t.Parallel()
	b := start(t, nil).counted(jetstream.StreamConfig{}, jetstream.ConsumerConfig{AckPolicy: jetstream.AckNone})
	b.storeN("s.a", 5)
	b.expect(5, 0)
	b.take(2)
	b.expect(3, 0)
	b.remove(3)
	b.expect(2, 0)
}

func TestBacklogAfterDeletesOnBothSidesOfTheAcks(t *testing.T) {
	t.Parallel()
	b := start(t, nil).counted(jetstream.StreamConfig{}, jetstream.ConsumerConfig{})
	b.storeN("s.a", 10)
	b.finish(5)
	b.expect(5, 0)
	b.remove(6)
	b.expect(4, 0)
	b.remove(3)
	b.expect(4, 0)
}

func TestBacklogFromEveryStart(t *testing.T) {
	t.Parallel()
	f := start(t, nil)
	s := f.CreateStream(jetstream.StreamConfig{})
	f.store("s.a", "s.b", "s.a", "s.c", "s.a")
	for want, cfg := range []jetstream.ConsumerConfig{
		{DeliverPolicy: jetstream.DeliverNew},
		{DeliverPolicy: jetstream.DeliverLast},
		{DeliverPolicy: jetstream.DeliverByStartSeq, OptStartSeq: 4},
		{DeliverPolicy: jetstream.DeliverLastPerSubject, FilterSubject: "s.>"},
	} {
		cfg.Durable = "C" + strconv.Itoa(want)
		b := counted{f, s, f.CreateConsumer(cfg)}
		b.expect(uint64(want), 0)
		assert.EqualValues(t, want, b.drain())
		b.expectIdle()
	}
}

func TestBacklogOfLastPerSubject(t *testing.T) {
	t.Parallel()
	f := start(t, nil)
	s := f.CreateStream(jetstream.StreamConfig{})
	f.store("s.a", "s.b", "s.a", "s.c", "s.c", "s.a")
	b := counted{f, s, f.CreateConsumer(jetstream.ConsumerConfig{DeliverPolicy: jetstream.DeliverLastPerSubject, FilterSubject: "s.>"})}
	b.finish(1)
	b.store("s.a", "s.a")
	b.expect(4, 0)
	b.finish(4)
	b.expect(0, 0)

	natstest.SkipBelow(t, "2.14.10") // An older server may exit halfway through saving the consumer's position.

	// After a restart the server counts these as one.
	b.storeN("s.a", 10)
	require.NoError(t, f.Server.Restart(t.Context()))
	testkit.Await(t, "the consumer to answer", func() error { return errOf(b.c.Info(t.Context())) })
	assert.Equal(t, jetstream.Backlog{Undelivered: 10}, b.recount())
	b.finish(9)
	b.expectBusy()
	b.finish(1)
	b.expectIdle()
}

func TestBacklogEndsAtZeroAfterRaces(t *testing.T) {
	t.Parallel()
	b := start(t, nil).counted(jetstream.StreamConfig{}, jetstream.ConsumerConfig{})
	for round := range uint64(20) {
		var wg sync.WaitGroup
		wg.Go(func() { b.storeN("s.a", 50) })
		wg.Go(func() { b.removeIfThere(round*50+1, round*50+50, 3) })
		b.drain()
		wg.Wait()
	}
	b.drain()
	b.expect(0, 0)
	b.expectIdle()
}

func (b counted) removeIfThere(first, last, step uint64) {
	for seq := first; seq <= last; seq += step {
		if err := b.s.DeleteMsg(b.T.Context(), seq); !errors.Is(err, jetstream.ErrMsgNotFound) {
			assert.NoError(b.T, err)
		}
	}
}

func TestRecountAfterDeletesRaceFetches(t *testing.T) {
	t.Parallel()
	for _, retention := range retentions {
		t.Run(retention.String(), func(t *testing.T) {
			t.Parallel()
			b := start(t, nil).counted(jetstream.StreamConfig{Retention: retention}, jetstream.ConsumerConfig{FilterSubject: "s.a", MaxAckPending: -1})
			b.CreateConsumer(jetstream.ConsumerConfig{Durable: "OTHER", FilterSubject: "s.b"})
			deleter := b
			deleter.s, _ = connectTo(t, b.Server.URL(), nil, nil).JS.Stream(t.Context(), "S")
			require.NotNil(t, deleter.s)

			// The count drifts when a fetch steps over a message whose removal has not been
			// counted yet. That is up to the server's scheduler, so the rounds are bounded.
			const size = 100
			drifted := false
			for round := uint64(0); round < 20 && !drifted; round++ {
				b.storeN("s.a", size)
				b.storeN("s.b", size/2) // The server caps its count at the sequences that are left.
				next := round*(size+size/2) + 1
				for range size / 3 {
					var wg sync.WaitGroup
					wg.Go(func() { assert.NoError(t, deleter.s.EraseMsg(t.Context(), next)) })
					m := b.take(1)[0]
					wg.Wait()
					next = m.Metadata().StreamSeq + 1
				}

				running, err := b.c.Backlog(t.Context())
				require.NoError(t, err)
				exact := b.recount().Undelivered
				require.Equal(t, b.drain(), exact)
				drifted = running.Undelivered != exact
			}
			t.Log("drifted:", drifted)
		})
	}
}

func TestRecountOnAStreamAtItsLimitOfConsumers(t *testing.T) {
	t.Parallel()
	b := start(t, nil).counted(jetstream.StreamConfig{MaxConsumers: 1}, jetstream.ConsumerConfig{FilterSubject: "s.a"})
	b.store("s.a", "s.b", "s.a", "s.a", "s.b", "s.a", "s.a", "s.a")
	b.finish(1)
	b.expect(5, 0)
	b.finish(4)
	b.expect(1, 0)

	require.NoError(t, b.JS.DeleteConsumer(t.Context(), "S", "C"))
	b.c = b.CreateConsumer(jetstream.ConsumerConfig{DeliverPolicy: jetstream.DeliverLastPerSubject, FilterSubject: "s.*"})
	b.store("s.a", "s.a")
	b.expect(4, 0)
}

func TestRecountWithOverlappingFilters(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.12")
	b := start(t, nil).counted(
		jetstream.StreamConfig{Retention: jetstream.WorkQueuePolicy},
		jetstream.ConsumerConfig{FilterSubjects: []string{"s.a.*", "s.*.b"}, MaxDeliver: 5})
	b.store("s.a.b", "s.a.x", "s.x.b", "s.x.x", "s.a.b")
	b.take(1)
	assert.Equal(t, jetstream.Backlog{Undelivered: 3, Unacked: 1}, b.recount())
}

func TestRecountLeavesNothingBehindWhenItsContextEnds(t *testing.T) {
	t.Parallel()
	b := start(t, nil).counted(jetstream.StreamConfig{}, jetstream.ConsumerConfig{})
	proxy := testkit.NewProxy(t, b.Server.Addr())
	c, err := connectTo(t, proxy.URL(), nil, nil).JS.Consumer(t.Context(), "S", "C")
	require.NoError(t, err)

	// The context ends as soon as the server reports the temporary consumer.
	created, err := b.Conn.Subscribe("$JS.EVENT.ADVISORY.CONSUMER.CREATED.>", nil)
	require.NoError(t, err)
	require.NoError(t, b.Conn.Flush(t.Context()))
	for range 20 {
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		var wg sync.WaitGroup
		wg.Go(func() {
			defer cancel()
			assert.NoError(t, errOf(created.Next(ctx)))
		})
		_, _ = c.Recount(ctx) // It may win the race or lose it.
		wg.Wait()
		names, err := collect(b.JS.ConsumerNames(t.Context(), "S"))
		require.NoError(t, err)
		require.Equal(t, []string{"C"}, names)
	}

	var deletes int
	for _, frame := range proxy.Frames() {
		if strings.HasPrefix(frame.Subject, "$JS.API.CONSUMER.DELETE.S.") {
			deletes++
		}
	}
	assert.Equal(t, 20, deletes)
}

func TestWaitIdle(t *testing.T) {
	t.Parallel()
	b := start(t, nil).counted(jetstream.StreamConfig{}, jetstream.ConsumerConfig{FilterSubjects: []string{"s.a", "s.b"}})
	b.store("s.other")
	b.expectIdle()
	b.store("s.b")
	b.expectBusy()

	idle := make(chan error, 1)
	go func() { idle <- b.c.WaitIdle(t.Context()) }()
	require.NoError(t, b.Server.Restart(t.Context()))
	testkit.Await(t, "the consumer to answer", func() error { return errOf(b.c.Info(t.Context())) })
	m := b.take(1)[0]
	b.expectBusy()
	require.Empty(t, idle)
	require.NoError(t, m.Ack())
	require.NoError(t, <-idle)

	require.NoError(t, b.JS.DeleteConsumer(t.Context(), "S", "C"))
	assert.ErrorIs(t, b.c.WaitIdle(t.Context()), jetstream.ErrConsumerNotFound)
	assert.ErrorIs(t, errOf(b.c.Recount(t.Context())), jetstream.ErrConsumerNotFound)
}

func TestBacklogOnThreeReplicas(t *testing.T) {
	t.Parallel()
	f := connectTo(t, natstest.StartCluster(t, nil).URL(), nil, nil)
	b := f.counted(jetstream.StreamConfig{Replicas: 3, Retention: jetstream.InterestPolicy}, jetstream.ConsumerConfig{FilterSubject: "s.a"})
	for n := range uint64(12) {
		b.store("s.a")
		require.Equal(t, n+1, b.recount().Undelivered, "no replica that lags is asked")
	}
	b.finish(2)
	// A recount starts at the consumer's position, which moves once the replicas have it.
	awaitState(t, b.c, func(info *jetstream.ConsumerInfo) bool { return info.Delivered.Stream == 2 })
	b.expect(10, 0)
	b.expectBusy()
	b.finish(10)
	b.expectIdle()
}
