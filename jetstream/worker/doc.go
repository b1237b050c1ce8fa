// Package worker runs a handler for the messages of a JetStream consumer, and takes care of everything
// around it: concurrency, leases, retries, dead letters and a clean stop.
//
// Make a [Worker] with [New], and call [Worker.Run] with a consumer, such as one from [CreateConsumer].
// [NewMux] takes a handler for each subject, and [NewBatch] a handler for many messages at once. [JSON]
// decodes bodies for a handler.
//
// # Results
//
// The handler's result decides what becomes of the message:
//   - nil acks it.
//   - An error brings it back after the delay of [Config.Backoff], or after the one given to
//     [ack.RetryAfter]. A panic counts as an error.
//   - [ack.Snooze] brings it back after a delay, and the attempt does not count.
//   - An [ack.Permanent] error, or a failure of the last attempt, makes it a dead letter if there is a
//     [Config.DeadLetter].
//
// Every message is handled at least once, so a handler must be safe to repeat. The worker lets go of a
// message only when it is done, is stored elsewhere, or is to be dropped under [Config.DropExhausted].
//
// # Terms
//
//   - A lease is the time that the server waits for an ack before it redelivers, normally the consumer's
//     AckWait. The worker renews the lease of each message that it holds.
//   - A slot is room for one call of the handler. A Run has [Config.Concurrency] of them.
//   - The retry stream is a stream that workers keep for one consumer. A message that waits there does
//     not count against the consumer's MaxAckPending.
//   - A retry is parked when it waits for its delay in the retry stream. See [Config.ParkAfter].
//   - A message is set aside when it waits for its key in the retry stream. See [Config.Key].
//   - A message is handed back when the worker returns it unfinished, for any worker to take, as at a stop.
//   - A replay is a dead letter that has been sent back to its consumer's workers.
package worker
