package survey

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/deadletter"
)

// mostNames is how many consumers an UnknownConsumerError names.
const mostNames = 20

// UnknownConsumerError reports a name that none of a stream's consumers has.
type UnknownConsumerError struct {
	Stream, Name string
	// Listed says that the stream's consumers could be listed. Total is then their number. Nearest has
	// all their names or, if there are many, those closest to Name in alphabetical order.
	Listed  bool
	Total   int
	Nearest []string
}

func (e *UnknownConsumerError) Error() string {
	return fmt.Sprintf("consumer not found: %q on %q", e.Name, e.Stream)
}

func (*UnknownConsumerError) Unwrap() error { return jetstream.ErrConsumerNotFound }

// namedConsumer returns a consumer that a person has named, or fails with an [UnknownConsumerError] if there is none.
func namedConsumer(ctx context.Context, js *jetstream.Client, stream, name string) (*jetstream.Consumer, error) {
	c, err := js.Consumer(ctx, stream, name)
	missing := errors.Is(err, jetstream.ErrConsumerNotFound)
	// A user who may read only certain consumers gets a permission error for a mistyped name.
	if missing || refused(err) {
		names, listErr := Names(js.ConsumerNames(ctx, stream))
		if listed := listErr == nil; missing || listed && !slices.Contains(names, name) {
			return nil, &UnknownConsumerError{Stream: stream, Name: name, Listed: listed, Total: len(names), Nearest: nearest(names, name)}
		}
	}
	return c, ofConsumer(stream, name, err)
}

// nearest sorts names, and returns at most mostNames of them from around the position where name would be.
func nearest(names []string, name string) []string {
	inAnyCase := func(a, b string) int { return strings.Compare(strings.ToLower(a), strings.ToLower(b)) }
	slices.SortStableFunc(names, inAnyCase)
	place, _ := slices.BinarySearchFunc(names, name, inAnyCase)
	end := min(max(place+mostNames/2, mostNames), len(names))
	return names[max(end-mostNames, 0):end]
}

// CheckConsumer returns an error if no consumer has the name, and queue has no dead letters of such a
// consumer either. Dead letters outlive their consumer. queue may be nil. If the user may not look the
// consumer up, the check passes.
func CheckConsumer(ctx context.Context, js *jetstream.Client, queue *deadletter.Queue, stream, name string) error {
	if queue != nil {
		for range queue.List(ctx, &deadletter.Filter{Consumer: name}) { //nolint:errcheck // The command's own read meets the error too.
			return nil
		}
	}
	_, err := namedConsumer(ctx, js, stream, name)
	if isGone(err) {
		return err
	}
	return nil
}

// isGone reports whether err says that a consumer or its stream does not exist.
func isGone(err error) bool {
	return errors.Is(err, jetstream.ErrConsumerNotFound) || errors.Is(err, jetstream.ErrStreamNotFound)
}

// Names collects a list of names.
func Names(list iter.Seq2[string, error]) (names []string, _ error) {
	for name, err := range list {
		if err != nil {
			return nil, err
		}
		names = append(names, name)
	}
	return names, nil
}
