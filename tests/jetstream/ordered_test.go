package jetstream_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/natstest"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

// orderedReader reads the stream "S" in order.
type orderedReader struct {
	*jetstream.OrderedConsumer
	f *streamEnv
}

func (f *streamEnv) ordered(cfg jetstream.OrderedOptions) orderedReader {
	f.T.Helper()
	o, err := f.JS.OrderedConsumer(f.T.Context(), "S", &cfg)
	require.NoError(f.T, err)
	f.T.Cleanup(o.Close)
	return orderedReader{o, f}
}

// expect reads one message for each stream sequence.
func (r orderedReader) expect(want ...uint64) {
	r.f.T.Helper()
	ctx, cancel := context.WithTimeout(r.f.T.Context(), patience)
	defer cancel()
	for i := range want {
		m, err := r.Next(ctx)
		require.NoError(r.f.T, err, "after %v", want[:i])
		require.Equal(r.f.T, want[i], m.Metadata().StreamSeq, "after %v", want[:i])
	}
}

// initial reads the initial messages that are left, and returns their stream sequences.
func (r orderedReader) initial() (all []uint64) {
	r.f.T.Helper()
	ctx, cancel := context.WithTimeout(r.f.T.Context(), patience)
	defer cancel()
	for {
		m, err := r.NextInitial(ctx)
		require.NoError(r.f.T, err, "after %v", all)
		if m == nil {
			return all
		}
		all = append(all, m.Metadata().StreamSeq)
	}
}

func (f *streamEnv) consumerNames() []string {
	f.T.Helper()
	names, err := collect(f.JS.ConsumerNames(f.T.Context(), "S"))
	require.NoError(f.T, err)
	return names
}

func (f *streamEnv) deleteOnlyConsumer() {
	f.T.Helper()
	names := f.consumerNames()
	require.Len(f.T, names, 1)
	require.NoError(f.T, f.JS.DeleteConsumer(f.T.Context(), "S", names[0]))
}

func sequences(first, last uint64) (all []uint64) {
	for seq := first; seq <= last; seq++ {
		all = append(all, seq)
	}
	return all
}

func TestOrderedFromEveryStart(t *testing.T) {
	t.Parallel()
	f := start(t, nil)
	s := f.CreateStream(jetstream.StreamConfig{})
	f.store("s.a", "s.b", "s.a", "s.c", "s.b")
	fourth, err := s.GetMsg(t.Context(), 4, nil)
	require.NoError(t, err)

	last := uint64(5)
	for _, row := range []struct {
		cfg  jetstream.OrderedOptions
		want []uint64
	}{
		{jetstream.OrderedOptions{}, []uint64{1, 2, 3, 4, 5}},
		{jetstream.OrderedOptions{FilterSubjects: []string{"s.a", "s.c", "s.new"}}, []uint64{1, 3, 4}},
		{jetstream.OrderedOptions{FilterSubjects: []string{"s.new"}}, nil},
		{jetstream.OrderedOptions{DeliverPolicy: jetstream.DeliverNew}, nil},
		{jetstream.OrderedOptions{DeliverPolicy: jetstream.DeliverLast, FilterSubjects: []string{"s.a", "s.new"}}, []uint64{3}},
		{jetstream.OrderedOptions{DeliverPolicy: jetstream.DeliverByStartSeq, OptStartSeq: 3}, []uint64{3, 4, 5}},
		{jetstream.OrderedOptions{DeliverPolicy: jetstream.DeliverByStartTime, OptStartTime: fourth.Time}, []uint64{4, 5}},
		{jetstream.OrderedOptions{DeliverPolicy: jetstream.DeliverLastPerSubject}, []uint64{3, 4, 5}},
		{jetstream.OrderedOptions{DeliverPolicy: jetstream.DeliverLastPerSubject, FilterSubjects: []string{"s.new"}}, nil},
	} {
		// The server's consumer is replaced before anything is read, and two messages come meanwhile.
		row.cfg.MaxMessages, row.cfg.Heartbeat = 1, 200*time.Millisecond
		r := f.ordered(row.cfg)
		assert.EqualValues(t, len(row.want), r.InitialPending(), "%+v", row.cfg)
		f.deleteOnlyConsumer()
		f.store("s.new", "s.new")
		last += 2
		r.expect(append(row.want, last-1, last)...)

		r.Close()
		testkit.Await(t, "the consumer to be deleted", func() bool { return len(f.consumerNames()) == 0 })
		require.NoError(t, errOf(s.Purge(t.Context(), &jetstream.PurgeOptions{Subject: "s.new"})))
	}
}

// The server puts each consumer on any replica, which may not have the latest write yet.
func TestOrderedStartsAfterTheLatestWriteOnThreeReplicas(t *testing.T) {
	t.Parallel()
	f := connectTo(t, natstest.StartCluster(t, nil).URL(), nil, nil)
	f.CreateStream(jetstream.StreamConfig{Replicas: 3})
	for seq := uint64(1); seq < 36; seq += 3 {
		f.store("s.a")
		r := f.ordered(jetstream.OrderedOptions{})
		require.Equal(t, sequences(1, seq), r.initial())
		r.Close()

		f.store("s.a")
		r = f.ordered(jetstream.OrderedOptions{DeliverPolicy: jetstream.DeliverNew})
		require.Empty(t, r.initial())
		f.store("s.a")
		r.expect(seq + 2)
		r.Close()
	}
}

func TestOrderedThroughFaults(t *testing.T) {
	t.Parallel()
	f := start(t, nil)
	f.CreateStream(jetstream.StreamConfig{})
	f.storeN("s.a", 100)
	proxy := testkit.NewProxy(t, f.Server.Addr())
	r := connectTo(t, proxy.URL(), nil, nil).ordered(jetstream.OrderedOptions{MaxMessages: 8})

	r.expect(sequences(1, 20)...)
	f.deleteOnlyConsumer()
	r.expect(sequences(21, 40)...)
	proxy.Cut()
	r.expect(sequences(41, 60)...)
	assert.Len(t, f.consumerNames(), 1, "the replaced consumer is deleted")
	f.RestartServer()
	r.expect(sequences(61, 100)...)

	// The last message is lost on its way, with none behind it to show the gap.
	proxy.Stall()
	f.store("s.a")
	proxy.Cut()
	proxy.Resume()
	r.expect(101)
}

func TestOrderedNoticesMessagesThatWentElsewhere(t *testing.T) {
	t.Parallel()
	f := start(t, nil)
	f.CreateStream(jetstream.StreamConfig{})
	steal := func() { f.pullByHand(f.consumerNames()[0], "1") }
	f.storeN("s.a", 3)
	r := f.ordered(jetstream.OrderedOptions{MaxMessages: 1, Heartbeat: 100 * time.Millisecond})
	steal()
	r.expect(1, 2, 3)
	r.Close()

	// Only a heartbeat can tell of the last one.
	r = f.ordered(jetstream.OrderedOptions{
		MaxMessages: 1, Heartbeat: 100 * time.Millisecond, DeliverPolicy: jetstream.DeliverByStartSeq, OptStartSeq: 2,
	})
	steal()
	r.expect(2, 3)
}

func TestOrderedSurvivesTheLossOfItsServer(t *testing.T) {
	t.Parallel()
	cluster := testkit.StartClusterToBreak(t, nil)
	f := connectTo(t, cluster.URL(), nil, nil)
	f.CreateStream(jetstream.StreamConfig{Replicas: 3})
	f.storeN("s.a", 40)

	// Requests that are lost in the elections must not hold up the test.
	r := connectTo(t, cluster.URL(), nil, &jetstream.Config{Timeout: 2 * time.Second}).ordered(jetstream.OrderedOptions{MaxMessages: 4})
	r.expect(sequences(1, 10)...)
	host, err := cluster.ConsumerLeader(t.Context(), "S", f.consumerNames()[0])
	require.NoError(t, err)
	host.Stop()
	r.expect(sequences(11, 40)...)
}

func TestOrderedResumesLastPerSubject(t *testing.T) {
	t.Parallel()
	f := start(t, nil)
	f.CreateStream(jetstream.StreamConfig{})
	f.store("s.a", "s.b", "s.c", "s.c", "s.d", "s.d", "s.e", "s.e", "s.f", "s.g", "s.g")
	r := f.ordered(jetstream.OrderedOptions{DeliverPolicy: jetstream.DeliverLastPerSubject, MaxMessages: 1})
	r.expect(1)
	f.RestartServer()
	r.expect(2, 4)

	// Each update comes, of a subject that was read and of one that was not, whose old value is spared.
	f.RestartServer()
	f.store("s.a", "s.a", "s.f", "s.f")
	assert.Equal(t, []uint64{6, 8, 11, 12, 13, 14, 15}, r.initial())
	f.RestartServer()
	f.store("s.a", "s.a")
	r.expect(16, 17)
}

func TestOrderedEndOfInitialMessages(t *testing.T) {
	t.Parallel()
	f := start(t, nil)
	s := f.CreateStream(jetstream.StreamConfig{MaxMsgsPerSubject: 1})
	cfg := jetstream.OrderedOptions{DeliverPolicy: jetstream.DeliverLastPerSubject, MaxMessages: 1}
	buffering := func(cfg jetstream.OrderedOptions) orderedReader {
		r := f.ordered(cfg)
		testkit.Await(t, "one consumer with one delivery", func() bool {
			infos, err := collect(f.JS.Consumers(t.Context(), "S"))
			return err == nil && len(infos) == 1 && infos[0].Delivered.Consumer == 1
		})
		return r
	}

	r := f.ordered(cfg)
	f.store("s.a", "s.b", "s.c")
	assert.Empty(t, r.initial())
	r.expect(1, 2, 3)
	r.Close()

	r = buffering(cfg)
	f.store("s.b")
	assert.Equal(t, []uint64{1, 3, 4}, r.initial(), "a value that replaces an initial one is initial")
	r.Close()

	r = buffering(cfg)
	require.NoError(t, s.DeleteMsg(t.Context(), 3))
	require.NoError(t, s.DeleteMsg(t.Context(), 4))
	assert.EqualValues(t, 3, r.InitialPending())
	assert.Equal(t, []uint64{1}, r.initial(), "the end comes though the promised messages do not")
}

func TestOrderedHeadersOnlyWithinItsWindow(t *testing.T) {
	t.Parallel()
	f := start(t, nil)
	f.CreateStream(jetstream.StreamConfig{ConsumerLimits: jetstream.ConsumerLimits{InactiveThreshold: 50 * time.Second}})
	f.storeN("s.a", 50)
	r := f.ordered(jetstream.OrderedOptions{HeadersOnly: true, MaxMessages: 10})
	m, err := r.Next(t.Context())
	require.NoError(t, err)
	assert.Empty(t, m.Data())
	assert.Equal(t, "1", m.Header().Get("Nats-Msg-Size"))

	f.CatchUp()
	infos, err := collect(f.JS.Consumers(t.Context(), "S"))
	require.NoError(t, err)
	assert.LessOrEqual(t, infos[0].Delivered.Consumer, uint64(11))
	assert.Equal(t, 50*time.Second, infos[0].Config.InactiveThreshold)
}

func TestOrderedResumesForAReaderThatPolls(t *testing.T) {
	t.Parallel()
	f := start(t, nil)
	f.CreateStream(jetstream.StreamConfig{})
	r := f.ordered(jetstream.OrderedOptions{})
	f.deleteOnlyConsumer()
	f.store("s.a")
	testkit.Await(t, "a message", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		m, _ := r.Next(ctx)
		return m != nil
	})
	assert.Len(t, f.consumerNames(), 1)
}

func TestOrderedLoopsCloseTheConsumer(t *testing.T) {
	t.Parallel()
	f := start(t, nil)
	f.CreateStream(jetstream.StreamConfig{})
	f.storeN("s.a", 5)

	r := f.ordered(jetstream.OrderedOptions{})
	for m, err := range r.Messages(t.Context()) {
		require.NoError(t, err)
		assert.Equal(t, "1", string(m.Data()))
		break
	}
	assert.ErrorIs(t, errOf(r.Next(t.Context())), jetstream.ErrReceiverClosed)

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var bodies []string
	require.NoError(t, f.ordered(jetstream.OrderedOptions{}).Consume(ctx, func(m *jetstream.Msg) {
		if bodies = append(bodies, string(m.Data())); len(bodies) == 3 {
			cancel()
		}
	}))
	assert.Equal(t, []string{"1", "2", "3"}, bodies)

	r = f.ordered(jetstream.OrderedOptions{})
	require.NoError(t, r.Consume(t.Context(), func(*jetstream.Msg) { r.Close() }))
	testkit.Await(t, "the consumer to be deleted", func() bool { return len(f.consumerNames()) == 0 })
}

func TestOrderedEnds(t *testing.T) {
	t.Parallel()
	for name, row := range map[string]struct {
		cause func(orderedReader)
		want  error
	}{
		"closed":            {func(r orderedReader) { r.Close() }, jetstream.ErrReceiverClosed},
		"connection closed": {func(r orderedReader) { assert.NoError(r.f.T, r.f.Conn.Close()) }, reprise.ErrClosed},
		"drained": {func(r orderedReader) {
			assert.NoError(r.f.T, r.f.Conn.Drain(r.f.T.Context()))
			assert.Empty(r.f.T, connectTo(r.f.T, r.f.Server.URL(), nil, nil).consumerNames())
		}, jetstream.ErrReceiverClosed},
		"stream deleted": {func(r orderedReader) { assert.NoError(r.f.T, r.f.JS.DeleteStream(r.f.T.Context(), "S")) }, jetstream.ErrStreamNotFound},
		"closed in an outage": {func(r orderedReader) {
			r.f.Server.Stop()
			r.f.AwaitOutage()
			r.Close()
		}, jetstream.ErrReceiverClosed},
		"connection closed in an outage": {func(r orderedReader) {
			r.f.Server.Stop()
			r.f.AwaitOutage()
			_ = r.f.Conn.Close() // It may have unsent requests to report.
		}, reprise.ErrClosed},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := start(t, nil)
			f.CreateStream(jetstream.StreamConfig{})
			r := f.ordered(jetstream.OrderedOptions{Heartbeat: 200 * time.Millisecond})
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			defer cancel()
			ended := make(chan error)
			go func() { ended <- errOf(r.Next(ctx)) }()
			row.cause(r)
			assert.ErrorIs(t, <-ended, row.want)
			assert.ErrorIs(t, errOf(r.Next(ctx)), row.want)
		})
	}
}

func TestOrderedDoesNotWaitOnAStreamThatStartedOver(t *testing.T) {
	t.Parallel()
	f := start(t, nil)
	f.CreateStream(jetstream.StreamConfig{Storage: jetstream.MemoryStorage})
	f.storeN("s.a", 3)
	r := f.ordered(jetstream.OrderedOptions{})
	r.expect(1, 2, 3)
	f.RestartServer()
	f.CreateStream(jetstream.StreamConfig{Storage: jetstream.MemoryStorage})
	f.store("s.a")

	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	_, err := r.Next(ctx)
	assert.ErrorIs(t, err, jetstream.ErrStreamNotFound)
	assert.ErrorContains(t, err, "replaced")
}

func TestOrderedRefusals(t *testing.T) {
	t.Parallel()
	proxy := testkit.NewProxy(t, natstest.Start(t, nil).Addr())
	f, ctx := connectTo(t, proxy.URL(), nil, nil), t.Context()
	open := func(cfg jetstream.OrderedOptions) error { return errOf(f.JS.OrderedConsumer(ctx, "S", &cfg)) }

	assert.ErrorIs(t, open(jetstream.OrderedOptions{}), jetstream.ErrStreamNotFound)
	assert.ErrorIs(t, open(jetstream.OrderedOptions{MaxBytes: -1}), jetstream.ErrInvalidConfig)
	assert.ErrorIs(t, open(jetstream.OrderedOptions{FilterSubjects: []string{""}}), reprise.ErrInvalidSubject)
	f.CreateStream(jetstream.StreamConfig{Retention: jetstream.WorkQueuePolicy})
	assert.ErrorContains(t, open(jetstream.OrderedOptions{}), "ack")
	assert.False(t, slices.ContainsFunc(proxy.Frames(), func(f testkit.Frame) bool { return strings.Contains(f.Subject, "DELETE") }))
}

func TestOrderedConsumeClosesTheConsumerEvenWithoutACallback(t *testing.T) {
	t.Parallel()
	f := testkit.Start(t, nil)
	f.CreateStream(jetstream.StreamConfig{})
	f.Publish("s.a", "one")
	o, err := f.JS.OrderedConsumer(t.Context(), "S", nil)
	require.NoError(t, err)
	require.ErrorIs(t, o.Consume(t.Context(), nil), jetstream.ErrInvalidConfig)
	_, err = o.Next(t.Context())
	assert.ErrorIs(t, err, jetstream.ErrReceiverClosed)
}
