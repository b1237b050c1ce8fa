// Package kv is a key-value store on JetStream, in the format of ADR-8 and ADR-48
// that other NATS clients share.
//
// [Create] or [Open] returns a [Bucket]. Each write gives its key a new revision, on
// which a later write can be made conditional. [Bucket.Watch] follows the changes.
//
// A nil config or options pointer means the defaults.
package kv
