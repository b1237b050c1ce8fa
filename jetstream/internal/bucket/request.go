package bucket

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/jetstream"
)

// LocalAPIPrefix is that of a client with neither a domain nor a prefix of its own.
const LocalAPIPrefix = "$JS.API"

// Bound gives ctx the client's timeout unless it has a deadline.
func Bound(ctx context.Context, js *jetstream.Client) (context.Context, context.CancelFunc) {
	if _, bounded := ctx.Deadline(); bounded {
		return ctx, func() {}
	}
	return context.WithTimeout(ctx, js.Timeout())
}

// boundOptional bounds a request whose answer a call can do without, and leaves the call time to go on.
func boundOptional(ctx context.Context) (context.Context, context.CancelFunc) {
	timeout := 2 * time.Second
	if deadline, bounded := ctx.Deadline(); bounded {
		timeout = min(timeout, time.Until(deadline)/2)
	}
	return context.WithTimeout(ctx, timeout)
}

// Each makes a request for each argument, all at once, and returns the outcomes in that order.
func Each[A, R any](arguments []A, request func(A) (R, error)) ([]R, []error) {
	results, errs := make([]R, len(arguments)), make([]error, len(arguments))
	var requests sync.WaitGroup
	for i, argument := range arguments {
		requests.Go(func() { results[i], errs[i] = request(argument) })
	}
	requests.Wait()
	return results, errs
}

// interval is a time during which something is taken to be true. The zero value has passed.
type interval struct {
	end atomic.Pointer[time.Time]
}

func (i *interval) begin(length time.Duration) { i.end.Store(new(time.Now().Add(length))) }

func (i *interval) holds() bool {
	end := i.end.Load()
	return end != nil && time.Now().Before(*end)
}

// refusal remembers for a while that a user may not make a request, since the server
// logs each one and the connection reports it.
type refusal struct{ interval }

// unlessRefused makes a request, or fails with [reprise.ErrPermission] if it was refused lately.
func unlessRefused[T any](r *refusal, request func() (*T, error)) (*T, error) {
	if r.holds() {
		return nil, reprise.ErrPermission
	}
	result, err := request()
	if errors.Is(err, reprise.ErrPermission) {
		r.begin(time.Minute)
	}
	return result, err
}
