package jetstream_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/msg"
	"github.com/reprise-go/reprise/natstest"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

func TestGetMessages(t *testing.T) {
	t.Parallel()
	for _, direct := range []bool{false, true} {
		t.Run(fmt.Sprint("direct ", direct), func(t *testing.T) {
			t.Parallel()
			f, ctx, began := start(t, nil), t.Context(), time.Now()
			s := f.CreateStream(jetstream.StreamConfig{AllowDirect: direct})
			f.store("s.a", "s.b", "s.a", "s.c")

			found := func(m *jetstream.StoredMsg, err error) string {
				require.NoError(t, err)
				assert.Empty(t, m.Header.String())
				assert.WithinRange(t, m.Time, began.Add(-time.Second), time.Now().Add(time.Second))
				return fmt.Sprintf("%d %s %s", m.Sequence, m.Subject, m.Data)
			}
			assert.Equal(t, "2 s.b 2", found(s.GetMsg(ctx, 2, nil)))
			assert.Equal(t, "3 s.a 3", found(s.GetLastMsg(ctx, "s.a", nil)))
			assert.Equal(t, "4 s.c 4", found(s.GetLastMsg(ctx, "s.*", nil)))
			assert.Equal(t, "1 s.a 1", found(s.GetNextMsg(ctx, "s.a", 0, nil)))
			assert.Equal(t, "3 s.a 3", found(s.GetNextMsg(ctx, "s.a", 2, nil)))
			assert.Equal(t, "3 s.a 3", found(s.GetNextMsg(ctx, "s.>", 3, nil)))

			f.storeMsg(&msg.Msg{Subject: "s.empty"})
			assert.Equal(t, "5 s.empty ", found(s.GetMsg(ctx, 5, nil)))

			// A republished message carries the very keys in which a direct get answers.
			tricky := &msg.Msg{Subject: "s.tricky", Data: []byte("x")}
			tricky.Header.Add("Nats-Stream", "OTHER")
			tricky.Header.Add("Nats-Subject", "other")
			tricky.Header.Add("Nats-Sequence", "77")
			tricky.Header.Add("Status", "404")
			f.storeMsg(tricky)
			m, err := s.GetLastMsg(ctx, "s.tricky", nil)
			require.NoError(t, err)
			assert.Equal(t, "s.tricky", m.Subject)
			assert.EqualValues(t, 6, m.Sequence)
			assert.Equal(t, tricky.Header.String(), m.Header.String())

			assert.ErrorIs(t, errOf(s.GetMsg(ctx, 0, nil)), jetstream.ErrMsgNotFound)
			assert.ErrorIs(t, errOf(s.GetMsg(ctx, 7, nil)), jetstream.ErrMsgNotFound)
			assert.ErrorIs(t, errOf(s.GetLastMsg(ctx, "s.none", nil)), jetstream.ErrMsgNotFound)
			assert.ErrorIs(t, errOf(s.GetNextMsg(ctx, "s.a", 4, nil)), jetstream.ErrMsgNotFound)

			require.NoError(t, f.JS.DeleteStream(ctx, "S"))
			assert.ErrorIs(t, errOf(s.GetMsg(ctx, 1, nil)), jetstream.ErrStreamNotFound)
		})
	}
}

func TestMessageRequestsOnTheWire(t *testing.T) {
	t.Parallel()
	proxy := testkit.NewProxy(t, natstest.Start(t, nil).Addr())
	f, ctx := connectTo(t, proxy.URL(), nil, nil), t.Context()
	s := f.CreateStream(jetstream.StreamConfig{AllowDirect: true})
	f.storeN("s.a", 3)

	sentBy := func(err error) string {
		require.NoError(t, err)
		frames := proxy.Frames()
		return frames[len(frames)-1].Subject + " " + frames[len(frames)-1].Data
	}
	leader := &jetstream.GetOptions{Leader: true}
	assert.Equal(t, `$JS.API.DIRECT.GET.S {"seq":1}`, sentBy(errOf(s.GetMsg(ctx, 1, nil))))
	assert.Equal(t, `$JS.API.DIRECT.GET.S.s.a `, sentBy(errOf(s.GetLastMsg(ctx, "s.a", nil))))
	assert.Equal(t, `$JS.API.STREAM.MSG.GET.S {"seq":1}`, sentBy(errOf(s.GetMsg(ctx, 1, leader))))
	assert.Equal(t, `$JS.API.STREAM.MSG.GET.S {"last_by_subj":"s.>"}`, sentBy(errOf(s.GetLastMsg(ctx, "s.>", leader))))
	assert.Equal(t, `$JS.API.STREAM.MSG.DELETE.S {"seq":1,"no_erase":true}`, sentBy(s.DeleteMsg(ctx, 1)))
	assert.Equal(t, `$JS.API.STREAM.MSG.DELETE.S {"seq":2}`, sentBy(s.EraseMsg(ctx, 2)))

	// The handle still takes the stream to allow direct gets.
	_, err := f.JS.UpdateStream(ctx, jetstream.StreamConfig{Name: "S", Subjects: []string{"s.>"}})
	require.NoError(t, err)
	assert.Equal(t, `$JS.API.STREAM.MSG.GET.S {"seq":3}`, sentBy(errOf(s.GetMsg(ctx, 3, nil))))
}
