package jetstream

import (
	"context"
	"errors"
	"fmt"

	"github.com/reprise-go/reprise"
)

// Reset moves the consumer to the stream sequence from, and makes it forget its unacked messages and
// their delivery counts. If from is 0, the consumer goes back to its first unacked message, and so also
// repeats the acked messages after that one. Reset returns the sequence at which the consumer
// continues. It needs nats-server 2.14.
//
// Moving forward skips messages, which a stream with InterestPolicy may then remove.
//
// A sequence other than 0 is allowed only for a consumer with DeliverAll, DeliverByStartSeq or
// DeliverByStartTime. It must be neither before the consumer's start nor after the stream's next
// sequence. Otherwise Reset fails with [ErrInvalidReset].
//
// Loops, fetches and workers go on through a reset. Messages that they hold may be handled twice.
func (c *Consumer) Reset(ctx context.Context, from uint64) (uint64, error) {
	if err := c.checkReset(ctx, from); err != nil {
		return 0, err
	}
	request := struct {
		Seq uint64 `json:"seq,omitempty"`
	}{from}
	var result struct {
		ConsumerInfo
		ResetSeq uint64 `json:"reset_seq"`
	}
	endpoint := consumerEndpoint("RESET", c.stream, c.name)
	switch err := c.client.call(ctx, endpoint, request, &result); {
	case errors.Is(err, reprise.ErrNoResponders): // Only the consumer's leader listens.
		return 0, fmt.Errorf("%w: %s on stream %s was not reset", ErrNoLeader, c.name, c.stream)
	case err != nil:
		return 0, err
	case result.ResetSeq == 0:
		return 0, errNoInfo(endpoint)
	}
	result.fillConfigName()
	c.storeInfo(&result.ConsumerInfo)
	return result.ResetSeq, nil
}

// checkReset checks that the consumer can be reset to from. It reads the consumer's info first, since
// an older server and a deleted consumer both leave a reset unanswered.
func (c *Consumer) checkReset(ctx context.Context, from uint64) error {
	info, err := c.Info(ctx)
	if err != nil {
		return err
	}
	if err := checkLevel(levelIn(info.Config.Metadata), []feature{{"Reset", server214, true}}); err != nil || from <= info.Delivered.Stream+1 {
		return err
	}
	// The server would take any sequence, and then pass over the messages that are yet to be published.
	stream, err := c.client.Stream(ctx, c.stream)
	if err != nil {
		return err
	}
	if last := stream.CachedInfo().State.LastSeq; from > last+1 {
		return fmt.Errorf("%w: the stream %s ends at sequence %d, so %d would skip messages that are yet to come", ErrInvalidReset, c.stream, last, from)
	}
	return nil
}
