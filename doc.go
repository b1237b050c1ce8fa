// Package reprise is a NATS client whose JetStream retries come back when they were asked to.
//
// This package is the core connection: [Connect], publish, subscribe and request. Streams, consumers
// and acks are in [github.com/reprise-go/reprise/jetstream], and a ready consumer with retries and dead
// letters is in [github.com/reprise-go/reprise/jetstream/worker].
//
// # Terms
//
// A connection is a [Conn], and lasts until it is closed. A link is one network connection to one
// server. When a link breaks, the Conn replaces it. The pool is the list of servers that the Conn may
// link to: those that it was given, and those that their cluster advertises.
//
// # Conventions
//
// A nil config or options pointer means the defaults. Every type is safe for concurrent use, and a
// message that is received belongs to the caller.
//
// In all packages of the module, a Config describes something that lasts, and Options adjust one call.
// Later releases may add fields to any struct, so name the fields in a literal. A handle, such as a
// [Conn] or a [Subscription], comes from the call that opens it: its zero value is not usable.
package reprise
