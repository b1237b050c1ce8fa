package object

import (
	"errors"

	"github.com/reprise-go/reprise/jetstream"
)

var (
	// ErrInvalidName reports a store name that is not letters, digits, "-" and "_", or
	// an object name that is empty or not UTF-8.
	ErrInvalidName = errors.New("object: invalid name")
	// ErrStoreNotFound reports that there is no such store.
	ErrStoreNotFound = errors.New("object: store not found")
	// ErrStoreExists reports a store of the same name with another config.
	ErrStoreExists = errors.New("object: store exists with another config")

	// ErrObjectNotFound reports an object that was never put, was deleted or has expired.
	ErrObjectNotFound = errors.New("object: object not found")
	// ErrObjectExists reports that a rename or a link would take an object's name.
	ErrObjectExists = errors.New("object: object exists")
	// ErrInvalidLink reports a link to a link, or a get of a link to a whole store.
	ErrInvalidLink = errors.New("object: invalid link")
	// ErrInvalidInfo reports a stored description that is not that of an object.
	ErrInvalidInfo = errors.New("object: invalid info")

	// ErrChunksMissing reports an object whose content is gone, in whole or in part. It
	// has expired, was purged, or was replaced or deleted while it was read. From a put it
	// means that the chunks were gone before the object was whole.
	ErrChunksMissing = errors.New("object: chunks are missing")
	// ErrDigestMismatch reports content that does not have the object's size or digest.
	ErrDigestMismatch = errors.New("object: digest mismatch")

	// ErrWatcherClosed reports a [Watcher] that was closed, or whose connection has
	// drained. It is the same error as jetstream.ErrReceiverClosed.
	ErrWatcherClosed = jetstream.ErrReceiverClosed
)
