package pace

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func (r *rig) countedNak(t *testing.T, w *Waiting, nak Held, delay, lease time.Duration) {
	t.Helper()
	now := r.clock.Now()
	nak.Due, nak.Latest = now.Add(delay), now.Add(lease)
	require.True(t, r.HoldNak(&nak, now))
	w.AddHeld(&nak, now)
}

// burstOfAcks returns the bodies of the next burst, which has an ack for a crowded consumer.
func (r *rig) burstOfAcks(t *testing.T, w *Waiting) (bodies []string) {
	t.Helper()
	require.True(t, r.ack("acked", time.Minute, 10))
	r.EndWithNak(w)
	r.EndWithNak(w)
	for _, s := range r.after(50 * ms) {
		bodies = append(bodies, s.Subject+" "+s.Body)
	}
	return bodies
}

func TestABurstOfAcksEndsWithOneNak(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r, w := newRig(50*ms), new(Waiting)
		time.Sleep(10 * ms)
		r.countedNak(t, w, Held{Subject: "long"}, 10*time.Second, time.Minute)
		assert.Equal(t, []string{"acked +ACK", `long -NAK {"delay": 9960000000}`}, r.burstOfAcks(t, w), "its own NAK is enough")
		assert.Equal(t, []string{"acked +ACK", `long -NAK {"delay": 9910000000}`}, r.burstOfAcks(t, w), "the due time stays")

		require.True(t, r.ack("acked", time.Minute, 10))
		assert.Len(t, r.after(50*ms), 1, "nothing is repeated unasked")
	})
}

func TestNoNakIsRepeatedWhenAnotherMayHaveTheMessage(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		nak          Held
		delay, lease time.Duration
	}{
		"its lease is over":    {delay: time.Hour, lease: time.Second},
		"it is nearly due":     {delay: 3 * time.Second, lease: time.Minute},
		"it may be taken back": {Held{ConfirmID: 7}, time.Hour, time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) {
				r, w := newRig(50*ms), new(Waiting)
				r.countedNak(t, w, c.nak, c.delay, c.lease)
				require.Len(t, r.after(time.Second), 1)
				assert.Equal(t, []string{"acked +ACK"}, r.burstOfAcks(t, w))
			})
		})
	}
}
