package acking

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/ack"
)

func TestAckAllFinishesOnlyWhatHadArrived(t *testing.T) {
	withRig(t, Settings{}, time.Minute, func(t *testing.T, r *rig) {
		r.Update(&Limits{Leases: []time.Duration{time.Minute}, AckAll: true})
		earlier, acked, later := r.deliver(1), r.deliver(2), r.deliver(3)
		require.NoError(t, acked.Send(ack.Ack, 0, ""))
		assert.True(t, earlier.Finished())
		assert.False(t, later.Finished())

		time.Sleep(time.Minute) // The ack was lost.
		first, second := r.deliverAs(1, 2, time.Now()), r.deliverAs(2, 2, time.Now())
		assert.False(t, first.Finished())
		require.NoError(t, second.Send(ack.Ack, 0, ""))
		assert.True(t, first.Finished())
	})
}
