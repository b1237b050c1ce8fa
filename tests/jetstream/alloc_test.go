package jetstream_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/msg"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

// This test runs alone, and over a stalled link, since the count is that of the whole process.
func TestAcksAndMetadataAllocateNothing(t *testing.T) {
	const runs = 500
	calls := map[string]func(*jetstream.Msg) error{
		"Ack": (*jetstream.Msg).Ack, "Nak": (*jetstream.Msg).Nak, "Term": (*jetstream.Msg).Term, "InProgress": (*jetstream.Msg).InProgress,
		"NakWithDelay":       func(m *jetstream.Msg) error { return m.NakWithDelay(time.Hour) },
		"NakWithDelayMillis": func(m *jetstream.Msg) error { return m.NakWithDelayMillis(1000) },
		"TermWithReason":     func(m *jetstream.Msg) error { return m.TermWithReason("no such customer") },
		"Metadata": func(m *jetstream.Msg) error {
			if m.Metadata().Stream != "S" || m.Header().Get("absent") != "" {
				return msg.ErrNotJetStream
			}
			return nil
		},
	}
	for _, conn := range []*reprise.Config{nil, unpaced} {
		n := len(calls) * (runs + 1)
		f := startFlow(t, conn, jetstream.ConsumerConfig{MaxAckPending: -1, BackOff: []time.Duration{time.Hour, 2 * time.Hour}, MaxDeliver: 3}, n)
		msgs := testkit.Fetch(t, f.c, n)
		f.proxy.Stall()
		for name, call := range calls {
			var failure error
			assert.Zero(t, testing.AllocsPerRun(runs, func() {
				if err := call(msgs[0]); err != nil {
					failure = err
				}
				msgs = msgs[1:]
			}), name)
			require.NoError(t, failure)
		}
		f.proxy.Refuse()
		f.proxy.Cut()
		_ = f.Conn.Close()
	}
}
