// Package object stores objects of any size on JetStream, in the format of ADR-20 that other NATS
// clients share.
//
// [Create] or [Open] returns a [Store]. An object is stored as chunks of its content, and an [Info]
// that describes it. [Store.Put] and [Store.Get] stream the chunks in bounded memory, and every
// read is checked against a SHA-256 digest.
//
// A nil config or options pointer means the defaults.
package object
