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

// readTimeout bounds how long one gauge can delay a collection while the server is unreachable.
const readTimeout = 2 * time.Second

// ObserveBacklog reports a consumer's undelivered, unacked and parked messages, until you call
// Unregister on the result. Each collection of metrics asks the server. If that fails, the
// collection has no value for this gauge, and the error goes to [otel.Handle].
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

// observeServer registers a gauge that is read from the server. It does not return a read's error
// to the collection, because an exporter would then drop all other metrics too, during the very
// outage that they should show.
func (t *Telemetry) observeServer(gauge metric.Observable, what string, read metric.Callback) (metric.Registration, error) {
	return t.meter.RegisterCallback(func(ctx context.Context, o metric.Observer) error {
		ctx, cancel := context.WithTimeout(ctx, readTimeout)
		defer cancel()
		if err := read(ctx, o); err != nil {
			otel.Handle(fmt.Errorf("telemetry: read %s: %w", what, err))
		}
		return nil
	}, gauge)
}

// ObserveConn reports a connection's state, reconnects and traffic, until you call Unregister on
// the result. name distinguishes the connection from the program's others.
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

// OnEvent counts a connection's events by kind. Use it as [reprise.Config.OnEvent].
func (t *Telemetry) OnEvent(e reprise.Event) {
	t.events.Add(context.Background(), 1, metric.WithAttributes(system, keyEvent.String(attributeValue(e.Kind.String()))))
}
