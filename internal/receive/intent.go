package receive

import (
	"sync/atomic"
	"time"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/msg"
)

// Intent takes the acks of a message in place of its consumer, for an owner that must carry
// them out itself. The zero value has none yet. It is safe for many goroutines.
type Intent struct{ final atomic.Pointer[FinalAck] }

// FinalAck is what the holder of a message has asked for.
type FinalAck struct {
	Kind   ack.Kind
	Delay  time.Duration
	Reason string
}

var sealed = new(FinalAck)

// Seal refuses all later acks. It returns the final one, or nil if there has been none.
func (i *Intent) Seal() *FinalAck {
	if i.final.CompareAndSwap(nil, sealed) || i.final.Load() == sealed {
		return nil
	}
	return i.final.Load()
}

// take accepts a progress ack and does nothing, since the owner keeps the lease.
func (i *Intent) take(kind ack.Kind, delayMs int64, reason string) error {
	if kind.Final() && i.final.CompareAndSwap(nil, &FinalAck{kind, ack.Clamp(delayMs), reason}) || i.final.Load() == nil {
		return nil
	}
	return ack.ErrAlreadyAcked
}

// WithIntent is With for a message whose acks go to the intent that it returns.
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

// intent returns nil if the acks go to the consumer.
func (d *Delivery) intent() *Intent {
	if d.view == nil {
		return nil
	}
	return d.view.intent
}
