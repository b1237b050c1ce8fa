package telemetry

import (
	"context"
	"maps"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.44.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/reprise-go/reprise/jetstream"
)

const publish = "publish"

// Publisher publishes as a [jetstream.Client] does, with a span for each message that
// lasts until its ack and travels on in its header. It is safe for many goroutines.
type Publisher struct {
	t  *Telemetry
	js *jetstream.Client

	mu sync.Mutex
	// open holds what ends the span of each async publish, once.
	open map[*jetstream.PubFuture]func()
}

// Publisher returns a publisher on js.
func (t *Telemetry) Publisher(js *jetstream.Client) *Publisher {
	return &Publisher{t: t, js: js, open: make(map[*jetstream.PubFuture]func())}
}

// Publish is [jetstream.Client.Publish] with a span. It leaves o as it is.
func (p *Publisher) Publish(ctx context.Context, subject string, data []byte, o *jetstream.PublishOptions) (jetstream.PubAck, error) {
	ctx, o, end := p.begin(ctx, subject, data, o)
	ack, err := p.js.Publish(ctx, subject, data, o)
	end(ack, err)
	return ack, err
}

// PublishAsync is [jetstream.Client.PublishAsync] with a span, which ends just after
// the future does. It leaves o as it is.
func (p *Publisher) PublishAsync(ctx context.Context, subject string, data []byte, o *jetstream.PublishOptions) (*jetstream.PubFuture, error) {
	ctx, o, end := p.begin(ctx, subject, data, o)
	future, err := p.js.PublishAsync(ctx, subject, data, o)
	if err != nil {
		end(jetstream.PubAck{}, err)
		return nil, err
	}
	finish := sync.OnceFunc(func() {
		end(future.Wait(context.WithoutCancel(ctx)))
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

// WaitPublished is [jetstream.Client.WaitPublished] that also waits for the spans of
// those messages to end, so that a provider's shutdown misses none.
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

// begin starts a span, and returns the options that carry it and the function that ends it.
func (p *Publisher) begin(ctx context.Context, subject string, data []byte, given *jetstream.PublishOptions) (
	context.Context, *jetstream.PublishOptions, func(jetstream.PubAck, error),
) {
	var o jetstream.PublishOptions
	if given != nil {
		o = *given
	}
	common := []attribute.KeyValue{system, semconv.MessagingOperationName(publish), semconv.MessagingOperationTypeSend}
	began := time.Now()
	ctx, span := p.t.tracer.Start(ctx, publish, trace.WithSpanKind(trace.SpanKindProducer),
		trace.WithAttributes(common...), trace.WithAttributes(contentAttributes(subject, o.ID, data)...))
	p.t.Inject(ctx, &o.Header)

	return ctx, &o, func(ack jetstream.PubAck, err error) {
		if err != nil {
			common = append(common, fail(span, err))
		} else {
			// Subjects often hold IDs, so the stream is the destination. Only the ack names it.
			stream := semconv.MessagingDestinationName(ack.Stream)
			common = append(common, stream)
			span.SetName(publish + " " + ack.Stream)
			span.SetAttributes(stream, keySequence.Int64(int64(ack.Sequence)))
		}
		set := metric.WithAttributes(common...)
		p.t.sent.Inst().Add(ctx, 1, set)
		p.t.publishTime.Inst().Record(ctx, time.Since(began).Seconds(), set)
		span.End()
	}
}

// contentAttributes are what a publish and an attempt both know of their message.
func contentAttributes(subject, id string, data []byte) []attribute.KeyValue {
	all := []attribute.KeyValue{keySubject.String(valid(subject)), semconv.MessagingMessageBodySize(len(data))}
	if id != "" {
		all = append(all, semconv.MessagingMessageID(valid(id)))
	}
	return all
}
