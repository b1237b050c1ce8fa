package jstest_test

import (
	"errors"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/jstest"
	"github.com/reprise-go/reprise/msg"
)

func TestAMessageIsWhatItsDeliverySays(t *testing.T) {
	t.Parallel()
	d := jstest.Delivery{Subject: "a.b", Data: []byte("x"), Metadata: msg.Metadata{
		Stream: "S", Consumer: "C", Domain: "hub", StreamSeq: 7, ConsumerSeq: 8, NumDelivered: 3, NumPending: 2, Timestamp: time.Unix(1, 0),
	}}
	d.Header.Set("Key", "value")
	m, _ := jstest.NewMsg(d)
	seen := jstest.Delivery{Subject: m.Subject(), Header: m.Header(), Data: m.Data(), Metadata: m.Metadata()}
	assert.Equal(t, d, seen)

	m, _ = jstest.NewMsg(jstest.Delivery{})
	got := m.Metadata()
	assert.Equal(t, "test", m.Subject())
	assert.NotZero(t, got.Timestamp)
	assert.Equal(t, msg.Metadata{Stream: "TEST", Consumer: "test", StreamSeq: 1, ConsumerSeq: 1, NumDelivered: 1, Timestamp: got.Timestamp}, got)
}

func TestEachAckIsRecordedExactly(t *testing.T) {
	t.Parallel()
	type M = *jetstream.Msg
	for want, settle := range map[jstest.Ack]func(M) error{
		{Kind: ack.Ack}:                              M.Ack,
		{Kind: ack.Nak}:                              M.Nak,
		{Kind: ack.Term}:                             M.Term,
		{Kind: ack.Nak, Delay: time.Millisecond}:     func(m M) error { return m.NakWithDelay(1) },
		{Kind: ack.Nak, Delay: ack.MaxDelay}:         func(m M) error { return m.NakWithDelayMillis(math.MaxInt64) },
		{Kind: ack.Nak, Delay: time.Hour}:            func(m M) error { return m.NakWithDelayConfirmed(t.Context(), time.Hour) },
		{Kind: ack.Term, Reason: "no such customer"}: func(m M) error { return m.TermConfirmed(t.Context(), "no such customer") },
	} {
		m, r := jstest.NewMsg(jstest.Delivery{})
		require.NoError(t, m.InProgress())
		assert.Zero(t, r.Final())
		require.NoError(t, settle(m))
		assert.ErrorIs(t, m.Ack(), ack.ErrAlreadyAcked)
		assert.Equal(t, []jstest.Ack{{Kind: ack.Progress}, want}, r.Acks())
		assert.Equal(t, want, r.Final())
	}
}

func TestFailRefusesAcksUntilItIsLifted(t *testing.T) {
	t.Parallel()
	m, r := jstest.NewMsg(jstest.Delivery{})
	down := errors.New("down")
	r.Fail(down)
	assert.ErrorIs(t, m.Ack(), down)
	assert.ErrorIs(t, m.AckConfirmed(t.Context()), down)
	assert.Empty(t, r.Acks())
	r.Fail(nil)
	require.NoError(t, m.Ack())
	assert.Equal(t, ack.Ack, r.Final().Kind)
}
