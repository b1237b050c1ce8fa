// Package acking is the way back from a delivery to its consumer. An ack passes these steps:
//
//   - The [Ticket] of the delivery clamps the delay, and its guard lets one final ack through.
//   - The [Acker] of the consumer compensates for BackOff, and sends the ack or has it held.
//   - The [Pacer] of the connection sends delayed NAKs in bursts, and times those that it can.
//   - A link puts the frame on our own connection, or on that of another client.
package acking
