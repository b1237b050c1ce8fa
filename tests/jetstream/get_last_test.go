package jetstream_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/msg"
	"github.com/reprise-go/reprise/natstest"
)

func TestReadingByTimeAndTheLastOfSubjects(t *testing.T) {
	onOneAndThreeReplicas(t, "2.11", func(t *testing.T, d *deployment) {
		s, theirs, ctx := d.CreateStream(jetstream.StreamConfig{AllowDirect: true}), d.natsGo(), t.Context()
		for i, subject := range []string{"s.a", "s.b", "s.a", "s.c.x", "s.b", "s.c.y"} {
			require.NoError(t, errOf(theirs.Publish(ctx, subject, fmt.Append(nil, i+1))))
		}
		d.awaitReplicas(s)
		third, err := s.GetMsg(ctx, 3, nil)
		require.NoError(t, err)
		joined := func(msgs []*jetstream.StoredMsg, err error) string {
			t.Helper()
			require.NoError(t, err)
			return strings.Join(bodiesOf(msgs), "")
		}
		early, late := time.Date(1500, 1, 1, 0, 0, 0, 0, time.UTC), time.Date(20000, 1, 1, 0, 0, 0, 0, time.UTC)

		for at, want := range map[time.Time]string{third.Time: "3456", third.Time.Add(1): "456", early: "123456", late: ""} {
			assert.Equal(t, want, joined(s.GetBatch(ctx, 9, &jetstream.GetBatchOptions{FromTime: at})), "from %v", at)
		}
		assert.Equal(t, "5", joined(s.GetBatch(ctx, 9, &jetstream.GetBatchOptions{FromTime: third.Time, Subject: "s.b"})))

		all := []string{"s.>"}
		assert.Equal(t, "3456", joined(s.GetLastMsgs(ctx, all, nil)))
		assert.Equal(t, "346", joined(s.GetLastMsgs(ctx, []string{"s.c.*", "s.a", "s.c.x", "s.none"}, nil)))
		assert.Empty(t, joined(s.GetLastMsgs(ctx, []string{"s.none"}, nil)))
		for upTo, want := range map[uint64]string{1: "1", 4: "234", 6: "3456", 7: "3456"} {
			assert.Equal(t, want, joined(s.GetLastMsgs(ctx, all, &jetstream.GetLastMsgsOptions{UpTo: upTo})), "up to %d", upTo)
		}
		assert.Empty(t, joined(s.GetLastMsgs(ctx, []string{"s.none", "s.c.*"}, &jetstream.GetLastMsgsOptions{UpTo: 3})))
		for at, want := range map[time.Time]string{third.Time: "23", third.Time.Add(-1): "12", early: "", late: "3456"} {
			assert.Equal(t, want, joined(s.GetLastMsgs(ctx, all, &jetstream.GetLastMsgsOptions{UpToTime: at})), "up to %v", at)
		}

		assert.ErrorIs(t, errOf(s.GetBatch(ctx, 1, &jetstream.GetBatchOptions{From: 1, FromTime: early})), jetstream.ErrInvalidConfig)
		assert.ErrorIs(t, errOf(s.GetLastMsgs(ctx, all, &jetstream.GetLastMsgsOptions{UpTo: 1, UpToTime: late})), jetstream.ErrInvalidConfig)
		assert.ErrorIs(t, errOf(s.GetLastMsgs(ctx, nil, nil)), jetstream.ErrInvalidConfig)
		assert.ErrorIs(t, errOf(s.GetLastMsgs(ctx, []string{"s.a", ""}, nil)), reprise.ErrInvalidSubject)
	})
}

func TestTheLastOfTooManySubjectsIsAnError(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.11")
	f, ctx := start(t, nil), t.Context()
	s := f.CreateStream(jetstream.StreamConfig{AllowDirect: true})
	for i := range 1024 {
		require.NoError(t, errOf(f.JS.PublishAsync(ctx, fmt.Sprint("s.", i), nil, nil)))
	}
	require.NoError(t, f.JS.WaitPublished(ctx))
	msgs, err := s.GetLastMsgs(ctx, []string{"s.*"}, nil)
	require.NoError(t, err)
	assert.Len(t, msgs, 1024)
	f.store("s.more")
	assert.ErrorIs(t, errOf(s.GetLastMsgs(ctx, []string{"s.*"}, nil)), jetstream.ErrTooManySubjects)
}

func TestTheLastMessagesAreWholeThoughTheyAreReplacedBetweenRequests(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.11")
	f, ctx := start(t, nil), t.Context()
	f.CreateStream(jetstream.StreamConfig{AllowDirect: true, MaxMsgsPerSubject: 1, Storage: jetstream.MemoryStorage})
	const subjects = 7 // The first request brings five.
	for i := range subjects {
		f.storeMsg(&msg.Msg{Subject: fmt.Sprint("s.", i), Data: make([]byte, 900<<10)})
	}
	replaceLast := func(*trippedLink) { assert.NoError(t, errOf(f.JS.Publish(ctx, "s.6", []byte("new"), nil))) }

	s := streamThrough(t, f.Server.URL(), &tripwire{marker: "up_to_seq", act: replaceLast}, nil)
	msgs, err := s.GetLastMsgs(ctx, []string{"s.*"}, nil)
	require.NoError(t, err)
	require.Len(t, msgs, subjects)
	assert.Equal(t, "new", string(msgs[subjects-1].Data))

	s = streamThrough(t, f.Server.URL(), &tripwire{marker: "up_to_seq", act: replaceLast, times: 100}, nil)
	assert.ErrorIs(t, errOf(s.GetLastMsgs(ctx, []string{"s.*"}, nil)), jetstream.ErrListIncomplete)
}
