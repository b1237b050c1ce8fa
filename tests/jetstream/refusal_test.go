package jetstream_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/msg"
	"github.com/reprise-go/reprise/natstest"
)

// A 2.10 server stops looking for a field at the first place where its name occurs.
func TestAHeaderCannotHideThePublishOptions(t *testing.T) {
	t.Parallel()
	f := start(t, nil)
	f.CreateStream(jetstream.StreamConfig{})
	var h msg.Header
	h.Set("Original-Nats-Msg-Id", "1")
	h.Set("Note", "Nats-Expected-Stream, Nats-Expected-Last-Subject-Sequence")

	for _, duplicate := range []bool{false, true} {
		ack, err := f.JS.Publish(t.Context(), "s.a", nil, &jetstream.PublishOptions{Header: h, ID: "one"})
		require.NoError(t, err)
		assert.Equal(t, duplicate, ack.Duplicate)
	}
	_, err := f.JS.Publish(t.Context(), "s.a", nil, &jetstream.PublishOptions{Header: h, ExpectStream: "OTHER"})
	assert.ErrorIs(t, err, jetstream.ErrWrongStream)
	_, err = f.JS.Publish(t.Context(), "s.a", nil, &jetstream.PublishOptions{Header: h, ExpectLastSubjectSeq: new(uint64)})
	assert.ErrorIs(t, err, jetstream.ErrWrongLastSeq)
}

// A 2.10 cluster notes an id before it decides on the message, and keeps it after a refusal.
func TestARefusedMessageIsNotAckedAsItsOwnDuplicate(t *testing.T) {
	t.Parallel()
	f := connectTo(t, natstest.StartCluster(t, nil).URL(), nil, nil)
	f.CreateStream(jetstream.StreamConfig{Replicas: 3, MaxMsgs: 1, Discard: jetstream.DiscardNew})
	f.store("s.a")
	for range 2 {
		ack, err := f.JS.Publish(t.Context(), "s.b", nil, &jetstream.PublishOptions{ID: "b"})
		assert.ErrorAs(t, err, new(*jetstream.APIError), "acked as %+v", ack)
	}
}

func TestPublishTriesAgainAfterAPassingRefusal(t *testing.T) {
	t.Parallel()
	const stored = `{"stream":"S","seq":7}`
	server := natstest.Start(t, &natstest.Config{NoJetStream: true})
	for name, c := range map[string]struct {
		answer string
		want   error
	}{
		"in-flight":      {`{"error":{"code":409,"err_code":10158},"stream":"S","seq":0}`, jetstream.ErrDuplicateInFlight},
		"in-flight-2.10": {`{"stream":"S","seq":0,"duplicate": true}`, jetstream.ErrDuplicateInFlight},
		"overloaded":     {`{"error":{"code":429,"err_code":10167},"stream":"S","seq":0}`, jetstream.ErrTooManyRequests},
		"leaderless":     {`{"error":{"code":503,"description":"raft: not leader"},"stream":"S","seq":0}`, jetstream.ErrUnavailable},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, f := t.Context(), connectTo(t, server.URL(), nil, &jetstream.Config{RetryAsync: true, PublishRetryWait: time.Millisecond})
			sub, err := f.Conn.Subscribe(name, nil)
			require.NoError(t, err)
			answered := meanwhile(t, func() error {
				for _, answer := range []string{c.answer, c.answer, stored, c.answer, stored} {
					m, err := sub.Next(ctx)
					if err == nil {
						err = f.Conn.Publish(ctx, m.Reply, []byte(answer))
					}
					if err != nil {
						return err
					}
				}
				return nil
			})

			_, err = f.JS.Publish(ctx, name, nil, &jetstream.PublishOptions{NoRetry: true})
			require.ErrorIs(t, err, c.want)
			ack, err := f.JS.Publish(ctx, name, nil, nil)
			require.NoError(t, err)
			assert.EqualValues(t, 7, ack.Sequence)
			_, err = f.JS.PublishAsync(ctx, name, nil, nil)
			require.NoError(t, err)
			require.NoError(t, f.JS.WaitPublished(ctx))
			require.NoError(t, answered())
		})
	}
}

func TestAHeaderAboveTheServersLimitIsTooLarge(t *testing.T) {
	t.Parallel()
	f := start(t, nil)
	f.CreateStream(jetstream.StreamConfig{})
	var h msg.Header
	h.Set("K", strings.Repeat("v", 64<<10))
	_, err := f.JS.Publish(t.Context(), "s.a", nil, &jetstream.PublishOptions{Header: h})
	assert.ErrorIs(t, err, jetstream.ErrMsgTooLarge)
}
