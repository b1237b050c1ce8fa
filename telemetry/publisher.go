package telemetry

import (
	"context"
	"maps"
	"slices"
	"sync"

	"go.opentelemetry.io/otel/attribute"
	semconv "go.opentelemetry.io/otel/semconv/v1.44.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/reprise-go/reprise/internal/conn"
	"github.com/reprise-go/reprise/jetstream"
)

// Publisher publishes as a [jetstream.Client] does, and adds tracing. Each publish gets a span that
// lasts until its ack, and the message carries the span's context in its header. It is safe for
// many goroutines.
type Publisher struct {
	t  *Telemetry
	js *jetstream.Client

	mu sync.Mutex
	// open has, for each unfinished async publish, a function that ends its span. Only the first
	// call has an effect.
	open map[*jetstream.PubFuture]func()
}

// Publisher returns a publisher on js.
func (t *Telemetry) Publisher(js *jetstream.Client) *Publisher {
	return &Publisher{t: t, js: js, open: make(map[*jetstream.PubFuture]func())}
}

// Publish is [jetstream.Client.Publish] with a span. It does not modify o.
func (p *Publisher) Publish(ctx context.Context, subject string, data []byte, o *jetstream.PublishOptions) (jetstream.PubAck, error) {
	ctx, op := p.t.beginPublish(ctx, p.js, 1, trace.WithAttributes(outgoingAttributes(subject, data, o)...))
	ack, err := p.js.Publish(conn.OnQueued(ctx, op.noteSent), subject, data, p.t.withTrace(ctx, o))
	op.end(ctx, ack, err)
	return ack, err
}

// PublishAtomic is [jetstream.Stream.PublishAtomic] with one span for the batch. Each message
// carries that span's context. It does not modify msgs.
func (p *Publisher) PublishAtomic(ctx context.Context, s *jetstream.Stream, msgs []jetstream.OutgoingMsg) (jetstream.PubAck, error) {
	ctx, op := p.t.beginPublish(ctx, s.Client(), len(msgs), trace.WithAttributes(semconv.MessagingBatchMessageCount(len(msgs))))
	msgs = slices.Clone(msgs)
	for i := range msgs {
		msgs[i].Options = p.t.withTrace(ctx, msgs[i].Options)
	}
	ack, err := s.PublishAtomic(conn.OnQueued(ctx, op.noteSent), msgs)
	op.end(ctx, ack, err)
	return ack, err
}

// PublishAsync is [jetstream.Client.PublishAsync] with a span, which ends just after the future
// completes. It does not modify o.
func (p *Publisher) PublishAsync(ctx context.Context, subject string, data []byte, o *jetstream.PublishOptions) (*jetstream.PubFuture, error) {
	ctx, op := p.t.beginPublish(ctx, p.js, 1, trace.WithAttributes(outgoingAttributes(subject, data, o)...))
	future, err := p.js.PublishAsync(ctx, subject, data, p.t.withTrace(ctx, o))
	if err != nil {
		op.end(ctx, jetstream.PubAck{}, err)
		return nil, err
	}
	op.noteSent()
	finish := sync.OnceFunc(func() {
		ack, err := future.Wait(context.WithoutCancel(ctx))
		op.end(ctx, ack, err)
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.open, future)
	})
	p.mu.Lock()
	defer p.mu.Unlock()
	p.open[future] = finish
	go finish() // Every future ends, and the client bounds how many are open.
	return future, nil
}

// WaitPublished is like [jetstream.Client.WaitPublished], but also waits for the spans of those
// messages to end. Call it before you shut down the tracer provider, so that no span is lost.
func (p *Publisher) WaitPublished(ctx context.Context) error {
	err := p.js.WaitPublished(ctx)
	p.mu.Lock()
	open := maps.Clone(p.open)
	p.mu.Unlock()
	for future, finish := range open {
		select {
		case <-future.Done():
			finish()
		default:
		}
	}
	return err
}

// withTrace returns a copy of the options, which may be nil, whose header carries the trace of ctx.
func (t *Telemetry) withTrace(ctx context.Context, given *jetstream.PublishOptions) *jetstream.PublishOptions {
	var o jetstream.PublishOptions
	if given != nil {
		o = *given
	}
	t.Inject(ctx, &o.Header)
	return &o
}

func outgoingAttributes(subject string, data []byte, o *jetstream.PublishOptions) []attribute.KeyValue {
	if o == nil {
		return contentAttributes(subject, "", data)
	}
	return contentAttributes(subject, o.ID, data)
}

// contentAttributes returns the attributes of a message that its publish span and its process spans
// share.
func contentAttributes(subject, id string, data []byte) []attribute.KeyValue {
	all := []attribute.KeyValue{keySubject.String(validUTF8(subject)), semconv.MessagingMessageBodySize(len(data))}
	if id != "" {
		all = append(all, semconv.MessagingMessageID(validUTF8(id)))
	}
	return all
}
