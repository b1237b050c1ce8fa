package jetstream

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestLeaseOfADelivery(t *testing.T) {
	t.Parallel()
	assert.Equal(t, 30*time.Second, ConsumerConfig{}.Lease(1))
	assert.Equal(t, time.Minute, ConsumerConfig{AckWait: time.Minute}.Lease(9))
	assert.Zero(t, ConsumerConfig{AckPolicy: AckNone, AckWait: time.Minute}.Lease(1))

	backOff := ConsumerConfig{AckWait: time.Minute, BackOff: []time.Duration{1, 2, 4}}
	for delivery, want := range map[uint64]time.Duration{0: 1, 1: 1, 2: 2, 3: 4, 4: 4, math.MaxUint64: 4} {
		assert.Equal(t, want, backOff.Lease(delivery), "delivery %d", delivery)
	}
}
