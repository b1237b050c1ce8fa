package jetstream_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/msg"
)

// bridged is a bridge with the publisher behind it.
type bridged struct {
	*jetstream.Bridge
	t *testing.T

	mu      sync.Mutex
	bodies  []string
	refusal error
}

func newBridged(t *testing.T, cfg *jetstream.BridgeConfig) *bridged {
	t.Helper()
	b := &bridged{t: t}
	var err error
	b.Bridge, err = jetstream.NewBridge(b, cfg)
	require.NoError(t, err)
	return b
}

func (b *bridged) Publish(_ string, data []byte) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.refusal == nil {
		b.bodies = append(b.bodies, string(data))
	}
	return b.refusal
}

func (b *bridged) sent() []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.bodies
}

func (b *bridged) delivery(n int) *jetstream.Msg {
	b.t.Helper()
	m, err := b.Wrap("s.a", fmt.Sprintf("$JS.ACK.S.C.%d.7.9.1000.0", n), nil, nil)
	require.NoError(b.t, err)
	return m
}

func TestBridgeWrapsOnlyDeliveries(t *testing.T) {
	t.Parallel()
	_, err := jetstream.NewBridge(nil, nil)
	assert.ErrorIs(t, err, jetstream.ErrInvalidConfig)

	b := newBridged(t, nil)
	for reply, want := range map[string]error{
		"":                            jetstream.ErrNoAckSubject,
		"_INBOX.request":              msg.ErrNotJetStream,
		"$JS.ACK.S x.C.1.7.9.1000.0":  reprise.ErrInvalidSubject,
		"$JS.ACK.S.C.1.7.9.1000.0":    nil,
		"$JS.ACK._.h.S.C.1.7.9.100.0": nil,
	} {
		_, err := b.Wrap("s.a", reply, nil, nil)
		assert.ErrorIs(t, err, want, reply)
	}
}

func TestBridgeKeepsEveryFieldThatCanArrive(t *testing.T) {
	t.Parallel()
	m, err := newBridged(t, nil).Wrap("s.a", "$JS.ACK.S.C.1.7.9.1000.0", map[string][]string{
		"Tag": {"b", "a"}, "Größe": {"1"}, "Forged": {"x\r\nNats-Rollup: all"}, "A:B": {"x"}, "": {"x"},
	}, nil)
	require.NoError(t, err)
	assert.Equal(t, "NATS/1.0\r\nGröße: 1\r\nTag: b\r\nTag: a\r\n\r\n", m.Header().String())
}

func TestBridgeLetsOneFinalAckThrough(t *testing.T) {
	t.Parallel()
	b := newBridged(t, &jetstream.BridgeConfig{NakPacing: -1})
	m := b.delivery(1)
	b.refusal = errors.New("down")
	require.ErrorIs(t, m.Ack(), b.refusal)
	b.refusal = nil

	var wins atomic.Int32
	var racers sync.WaitGroup
	for _, final := range []func() error{m.Ack, m.Nak, m.Term, func() error { return m.NakWithDelay(time.Second) }} {
		racers.Go(func() {
			if final() == nil {
				wins.Add(1)
			}
		})
	}
	racers.Wait()
	assert.ErrorIs(t, m.InProgress(), ack.ErrAlreadyAcked)
	assert.EqualValues(t, 1, wins.Load())
	assert.Len(t, b.sent(), 1)
}

func TestBridgePacesAndCompensates(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		b := newBridged(t, &jetstream.BridgeConfig{Consumer: jetstream.ConsumerConfig{BackOff: []time.Duration{time.Second, 3 * time.Second}}})
		time.Sleep(10 * time.Millisecond)
		require.NoError(t, b.delivery(1).NakWithDelay(500*time.Millisecond))
		require.NoError(t, b.delivery(2).Settle(ack.Schedule{time.Hour, 500 * time.Millisecond}, errors.New("failed")))
		assert.Empty(t, b.sent())
		time.Sleep(41 * time.Millisecond)
		assert.Equal(t, []string{`-NAK {"delay": 460000000}`, `-NAK {"delay": -1540000000}`}, b.sent())
	})
}

func TestBridgeReportsHeldAcksAndCloses(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		b := newBridged(t, nil)
		b.refusal = errors.New("down")
		require.NoError(t, b.delivery(1).NakWithDelay(time.Second))
		assert.ErrorIs(t, b.Flush(), b.refusal)
		b.refusal = nil

		require.NoError(t, b.delivery(1).NakWithDelay(time.Second))
		require.NoError(t, b.Close())
		assert.ErrorIs(t, b.delivery(1).Ack(), reprise.ErrClosed)
		assert.ErrorIs(t, b.delivery(1).NakWithDelay(time.Second), reprise.ErrClosed)
		assert.Equal(t, []string{`-NAK {"delay": 1000000000}`}, b.sent())
	})
}

func TestBridgeGivesUpAConfirmationThatNeverComes(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		assert.ErrorIs(t, newBridged(t, nil).delivery(1).AckConfirmed(t.Context()), jetstream.ErrInvalidConfig)

		m := newBridged(t, &jetstream.BridgeConfig{Request: func(ctx context.Context, _ string, _ []byte) error {
			<-ctx.Done()
			return ctx.Err()
		}}).delivery(1)
		assert.ErrorIs(t, m.AckConfirmed(t.Context()), context.DeadlineExceeded)
		assert.ErrorIs(t, m.InProgress(), ack.ErrAlreadyAcked)
		assert.NoError(t, m.Ack())
	})
}
