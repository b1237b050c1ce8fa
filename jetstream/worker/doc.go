// Package worker runs a handler for the messages of a JetStream consumer, and sees
// to everything around it: concurrency, leases, retries, parking, dead letters and
// a clean stop.
//
// The handler's result decides. nil acks. An error brings the message back after
// the policy's delay, or that of [ack.RetryAfter]. An [ack.Permanent] error, or a
// failure of the last attempt, makes it a dead letter. A panic is a failure.
//
// [New] takes one handler, [NewMux] one for each subject, and [NewBatch] one for many
// messages at once. [JSON] decodes bodies for a handler.
//
// Every message is handled at least once, so a handler must be safe to repeat. The
// worker lets go of a message only when it is done, is stored elsewhere, or is to
// be dropped by [Config.DropExhausted].
package worker
