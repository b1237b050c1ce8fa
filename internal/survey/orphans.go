package survey

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/reprise-go/reprise/internal/plain"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/worker"
)

// Orphans returns a checkup of just the stream's orphans: consumers that are gone and have left their
// retry streams behind. living names consumers that are known to exist, and need no check.
func Orphans(ctx context.Context, js *jetstream.Client, stream string, living []string) (*Checkup, error) {
	inUse := make(map[string]bool)
	for _, consumer := range living {
		inUse[worker.RetryStreamName(stream, consumer)] = true
	}
	c := &Checkup{Stream: stream}
	return c, c.findOrphans(ctx, js, "", inUse)
}

// findOrphans adds a diagnosis for each consumer of the stream that is gone and has left its retry
// stream behind. If consumer is not "", it checks only that one. It skips the retry streams in inUse.
func (c *Checkup) findOrphans(ctx context.Context, js *jetstream.Client, consumer string, inUse map[string]bool) error {
	if consumer != "" {
		return c.checkOrphan(ctx, js, worker.RetryStreamName(c.Stream, consumer))
	}
	for name, err := range js.StreamNames(ctx, &jetstream.ListOptions{Subject: retrySubjects + c.Stream + ".>"}) {
		if err != nil {
			return c.noteUnchecked(err, "list the names of streams")
		}
		if !inUse[name] {
			if err := c.checkOrphan(ctx, js, name); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *Checkup) checkOrphan(ctx context.Context, js *jetstream.Client, name string) error {
	retries, err := js.Stream(ctx, name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil
	} else if err != nil {
		return c.noteUnchecked(err, "read the info of the stream "+name)
	}
	info := retries.CachedInfo()
	consumer, ok := ownerOf(&info.Config, c.Stream)
	if !ok {
		return nil
	}
	gone, missing := "the consumer is gone", "the consumer"
	switch _, err := js.Consumer(ctx, c.Stream, consumer); {
	case err == nil:
		return nil
	case errors.Is(err, jetstream.ErrStreamNotFound):
		gone, missing = "the consumer is gone with its stream", "the stream and the consumer"
	case !errors.Is(err, jetstream.ErrConsumerNotFound):
		return c.noteUnchecked(err, "read the info of the consumer "+consumer)
	}
	d := newDiagnosis(consumer)
	d.Problems = append(d.Problems, Problem{
		Kind:   kindOrphan,
		Detail: fmt.Sprintf("%s, and no worker reads its retry stream %s, which holds %s", gone, name, plain.Count(info.State.Msgs, "message")),
		Cure:   "create " + missing + " again and run a worker, or delete the retry stream with 'nats stream rm'",
	})
	c.Consumers = append(c.Consumers, d)
	return nil
}

// ownerOf returns the consumer of the stream source that a retry stream belongs to, if any. It reads
// that from the subjects, since the retry stream's name shortens long names and may hold any number of
// underscores.
func ownerOf(retries *jetstream.StreamConfig, source string) (consumer string, ok bool) {
	for _, subject := range retries.Subjects {
		rest, ours := strings.CutPrefix(subject, retrySubjects+source+".")
		if consumer, _, _ = strings.Cut(rest, "."); ours && worker.RetryStreamName(source, consumer) == retries.Name {
			return consumer, true
		}
	}
	return "", false
}

// noteUnchecked records a request that the server has refused as a check that could not be made, and returns
// nil. It returns any other error.
func (c *Checkup) noteUnchecked(err error, request string) error {
	switch answer, answered := errors.AsType[*jetstream.APIError](err); {
	case refused(err):
		c.Unchecked = append(c.Unchecked, Unchecked{kindOrphan, "it needs the permission to " + request})
	case answered:
		c.Unchecked = append(c.Unchecked, Unchecked{kindOrphan, fmt.Sprintf("the server would not %s: %s", request, answer.Description)})
	default:
		return err
	}
	return nil
}
