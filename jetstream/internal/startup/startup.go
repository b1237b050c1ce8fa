// Package startup repeats the requests with which a program sets itself up. A cluster leaves
// some unanswered while it creates a stream or a consumer, as when many replicas of a
// program start at once, and a server that is starting denies what exists.
package startup

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/internal/denial"
	"github.com/reprise-go/reprise/internal/wait"
	"github.com/reprise-go/reprise/jetstream"
)

const (
	// firstTry is how long the first request may go unanswered. It doubles with each.
	firstTry = time.Second
	// timeouts is how many of the client's timeouts all tries may take, if the context has no deadline.
	timeouts = 4
	pause    = 100 * time.Millisecond
)

// Do repeats a request, which must be safe to repeat, until the server answers it.
func Do[T any](ctx context.Context, js *jetstream.Client, request func(context.Context) (T, error)) (T, error) {
	return repeat(ctx, js, request, func(err error) bool { return errors.Is(err, jetstream.ErrNotEnabled) })
}

// Need is Do for a request about what ought to exist. It also doubts a "not found".
func Need[T any](ctx context.Context, js *jetstream.Client, request func(context.Context) (T, error)) (T, error) {
	return repeat(ctx, js, request, func(err error) bool { return errors.Is(err, jetstream.ErrNotEnabled) || IsNotFound(err) })
}

// Stream returns the request that opens a stream.
func Stream(js *jetstream.Client, name string) func(context.Context) (*jetstream.Stream, error) {
	return func(ctx context.Context) (*jetstream.Stream, error) { return js.Stream(ctx, name) }
}

// Consumer returns the request that opens a consumer.
func Consumer(js *jetstream.Client, stream, name string) func(context.Context) (*jetstream.Consumer, error) {
	return func(ctx context.Context) (*jetstream.Consumer, error) { return js.Consumer(ctx, stream, name) }
}

// IsNotFound reports whether err says that a stream or a consumer does not exist.
func IsNotFound(err error) bool {
	return errors.Is(err, jetstream.ErrStreamNotFound) || errors.Is(err, jetstream.ErrConsumerNotFound)
}

// IsForbidden reports whether a request was refused for lack of a permission, or of an import.
func IsForbidden(err error) bool {
	return errors.Is(err, reprise.ErrPermission) || errors.Is(err, jetstream.ErrNotEnabled)
}

func repeat[T any](ctx context.Context, js *jetstream.Client, request func(context.Context) (T, error), doubted func(error) bool) (T, error) {
	if _, bounded := ctx.Deadline(); !bounded {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, min(js.Timeout(), time.Hour)*timeouts)
		defer cancel()
	}
	var denials denial.Run
	for limit := firstTry; ; limit = min(2*limit, max(js.Timeout(), firstTry)) {
		try, cancel := context.WithTimeout(ctx, limit)
		asked := time.Now()
		result, err := request(try)
		cancel()

		delay := pause/2 + rand.N(pause)
		switch {
		case doubted(err):
			if denials.Note(asked) {
				return result, err
			}
			delay = denial.Pause
		case !jetstream.IsTransient(err):
			return result, err
		}
		if wait.Sleep(ctx, delay) != nil {
			return result, errors.Join(err, context.Cause(ctx))
		}
	}
}

// OpenOrCreate opens what exists, and otherwise creates it. Many may do so at once, with
// different configs: the first creation stands.
func OpenOrCreate[T any](ctx context.Context, js *jetstream.Client, open, create func(context.Context) (T, error)) (T, error) {
	result, err := Do(ctx, js, open)
	if !IsNotFound(err) {
		return result, err
	}
	result, err = create(ctx)
	if _, refused := errors.AsType[*jetstream.APIError](err); !refused {
		return result, err
	}
	// A rival's creation can be refused in many ways, such as for the storage that it has taken.
	if rivals, openErr := Need(ctx, js, open); openErr == nil {
		return rivals, nil
	}
	return result, err
}
