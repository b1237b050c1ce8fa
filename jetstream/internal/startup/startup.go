// Package startup retries the requests with which a program sets itself up. Two things make that
// necessary. A cluster leaves some requests unanswered while it creates a stream or a consumer, as
// when many instances of a program start at once. And a server that is starting answers "not found"
// for things that exist.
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
	// firstTry is the timeout of the first request. It doubles with each retry.
	firstTry = time.Second
	// If the context has no deadline, all tries together may take timeouts times the client's
	// timeout.
	timeouts = 4
	pause    = 100 * time.Millisecond
)

// Do repeats a request, which must be safe to repeat, until the server answers it.
func Do[T any](ctx context.Context, js *jetstream.Client, request func(context.Context) (T, error)) (T, error) {
	return repeat(ctx, js, request, func(err error) bool { return errors.Is(err, jetstream.ErrNotEnabled) })
}

// Need is like [Do], for a request about something that should exist. It also retries a "not
// found", until that has been repeated enough to be believed.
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

// OpenOrCreate opens a stream or a consumer, or creates it if it is missing. Many clients may do so
// at once, with different configs: the first to create it wins.
func OpenOrCreate[T any](ctx context.Context, js *jetstream.Client, open, create func(context.Context) (T, error)) (T, error) {
	result, err := Do(ctx, js, open)
	if !IsNotFound(err) {
		return result, err
	}
	result, err = create(ctx)
	if _, refused := errors.AsType[*jetstream.APIError](err); !refused {
		return result, err
	}
	// If another client has created it first, our create can fail in many ways, such as for lack of
	// the storage that the other has reserved. So try to open it after any refusal.
	if existing, openErr := Need(ctx, js, open); openErr == nil {
		return existing, nil
	}
	return result, err
}
