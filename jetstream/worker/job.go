package worker

import (
	"time"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/jetstream"
)

// job is a delivery that the worker holds.
type job struct {
	msg  *jetstream.Msg
	from *feeder
	// spare says that it was taken beyond the free slots, in the hope of fast handlers.
	spare bool
	lost  bool
}

// isLastDelivery reports whether the consumer's MaxDeliver allows no further one.
func (j job) isLastDelivery() bool {
	limit := j.from.consumer.CachedInfo().Config.MaxDeliver
	return limit > 0 && j.msg.Metadata().NumDelivered >= uint64(limit)
}

// handBack lets any worker have the message at once, unless the server would not deliver it again.
func (j job) handBack() bool {
	if j.isLastDelivery() {
		return false
	}
	_ = nak(j.msg, 0) // If this fails, the lease brings the message back.
	return true
}

// nak refuses to be stale: after the lease it would act on another worker's delivery.
func nak(m *jetstream.Msg, delay time.Duration) error {
	if lapsed(m) {
		return ack.ErrLeaseLost
	}
	return m.NakWithDelay(delay)
}

// lapsed notices a lease that ended unseen by the keeper, as when the process was suspended.
func lapsed(m *jetstream.Msg) bool {
	start, length := m.Lease()
	return time.Since(start) >= length
}
