// Package jetstream is the client of JetStream: streams, consumers, publishing, and messages whose
// delayed NAK brings them back on time.
//
// [New] makes a [Client] on a connection. A [Consumer] delivers through [Consumer.Fetch],
// [Consumer.Messages] or [Consumer.Consume], and each [Msg] is settled by an ack. [Msg.Settle] picks
// that ack from an error and a backoff policy.
//
// A nil config or options pointer means the defaults. A request whose context has no deadline is
// bounded by [Config.Timeout].
//
// # Terms
//
// The documentation uses these terms:
//   - A delivery is one sending of a stored message to a client. A message can have several.
//   - The lease of a delivery is the time for which the server waits for an ack before it delivers the
//     message again. The consumer's AckWait or BackOff sets its length, and a progress ack
//     ([Msg.InProgress]) renews it.
//   - To settle a delivery is to send its final ack: an ack, a NAK or a TERM.
//   - A waiting retry is a message that was NAKed with a delay that has not passed yet.
//   - To hand a message back is to NAK it unhandled and without a delay, so that another client gets it
//     at once.
//   - A pull is one request to a consumer for messages.
//   - A pin is the mark by which a consumer with [PriorityPinnedClient] knows the one client that it serves.
//   - A link is one network connection to a server. The connection replaces it when it breaks.
package jetstream
