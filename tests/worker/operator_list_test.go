package worker_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/jetstream"
	operator "github.com/reprise-go/reprise/jetstream/retries"
	"github.com/reprise-go/reprise/jetstream/worker"
	"github.com/reprise-go/reprise/msg"
	"github.com/reprise-go/reprise/natstest"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

func TestEveryKindOfWaitingMessageIsListed(t *testing.T) {
	t.Parallel()
	onOneAndThree(t, func(t *testing.T, f *workerEnv) {
		ctx, began := t.Context(), time.Now()
		var header msg.Header
		header.Set("Trace", "t1")
		large := strings.Repeat("x", 900<<10)
		_, err := f.JS.Publish(ctx, "s.failing", []byte("parked"), &jetstream.PublishOptions{Header: header})
		require.NoError(t, err)
		f.publishOn("s.café", "snoozed")
		_, err = f.JS.Publish(ctx, "s.later", []byte("delayed"), &jetstream.PublishOptions{NotBefore: began.Add(3 * day)})
		require.NoError(t, err)
		f.publishOn("s.slow", "runs", "aside")
		f.publishOn("s.large", large)
		f.publishOn("s.naked", "naked")

		cfg := oneAnHour()
		cfg.ParkAfter = time.Hour
		answer := func(err error) worker.Handler { return func(context.Context, *jetstream.Msg) error { return err } }
		f.run(cfg, byKey{
			"failing": answer(ack.RetryAfter(day, errors.New("charge 17: HTTP 503"))), "large": answer(ack.RetryAfter(day, errors.New("charge 18: HTTP 503"))),
			"café": answer(ack.Snooze(2*day, errors.New("not paid yet"))), "naked": answer(ack.RetryAfter(time.Minute, errBoom)),
		}.handle)
		f.awaitBacklog(worker.Backlog{Unacked: 1, Parked: 5})
		q := f.operate()
		f.must(1)(q.Unacked(ctx))
		f.must(5)(q.Count(ctx, nil))

		for _, c := range []struct {
			filter operator.Filter
			want   []string
		}{
			{operator.Filter{State: operator.Parked}, []string{"parked", large}},
			{operator.Filter{State: operator.Snoozed, Key: "café", ErrorContains: "not paid"}, []string{"snoozed"}},
			{operator.Filter{State: operator.Delayed, Key: "later"}, []string{"delayed"}},
			{operator.Filter{State: operator.SetAside, Key: "slow"}, []string{"aside"}},
			{operator.Filter{Subject: "*.failing"}, []string{"parked"}},
			{operator.Filter{StreamSeq: 3}, []string{"delayed"}},
			{operator.Filter{Cause: "charge 99: HTTP 503"}, []string{"parked", large}},
			{operator.Filter{DueFrom: began.Add(2 * day), DueBefore: began.Add(3*day - time.Minute)}, []string{"snoozed"}},
			{operator.Filter{Key: "nobody"}, nil},
		} {
			assert.ElementsMatch(t, c.want, retryBodies(f.listRetries(&c.filter)), "%+v", c.filter)
			f.must(len(c.want))(q.Count(ctx, &c.filter))
		}

		got := f.listRetries(&operator.Filter{StreamSeq: 1})[0]
		assert.WithinRange(t, got.Due, began.Add(day), time.Now().Add(day+time.Second))
		assert.WithinRange(t, got.LastFailed, got.Published, time.Now())
		require.Len(t, got.History, 1)
		assert.Equal(t, &operator.Retry{
			ID: got.ID, State: operator.Parked, Stored: got.Stored, Due: got.Due, Subject: "s.failing", Header: msg.ParseHeader(header.String()), Data: []byte("parked"),
			Stream: "S", StreamSeq: 1, Published: got.Published, Consumer: "C", Key: "failing", Attempts: 1,
			FirstFailed: got.LastFailed, LastFailed: got.LastFailed, Error: "charge 17: HTTP 503", History: got.History,
		}, got)
		again, err := q.Get(ctx, got.ID)
		require.NoError(t, err)
		assert.Equal(t, got, again)

		groups, err := q.Summarize(ctx, &operator.Filter{ErrorContains: " "})
		require.NoError(t, err)
		require.Len(t, groups, 2)
		assert.Equal(t, []int{2, 1}, []int{groups[0].Count, groups[1].Count})
		assert.Equal(t, []string{"snoozed"}, retryBodies(f.listRetries(&operator.Filter{Cause: groups[1].Cause})))

		f.must(5)(q.Cancel(ctx, nil))
		f.awaitBacklog(worker.Backlog{Unacked: 1})
		assert.Less(t, f.StreamInfo(retries.Name()).State.Bytes, uint64(10<<10), "the parts go with their retry")
		_, err = q.Get(ctx, got.ID)
		assert.ErrorIs(t, err, operator.ErrRetryNotFound)
	})
}

func TestQueueOfAConsumerWithoutARetryStreamIsEmpty(t *testing.T) {
	t.Parallel()
	ctx, f := t.Context(), start(t, setup{})
	q := f.operate()
	assert.Empty(t, f.listRetries(nil))
	assert.Empty(t, f.heldKeys())
	for _, action := range []func(context.Context, *operator.Filter) (int, error){q.Count, q.RunNow, q.Cancel} {
		f.must(0)(action(ctx, nil))
		_, err := action(ctx, &operator.Filter{State: "waiting"})
		require.ErrorContains(t, err, `"waiting" is none of ["parked"`)
		_, err = action(ctx, &operator.Filter{Subject: "a..b"})
		require.ErrorIs(t, err, reprise.ErrInvalidSubject)
	}
	require.ErrorIs(t, q.PauseKey(ctx, "a"), operator.ErrNoKeys)

	natstest.SkipBelow(t, "2.12")
	f.publish("one")
	f.run(parking(), failOnceFor(day)).awaitResults(1)
	f.must(1)(q.Count(ctx, &operator.Filter{State: operator.Parked}))
	require.ErrorIs(t, q.CloseBreaker(ctx, "a"), operator.ErrNoKeys)
}

func TestOneTenantsRetriesAreListedWithFewRequests(t *testing.T) {
	t.Parallel()
	f := startKeyed(t, setup{})
	const all = 2000
	w := f.run(parking(), succeed)
	w.awaitPull()
	w.stop()
	for i := range uint64(all) {
		record := testkit.Record{Stream: "S", Consumer: "C", Sequence: i + 1, Subject: fmt.Sprint("s.t", i%40)}
		_, err := f.JS.PublishAsync(t.Context(), retries.Due(), record.Retry(), nil)
		require.NoError(t, err)
	}
	require.NoError(t, f.JS.WaitPublished(t.Context()))

	far, proxy := f.proxied()
	assert.Len(t, far.listRetries(&operator.Filter{Subject: "s.t7"}), 50)
	assert.Less(t, len(proxy.Frames()), all/2)
}

func TestRetriesOfTheFirstReleaseAreListedRunAndCancelled(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.12")
	ctx, u := t.Context(), upgrade(t, recordedRetries)
	q := u.operate()
	u.awaitRetries(&operator.Filter{State: operator.Ready}, 3)
	for _, r := range u.awaitRetries(nil, 4) {
		u.assertOriginal(recordedMsg{r.Subject, r.Header.String(), r.Data, r.StreamSeq, r.Published}, r.Stream, r.Consumer)
	}
	future := u.listRetries(&operator.Filter{State: operator.Parked})[0]
	assert.Equal(t, []operator.Attempt{{N: 3, Failed: future.LastFailed, Error: future.Error}}, future.History)

	u.must(1)(q.Cancel(ctx, &operator.Filter{Subject: "s.replay.large"}))
	u.must(1)(q.RunNow(ctx, nil))
	w := u.run(worker.Config{}, succeed)
	u.awaitIdle()
	assert.Equal(t, map[string]uint64{"s.past": 3, "s.poison": 2, "s.future": 4}, u.attemptsOf(w))
}

func TestUnreadableRetryIsReportedAndKept(t *testing.T) {
	t.Parallel()
	ctx, f := t.Context(), startKeyed(t, setup{})
	f.publish("one")
	w := f.run(parking(), failOnceFor(day))
	w.awaitResults(1)
	w.stop()
	stored, err := f.JS.Publish(ctx, retries.Due(), []byte(`{"format":"reprise.retry","version":2}`+"\n"), nil)
	require.NoError(t, err)

	n, err := f.operate().Cancel(ctx, nil)
	assert.Equal(t, 1, n)
	require.ErrorIs(t, err, operator.ErrUnknownVersion)
	require.ErrorContains(t, err, fmt.Sprint("retry ", stored.Sequence))
	f.awaitBacklog(worker.Backlog{Parked: 1})
}
