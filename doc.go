// Package reprise is a NATS client whose JetStream retries come back when they
// were asked to.
//
// This package is the core connection: [Connect], publish, subscribe and request.
// Streams, consumers and acks are in [github.com/reprise-go/reprise/jetstream],
// and a ready consumer with retries and dead letters is in
// [github.com/reprise-go/reprise/jetstream/worker].
//
// A nil config or options pointer means the defaults. Every type is safe for
// concurrent use, and a message that is received belongs to the caller.
package reprise
