package jetstream_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

func TestAdvisories(t *testing.T) {
	t.Parallel()
	f := start(t, nil)
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	watch := func(filter *jetstream.AdvisoryFilter) *jetstream.AdvisoryWatcher {
		w, err := f.JS.WatchAdvisories(ctx, filter)
		require.NoError(t, err)
		t.Cleanup(w.Close)
		return w
	}
	all := watch(nil)
	terms := watch(&jetstream.AdvisoryFilter{Stream: "S", Kinds: []jetstream.AdvisoryKind{jetstream.AdvisoryTerminated}})
	ends := watch(&jetstream.AdvisoryFilter{Kinds: []jetstream.AdvisoryKind{jetstream.AdvisoryTerminated, jetstream.AdvisoryMaxDeliveries}})
	others := watch(&jetstream.AdvisoryFilter{Consumer: "OTHER"})
	kept := f.CreateStream(jetstream.StreamConfig{Name: "KEPT", Subjects: []string{"$JS.EVENT.ADVISORY.CONSUMER.MSG_NAKED.>"}})

	next := func(w *jetstream.AdvisoryWatcher) jetstream.Advisory {
		a, err := w.Next(ctx)
		require.NoError(t, err)
		assert.NotEmpty(t, a.ID)
		assert.WithinDuration(t, time.Now(), a.Time, patience)
		a.ID, a.Time = "", time.Time{}
		return *a
	}
	nak := jetstream.Advisory{Kind: jetstream.AdvisoryNak, Stream: "S", Consumer: "C", StreamSeq: 2, ConsumerSeq: 1, Deliveries: 1}
	exhausted := jetstream.Advisory{Kind: jetstream.AdvisoryMaxDeliveries, Stream: "S", Consumer: "C", StreamSeq: 2, Deliveries: 1}
	term := jetstream.Advisory{
		Kind: jetstream.AdvisoryTerminated, Stream: "S", Consumer: "C", StreamSeq: 3, ConsumerSeq: 2, Deliveries: 1, Reason: `no "such" order`,
	}

	b := f.counted(jetstream.StreamConfig{}, jetstream.ConsumerConfig{MaxDeliver: 1, FilterSubject: "s.a"})
	b.store("s.b", "s.a", "s.a")
	require.NoError(t, b.take(1)[0].Nak())
	assert.Equal(t, nak, next(all))
	require.NoError(t, errOf(b.c.Info(ctx)))
	require.NoError(t, b.take(1)[0].TermWithReason(term.Reason))
	assert.ElementsMatch(t, []jetstream.Advisory{exhausted, term}, []jetstream.Advisory{next(all), next(all)})
	assert.Equal(t, term, next(terms))

	var kinds []jetstream.AdvisoryKind
	for a, err := range ends.Advisories(ctx) {
		require.NoError(t, err)
		if kinds = append(kinds, a.Kind); len(kinds) == 2 {
			ends.Close()
		}
	}
	assert.ElementsMatch(t, []jetstream.AdvisoryKind{term.Kind, exhausted.Kind}, kinds)
	assert.ErrorIs(t, errOf(ends.Next(ctx)), jetstream.ErrReceiverClosed)

	brief, stop := context.WithTimeout(ctx, 50*time.Millisecond)
	defer stop()
	assert.ErrorIs(t, errOf(others.Next(brief)), context.DeadlineExceeded)

	testkit.Await(t, "a stored advisory", func() error {
		stored, err := kept.GetMsg(ctx, 1, nil)
		if err != nil {
			return err
		}
		a, err := jetstream.ParseAdvisory(stored.Data)
		require.NoError(t, err)
		return testkit.Equal(nak.Kind, a.Kind)
	})
}

func TestBadAdvisoryInput(t *testing.T) {
	t.Parallel()
	f := start(t, nil)
	assert.ErrorIs(t, errOf(f.JS.WatchAdvisories(t.Context(), &jetstream.AdvisoryFilter{Stream: "a.b"})), reprise.ErrInvalidName)
	assert.ErrorIs(t, errOf(f.JS.WatchAdvisories(t.Context(), &jetstream.AdvisoryFilter{Kinds: []jetstream.AdvisoryKind{"x"}})), jetstream.ErrInvalidConfig)
	for _, data := range []string{"", "{}", `{"type":"io.nats.jetstream.advisory.v1.consumer_action"}`} {
		assert.ErrorIs(t, errOf(jetstream.ParseAdvisory([]byte(data))), jetstream.ErrNotAdvisory)
	}
}
