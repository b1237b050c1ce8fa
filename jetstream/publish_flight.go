package jetstream

import (
	"context"
	"time"

	"github.com/reprise-go/reprise/internal/clock"
	"github.com/reprise-go/reprise/internal/conn"
	"github.com/reprise-go/reprise/internal/wire"
)

// flight is one async publish on its way. Flights are reused; futures are not.
type flight struct {
	publisher *asyncPublisher
	pub       wire.Pub // The subject, and with retries a copy of the rest.
	retries   int
	handling  conn.Handling

	// The publisher's lock guards these.
	future       *PubFuture
	size         int
	turn         uint64 // Rises with each answer, so that startTimeout can see that it comes too late.
	id           uint64
	deadline     clock.Instant
	older, newer *flight
}

func (f *flight) keep(p *wire.Pub, retries int) {
	const small = 4 << 10
	data := f.pub.Data[:0]
	if cap(data) > max(small, 4*len(p.Data)) {
		data = nil
	}
	f.pub, f.retries = wire.Pub{Subject: p.Subject, Header: p.Header, Data: append(data, p.Data...)}, retries
}

// send queues the publish. Once it is queued, the ack can arrive and f can be reused for another
// publish at any moment.
func (f *flight) send(ctx context.Context, pub *wire.Pub) error {
	p, turn := f.publisher, f.turn
	id, err := p.client.engine().Ask(ctx, pub, f.handling, f)
	if err == nil {
		p.startTimeout(f, turn, id)
	}
	return err
}

// Answer implements conn.Waiter.
func (f *flight) Answer(reply *wire.Frame) {
	ack, err := f.publisher.client.pubAcks.parse(f.pub.Subject, reply.Data())
	if err != nil {
		f.retryOrFinish(err)
		return
	}
	f.publisher.finish(f, ack, nil)
}

// Fail implements conn.Waiter.
func (f *flight) Fail(err error) { f.retryOrFinish(publishError(f.pub.Subject, err)) }

func (f *flight) retryOrFinish(err error) {
	p := f.publisher
	if f.retries == 0 || !isRetryableRefusal(err) {
		p.finish(f, compactAck{}, err)
		return
	}
	p.mu.Lock()
	p.stopTimeout(f)
	p.mu.Unlock()
	f.retries--
	time.AfterFunc(p.client.publishRetryWait, func() {
		ctx, cancel := context.WithTimeout(context.Background(), p.client.timeout)
		defer cancel()
		if err := f.send(ctx, &f.pub); err != nil {
			f.Fail(err)
		}
	})
}
