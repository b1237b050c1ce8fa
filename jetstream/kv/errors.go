package kv

import (
	"errors"

	"github.com/reprise-go/reprise/jetstream"
)

var (
	// ErrInvalidName reports a bucket name that is not letters, digits, "-" and "_".
	ErrInvalidName = errors.New("kv: invalid bucket name")
	// ErrBucketNotFound reports that there is no such bucket.
	ErrBucketNotFound = errors.New("kv: bucket not found")
	// ErrBucketExists reports a bucket of the same name with another config.
	ErrBucketExists = errors.New("kv: bucket exists with another config")

	// ErrInvalidKey reports a key that is not letters, digits, "-_/=" and single inner
	// dots, or a filter that is not such a key with wildcards.
	ErrInvalidKey = errors.New("kv: invalid key")
	// ErrKeyNotFound reports a key that was never written, was deleted or has expired.
	ErrKeyNotFound = errors.New("kv: key not found")
	// ErrKeyExists reports a [Bucket.Create] of a key that has a value.
	ErrKeyExists = errors.New("kv: key exists")
	// ErrWrongRevision reports a write that expected another revision. Nothing was changed.
	ErrWrongRevision = errors.New("kv: wrong revision")

	// ErrWatcherClosed reports a [Watcher] that was closed, or whose connection has
	// drained. It is the same error as jetstream.ErrReceiverClosed.
	ErrWatcherClosed = jetstream.ErrReceiverClosed
)
