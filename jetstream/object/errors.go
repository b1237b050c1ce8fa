package object

import (
	"errors"

	"github.com/reprise-go/reprise/jetstream"
)

var (
	// ErrInvalidName reports a store name that does not consist of letters, digits, "-" and "_", or
	// an object name that is empty or not UTF-8.
	ErrInvalidName = errors.New("object: invalid name")
	// ErrStoreNotFound reports that there is no such store.
	ErrStoreNotFound = errors.New("object: store not found")
	// ErrStoreExists reports that a store of the same name exists with a different config.
	ErrStoreExists = errors.New("object: store exists with another config")

	// ErrObjectNotFound reports an object that was never put, was deleted or has expired.
	ErrObjectNotFound = errors.New("object: object not found")
	// ErrObjectExists reports that the name for a rename or a link is already taken.
	ErrObjectExists = errors.New("object: object exists")
	// ErrInvalidLink reports a link to a link, or a get of a link to a whole store.
	ErrInvalidLink = errors.New("object: invalid link")
	// ErrInvalidInfo reports that the stored description of an object is not valid.
	ErrInvalidInfo = errors.New("object: invalid info")

	// ErrChunksMissing reports an object whose content is gone, in whole or in part. It has
	// expired, was purged, or was replaced or deleted during the read. From a put, it means that
	// some chunks were removed before the upload was complete.
	ErrChunksMissing = errors.New("object: chunks are missing")
	// ErrDigestMismatch reports content that does not have the object's size or digest.
	ErrDigestMismatch = errors.New("object: digest mismatch")

	// ErrWatcherClosed reports a [Watcher] that was closed, or whose connection has
	// drained. It is the same error as jetstream.ErrReceiverClosed.
	ErrWatcherClosed = jetstream.ErrReceiverClosed
)
