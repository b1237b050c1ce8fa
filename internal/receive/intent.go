package receive

import (
	"sync/atomic"
	"time"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/msg"
)

// Intent records the final ack of a message in place of sending it, for an owner that must carry the
// ack out itself. The zero value has recorded no ack. It is safe for many goroutines.
type Intent struct{ final atomic.Pointer[FinalAck] }

// FinalAck is the final ack that an Intent has recorded.
type FinalAck struct {
	Kind   ack.Kind
	Delay  time.Duration
	Reason string
}

var sealed = new(FinalAck)

// Seal makes all later acks fail. It returns the final ack that was recorded, or nil if there is none.
func (i *Intent) Seal() *FinalAck {
	if i.final.CompareAndSwap(nil, sealed) || i.final.Load() == sealed {
		return nil
	}
	return i.final.Load()
}

// take records the first final ack. Until then it accepts a progress ack and does nothing, since the
// owner renews the lease.
func (i *Intent) take(kind ack.Kind, delayMs int64, reason string) error {
	if kind.Final() && i.final.CompareAndSwap(nil, &FinalAck{kind, ack.Clamp(delayMs), reason}) || i.final.Load() == nil {
		return nil
	}
	return ack.ErrAlreadyAcked
}

// WithIntent is like With, but the acks of the returned delivery are recorded in the returned Intent
// and not sent.
func (d *Delivery) WithIntent(content *msg.Msg, metadata msg.Metadata) (*Delivery, *Intent) {
	all := new(struct { // One allocation.
		Delivery
		view   view
		intent Intent
	})
	all.view = view{original: d.original(), header: content.Header, metadata: metadata, intent: &all.intent}
	all.subject, all.data, all.Delivery.view = content.Subject, content.Data, &all.view
	return &all.Delivery, &all.intent
}

// intent returns the Intent that records the delivery's acks, or nil if they are sent to the consumer.
func (d *Delivery) intent() *Intent {
	if d.view == nil {
		return nil
	}
	return d.view.intent
}
