package jetstream_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/natstest"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

const (
	inactiveThreshold = 1500 * time.Millisecond
	// busyFor outlasts the threshold, and the second by which the server stretches it.
	busyFor = 2*inactiveThreshold + time.Second
)

func TestTemporaryConsumerOutlastsABusyClient(t *testing.T) {
	t.Parallel()
	const n = 6
	loop := func(t *testing.T, c *jetstream.Consumer, handle func(*jetstream.Msg) bool) {
		ctx, _ := bounded(t)
		for m, err := range c.Messages(ctx, nil) {
			if require.NoError(t, err); !handle(m) {
				return
			}
		}
	}
	fetch := func(t *testing.T, c *jetstream.Consumer, handle func(*jetstream.Msg) bool) {
		for more := true; more; {
			batch, err := c.Fetch(t.Context(), 3, renewed)
			require.NoError(t, err)
			require.NotEmpty(t, batch)
			for _, m := range batch {
				more = handle(m)
			}
		}
	}
	for name, row := range map[string]struct {
		cfg jetstream.ConsumerConfig
		run func(*testing.T, *jetstream.Consumer, func(*jetstream.Msg) bool)
	}{
		"a loop without acks":   {jetstream.ConsumerConfig{AckPolicy: jetstream.AckNone}, loop},
		"a loop with acks":      {jetstream.ConsumerConfig{AckWait: time.Hour}, loop},
		"a loop in a snapshot":  {jetstream.ConsumerConfig{AckPolicy: jetstream.AckNone, DeliverPolicy: jetstream.DeliverLastPerSubject, FilterSubject: "s.>"}, loop},
		"a Fetch without acks":  {jetstream.ConsumerConfig{AckPolicy: jetstream.AckNone}, fetch},
		"a Fetch with its acks": {jetstream.ConsumerConfig{AckWait: time.Hour}, fetch},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := start(t, nil)
			f.CreateStream(jetstream.StreamConfig{})
			f.store("s.1", "s.2", "s.3", "s.4", "s.5", "s.6")
			row.cfg.Name, row.cfg.InactiveThreshold = "C", inactiveThreshold
			var got []string
			row.run(t, f.CreateConsumer(row.cfg), func(m *jetstream.Msg) bool {
				if got = append(got, string(m.Data())); len(got) == 2 {
					time.Sleep(busyFor)
				}
				assert.NoError(t, m.Ack())
				return len(got) < n
			})
			assert.Equal(t, numbered(n), got)
			testkit.Await(t, "the consumer of a finished client to expire", func() bool {
				names, err := collect(f.JS.ConsumerNames(t.Context(), "S"))
				return err == nil && len(names) == 0
			})
		})
	}
}

func TestRenewedBatchKeepsThePin(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.11")
	cfg := jetstream.ConsumerConfig{PriorityPolicy: jetstream.PriorityPinnedClient, PriorityGroups: []string{"g"}, PinnedTTL: inactiveThreshold}
	f := startFlow(t, nil, cfg, 2)
	o := &jetstream.FetchOptions{Renew: true, MaxWait: busyFor, Priority: jetstream.Priority{Group: "g"}}
	require.NoError(t, errOf(f.c.Fetch(t.Context(), 1, o)))
	standby, err := f.other().Fetch(t.Context(), 1, o)
	require.NoError(t, err)
	assert.Empty(t, standby)
}

// drainMeanwhile starts a drain, and returns the wait for its result.
func (f *flow) drainMeanwhile(ctx context.Context) func() error {
	drained := meanwhile(f.T, func() error { return f.Conn.Drain(ctx) })
	testkit.Await(f.T, "the drain to begin", func() bool { return f.Conn.Status() != reprise.Connected })
	return drained
}

// fetchUntilDrain returns the part of a batch with which a drain has ended a Fetch.
func (f *flow) fetchUntilDrain(ctx context.Context) (batch []*jetstream.Msg, drained func() error) {
	fetched := meanwhile(f.T, func() (err error) {
		batch, err = f.c.Fetch(f.T.Context(), 10, &jetstream.FetchOptions{MaxWait: time.Hour})
		return err
	})
	awaitState(f.T, f.other(), func(info *jetstream.ConsumerInfo) bool { return info.NumAckPending == 3 })
	f.CatchUp()
	drained = f.drainMeanwhile(ctx)
	require.NoError(f.T, fetched())
	require.Len(f.T, batch, 3)
	return batch, drained
}

func TestDrainWaitsForFetchedMessages(t *testing.T) {
	t.Parallel()
	const longerThanQuiet = 2500 * time.Millisecond
	earlier := func(o *jetstream.FetchOptions) func(*flow, context.Context) ([]*jetstream.Msg, func() error) {
		return func(f *flow, ctx context.Context) ([]*jetstream.Msg, func() error) {
			batch, err := f.c.Fetch(ctx, 3, o)
			require.NoError(f.T, err)
			return batch, f.drainMeanwhile(ctx)
		}
	}
	for name, row := range map[string]struct {
		fetch func(*flow, context.Context) ([]*jetstream.Msg, func() error)
		work  []time.Duration
	}{
		"a Fetch that it ends":     {(*flow).fetchUntilDrain, []time.Duration{longerThanQuiet, 0, 0}},
		"a renewed batch":          {earlier(renewed), []time.Duration{longerThanQuiet, 0, 0}},
		"a batch that is moved on": {earlier(nil), []time.Duration{900 * time.Millisecond, 900 * time.Millisecond, 900 * time.Millisecond}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := startFlow(t, nil, jetstream.ConsumerConfig{AckWait: time.Hour}, 3)
			batch, drained := row.fetch(f, t.Context())
			for i, m := range batch {
				time.Sleep(row.work[i]) // The application works on the message.
				require.NoError(t, m.AckConfirmed(t.Context()))
			}
			require.NoError(t, drained())
			awaitAllAcked(t, f.other())
		})
	}
}

func TestDrainDoesNotWaitForEver(t *testing.T) {
	t.Parallel()
	t.Run("the lease ends", func(t *testing.T) {
		t.Parallel()
		f := startFlow(t, nil, jetstream.ConsumerConfig{AckWait: 3 * time.Second}, 3)
		batch, drained := f.fetchUntilDrain(t.Context())
		require.NoError(t, drained())
		start, length := batch[0].Lease()
		assert.GreaterOrEqual(t, time.Since(start), length)
	})
	t.Run("its context ends", func(t *testing.T) {
		t.Parallel()
		f := startFlow(t, nil, jetstream.ConsumerConfig{AckWait: time.Hour}, 3)
		ctx, cancel := bounded(t)
		_, drained := f.fetchUntilDrain(ctx)
		cancel()
		assert.ErrorIs(t, drained(), context.Canceled)
	})
	t.Run("an earlier batch is left unsettled", func(t *testing.T) {
		t.Parallel()
		f := startFlow(t, nil, jetstream.ConsumerConfig{AckWait: time.Hour}, 3)
		testkit.Fetch(t, f.c, 3)
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
		defer cancel()
		assert.NoError(t, f.Conn.Drain(ctx))
	})
}

func TestSecondSubscriberOfAPushConsumerIsReported(t *testing.T) {
	t.Parallel()
	for name, row := range map[string]struct {
		group string
		first func(*flow)
		want  int
	}{
		"on the same handle": {"", func(f *flow) { receiverOf(f.T, f.c, nil) }, 1},
		"on another handle":  {"", func(f *flow) { receiverOf(f.T, f.OpenConsumer(), nil) }, 1},
		"on another connection": {"", func(f *flow) {
			receiverOf(f.T, f.other(), nil)
			awaitState(f.T, f.c, func(info *jetstream.ConsumerInfo) bool { return info.PushBound })
		}, 1},
		"not in a group": {"g", func(f *flow) { receiverOf(f.T, f.c, nil) }, 0},
		"not after a Close": {"", func(f *flow) {
			r := receiverOf(f.T, f.c, nil)
			awaitState(f.T, f.c, func(info *jetstream.ConsumerInfo) bool { return info.PushBound })
			r.Close()
		}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := startFlow(t, nil, jetstream.ConsumerConfig{DeliverSubject: "deliver", DeliverGroup: row.group}, 0)
			row.first(f)
			receiverOf(t, f.c, nil)
			require.NoError(t, f.Conn.Close()) // It waits for the events.
			assert.Equal(t, row.want, f.reported(jetstream.ErrAlreadySubscribed))
		})
	}
}

func TestIsTransientTellsAnOutageFromAnEnd(t *testing.T) {
	t.Parallel()
	for _, err := range []error{jetstream.ErrNoLeader, jetstream.ErrNoHeartbeat, jetstream.ErrMaxWaiting, jetstream.ErrDuplicateInFlight, reprise.ErrBufferFull} {
		assert.True(t, jetstream.IsTransient(fmt.Errorf("fetch: %w", err)), err)
	}
	for name, end := range map[string]func(*flow){
		"a deleted consumer":        func(f *flow) { require.NoError(t, f.JS.DeleteConsumer(t.Context(), "S", "C")) },
		"a drain":                   func(f *flow) { require.NoError(t, f.Conn.Drain(t.Context())) },
		"a connection that gave up": func(f *flow) { f.proxy.Cut(); <-f.Conn.Done() },
	} {
		f := startFlow(t, &reprise.Config{MaxReconnects: -1}, jetstream.ConsumerConfig{}, 0)
		end(f)
		var err error
		testkit.Await(t, name+" to fail a Fetch", func() bool { _, err = f.c.Fetch(t.Context(), 1, nil); return err != nil })
		assert.False(t, jetstream.IsTransient(err), "%s: %v", name, err)
	}
}
