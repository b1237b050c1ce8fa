// Package survey reads the state of a stream's consumers: their backlogs, and what
// delays or loses their retries. It leaves nothing on the server.
package survey

import (
	"context"
	"errors"
	"fmt"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/deadletter"
	"github.com/reprise-go/reprise/jetstream/retries"
)

// Queue returns a stream's dead-letter queue, or nil if the stream has none.
func Queue(ctx context.Context, js *jetstream.Client, stream string) (*deadletter.Queue, error) {
	queue, err := deadletter.Open(ctx, js, stream, &deadletter.Config{MustExist: true})
	if errors.Is(err, deadletter.ErrQueueNotFound) {
		// A misspelt name must not pass for an empty queue.
		if _, err = js.Stream(ctx, stream); err != nil {
			err = fmt.Errorf("%q: %w", stream, err)
		}
	}
	return queue, err
}

// Retries returns the retries of a consumer that a person has named.
func Retries(ctx context.Context, js *jetstream.Client, stream, consumer string) (*retries.Queue, error) {
	c, err := namedConsumer(ctx, js, stream, consumer)
	if err != nil {
		return nil, err
	}
	return retries.Open(ctx, c)
}

// ofConsumer says which consumer an error is about. It passes nil through.
func ofConsumer(stream, name string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%q on %q: %w", name, stream, err)
}

// eachConsumer calls do for the named consumer, or for every consumer of the stream if name is "".
func eachConsumer(ctx context.Context, js *jetstream.Client, stream, name string, do func(*jetstream.Consumer) error) error {
	if name != "" {
		c, err := namedConsumer(ctx, js, stream, name)
		if err != nil {
			return err
		}
		return ofConsumer(stream, name, do(c))
	}
	visit := func(name string) error {
		c, err := js.Consumer(ctx, stream, name)
		if err == nil {
			err = do(c)
		}
		return ofConsumer(stream, name, err)
	}
	for name, err := range js.ConsumerNames(ctx, stream) {
		if err == nil {
			err = visit(name)
		}
		if err != nil && !errors.Is(err, jetstream.ErrConsumerNotFound) { // Temporary ones come and go.
			return err
		}
	}
	return nil
}
