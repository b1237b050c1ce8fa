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
//
// In all packages of the module, a Config describes something that lasts, and Options
// adjust one call. Later releases may add fields to any struct, so name the fields
// in a literal. A handle, such as a [Conn] or a [Subscription], comes from the call
// that opens it: its zero value is not usable.
package reprise
