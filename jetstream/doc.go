// Package jetstream is the client of JetStream: streams, consumers, publishing,
// and messages whose delayed NAK brings them back on time.
//
// [New] makes a [Client] on a connection. A [Consumer] delivers through
// [Consumer.Fetch], [Consumer.Messages] or [Consumer.Consume], and each [Msg] is
// settled by an ack. [Msg.Settle] picks that ack from an error and a backoff policy.
//
// A nil config or options pointer means the defaults. A request whose context has no
// deadline is bounded by [Config.Timeout].
package jetstream
