package telemetry

import (
	"errors"

	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/semconv/v1.44.0/messagingconv"
)

// seconds are the buckets that the conventions advise for durations.
var seconds = metric.WithExplicitBucketBoundaries(0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10)

type instruments struct {
	sent        messagingconv.ClientSentMessages
	publishTime messagingconv.ClientOperationDuration
	consumed    messagingconv.ClientConsumedMessages
	handlerTime messagingconv.ProcessDuration

	attempts, breakers, events  metric.Int64Counter
	backlog, letters, connected metric.Int64ObservableGauge
	reconnects, messages, bytes metric.Int64ObservableCounter
}

func (i *instruments) create(m metric.Meter) error {
	var errs [13]error
	i.sent, errs[0] = messagingconv.NewClientSentMessages(m)
	i.publishTime, errs[1] = messagingconv.NewClientOperationDuration(m, seconds)
	i.consumed, errs[2] = messagingconv.NewClientConsumedMessages(m)
	i.handlerTime, errs[3] = messagingconv.NewProcessDuration(m, seconds)

	i.attempts, errs[4] = m.Int64Counter("reprise.worker.attempts",
		metric.WithUnit("{attempt}"), metric.WithDescription("Attempts that have ended, by outcome."))
	i.backlog, errs[5] = m.Int64ObservableGauge("reprise.consumer.backlog",
		metric.WithUnit("{message}"), metric.WithDescription("Messages that a consumer has left, by state."))
	i.letters, errs[6] = m.Int64ObservableGauge("reprise.deadletter.letters",
		metric.WithUnit("{message}"), metric.WithDescription("Letters in a dead-letter queue."))

	i.events, errs[7] = m.Int64Counter("reprise.connection.events",
		metric.WithUnit("{event}"), metric.WithDescription("Events of connections, by kind."))
	i.connected, errs[8] = m.Int64ObservableGauge("reprise.connection.up",
		metric.WithDescription("1 while a connection has a link to a server, and 0 otherwise."))
	i.reconnects, errs[9] = m.Int64ObservableCounter("reprise.connection.reconnects",
		metric.WithUnit("{reconnect}"), metric.WithDescription("Links that a connection has made after its first."))
	i.messages, errs[10] = m.Int64ObservableCounter("reprise.connection.messages",
		metric.WithUnit("{message}"), metric.WithDescription("Messages of a connection, acks and API calls included."))
	i.bytes, errs[11] = m.Int64ObservableCounter("reprise.connection.io",
		metric.WithUnit("By"), metric.WithDescription("Bytes of a connection's headers and payloads."))

	i.breakers, errs[12] = m.Int64Counter("reprise.worker.breaker.changes",
		metric.WithUnit("{change}"), metric.WithDescription("Changes of the circuit breakers of keys, by the new state."))
	return errors.Join(errs[:]...)
}
