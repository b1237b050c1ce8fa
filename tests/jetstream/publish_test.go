package jetstream_test

import (
	"context"
	"errors"
	"math"
	"slices"
	"strings"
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

func (f *streamEnv) publish(subject string, o *jetstream.PublishOptions) (jetstream.PubAck, error) {
	return f.JS.Publish(f.T.Context(), subject, []byte("body"), o)
}

// publishes returns the frames that went to subjects with a prefix.
func (f *flow) publishes(prefix string) []testkit.Frame {
	return slices.DeleteFunc(f.proxy.Frames(), func(frame testkit.Frame) bool {
		return frame.Op == "SUB" || !strings.HasPrefix(frame.Subject, prefix)
	})
}

func TestPublishesAreThoseOfNatsZig(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.11")
	f := startFlow(t, nil, jetstream.ConsumerConfig{}, 0)
	f.CreateStream(jetstream.StreamConfig{Name: "T", Subjects: []string{"t.*"}, AllowMsgTTL: true})
	vectors := readFlowVectors(t).Publishes
	require.Len(t, vectors, 4)
	for _, v := range vectors {
		in, want := v.Input, v.Sent[0]
		require.NoError(t, errOf(f.JS.Publish(t.Context(), in.Subject, []byte(in.Data), &jetstream.PublishOptions{
			ID: in.MsgID, TTL: in.TTL, ExpectStream: in.Stream, ExpectLastID: in.LastID, ExpectLastSeq: in.LastSeq,
			ExpectLastSubjectSeq: in.LastSubjectSeq, ExpectLastSubject: in.LastSubject,
		})), v.ID)
		sent := f.publishes(want.Subject)
		got := sent[len(sent)-1]
		assert.Equal(t, want.Payload, got.Data)
		assert.True(t, strings.HasPrefix(got.Reply, "_INBOX."))
		// The same duration, in the unit that the server keeps.
		want.Headers = strings.Replace(want.Headers, "5000000000ns", "5s", 1)
		assert.ElementsMatch(t, strings.Split(want.Headers, "\r\n"), strings.Split(got.Header, "\r\n"), v.ID)
	}
}

func TestPublishWithAnIDAndExpectations(t *testing.T) {
	t.Parallel()
	f := start(t, nil)
	f.CreateStream(jetstream.StreamConfig{MaxMsgSize: 1000})
	f.CreateStream(jetstream.StreamConfig{Name: "T", Subjects: []string{"t"}})
	type options = jetstream.PublishOptions
	for i, step := range []struct {
		subject string
		o       *options
		ack     jetstream.PubAck
		err     error
	}{
		{"s.a", &options{ID: "one", ExpectLastSeq: new(uint64(0))}, jetstream.PubAck{Stream: "S", Sequence: 1}, nil},
		{"s.a", &options{ID: "one"}, jetstream.PubAck{Stream: "S", Sequence: 1, Duplicate: true}, nil},
		{"s.a", &options{ExpectStream: "T"}, jetstream.PubAck{}, jetstream.ErrWrongStream},
		{"s.a", &options{ExpectLastID: "two"}, jetstream.PubAck{}, jetstream.ErrWrongLastID},
		{"s.a", &options{ExpectLastSeq: new(uint64(0))}, jetstream.PubAck{}, jetstream.ErrWrongLastSeq},
		{"s.a", &options{ExpectLastSubjectSeq: new(uint64(0))}, jetstream.PubAck{}, jetstream.ErrWrongLastSeq},
		{"s.b", &options{ExpectLastSubjectSeq: new(uint64(0)), ExpectLastID: "one"}, jetstream.PubAck{Stream: "S", Sequence: 2}, nil},
		{"t", nil, jetstream.PubAck{Stream: "T", Sequence: 1}, nil},
		{"s.b", nil, jetstream.PubAck{Stream: "S", Sequence: 3}, nil},
		{"s.b", &options{ID: strings.Repeat("x", 1000)}, jetstream.PubAck{}, jetstream.ErrMsgTooLarge},
	} {
		got, err := f.publish(step.subject, step.o)
		assert.ErrorIs(t, err, step.err, i)
		assert.Equal(t, step.ack, got, i)
	}
}

func TestPublishRefusesBadInputAndLeavesTheHeaderAlone(t *testing.T) {
	t.Parallel()
	f := startFlow(t, nil, jetstream.ConsumerConfig{}, 0)
	for _, subject := range []string{"", "s.a b", "s.*", "s.a\r\nPING"} {
		assert.ErrorIs(t, errOf(f.publish(subject, nil)), reprise.ErrInvalidSubject, subject)
	}
	assert.ErrorIs(t, errOf(f.publish("s.a", &jetstream.PublishOptions{ID: "a\r\nNats-Rollup: all"})), msg.ErrInvalidHeader)
	for _, o := range []jetstream.PublishOptions{
		{TTL: -time.Second},
		{ExpectLastSubject: "s.b"},
		{Schedule: &jetstream.Schedule{Target: "s.b"}},
		{Schedule: &jetstream.Schedule{Target: "s.b", At: time.Date(2300, 1, 1, 0, 0, 0, 0, time.UTC)}},
		{Schedule: &jetstream.Schedule{Target: "s.b", Every: -1}},
		{Schedule: &jetstream.Schedule{Target: "s.b", At: time.Now(), Cron: "@hourly"}},
	} {
		assert.ErrorIs(t, errOf(f.publish("s.a", &o)), jetstream.ErrInvalidConfig, "%+v", o)
	}
	assert.ErrorIs(t, errOf(f.JS.PublishAsync(t.Context(), "s.a", make([]byte, 2<<20), nil)), reprise.ErrMaxPayload)
	assert.NoError(t, f.JS.WaitPublished(t.Context()))
	assert.Empty(t, f.publishes("s."))

	o := &jetstream.PublishOptions{ID: "new"}
	o.Header.Set("Nats-Msg-Id", "old")
	require.NoError(t, errOf(f.publish("s.a", o)))
	assert.Equal(t, "old", o.Header.Get("Nats-Msg-Id"))
	assert.Equal(t, []string{"new"}, fetchOne(t, f.c).Header().Values("Nats-Msg-Id"))
}

func TestTTLIsNeverRoundedDown(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.11")
	f := start(t, nil)
	s := f.CreateStream(jetstream.StreamConfig{AllowMsgTTL: true})
	ttls := map[time.Duration]string{
		time.Minute: "60s", time.Minute + 1: "61s", jetstream.NeverExpire: "never", math.MaxInt64: "3153600000s",
	}
	for ttl, want := range ttls {
		stored, err := f.publish("s.a", &jetstream.PublishOptions{TTL: ttl})
		require.NoError(t, err)
		m, err := s.GetMsg(t.Context(), stored.Sequence, nil)
		require.NoError(t, err)
		assert.Equal(t, want, m.Header.Get("Nats-TTL"))
	}
	longest, err := f.publish("s.a", &jetstream.PublishOptions{TTL: math.MaxInt64})
	require.NoError(t, err)

	began := time.Now()
	stored, err := f.publish("s.a", &jetstream.PublishOptions{TTL: 300 * time.Millisecond})
	require.NoError(t, err)
	testkit.Await(t, "the message to expire", func() bool {
		return errors.Is(errOf(s.GetMsg(t.Context(), stored.Sequence, nil)), jetstream.ErrMsgNotFound)
	})
	assert.GreaterOrEqual(t, time.Since(began), 300*time.Millisecond)
	assert.NoError(t, errOf(s.GetMsg(t.Context(), longest.Sequence, nil)), "the longest TTL does not wrap around")

	f.CreateStream(jetstream.StreamConfig{Name: "T", Subjects: []string{"t"}})
	assert.ErrorIs(t, errOf(f.publish("t", &jetstream.PublishOptions{TTL: time.Second})), jetstream.ErrMsgTTLDisabled)
}

func TestSchedules(t *testing.T) {
	t.Parallel()
	for name, row := range map[string]struct {
		since    string
		schedule jetstream.Schedule
		copies   int
	}{
		"at":    {"2.12", jetstream.Schedule{TTL: time.Hour}, 1},
		"every": {"2.14", jetstream.Schedule{Every: 700 * time.Millisecond}, 2},
		"cron":  {"2.14", jetstream.Schedule{Cron: "* * * * * *", TimeZone: "UTC"}, 2},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			natstest.SkipBelow(t, row.since)
			f := start(t, nil)
			f.CreateStream(jetstream.StreamConfig{AllowMsgSchedules: true, AllowMsgTTL: true})
			c := f.CreateConsumer(jetstream.ConsumerConfig{FilterSubject: "s.due"})
			if row.schedule.Target = "s.due"; name == "at" {
				row.schedule.At = time.Now().Add(700 * time.Millisecond).In(time.FixedZone("", 3600))
			}
			require.NoError(t, errOf(f.publish("s.timer", &jetstream.PublishOptions{Schedule: &row.schedule})))
			for _, m := range testkit.Fetch(t, c, row.copies) {
				assert.Equal(t, "body", string(m.Data()))
				assert.False(t, m.Metadata().Timestamp.Before(row.schedule.At))
			}
		})
	}
}

// waysToPublish each return the result of one publish.
var waysToPublish = map[string]func(*streamEnv, string, *jetstream.PublishOptions) (jetstream.PubAck, error){
	"Publish": (*streamEnv).publish,
	"PublishAsync": func(f *streamEnv, subject string, o *jetstream.PublishOptions) (jetstream.PubAck, error) {
		data := []byte("body")
		future, err := f.JS.PublishAsync(f.T.Context(), subject, data, o)
		if clear(data); err != nil {
			return jetstream.PubAck{}, err
		}
		return future.Wait(f.T.Context())
	},
}

func TestPublishIsRetriedWhileNoStreamAnswers(t *testing.T) {
	t.Parallel()
	for name, publish := range waysToPublish {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := startFlow(t, nil, jetstream.ConsumerConfig{}, 0)
			retrying := connectTo(t, f.proxy.URL(), nil, &jetstream.Config{RetryAsync: true})
			began := time.Now()
			assert.ErrorIs(t, errOf(publish(retrying, "nobody", nil)), jetstream.ErrNoStreamResponse)
			assert.GreaterOrEqual(t, time.Since(began), 500*time.Millisecond)
			assert.Len(t, f.publishes("nobody"), 3)
			assert.ErrorIs(t, errOf(publish(retrying, "once", &jetstream.PublishOptions{NoRetry: true})), jetstream.ErrNoStreamResponse)
			assert.Len(t, f.publishes("once"), 1)

			patient := connectTo(t, f.proxy.URL(), nil, &jetstream.Config{RetryAsync: true, PublishRetries: 1 << 20, PublishRetryWait: tick})
			published := meanwhile(t, func() error { return errOf(publish(patient, "late", nil)) })
			testkit.Await(t, "a second try", func() bool { return len(f.publishes("late")) > 1 })
			s := f.CreateStream(jetstream.StreamConfig{Name: "LATE", Subjects: []string{"late"}})
			require.NoError(t, published())
			stored, err := s.GetLastMsg(t.Context(), "late", nil)
			require.NoError(t, err)
			assert.Equal(t, "body", string(stored.Data))
			assert.Equal(t, []uint64{1}, storedSequences(t, s))
		})
	}
}

func TestPublishAsyncIsNotRetriedByDefault(t *testing.T) {
	t.Parallel()
	f := startFlow(t, nil, jetstream.ConsumerConfig{}, 0)
	require.ErrorIs(t, errOf(waysToPublish["PublishAsync"](f.streamEnv, "nobody", nil)), jetstream.ErrNoStreamResponse)
	assert.Len(t, f.publishes("nobody"), 1)
}

func TestPublishThatNoStreamAcks(t *testing.T) {
	t.Parallel()
	for name, publish := range waysToPublish {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := start(t, nil)
			sub, err := f.Conn.Subscribe("service", nil)
			require.NoError(t, err)
			require.NoError(t, f.Conn.Flush(t.Context()))
			for _, answer := range []string{"", "hello", `{"seq":1}`, "}"} {
				published := meanwhile(t, func() error { return errOf(publish(f, "service", nil)) })
				request, err := sub.Next(t.Context())
				require.NoError(t, err)
				require.NoError(t, f.Conn.Respond(t.Context(), request, []byte(answer)))
				assert.ErrorIs(t, published(), jetstream.ErrInvalidReply, answer)
			}

			hasty := connectTo(t, f.Server.URL(), nil, &jetstream.Config{Timeout: 50 * time.Millisecond})
			for range 2 {
				began := time.Now()
				assert.ErrorIs(t, errOf(publish(hasty, "service", nil)), context.DeadlineExceeded)
				assert.GreaterOrEqual(t, time.Since(began), 50*time.Millisecond)
			}
		})
	}
}
