package retries

import (
	"errors"

	"github.com/reprise-go/reprise/jetstream/internal/envelope"
)

var (
	// ErrRetryNotFound reports that the queue holds no retry with the given ID.
	ErrRetryNotFound = errors.New("retries: retry not found")
	// ErrTooLate reports a retry that [Queue.Cancel] could not stop for certain, because a worker
	// has received it or is about to.
	ErrTooLate = errors.New("retries: too late to cancel")
	// ErrNoKeys reports a consumer on which no worker has run with a Key, or with shared or ordered limits.
	ErrNoKeys = errors.New("retries: no worker with keys has run on the consumer")
	// ErrUnknownVersion reports a retry that a later release stored in a format which this release
	// cannot read. The retry stays stored.
	ErrUnknownVersion = envelope.ErrUnknownVersion
	// ErrDamaged reports a stored message that is not a valid retry, or a large retry with a part
	// missing. The message stays stored.
	ErrDamaged = envelope.ErrDamaged
)
