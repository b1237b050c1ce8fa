package acking

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/ack"
)

// crowd has more retries wait than the server searches undisturbed.
func (r *rig) crowd(t *testing.T, delay time.Duration, confirmID uint64) {
	for seq := range uint64(scanAbortThreshold + 1) {
		ticket := r.deliver(seq + 1)
		a, now := ticket.newAck(ack.Nak, ack.Millis(delay), "")
		a.confirmID = confirmID
		require.NoError(t, ticket.queue(&a, now))
	}
}

// burstOfAcks returns the bodies that go out within a period of two acks.
func (r *rig) burstOfAcks(t *testing.T) []string {
	for range 2 {
		require.NoError(t, r.deliver(0).Send(ack.Ack, 0, ""))
	}
	return bodies(r.after(50 * ms))
}

func TestABurstOfAcksEndsWithOneNak(t *testing.T) {
	withRig(t, Settings{}, 10*time.Second, func(t *testing.T, r *rig) {
		time.Sleep(10 * ms)
		r.crowd(t, time.Minute, 0)
		assert.Len(t, r.burstOfAcks(t), 2+scanAbortThreshold+1, "its own NAKs are enough")
		assert.Equal(t, []string{"+ACK", "+ACK", delayed(time.Minute - 90*ms)}, r.burstOfAcks(t), "the due time stays")
		assert.Empty(t, r.after(time.Second), "nothing is repeated without acks")
	})
}

func TestNoNakIsRepeatedWhenThatCouldDoHarm(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		settings     Settings
		confirmID    uint64
		delay, lease time.Duration
	}{
		"its lease is over":    {delay: time.Hour, lease: time.Second},
		"it is nearly due":     {serverTimed, 0, 3 * time.Second, time.Minute},
		"it may be taken back": {Settings{}, 7, time.Hour, time.Minute},
		"we keep its time":     {delay: 30 * time.Second, lease: time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, c.settings, c.lease, func(t *testing.T, r *rig) {
				r.crowd(t, c.delay, c.confirmID)
				r.serverTimedUntil.raise(r.start.Add(time.Hour))
				require.Len(t, r.after(time.Second), scanAbortThreshold+1)
				assert.Equal(t, []string{"+ACK", "+ACK"}, r.burstOfAcks(t))
				r.pacer.Close(t.Context())
			})
		})
	}
}

func TestAcksAreNotHeldForRetriesThatWeTime(t *testing.T) {
	withRig(t, Settings{}, time.Minute, func(t *testing.T, r *rig) {
		r.crowd(t, time.Second, 0)
		require.NoError(t, r.deliver(0).Send(ack.Ack, 0, ""))
		assert.Equal(t, []string{"+ACK"}, bodies(r.take()))
		r.pacer.Close(t.Context())
	})
}
