package jetstream_test

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/natstest"
)

var atomicStream = jetstream.StreamConfig{AllowAtomicPublish: true, AllowDirect: true}

// batchOf returns n messages on a subject. The bodies count from "1".
func batchOf(subject string, n int) []jetstream.OutgoingMsg {
	batch := make([]jetstream.OutgoingMsg, n)
	for i := range batch {
		batch[i] = jetstream.OutgoingMsg{Subject: subject, Data: []byte(strconv.Itoa(i + 1))}
	}
	return batch
}

// batchWith returns three messages on "s.a", of which the one at an index is replaced.
func batchWith(i int, m jetstream.OutgoingMsg) []jetstream.OutgoingMsg {
	batch := batchOf("s.a", 3)
	batch[i] = m
	return batch
}

func bodiesOf(msgs []*jetstream.StoredMsg) (all []string) {
	for _, m := range msgs {
		all = append(all, string(m.Data))
	}
	return all
}

func TestAtomicBatchesAreStoredWholeAndNotInterleaved(t *testing.T) {
	onOneAndThreeReplicas(t, "2.12.1", func(t *testing.T, d *deployment) {
		s, ctx := d.CreateStream(atomicStream), t.Context()
		sizes := []int{1, 2, 3, 100, 1000}
		acks := make([]jetstream.PubAck, len(sizes))
		var publishers sync.WaitGroup
		for i, n := range sizes {
			publishers.Go(func() {
				var err error
				acks[i], err = s.PublishAtomic(ctx, batchOf(fmt.Sprint("s.", n), n))
				assert.NoError(t, err)
			})
		}
		publishers.Wait()
		d.awaitReplicas(s)
		for i, n := range sizes {
			stored, err := s.GetBatch(ctx, n, &jetstream.GetBatchOptions{From: acks[i].Sequence - uint64(n) + 1})
			require.NoError(t, err)
			assert.Equal(t, numbered(n), bodiesOf(stored))
		}
		const last = 1106
		require.EqualValues(t, last, stateOf(t, s).Msgs)

		conditional := []jetstream.OutgoingMsg{
			{Subject: "s.a", Options: &jetstream.PublishOptions{ExpectLastSeq: new(uint64(last)), ID: "first"}},
			{Subject: "s.b", Options: &jetstream.PublishOptions{ExpectLastSubjectSeq: new(uint64(1))}},
			{Subject: "s.c"},
		}
		assert.ErrorIs(t, errOf(s.PublishAtomic(ctx, conditional)), jetstream.ErrWrongLastSeq)
		*conditional[1].Options.ExpectLastSubjectSeq = 0
		ack, err := s.PublishAtomic(ctx, conditional)
		require.NoError(t, err)
		assert.Equal(t, jetstream.PubAck{Stream: "S", Sequence: last + 3}, ack)

		repeated := batchWith(1, jetstream.OutgoingMsg{Subject: "s.a", Options: &jetstream.PublishOptions{ID: "first"}})
		assert.ErrorIs(t, errOf(s.PublishAtomic(ctx, repeated)), jetstream.ErrDuplicateID)
		assert.ErrorIs(t, errOf(s.PublishAtomic(ctx, batchOf("s.a", 1001))), jetstream.ErrAtomicBatchTooLarge)
		assert.EqualValues(t, last+3, stateOf(t, s).LastSeq)

		passBatchesWithNatsGo(t, d, s)
	})
}

// passBatchesWithNatsGo goes by the header fields, since nats.go has no call for a batch.
func passBatchesWithNatsGo(t *testing.T, d *deployment, s *jetstream.Stream) {
	ctx, js := t.Context(), d.natsGo()
	_, err := js.Conn().RequestMsg(&nats.Msg{Subject: "s.theirs", Header: nats.Header{"Nats-Batch-Id": {"b"}, "Nats-Batch-Sequence": {"1"}}}, patience)
	require.NoError(t, err)
	header := nats.Header{"Nats-Batch-Id": {"b"}, "Nats-Batch-Sequence": {"2"}, "Nats-Batch-Commit": {"1"}, "Tag": {"kept"}}
	theirs, err := js.PublishMsg(ctx, &nats.Msg{Subject: "s.theirs", Header: header})
	require.NoError(t, err)
	commit, err := s.GetMsg(ctx, theirs.Sequence, &jetstream.GetOptions{Leader: true})
	require.NoError(t, err)

	// The header that has ended their batch does not end ours.
	ours, err := s.PublishAtomic(ctx, batchWith(1, jetstream.OutgoingMsg{Subject: "s.a", Options: &jetstream.PublishOptions{Header: commit.Header}}))
	require.NoError(t, err)
	require.Equal(t, theirs.Sequence+3, ours.Sequence)
	d.awaitReplicas(s)
	stream, err := js.Stream(ctx, "S")
	require.NoError(t, err)
	forwarded, err := stream.GetMsg(ctx, ours.Sequence-1)
	require.NoError(t, err)
	assert.Equal(t, "kept", forwarded.Header.Get("Tag"))
	assert.Equal(t, []string{"2"}, forwarded.Header.Values("Nats-Batch-Sequence"))
	assert.Empty(t, forwarded.Header.Get("Nats-Batch-Commit"))
}

func TestABatchThatCannotBeStoredNamesTheCauseAndStoresNothing(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.12.1")
	// With room for one open batch, each that is left open would have the next refused.
	server, ctx := natstest.Start(t, &natstest.Config{Text: `
		max_payload: 4096
		jetstream { limits { batch { max_inflight_per_stream: 1, max_msgs: 1500 } } }
		authorization { users: [{user: u, password: p, permissions: {publish: {deny: "s.denied"}}}] }
		no_auth_user: u`}), t.Context()
	f := connectTo(t, server.URL(), nil, &jetstream.Config{PublishRetries: -1})
	s := f.CreateStream(jetstream.StreamConfig{AllowAtomicPublish: true, MaxMsgSize: 1024})
	other := f.CreateStream(jetstream.StreamConfig{Name: "OTHER", Subjects: []string{"other"}, AllowAtomicPublish: true})
	plain := f.CreateStream(jetstream.StreamConfig{Name: "PLAIN", Subjects: []string{"plain"}})

	for want, m := range map[error]jetstream.OutgoingMsg{
		reprise.ErrInvalidSubject:     {Subject: "s.*"},
		reprise.ErrMaxPayload:         {Subject: "s.a", Data: make([]byte, 4090)},
		reprise.ErrPermission:         {Subject: "s.denied"},
		jetstream.ErrMsgTooLarge:      {Subject: "s.a", Data: make([]byte, 1024)},
		jetstream.ErrNoStreamResponse: {Subject: "nobody"},
		jetstream.ErrWrongStream:      {Subject: "plain"},
		jetstream.ErrMsgTTLDisabled:   {Subject: "s.a", Options: &jetstream.PublishOptions{TTL: time.Hour}},
	} {
		for i := range 3 {
			err := errOf(s.PublishAtomic(ctx, batchWith(i, m)))
			assert.ErrorIs(t, err, want, "at index %d", i)
			assert.NotErrorIs(t, err, jetstream.ErrCommitUnknown)
		}
	}
	assert.ErrorContains(t, errOf(s.PublishAtomic(ctx, batchWith(1, jetstream.OutgoingMsg{Subject: "other"}))),
		`"other" goes to OTHER, and the batch is for S (message 2 of 3 in the batch)`)
	assert.ErrorIs(t, errOf(s.PublishAtomic(ctx, batchOf("other", 3))), jetstream.ErrWrongStream)
	assert.ErrorIs(t, errOf(s.PublishAtomic(ctx, nil)), jetstream.ErrInvalidConfig)
	assert.ErrorIs(t, errOf(plain.PublishAtomic(ctx, batchOf("plain", 3))), jetstream.ErrAtomicPublishDisabled)
	for _, stream := range []*jetstream.Stream{s, other, plain} {
		assert.Zero(t, stateOf(t, stream).LastSeq, stream.Name())
	}

	assert.NoError(t, errOf(s.PublishAtomic(ctx, batchOf("s.a", 1500))), "the server's own limit holds")
	require.NoError(t, errOf(f.JS.UpdateStream(ctx, jetstream.StreamConfig{Name: "PLAIN", Subjects: []string{"plain"}, AllowAtomicPublish: true})))
	stale := f.OpenStream("PLAIN")
	require.NoError(t, errOf(plain.PublishAtomic(ctx, batchOf("plain", 3))), "the handle learns that the stream allows it now")
	require.NoError(t, errOf(f.JS.UpdateStream(ctx, jetstream.StreamConfig{Name: "PLAIN", Subjects: []string{"plain"}})))
	assert.ErrorIs(t, errOf(stale.PublishAtomic(ctx, batchOf("plain", 3))), jetstream.ErrAtomicPublishDisabled)
	assert.EqualValues(t, 3, stateOf(t, plain).LastSeq)
}

func TestOneReplicaIsNotLeftWithAPartOfABatchUnnoticed(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.12")
	server, ctx := natstest.Start(t, &natstest.Config{Text: `
		accounts { A { jetstream { max_file: 250KB }, users: [
			{user: u, password: p},
			{user: blind, password: p, permissions: {publish: ["s.>", "$JS.API.STREAM.INFO.S"]}}
		] } }
		no_auth_user: u`}), t.Context()
	s := connectTo(t, server.URL(), nil, nil).CreateStream(atomicStream)
	pair := []jetstream.OutgoingMsg{{Subject: "s.a", Data: make([]byte, 90<<10)}, {Subject: "s.a", Data: make([]byte, 60<<10)}}
	require.NoError(t, errOf(s.PublishAtomic(ctx, pair)))
	err := errOf(s.PublishAtomic(ctx, pair))
	assert.ErrorIs(t, err, jetstream.ErrInsufficientResources)
	assert.NotErrorIs(t, err, jetstream.ErrCommitUnknown)
	assert.EqualValues(t, 2, stateOf(t, s).Msgs)

	blind := connectTo(t, "nats://blind:p@"+server.Addr(), nil, nil).OpenStream("S")
	assert.ErrorIs(t, errOf(blind.PublishAtomic(ctx, pair)), jetstream.ErrCommitUnknown, "this user cannot read the account's info")
}

func TestMoreBatchesAtOnceThanAStreamTakesWaitForTheirTurn(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.12")
	f := connectTo(t, natstest.Start(t, nil).URL(), nil, &jetstream.Config{PublishRetries: -1})
	s := f.CreateStream(jetstream.StreamConfig{AllowAtomicPublish: true, Storage: jetstream.MemoryStorage})
	var publishers sync.WaitGroup
	for range 300 {
		publishers.Go(func() { assert.NoError(t, errOf(s.PublishAtomic(t.Context(), batchOf("s.a", 3)))) })
	}
	publishers.Wait()
	assert.EqualValues(t, 900, stateOf(t, s).Msgs)
}

func TestABatchMayBeLargerThanTheWriteBufferAndTheWindow(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.12")
	f, ctx := start(t, nil), t.Context()
	s, batch := f.CreateStream(jetstream.StreamConfig{AllowAtomicPublish: true, AllowDirect: true, Storage: jetstream.MemoryStorage}), batchOf("s.a", 40)
	for i := range batch {
		batch[i].Data = append(batch[i].Data, make([]byte, 512<<10)...)
	}
	require.NoError(t, errOf(s.PublishAtomic(ctx, batch)))
	stored, err := s.GetBatch(ctx, 100, nil)
	require.NoError(t, err)
	require.Len(t, stored, len(batch))
	for i, m := range stored {
		assert.Equal(t, strconv.Itoa(i+1), strings.TrimRight(string(m.Data), "\x00"))
	}
}

func TestABatchIsStoredOnceThroughABrokenLinkOrALeaderChange(t *testing.T) {
	onOneAndThreeReplicas(t, "2.12.1", func(t *testing.T, d *deployment) {
		s, ctx := d.CreateStream(atomicStream), t.Context()
		const middle, commit = "Nats-Batch-Sequence: 2", "Nats-Batch-Commit"
		persistent := &jetstream.Config{PublishRetries: 1000, PublishRetryWait: tick}
		var stored uint64
		expect := func(more uint64) {
			t.Helper()
			stored += more
			assert.Equal(t, stored, stateOf(t, s).LastSeq)
		}

		broken := streamThrough(t, d.URL, &tripwire{marker: middle, act: (*trippedLink).loseAnswer}, persistent)
		require.NoError(t, errOf(broken.PublishAtomic(ctx, batchOf("s.a", 50))))
		expect(50)

		broken = streamThrough(t, d.URL, &tripwire{marker: middle, act: (*trippedLink).loseAnswer}, persistent)
		err := errOf(broken.PublishAtomic(ctx, batchWith(0, jetstream.OutgoingMsg{Subject: "s.a", Options: &jetstream.PublishOptions{NoRetry: true}})))
		assert.ErrorIs(t, err, reprise.ErrDisconnected)
		assert.NotErrorIs(t, err, jetstream.ErrCommitUnknown)
		expect(0)

		stopped, stop := context.WithCancel(ctx)
		broken = streamThrough(t, d.URL, &tripwire{marker: middle, act: func(*trippedLink) { stop() }}, persistent)
		err = errOf(broken.PublishAtomic(stopped, batchOf("s.a", 3)))
		assert.ErrorIs(t, err, context.Canceled)
		assert.NotErrorIs(t, err, jetstream.ErrCommitUnknown)
		expect(0)

		once := batchWith(2, jetstream.OutgoingMsg{Subject: "s.a", Options: &jetstream.PublishOptions{ID: "once"}})
		broken = streamThrough(t, d.URL, &tripwire{marker: commit, act: (*trippedLink).loseAnswer}, persistent)
		assert.ErrorIs(t, errOf(broken.PublishAtomic(ctx, once)), jetstream.ErrCommitUnknown)
		assert.ErrorIs(t, errOf(broken.PublishAtomic(ctx, once)), jetstream.ErrDuplicateID)
		expect(3)

		if d.cluster == nil || testing.Short() { // See testkit.StartClusterToBreak.
			return
		}
		for _, marker := range []string{middle, commit} {
			wire := &tripwire{marker: marker, act: func(*trippedLink) { assert.NoError(t, d.cluster.StepDownStream(ctx, "S")) }}
			require.NoError(t, errOf(streamThrough(t, d.URL, wire, persistent).PublishAtomic(ctx, batchOf("s.a", 50))))
			assert.Greater(t, wire.seen.Load(), int32(1), "the new leader has had the batch from its start")
			expect(50)
		}
	})
}

func TestAServerThatLacksAFeatureStoresNothing(t *testing.T) {
	t.Parallel()
	f, ctx := start(t, nil), t.Context()
	s, c := f.CreateStream(jetstream.StreamConfig{AllowDirect: true}), f.CreateConsumer(jetstream.ConsumerConfig{})
	// since returns what a server of that version or later answers, and ErrUnsupported for an older one.
	since := func(minor int, answer error) error {
		if f.Conn.ServerInfo().AtLeast(2, minor) {
			return answer
		}
		return jetstream.ErrUnsupported
	}
	assert.ErrorIs(t, errOf(s.GetLastMsgs(ctx, []string{"s.a"}, nil)), since(11, nil))
	assert.ErrorIs(t, errOf(s.PublishAtomic(ctx, batchOf("s.a", 3))), since(12, jetstream.ErrAtomicPublishDisabled))
	assert.ErrorIs(t, errOf(s.AddToCounter(ctx, "s.a", one, nil)), since(12, jetstream.ErrCountersDisabled))
	assert.ErrorIs(t, errOf(f.publish("s.a", &jetstream.PublishOptions{Increment: one})), since(12, jetstream.ErrCountersDisabled))
	assert.ErrorIs(t, errOf(s.GetCounter(ctx, "s.a", nil)), since(12, jetstream.ErrCountersDisabled))
	assert.ErrorIs(t, errOf(s.GetCounters(ctx, []string{"s.a"}, nil)), since(12, jetstream.ErrCountersDisabled))
	assert.ErrorIs(t, s.CancelSchedule(ctx, "s.later"), since(12, jetstream.ErrSchedulesDisabled))
	assert.ErrorIs(t, errOf(s.PublishAndCancelSchedule(ctx, jetstream.OutgoingMsg{Subject: "s.a"}, "s.later")), since(12, jetstream.ErrSchedulesDisabled))
	assert.ErrorIs(t, errOf(c.Reset(ctx, 0)), since(14, nil))
	assert.Zero(t, stateOf(t, s).LastSeq)
}
