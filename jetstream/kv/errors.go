package kv

import (
	"errors"

	"github.com/reprise-go/reprise/jetstream"
)

var (
	// ErrInvalidName reports a bucket name that does not consist of letters, digits, "-" and "_".
	ErrInvalidName = errors.New("kv: invalid bucket name")
	// ErrBucketNotFound reports that there is no such bucket.
	ErrBucketNotFound = errors.New("kv: bucket not found")
	// ErrBucketExists reports that a bucket of the same name exists with a different config.
	ErrBucketExists = errors.New("kv: bucket exists with another config")

	// ErrInvalidKey reports an invalid key or filter. A key consists of letters, digits and "-_/=",
	// in tokens that are separated by single dots. A filter may also have wildcards.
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
