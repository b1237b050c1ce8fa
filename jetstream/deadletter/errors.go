package deadletter

import (
	"errors"
	"fmt"

	"github.com/reprise-go/reprise/jetstream/internal/envelope"
)

var (
	// ErrQueueNotFound reports that a source stream has no dead-letter queue.
	ErrQueueNotFound = errors.New("deadletter: queue not found")
	// ErrLetterNotFound reports that the queue holds no letter with the given ID.
	ErrLetterNotFound = errors.New("deadletter: letter not found")
	// ErrNoRetryStream reports a replay to a consumer that has no retry stream, because no worker
	// with a dead-letter queue has run on it. That consumer's letters stay in the queue.
	ErrNoRetryStream = errors.New("deadletter: the consumer has no retry stream")
	// ErrUnknownVersion reports a letter that a later release stored in a format which this release
	// cannot read. The letter stays stored.
	ErrUnknownVersion = envelope.ErrUnknownVersion
	// ErrDamaged reports a stored message that is not a valid letter, or a large letter with a part
	// missing. The message stays stored.
	ErrDamaged = envelope.ErrDamaged
)

func letterError(id uint64, err error) error { return fmt.Errorf("deadletter: letter %d: %w", id, err) }

func notFound(id uint64) error { return fmt.Errorf("%w: %d", ErrLetterNotFound, id) }
