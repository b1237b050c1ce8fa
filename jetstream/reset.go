package jetstream

import (
	"context"
	"errors"
	"fmt"

	"github.com/reprise-go/reprise"
)

// Reset has the consumer forget its unacked messages and their delivery counts, and deliver from
// the stream sequence from on. With 0 it goes back to its first unacked message, and so also
// repeats the acked ones after that. Reset returns the sequence at which the consumer goes on.
// It needs nats-server 2.14.
//
// A later sequence skips the messages before it, and a stream with InterestPolicy may then remove
// them. Only a consumer that starts at the first message, at a sequence or at a time can be given a
// sequence, and none before that start or past the stream's next. Otherwise Reset fails with [ErrInvalidReset].
//
// Loops, fetches and workers go on through a reset. Messages that they hold may be handled twice.
func (c *Consumer) Reset(ctx context.Context, from uint64) (uint64, error) {
	if err := c.admitReset(ctx, from); err != nil {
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
		return 0, fmt.Errorf("%w: %s on stream %s is not reset", ErrNoLeader, c.name, c.stream)
	case err != nil:
		return 0, err
	case result.ResetSeq == 0:
		return 0, errNoInfo(endpoint)
	}
	result.nameConfig()
	c.remember(&result.ConsumerInfo)
	return result.ResetSeq, nil
}

// admitReset reads the consumer's info, since neither an older server nor a deleted consumer answers a reset.
func (c *Consumer) admitReset(ctx context.Context, from uint64) error {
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
