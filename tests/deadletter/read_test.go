package deadletter_test

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/jetstream/deadletter"
	"github.com/reprise-go/reprise/msg"
)

func TestFiltersSelectTheSameForListCountAndPurge(t *testing.T) {
	t.Parallel()
	ctx, f := t.Context(), start(t)
	f.kill(&msg.Msg{Subject: "s.eu.new", Data: []byte("1")}, deadletter.Failure{Err: errors.New("status 503")})
	f.kill(&msg.Msg{Subject: "s.us.new", Data: []byte("2")}, deadletter.Failure{Err: errors.New("status 400")})
	f.kill(&msg.Msg{Subject: "s.eu", Data: []byte("3")}, deadletter.Failure{Err: errors.New("status 503")})
	require.NoError(t, f.q.Put(ctx, f.next(f.consumer("D")), failed))
	all := f.list(nil)

	for filter, want := range map[deadletter.Filter][]string{
		{}:                                     {"1", "2", "3", "1"},
		{Consumer: "C"}:                        {"1", "2", "3"},
		{Consumer: "none"}:                     nil,
		{Subject: "s.eu"}:                      {"3"},
		{Subject: "s.eu.>"}:                    {"1", "1"},
		{Subject: "s.*"}:                       {"3"},
		{Subject: "s.*.new", Consumer: "C"}:    {"1", "2"},
		{ErrorContains: "503"}:                 {"1", "3"},
		{Cause: "status 400"}:                  {"2"},
		{StreamSeq: 1}:                         {"1", "1"},
		{Since: all[2].Stored}:                 {"3", "1"},
		{Until: all[2].Stored}:                 {"1", "2"},
		{MinID: all[1].ID, MaxID: all[2].ID}:   {"2", "3"},
		{MinID: all[3].ID + 1, Subject: "s.>"}: nil,
	} {
		assert.Equal(t, want, bodies(f.list(&filter)), "%+v", filter)
		n, err := f.q.Count(ctx, &filter)
		require.NoError(t, err)
		assert.Equal(t, len(want), n, "%+v", filter)
	}

	_, err := f.q.Purge(ctx, &deadletter.Filter{Consumer: "*"})
	assert.ErrorIs(t, err, reprise.ErrInvalidName)
	_, err = f.q.Purge(ctx, &deadletter.Filter{Subject: "s..a"})
	assert.ErrorIs(t, err, reprise.ErrInvalidSubject)

	n, err := f.q.Purge(ctx, &deadletter.Filter{ErrorContains: "503"})
	require.NoError(t, err)
	assert.Equal(t, 2, n)
	assert.Equal(t, []string{"2", "1"}, bodies(f.list(nil)))
	n, err = f.q.Purge(ctx, nil)
	require.NoError(t, err)
	assert.Equal(t, 2, n)
	assert.Empty(t, f.list(nil))
}

func TestGetAndDelete(t *testing.T) {
	t.Parallel()
	ctx, f := t.Context(), start(t)
	assert.Empty(t, f.list(nil))
	f.killN(3)
	second := f.list(nil)[1]

	got, err := f.q.Get(ctx, second.ID)
	require.NoError(t, err)
	assert.Equal(t, second, got)
	require.NoError(t, f.q.Delete(ctx, second.ID))
	for _, id := range []uint64{0, second.ID, 99} {
		_, err = f.q.Get(ctx, id)
		assert.ErrorIs(t, err, deadletter.ErrLetterNotFound)
		assert.ErrorIs(t, f.q.Delete(ctx, id), deadletter.ErrLetterNotFound)
	}
	assert.Equal(t, []string{"1", "3"}, bodies(f.list(nil)))
}

func TestListEndsWithItsContextOrItsLoop(t *testing.T) {
	t.Parallel()
	f := start(t)
	f.killN(3)
	for _, err := range f.q.List(t.Context(), nil) {
		require.NoError(t, err)
		break
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var errs []error
	for _, err := range f.q.List(ctx, nil) {
		errs = append(errs, err)
		cancel()
	}
	require.Len(t, errs, 2)
	assert.NoError(t, errs[0])
	assert.ErrorIs(t, errs[1], context.Canceled)
}

func TestALetterOfALaterVersionIsReportedAndKept(t *testing.T) {
	t.Parallel()
	ctx, f := t.Context(), start(t)
	f.retryStream(retries)
	f.publish(&msg.Msg{
		Subject: letterPrefix + "letter.C.9.0",
		Data:    []byte(`{"format":"reprise.letter","version":2}` + "\n"),
	})
	f.killN(1)

	var errs []error
	for _, err := range f.q.List(ctx, nil) {
		errs = append(errs, err)
	}
	require.Len(t, errs, 2)
	assert.ErrorIs(t, errs[0], deadletter.ErrUnknownVersion)
	assert.ErrorContains(t, errs[0], "letter 1")
	assert.NoError(t, errs[1])

	n, err := f.q.Replay(ctx, nil, nil)
	assert.ErrorIs(t, err, deadletter.ErrUnknownVersion)
	assert.Equal(t, 1, n, "it holds up no other letter")
	_, err = f.q.Purge(ctx, &deadletter.Filter{Subject: ">"})
	assert.ErrorIs(t, err, deadletter.ErrUnknownVersion)
	assert.Equal(t, 1, f.Messages(f.q.Name()))

	require.NoError(t, f.q.Delete(ctx, 1))
	assert.Zero(t, f.Messages(f.q.Name()))
}
