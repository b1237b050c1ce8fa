package retries

import (
	"errors"

	"github.com/reprise-go/reprise/jetstream/internal/envelope"
)

var (
	// ErrRetryNotFound reports that the queue holds no retry with an ID.
	ErrRetryNotFound = errors.New("retries: retry not found")
	// ErrTooLate reports a retry that a worker has taken up, or is about to, so that it is not counted as cancelled.
	ErrTooLate = errors.New("retries: too late to cancel")
	// ErrNoKeys reports a consumer on which no worker has run with a Key, or with shared or ordered limits.
	ErrNoKeys = errors.New("retries: no worker with keys has run on the consumer")
	// ErrUnknownVersion reports a retry in a format of a later release. It is kept.
	ErrUnknownVersion = envelope.ErrUnknownVersion
	// ErrDamaged reports a stored message that is no retry, or a large retry with a part missing. It is kept.
	ErrDamaged = envelope.ErrDamaged
)
