// Package acking sends the acks of JetStream deliveries. An ack passes these steps:
//   - The [Ticket] of the delivery clamps the delay, and its guard lets one final ack through.
//   - The [Acker] of the consumer compensates for BackOff, and sends the ack or has it held.
//   - The [Pacer] of the connection sends delayed NAKs in bursts, and times those that it can.
//   - A link puts the frame on our own connection, or on that of another client ([Relay]).
//
// The package uses these terms, which docs/delayed-nak.md explains at length:
//   - The lease of a delivery is the time for which the server waits for its ack.
//   - A final ack is an ack, a NAK or a TERM. A progress ack renews the lease.
//   - A burst is a group of acks that were held back and are sent together. The gaps between bursts let
//     the server's redelivery timer fire.
//   - A timed retry is a delayed NAK whose delay we measure ourselves, to send a plain NAK when it is due.
//   - The fallback of a timed retry is a delayed NAK with [FallbackMargin] added. It brings the message
//     back if the plain NAK is never sent.
package acking
