package telemetry

import (
	"context"
	"fmt"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.44.0"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/deadletter"
	"github.com/reprise-go/reprise/jetstream/worker"
)

// readTime bounds what one gauge may add to a collection while the server is away.
const readTime = 2 * time.Second

// ObserveBacklog reports a consumer's undelivered, unacked and parked messages, until
// the result is unregistered. Each collection asks the server. One that gets no answer
// has no value for the gauge, and the error goes to [otel.Handle].
func (t *Telemetry) ObserveBacklog(c *jetstream.Consumer) (metric.Registration, error) {
	consumer := metric.WithAttributes(consumerAttributes(c.Stream(), c.Name())...)
	return t.observeServer(t.backlog, "the backlog of "+c.Name(), func(ctx context.Context, o metric.Observer) error {
		if c.Client().Conn().Status() == reprise.Reconnecting {
			return reprise.ErrDisconnected
		}
		b, err := worker.ReadBacklog(ctx, c)
		if err != nil {
			return err
		}
		for state, n := range map[string]uint64{"undelivered": b.Undelivered, "unacked": b.Unacked, "parked": b.Parked} {
			o.ObserveInt64(t.backlog, int64(n), consumer, metric.WithAttributes(keyState.String(state)))
		}
		return nil
	})
}

// ObserveDeadLetters reports the number of letters in a queue, as
// [Telemetry.ObserveBacklog] reports a backlog.
func (t *Telemetry) ObserveDeadLetters(q *deadletter.Queue) (metric.Registration, error) {
	queue := metric.WithAttributes(system, semconv.MessagingDestinationName(q.Name()))
	return t.observeServer(t.letters, "the size of "+q.Name(), func(ctx context.Context, o metric.Observer) error {
		n, err := q.Count(ctx, nil)
		if err == nil {
			o.ObserveInt64(t.letters, int64(n), queue)
		}
		return err
	})
}

// observeServer keeps a failed read from the collection: an exporter would drop every
// other metric with it, in the very outage that they should show.
func (t *Telemetry) observeServer(gauge metric.Observable, what string, read metric.Callback) (metric.Registration, error) {
	return t.meter.RegisterCallback(func(ctx context.Context, o metric.Observer) error {
		ctx, cancel := context.WithTimeout(ctx, readTime)
		defer cancel()
		if err := read(ctx, o); err != nil {
			otel.Handle(fmt.Errorf("telemetry: read %s: %w", what, err))
		}
		return nil
	}, gauge)
}

// ObserveConn reports a connection's state, reconnects and traffic, until the result
// is unregistered. The name tells it from the program's other connections.
func (t *Telemetry) ObserveConn(nc *reprise.Conn, name string) (metric.Registration, error) {
	conn := metric.WithAttributes(system, semconv.MessagingClientID(name))
	in, out := metric.WithAttributes(semconv.NetworkIODirectionReceive), metric.WithAttributes(semconv.NetworkIODirectionTransmit)
	return t.meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		var up int64
		if nc.Status() == reprise.Connected {
			up = 1
		}
		stats := nc.Stats()
		o.ObserveInt64(t.connected, up, conn)
		o.ObserveInt64(t.reconnects, int64(stats.Reconnects), conn)
		o.ObserveInt64(t.messages, int64(stats.InMsgs), conn, in)
		o.ObserveInt64(t.messages, int64(stats.OutMsgs), conn, out)
		o.ObserveInt64(t.bytes, int64(stats.InBytes), conn, in)
		o.ObserveInt64(t.bytes, int64(stats.OutBytes), conn, out)
		return nil
	}, t.connected, t.reconnects, t.messages, t.bytes)
}

// OnEvent counts a connection's events by kind. It fits [reprise.Config.OnEvent].
func (t *Telemetry) OnEvent(e reprise.Event) {
	t.events.Add(context.Background(), 1, metric.WithAttributes(system, keyEvent.String(token(e.Kind.String()))))
}
